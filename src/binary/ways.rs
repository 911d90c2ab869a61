//! How many instructions a block runs. The back end may give it several *ways*, as for a `switch` or
//! a `select`. Counts do not tell them apart, so each branch is taken to go either way equally often.

use std::collections::BTreeMap;

use iced_x86::FlowControl;

use super::instruction::{MachineInstruction, Role};

/// The most jumps backwards that are followed, so that a loop within a block comes to an end.
const MOST_JUMPS_BACK: u32 = 32;

/// The mean length of each region, given where each of its `copies` starts.
pub(super) fn mean_lengths(code: &[MachineInstruction], copies: &[Vec<usize>]) -> Vec<f64> {
    let mut chances = vec![0.0; code.len()];
    for starts in copies {
        for &start in starts {
            follow(code, start, starts, &mut chances);
        }
    }
    let mut lengths = vec![0.0; copies.len()];
    for (instruction, chance) in code
        .iter()
        .zip(chances)
        .filter(|it| it.0.role == Role::Program)
    {
        if let Some(region) = instruction.region {
            // No way leads to a prologue, to code on an edge into the region, or through a table.
            let chance = if chance > 0.0 { chance } else { 1.0 };
            lengths[region] += chance / copies[region].len().max(1) as f64;
        }
    }
    lengths
}

/// Adds to `chances` how often each instruction runs, from `start` until the region ends or starts anew.
fn follow(code: &[MachineInstruction], start: usize, starts: &[usize], chances: &mut [f64]) {
    let region = code[start].region;
    let is_inside = |at: &usize| {
        code.get(*at).is_some_and(|it| it.region == region) && starts.binary_search(at).is_err()
    };
    // The lowest address goes first, so ways that join are followed as one.
    let (mut ways, mut jumps_back) = (BTreeMap::new(), 0);
    let mut next = Some((start, 1.0));
    while let Some((at, mut chance)) = next.take().or_else(|| ways.pop_first()) {
        chances[at] += chance;
        let instruction = &code[at];
        let (falls, target) = match instruction.decoded.flow_control() {
            // A marker's own branches stay within it.
            _ if instruction.role == Role::Marker => (true, None),
            FlowControl::ConditionalBranch => {
                chance = f64::max(chance / 2.0, f64::MIN_POSITIVE);
                (true, instruction.jumps_to)
            }
            FlowControl::UnconditionalBranch => (false, instruction.jumps_to),
            FlowControl::IndirectBranch | FlowControl::Return => (false, None),
            _ => (true, None),
        };
        if let Some(target) = target.filter(is_inside) {
            jumps_back += u32::from(target <= at);
            if target > at || jumps_back <= MOST_JUMPS_BACK {
                *ways.entry(target).or_default() += chance;
            }
        }
        match falls.then_some(at + 1).filter(is_inside) {
            Some(following) if ways.is_empty() => next = Some((following, chance)),
            Some(following) => *ways.entry(following).or_default() += chance,
            None => {}
        }
    }
}
