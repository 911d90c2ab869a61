//! Chooses every region that lasts long enough, and then drops those with the least work for each
//! marker until the rest fit the budget.

use super::candidates::Candidates;
use super::cold;
use super::nesting::WorkNesting;
use super::overhead::PER_ENTRY;
use crate::format::chosen::{LARGE_FUNCTION_BLOCKS, RegionKind};

/// The part of the budget that is spent. The rest allows for the prediction's error.
const SPENT: f64 = 0.9;
/// The part of the budget that is always left for regions.
const LEAST_PART: f64 = 0.1;
/// The part of the budget that one region could cost at most, for it to be marked without having run.
const COLD_PART: f64 = 0.01;
/// Leaving a region out gives its work to others, which are then worth more. So the work is shared
/// out anew each time that the excess over the budget has shrunk by this part.
const STEP: f64 = 0.125;
/// Markers on the edges of a loop can change how LLVM allocates the whole function's registers.
/// So a loop in a large function is a region only if it sets apart at least this part of the work.
const TELLING_PART: f64 = 0.01;
/// The part of a function's instructions that the markers of its first loop may add to it.
const LAYOUT_PART: f64 = 0.05;

/// What the user allows.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The fewest instructions that a region may last for each entry, callees included.
    pub min_length: f64,
    /// The most instructions that may be added to the run.
    pub budget: f64,
    /// Those of them that are added whatever is chosen.
    pub unavoidable: f64,
}

/// A region that was chosen.
#[derive(Clone, Debug)]
pub struct Picked {
    /// Its index among the candidates.
    pub index: usize,
    /// The instructions that the simulator will charge to it.
    pub instructions: f64,
    /// Those that run while it is open, inner regions included.
    pub with_inner: f64,
    /// The instructions that its markers add.
    pub added: f64,
}

/// Chooses the regions. Those with the most work come first.
pub fn pick(candidates: &Candidates, limits: Limits) -> Vec<Picked> {
    let list = &candidates.list;
    let nesting = WorkNesting::new(candidates);
    let with_inner = nesting.work(&vec![false; list.len()]);
    let costs: Vec<f64> = (list.iter().map(|it| it.entries * PER_ENTRY)).collect();

    // Without these, some thread's work would lie in no region.
    let is_required = |index: usize| list[index].kind == RegionKind::Thread || list[index].is_main;
    let is_long = |index: usize| {
        let (candidate, work) = (&list[index], with_inner[index]);
        candidate.has_room && work > 0.0 && work >= limits.min_length * candidate.entries.max(1.0)
    };
    let is_long_function = |index: usize| list[index].parent.is_none() && is_long(index);
    let between_functions = nesting.work(&Vec::from_iter((0..list.len()).map(is_long_function)));
    let is_needless = |index: usize| {
        let function = candidates.function_around(index);
        let part = between_functions[index] / between_functions[function];
        function != index
            && list[function].blocks >= LARGE_FUNCTION_BLOCKS
            && is_long(function)
            && !(TELLING_PART..=1.0 - TELLING_PART).contains(&part)
    };
    let mut is_marked: Vec<bool> = (0..list.len())
        .map(|it| is_required(it) || (is_long(it) && !is_needless(it)))
        .collect();
    let spent = |is_marked: &[bool]| -> f64 {
        (costs.iter().zip(is_marked))
            .filter_map(|(cost, &is)| is.then_some(cost))
            .sum()
    };

    let mut left_out = Vec::new();
    // In a program that unwinds all the time, no choice meets the budget. It still gets regions.
    let for_regions = (SPENT * limits.budget - limits.unavoidable).max(LEAST_PART * limits.budget);
    let mut room = for_regions - spent(&is_marked);
    while room < 0.0 {
        let work = nesting.work(&is_marked);
        // No other region would take over the work of one that unmarked code enters.
        let worth = |it: usize| match nesting.is_entered_from_outside(it) {
            true => with_inner[it] / costs[it],
            false => work[it] / costs[it],
        };
        let mut optional: Vec<usize> = (0..list.len())
            .filter(|&it| is_marked[it] && !is_required(it) && costs[it] > 0.0)
            .collect();
        if optional.is_empty() {
            break;
        }
        optional.sort_by(|&a, &b| worth(a).total_cmp(&worth(b)));
        let goal = room * (1.0 - STEP);
        for index in optional {
            is_marked[index] = false;
            left_out.push(index);
            room += costs[index];
            if room >= goal {
                break;
            }
        }
    }
    // The last to go may have made room for some that went before it.
    for index in left_out.into_iter().rev() {
        if costs[index] <= room {
            is_marked[index] = true;
            room -= costs[index];
        }
    }
    let undisturbed = instructions_without_loop_markers(candidates, &is_marked);
    for (index, chances) in cold::beginnings(candidates) {
        let for_layout = LAYOUT_PART * undisturbed[candidates.function_around(index)];
        let risk = chances * PER_ENTRY + for_layout;
        // One entry is always allowed, so that a short run covers as much as a long one.
        let most = room.min(COLD_PART * limits.budget).max(2.0 * PER_ENTRY);
        if !is_marked[index] && risk <= most {
            is_marked[index] = true;
            room -= risk;
        }
    }

    let work = nesting.work(&is_marked);
    let picked = (0..list.len())
        .filter(|&it| is_marked[it])
        .map(|index| Picked {
            index,
            instructions: work[index],
            with_inner: with_inner[index],
            added: costs[index],
        });
    let mut picked: Vec<_> = picked.collect();
    picked.sort_by(|a, b| b.instructions.total_cmp(&a.instructions));
    picked
}

/// For each function that has no marked loop, the instructions that it ran itself.
fn instructions_without_loop_markers(candidates: &Candidates, is_marked: &[bool]) -> Vec<f64> {
    let mut instructions = vec![0.0; is_marked.len()];
    for (index, candidate) in candidates.list.iter().enumerate() {
        instructions[candidates.function_around(index)] += candidate.instructions;
    }
    for (_, index) in candidates.loop_edges().filter(|it| is_marked[it.1]) {
        instructions[candidates.function_around(index)] = 0.0;
    }
    instructions
}
