//! A program as the choice sees it: functions and loops, how often they ran, and what calls what.

use crate::format::chosen::RegionKind;

/// A function or a loop.
#[derive(Clone, Debug)]
pub struct RegionCandidate {
    pub kind: RegionKind,
    /// The index of its function in the binary.
    pub function: usize,
    /// The index of its first block in that function.
    pub head: usize,
    /// For a loop, the loop or the function right around it. That one comes earlier in the list.
    pub parent: Option<usize>,
    /// How many blocks it has, with those of inner loops.
    pub blocks: usize,
    /// How often control entered it in the span that was measured.
    pub entries: f64,
    /// The instructions that its own blocks ran, without inner loops and callees.
    pub instructions: f64,
    /// Whether it ran at all, even if only outside the region of interest.
    pub has_run: bool,
    /// Whether markers fit around it.
    pub has_room: bool,
    /// Whether it is the program's `main`.
    pub is_main: bool,
    /// For a loop that never ran in a function that did: how often control passed by it.
    pub chances: f64,
}

/// The calls from one block to one function.
#[derive(Clone, Debug)]
pub struct Calls {
    /// The innermost candidate around the block.
    pub from: usize,
    pub to: usize,
    pub count: f64,
    /// Whether they are jumps, before which the caller's region ends.
    pub is_tail: bool,
    /// Whether the block only takes the function's address.
    pub is_by_pointer: bool,
    /// If the block's function ran: how often control passed through the block, or by it.
    pub chances: f64,
}

/// All candidates of a program. Indices refer to `list`.
#[derive(Debug, Default)]
pub struct Candidates {
    pub list: Vec<RegionCandidate>,
    pub calls: Vec<Calls>,
    /// How many calls in the run went through a pointer.
    pub indirect_calls: f64,
}

impl Candidates {
    /// The instructions of the whole run, as far as they are in marked code.
    pub fn instructions(&self) -> f64 {
        self.list.iter().map(|it| it.instructions).sum()
    }

    /// The function that holds the candidate at `index`, or is that candidate.
    pub fn function_around(&self, index: usize) -> usize {
        let outwards = std::iter::successors(Some(index), |&it| self.list[it].parent);
        outwards.last().unwrap_or(index)
    }

    /// Each loop with the candidate around it, as an edge from that one.
    pub fn loop_edges(&self) -> impl Iterator<Item = (usize, usize)> {
        (self.list.iter().zip(0..)).filter_map(|(it, index)| Some((it.parent?, index)))
    }
}
