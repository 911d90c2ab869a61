//! The call graph of a run.

use rustc_hash::FxHashMap;

use super::sites::{CallKind, CallSite, Sites, UnmarkedCall};
use super::{inclusive, pointers, switches};
use crate::binary::file::{Binary, Position};
use crate::binary::profile::{Measured, Profile};
use crate::binary::source::Source;
use crate::graph::Graph;

/// The calls of a binary, each with how often it ran.
pub struct WeighedCalls {
    sites: Vec<CallSite>,
    unmarked: Vec<UnmarkedCall>,
    /// How often each region started. If the profile does not tell, it is 1 for those that ran.
    starts: Vec<Vec<f64>>,
    /// How often each function was called, if that is known.
    calls: Vec<Option<f64>>,
    /// Whether the profile tells how often regions started, and not just that they ran.
    is_counted: bool,
}

/// Costs that include those of all callees.
pub struct Inclusive {
    /// For each function.
    pub functions: Vec<f64>,
    /// By function, then by region. A loop's cost is the sum over its regions, but at most its
    /// function's: recursion can count twice here.
    pub regions: Vec<Vec<f64>>,
    /// The largest cost that rests on one guess about a call through a pointer.
    pub largest_guess: f64,
}

impl WeighedCalls {
    /// Finds the calls, and how often each ran: from the counts of `profile`, or else from how often
    /// its simulation switched between regions.
    pub fn new(binary: &Binary, profile: &Profile) -> Self {
        let found = Sites::find(binary);
        let observed = switches::starts(binary, &found, &profile.switches);
        let is_counted = profile.has_counts || !observed.is_empty();
        let start = |sample: &Measured| match is_counted {
            true => sample.count as f64,
            false => f64::from(*sample != Measured::default()),
        };
        let mut starts: Vec<Vec<f64>> = (profile.samples.iter())
            .map(|samples| samples.iter().map(start).collect())
            .collect();
        let mut entries: FxHashMap<(Position, usize), f64> = FxHashMap::default();
        for (from, to, count) in observed.into_iter().filter(|_| !profile.has_counts) {
            starts[to.function][to.region] += count;
            if let Some(from) = from
                && binary.functions()[to.function].region_index(0) == Some(to.region)
            {
                *entries.entry((from, to.function)).or_default() += count;
            }
        }
        let calls = (binary.functions().iter().zip(&starts))
            .map(|(function, starts)| Some(starts[function.region_index(0)?]))
            .collect();
        let mut graph = Self {
            sites: found.marked,
            unmarked: found.unmarked,
            starts,
            calls,
            is_counted,
        };
        graph.weigh(binary, found.indirect, entries);
        graph
    }

    /// Gives the direct sites their counts, and then finds sites for each function's other calls.
    /// `entries` says how often the switches show a function starting inside a region.
    fn weigh(
        &mut self,
        binary: &Binary,
        mut indirect: Vec<CallSite>,
        mut entries: FxHashMap<(Position, usize), f64>,
    ) {
        let is_by_switches = !entries.is_empty();
        for site in self.sites.iter_mut().chain(&mut indirect) {
            site.count *= self.starts[site.from.function][site.from.region];
            if site.kind == CallKind::Direct && is_by_switches && self.calls[site.to].is_some() {
                site.count = entries.remove(&(site.from, site.to)).unwrap_or(0.0);
            }
        }
        let mut left: Vec<f64> = self.calls.iter().map(|it| it.unwrap_or(0.0)).collect();
        for site in self.sites.iter().filter(|it| it.kind != CallKind::Callback) {
            left[site.to] = (left[site.to] - site.count).max(0.0);
        }
        let is_callback = |site: &CallSite| site.kind == CallKind::Callback;
        self.explain(&mut left, is_callback, |_, share| share);

        // Any further calls that the switches show went through pointers, or through unmarked code.
        let mut seen = Vec::from_iter(entries.into_iter().filter(|it| left[it.0.1] > 0.0));
        seen.sort_by_key(|&((from, to), _)| (from.function, from.region, to));
        self.sites
            .extend(seen.into_iter().map(|((from, to), count)| CallSite {
                from,
                to,
                count,
                kind: CallKind::Indirect,
                is_guessed: false,
                instruction: None,
            }));
        let is_seen = |site: &CallSite| site.kind == CallKind::Indirect;
        self.explain(&mut left, is_seen, |_, share| share);

        // A region that holds a loop makes its calls more often than it starts.
        let is_in_loop = |site: &CallSite| {
            let function = &binary.functions()[site.from.function];
            !function.has_blocks()
                && (function.granularity() != "loop" || site.from.region > 0)
                && site.kind == CallKind::Direct
        };
        self.explain(&mut left, is_in_loop, |count, share| count + share);

        if !is_by_switches {
            for (left, function) in left.iter_mut().zip(binary.functions()) {
                *left *= f64::from(function.symbol() != "main");
            }
            let ran = self.sites.iter().filter(|it| it.count > 0.0);
            let known = Graph::from_edges(left.len(), ran.map(|it| (it.from.function, it.to)));
            if !self.is_counted {
                // Without counts, a site may have called any number of functions.
                indirect
                    .iter_mut()
                    .for_each(|it| it.count *= left.len() as f64);
            }
            self.sites.extend(pointers::guess(&known, &indirect, &left));
        }
    }

