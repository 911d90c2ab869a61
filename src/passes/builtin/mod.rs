//! The passes that come with pimcc. They use only the public API.

mod indentation;
mod list_calls;
mod list_functions;
mod opcode_counts;
mod print_domtree;
mod print_loops;
mod print_regions;

use crate::prelude::*;

pub(super) fn all() -> Vec<Pass> {
    vec![
        Pass::function("list-functions", list_functions::run)
            .describe("List the defined functions and their sizes"),
        Pass::function("list-calls", list_calls::run).describe("List each call with its caller"),
        Pass::module("opcode-counts", opcode_counts::run)
            .describe("Count the module's instructions by opcode"),
        Pass::function("print-loops", print_loops::run).describe("Print each function's loops"),
        Pass::function("print-domtree", print_domtree::dominators)
            .describe("Print each function's dominator tree"),
        Pass::function("print-postdomtree", print_domtree::post_dominators)
            .describe("Print each function's post-dominator tree"),
        Pass::function("print-regions", print_regions::run)
            .describe("Print each function's single-entry single-exit regions"),
        Pass::module("verify", verify).describe("Run LLVM's verifier"),
    ]
}

fn verify<'m>(module: &'m Module, _: &Context<'m>) -> Result<Changed> {
    module.verify().map(|()| Changed::No)
}
