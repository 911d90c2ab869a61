//! Where the work of a run ends up, given the regions that are marked.
//!
//! Counts do not say which call did how much, so a function's work is shared among its callers by
//! their numbers of calls. A recursive call gets no share, since it lies within the outer one.

use super::candidates::Candidates;
use crate::format::chosen::RegionKind;

/// A candidate that runs within another one.
#[derive(Clone, Copy)]
struct Inner {
    index: usize,
    /// The part of its work that is done there.
    share: f64,
    is_tail: bool,
}

/// What runs within what, with no cycle.
pub struct WorkNesting<'a> {
    candidates: &'a Candidates,
    inner: Vec<Vec<Inner>>,
    /// Each candidate comes after all that run within it.
    order: Vec<usize>,
    /// For each candidate, how often unmarked code entered it.
    from_outside: Vec<f64>,
}

impl<'a> WorkNesting<'a> {
    pub fn new(candidates: &'a Candidates) -> Self {
        let list = &candidates.list;
        let mut inner = vec![Vec::new(); list.len()];
        let mut from_outside: Vec<f64> = list.iter().map(|it| it.entries).collect();
        // Until recursion is cut out, a share is a number of entries.
        let mut add = |outer: usize, index: usize, share: f64, is_tail| {
            from_outside[index] = (from_outside[index] - share).max(0.0);
            inner[outer].push(Inner {
                index,
                share,
                is_tail,
            });
        };
        for (outer, index) in candidates.loop_edges() {
            add(outer, index, list[index].entries.max(1.0), false);
        }
        for calls in candidates.calls.iter().filter(|it| it.count > 0.0) {
            add(calls.from, calls.to, calls.count, calls.is_tail);
        }
        let mut nesting = Self {
            candidates,
            inner,
            order: Vec::new(),
            from_outside,
        };
        nesting.cut_recursion();
        nesting.turn_entries_into_shares();
        nesting
    }

    /// A depth-first search drops each call back into a function that is under way. It goes to
    /// what is entered least first, since that is likely to be the outer one.
    fn cut_recursion(&mut self) {
        #[derive(Clone, Copy, PartialEq)]
        enum State {
            New,
            UnderWay,
            Done,
        }
        let list = &self.candidates.list;
        let by_entries = |a: usize, b: usize| list[a].entries.total_cmp(&list[b].entries);
        for inner in &mut self.inner {
            inner.sort_by(|a, b| by_entries(a.index, b.index));
        }
        let mut roots: Vec<usize> = (0..list.len())
            .filter(|&it| list[it].parent.is_none())
            .collect();
        let rank = |it: usize| (!list[it].is_main, self.from_outside[it] < 1.0);
        roots.sort_by(|&a, &b| rank(a).cmp(&rank(b)).then(by_entries(a, b)));

        let mut states = vec![State::New; list.len()];
        for root in roots {
            let mut path = Vec::from_iter((states[root] == State::New).then_some((root, 0)));
            while let Some((outer, next)) = path.pop() {
                states[outer] = State::UnderWay;
                let Some(inner) = self.inner[outer].get_mut(next) else {
                    states[outer] = State::Done;
                    self.order.push(outer);
                    continue;
                };
                path.push((outer, next + 1));
                match states[inner.index] {
                    State::New => path.push((inner.index, 0)),
                    State::UnderWay => inner.share = 0.0,
                    State::Done => {}
                }
            }
        }
    }

    fn turn_entries_into_shares(&mut self) {
        let mut entries = self.from_outside.clone();
        for inner in &mut self.inner {
            inner.retain(|it| it.share > 0.0);
            inner.iter().for_each(|it| entries[it.index] += it.share);
        }
        for inner in self.inner.iter_mut().flatten() {
            inner.share /= entries[inner.index];
        }
    }

    /// Whether unmarked code entered the candidate, so that no region may be open around it.
    pub fn is_entered_from_outside(&self, index: usize) -> bool {
        self.from_outside[index] >= 1.0
    }

    /// For each candidate, the instructions that run while it is open and no marked one within it is.
    pub fn work(&self, is_marked: &[bool]) -> Vec<f64> {
        let list = &self.candidates.list;
        let mut within: Vec<f64> = list.iter().map(|it| it.instructions).collect();
        // What tail calls do after the region has ended.
        let mut after = vec![0.0; list.len()];
        for &outer in &self.order {
            for inner in &self.inner[outer] {
                let unmarked = if is_marked[inner.index] {
                    0.0
                } else {
                    within[inner.index]
                };
                let work = inner.share * (unmarked + after[inner.index]);
                match inner.is_tail
                    && list[outer].kind != RegionKind::Thread
                    && !list[outer].is_main
                {
                    true => after[outer] += work,
                    false => within[outer] += work,
                }
            }
        }
        within
    }
}