    /// Shares the calls that are `left` among the chosen sites, in proportion to their counts.
    /// `update` gives a site's new count from its old one and its share.
    fn explain(
        &mut self,
        left: &mut [f64],
        is_chosen: impl Fn(&CallSite) -> bool,
        update: fn(f64, f64) -> f64,
    ) {
        let mut weights = vec![0.0; left.len()];
        let mut chosen = Vec::from_iter(self.sites.iter_mut().filter(|it| is_chosen(it)));
        chosen.retain(|it| it.count > 0.0);
        chosen.iter().for_each(|it| weights[it.to] += it.count);
        for site in &mut chosen {
            site.count = update(site.count, left[site.to] * site.count / weights[site.to]);
        }
        chosen.iter().for_each(|it| left[it.to] = 0.0);
    }

    /// The calls of marked functions, those that never ran included.
    pub fn sites(&self) -> &[CallSite] {
        &self.sites
    }

    /// The direct calls of code that is not marked, those that never ran included.
    pub fn unmarked_calls(&self) -> &[UnmarkedCall] {
        &self.unmarked
    }

    /// How often the function with this index was called, if the profile tells.
    pub fn calls(&self, function: usize) -> Option<u64> {
        Some(self.calls[function].filter(|_| self.is_counted)?.round() as u64)
    }

    /// How often a region started, if the profile tells.
    pub fn starts(&self, at: Position) -> Option<u64> {
        (self.is_counted).then(|| self.starts[at.function][at.region].round() as u64)
    }

    /// Adds to the `own` cost of each region and function that of all that it calls.
    pub fn with_callees(&self, own: impl Fn(Position) -> f64) -> Inclusive {
        let mut regions = self.own_costs(own);
        let (functions, carried) = self.pass_up(&regions, |_| true);
        let mut largest_guess = 0.0f64;
        for (site, cost) in self.sites.iter().zip(carried) {
            regions[site.from.function][site.from.region] += cost;
            largest_guess = largest_guess.max(if site.is_guessed { cost } else { 0.0 });
        }
        Inclusive {
            functions,
            regions,
            largest_guess,
        }
    }

    /// The cost of the library's functions that were not inlined, such as the parts of `std::sort`,
    /// at each line of the user's that leads to one. The lines of `binary` must have been read.
    pub fn library_costs<'b>(
        &self,
        binary: &'b Binary,
        profile: &Profile,
    ) -> Vec<(Position, Source<'b>, f64)> {
        let functions = binary.functions();
        let is_library = |it: usize| functions[it].is_library();
        let own = self.own_costs(|at| profile.heat(at));
        let (_, carried) = self.pass_up(&own, is_library);
        let costs = self.sites.iter().zip(carried).filter_map(|(site, cost)| {
            let Position { function, region } = site.from;
            let exact = site.instruction.and_then(|it| binary.own_source(&it));
            let source = exact.or(functions[function].region_source(region))?;
            (cost > 0.0 && !is_library(function)).then_some((site.from, source, cost))
        });
        costs.collect()
    }

    fn own_costs(&self, own: impl Fn(Position) -> f64) -> Vec<Vec<f64>> {
        let costs = self.starts.iter().enumerate().map(|(function, regions)| {
            Vec::from_iter((0..regions.len()).map(|region| own(Position { function, region })))
        });
        costs.collect()
    }

    /// Each function's cost with its callees, and the cost that each site carries. Only the
    /// functions that `passes` accepts hand their cost to their callers.
    fn pass_up(&self, own: &[Vec<f64>], passes: impl Fn(usize) -> bool) -> (Vec<f64>, Vec<f64>) {
        let mut calls = vec![0.0; own.len()];
        self.sites.iter().for_each(|it| calls[it.to] += it.count);
        let edges = self.sites.iter().map(|site| {
            // Calls that no site explains came from outside, and their cost stays with the callee.
            let all = calls[site.to].max(self.calls[site.to].unwrap_or(0.0));
            let is_taken = site.count > 0.0 && passes(site.to);
            let share = if is_taken { site.count / all } else { 0.0 };
            (site.from.function, site.to, share)
        });
        let own = Vec::from_iter(own.iter().map(|regions| regions.iter().sum()));
        inclusive::pass_up(&own, &Vec::from_iter(edges))
    }
}
