//! The six kinds of pass, and how each walks a module.

use anyhow::{Context as _, Result};

use super::analysis::{Loop, Region};
use super::changed::Changed;
use super::context::Context;
use crate::ir::{Block, Function, Module};

/// Declares a pass trait, which functions of the same signature implement.
macro_rules! pass_trait {
    ($(#[$doc:meta])* $name:ident($argument:ident: $unit:ty)) => {
        $(#[$doc])*
        pub trait $name {
            /// Does the work. An error stops the compile.
            fn run<'m>(&mut self, $argument: $unit, cx: &Context<'m>) -> Result<Changed>;

            /// Runs once for each module, after the last call of [`run`](Self::run).
            fn finish(&mut self, _cx: &Context<'_>) -> Result<Changed> {
                Ok(Changed::No)
            }
        }

        impl<F: for<'m> FnMut($unit, &Context<'m>) -> Result<Changed>> $name for F {
            fn run<'m>(&mut self, $argument: $unit, cx: &Context<'m>) -> Result<Changed> {
                self($argument, cx)
            }
        }
    };
}

/// A pass that runs once on the whole module.
pub trait ModulePass {
    /// Does the work. An error stops the compile.
    fn run<'m>(&mut self, module: &'m Module, cx: &Context<'m>) -> Result<Changed>;
}

impl<F: for<'m> FnMut(&'m Module, &Context<'m>) -> Result<Changed>> ModulePass for F {
    fn run<'m>(&mut self, module: &'m Module, cx: &Context<'m>) -> Result<Changed> {
        self(module, cx)
    }
}

pass_trait! {
    /// A pass that runs on each function with a body.
    FunctionPass(function: Function<'m>)
}

pass_trait! {
    /// A pass that runs on each block. Blocks that it adds to the same function are not visited.
    BlockPass(block: Block<'m>)
}

pass_trait! {
    /// A pass that runs on each loop, inner ones first. Loops that it adds are not visited.
    LoopPass(current: &Loop<'m>)
}

pass_trait! {
    /// A pass that runs on each single-entry single-exit region, inner ones first, and last on the
    /// whole function. Regions that it adds are not visited.
    RegionPass(region: &Region<'m>)
}

pass_trait! {
    /// A pass that runs on each strongly connected component of the call graph, callees first.
    /// Only functions with a body are given.
    SccPass(functions: &[Function<'m>])
}

/// Runs `work` on each function's `units`: its blocks, its loops, its regions, or just itself.
fn for_each_unit<'m, U: IntoIterator>(
    cx: &Context<'m>,
    units: impl Fn(Function<'m>) -> U,
    mut work: impl FnMut(Function<'m>, U::Item) -> Result<Changed>,
) -> Result<()> {
    for function in cx.module().definitions() {
        let name = function.display_name();
        for unit in units(function) {
            if !function.is_erased() {
                cx.step(|| work(function, unit))
                    .with_context(|| format!("in function `{name}`"))?;
            }
        }
    }
    Ok(())
}

pub(super) fn run_on_module(mut pass: impl ModulePass, cx: &Context<'_>) -> Result<()> {
    cx.step(|| pass.run(cx.module(), cx))
}

pub(super) fn run_on_functions(mut pass: impl FunctionPass, cx: &Context<'_>) -> Result<()> {
    for_each_unit(cx, |_| [()], |function, ()| pass.run(function, cx))?;
    cx.step(|| pass.finish(cx))
}

pub(super) fn run_on_blocks(mut pass: impl BlockPass, cx: &Context<'_>) -> Result<()> {
    for_each_unit(cx, Function::blocks, |_, block| pass.run(block, cx))?;
    cx.step(|| pass.finish(cx))
}

// Loops and regions are remembered by their blocks, and looked up again after each change.

pub(super) fn run_on_loops(mut pass: impl LoopPass, cx: &Context<'_>) -> Result<()> {
    let headers =
        |function| Vec::from_iter(cx.loops(function).postorder().map(|found| found.header()));
    for_each_unit(cx, headers, |function, header| {
        let current = cx
            .loops(function)
            .loop_of(header)
            .filter(|found| found.header() == header);
        current.map_or(Ok(Changed::No), |current| pass.run(&current, cx))
    })?;
    cx.step(|| pass.finish(cx))
}

pub(super) fn run_on_regions(mut pass: impl RegionPass, cx: &Context<'_>) -> Result<()> {
    let bounds = |function| {
        Vec::from_iter(
            cx.regions(function)
                .postorder()
                .map(|found| (found.entry(), found.exit())),
        )
    };
    for_each_unit(cx, bounds, |function, (entry, exit)| {
        let region = cx.regions(function).between(entry, exit);
        region.map_or(Ok(Changed::No), |region| pass.run(&region, cx))
    })?;
    cx.step(|| pass.finish(cx))
}

pub(super) fn run_on_components(mut pass: impl SccPass, cx: &Context<'_>) -> Result<()> {
    for mut functions in cx.call_graph().components() {
        functions.retain(|function| !function.is_declaration());
        if let Some(name) = functions.first().map(|first| first.display_name()) {
            cx.step(|| pass.run(&functions, cx))
                .with_context(|| format!("in function `{name}`"))?;
        }
    }
    cx.step(|| pass.finish(cx))
}
