//! `opcode-counts`: how often each opcode occurs in the module, most frequent first.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::prelude::*;

pub(super) fn run<'m>(module: &'m Module, cx: &Context<'m>) -> Result<Changed> {
    let mut counts = BTreeMap::<Opcode, usize>::new();
    for instruction in module.functions().flat_map(Function::instructions) {
        *counts.entry(instruction.opcode()).or_default() += 1;
    }
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|&(opcode, count)| (Reverse(count), opcode.name()));
    for (opcode, count) in counts {
        writeln!(cx, "{count:8} {opcode}");
    }
    Ok(Changed::No)
}
