//! Turns a counting build and its counts into candidates.

use super::candidates::{Calls, Candidates, RegionCandidate};
use crate::binary::calls::{CallKind, WeighedCalls, is_std_thread_body};
use crate::binary::prediction::loop_entries;
use crate::binary::profile::{Measured, Profile};
use crate::binary::{Binary, BinaryFunction, Position};
use crate::format::chosen::RegionKind;
use crate::graph::DominatorTree;

/// The library functions that start a thread in the function that they are given.
const THREAD_STARTERS: [&str; 3] = ["pthread_create", "thrd_create", "clone"];
/// How the names of OpenMP bodies and tasks end, under clang and flang.
const OPENMP_BODIES: [&str; 3] = ["omp_outlined", "omp_par", "omp_task_entry"];

/// The functions and loops of `binary`. `profile` covers the span that is to be simulated, and
/// must have been [loaded](Profile::load_span). `whole_run` covers everything.
pub fn candidates(binary: &Binary, profile: &Profile, whole_run: &Profile) -> Candidates {
    let mut all = Candidates::default();
    let blocks: Vec<Blocks> = (binary.functions().iter().zip(0..))
        .map(|(function, index)| {
            let counts = [profile, whole_run].map(|it| &it.samples[index][..]);
            add_function(&mut all.list, (index, function), counts)
        })
        .collect();
    let graph = WeighedCalls::new(binary, profile);
    let runs = |at: Position| whole_run.samples[at.function][at.region].count;
    let starters =
        (graph.unmarked_calls().iter()).filter(|it| THREAD_STARTERS.contains(&&*it.symbol));
    let starters: Vec<_> = starters.collect();
    let threads: f64 = starters
        .iter()
        .map(|it| runs(it.from) as f64 * it.per_start)
        .sum();
    for site in graph.sites() {
        let Position { function, region } = site.from;
        let (Some(&from), Some(&to)) = (
            blocks[function].owners.get(region),
            blocks[site.to].owners.first(),
        ) else {
            continue;
        };
        // The back end may load the address of a thread's function far from the call.
        let starts_thread = site.kind == CallKind::Callback
            && starters.iter().any(|it| it.from.function == function)
            && whole_run.samples[site.to][0].count as f64 <= threads;
        if starts_thread {
            all.list[to].kind = RegionKind::Thread;
            continue;
        }
        if site.kind == CallKind::Indirect {
            all.indirect_calls += site.count;
        }
        all.calls.push(Calls {
            from,
            to,
            count: site.count,
            is_tail: site.kind == CallKind::Tail,
            is_by_pointer: site.kind == CallKind::Callback,
            chances: blocks[function].chances[region],
        });
    }
    all
}

/// What is known of each block of a function.
#[derive(Default)]
struct Blocks {
    /// The innermost candidate around it.
    owners: Vec<usize>,
    /// How often it ran, or else how often the last block on the way to it did.
    chances: Vec<f64>,
}

fn add_function(
    list: &mut Vec<RegionCandidate>,
    (index, function): (usize, &BinaryFunction),
    [measured, whole_run]: [&[Measured]; 2],
) -> Blocks {
    let regions = function.regions();
    if regions.is_empty() {
        return Blocks::default();
    }
    let chances = chances(function, whole_run);
    let entries = loop_entries(function, measured);
    let whole = RegionCandidate {
        kind: match starts_thread(function) {
            true => RegionKind::Thread,
            false => RegionKind::Function,
        },
        function: index,
        head: 0,
        parent: None,
        blocks: 0,
        entries: measured[0].count as f64,
        instructions: 0.0,
        has_run: whole_run[0].count > 0,
        has_room: true,
        is_main: function.symbol() == "main",
        chances: 0.0,
    };
    let first = list.len();
    let mut owners = vec![first; regions.len()];
    list.push(whole.clone());

    let is_header = |&block: &usize| regions[block].in_loop == Some(regions[block].number);
    let mut headers: Vec<usize> = (0..regions.len()).filter(is_header).collect();
    headers.sort_by_key(|&header| regions[header].loop_depth);
    for head in headers {
        let parent = owners[function.loops_around(head).nth(1).unwrap_or(0)];
        owners[head] = list.len();
        list.push(RegionCandidate {
            kind: RegionKind::Loop,
            head,
            parent: Some(parent),
            entries: entries[head] as f64,
            has_run: whole_run[head].count > 0,
            has_room: !regions[head].lacks_room,
            is_main: false,
            chances: chances[head],
            ..whole
        });
    }
    for block in 0..regions.len() {
        owners[block] = owners[function.loops_around(block).next().unwrap_or(0)];
        list[owners[block]].instructions += measured[block].executed;
        list[owners[block]].blocks += 1;
    }
    // An exception ends the loops around its handler, which then starts them again.
    for block in
        (0..regions.len()).filter(|&it| function.callees(it).any(|it| it == "__cxa_begin_catch"))
    {
        for header in function.loops_around(block) {
            list[owners[header]].entries += measured[block].count as f64;
        }
    }
    for inner in (first..list.len()).rev() {
        if let Some(outer) = list[inner].parent {
            list[outer].blocks += list[inner].blocks;
        }
    }
    Blocks { owners, chances }
}

fn chances(function: &BinaryFunction, whole_run: &[Measured]) -> Vec<f64> {
    let mut chances: Vec<f64> = whole_run.iter().map(|it| it.count as f64).collect();
    if chances[0] > 0.0 {
        let dominators = DominatorTree::dominators(&function.graph(), 0);
        for &block in dominators.preorder() {
            if let Some(before) = dominators
                .immediate_dominator(block)
                .filter(|_| chances[block] == 0.0)
            {
                chances[block] = chances[before];
            }
        }
    }
    chances
}

/// Whether the name shows that a run-time library calls the function on a thread of its own.
fn starts_thread(function: &BinaryFunction) -> bool {
    let symbol = function.symbol();
    let symbol = symbol.split_once(".llvm.").map_or(symbol, |(name, _)| name);
    let mut parts = symbol.rsplit('.');
    let ending = parts.find(|part| !part.bytes().all(|it| it.is_ascii_digit()));
    (symbol.contains('.') && ending.is_some_and(|it| OPENMP_BODIES.contains(&it)))
        // These are how libstdc++ and libc++ run a std::thread.
        || is_std_thread_body(symbol)
        || (symbol.starts_with("_ZNSt3__114__thread_proxy"))
}
