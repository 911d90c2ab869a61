//! How many instructions Sniper's markers add to a build with chosen regions.

use super::candidates::Candidates;
use crate::binary::Binary;
use crate::binary::profile::Profile;
use crate::format::frame_notes::wrapped::WRAPPED;

/// A start and an end, each of which saves, loads and restores three registers.
pub const PER_ENTRY: f64 = 20.0;

/// The region of interest, and the region that wraps `main`.
const AROUND_MAIN: f64 = 35.0;

/// What the loader takes to bind the support of a program that may jump, fork or load libraries.
const LOADING_SUPPORT: f64 = 6000.0;

/// The most frames that one jump or throw is taken to drop.
const MAX_FRAMES: usize = 200;

/// A way to drop frames, and what the run-time support typically adds to it.
struct Unwinding {
    /// The functions that start it, and those that the frame in which it ends calls.
    starts: &'static [&'static str],
    ends: &'static [&'static str],
    for_start: f64,
    for_end: f64,
    for_frame: f64,
}

const UNWINDING: [Unwinding; 2] = [
    Unwinding {
        starts: &["longjmp", "_longjmp", "siglongjmp", "__longjmp_chk"],
        ends: &["setjmp", "_setjmp", "sigsetjmp", "__sigsetjmp"],
        for_start: 185.0,
        for_end: 10.0,
        for_frame: 78.0,
    },
    Unwinding {
        starts: &["__cxa_throw", "__cxa_rethrow"],
        ends: &["__cxa_begin_catch"],
        for_start: 150.0,
        for_end: 0.0,
        for_frame: 85.0,
    },
];

/// The instructions that are added to the run of `profile` whatever is chosen.
pub fn unavoidable_instructions(
    binary: &Binary,
    profile: &Profile,
    candidates: &Candidates,
) -> f64 {
    let needs_support =
        |callee: &str| callee == "dlopen" || WRAPPED.iter().any(|it| it.name == callee);
    let has_support = binary.functions().iter().any(|function| {
        (0..function.regions().len()).any(|region| function.callees(region).any(needs_support))
    });
    let unwinding = UNWINDING.iter().map(|way| {
        let [starts, ends] = [way.starts, way.ends].map(|names| calls_of(names, binary, profile));
        way.for_start * starts.iter().sum::<f64>()
            + way.for_end * ends.iter().sum::<f64>()
            + way.for_frame * dropped_frames(starts, &ends, candidates)
    });
    AROUND_MAIN + unwinding.sum::<f64>() + if has_support { LOADING_SUPPORT } else { 0.0 }
}

/// For each function, how often it called one of `names`.
fn calls_of(names: &[&str], binary: &Binary, profile: &Profile) -> Vec<f64> {
    let functions = binary.functions().iter().zip(&profile.samples);
    let calls = functions.map(|(function, samples)| {
        let sites = |region| {
            function
                .callees(region)
                .filter(|it| names.contains(it))
                .count()
        };
        let regions = samples.iter().enumerate().filter(|(_, it)| it.count > 0);
        regions
            .map(|(region, it)| it.count as f64 * sites(region) as f64)
            .sum()
    });
    calls.collect()
}

/// How many frames lie between the unwindings that are `under_way` in each function and the
/// functions that have `ends`. They go to a function's callers in proportion to its calls.
fn dropped_frames(mut under_way: Vec<f64>, ends: &[f64], candidates: &Candidates) -> f64 {
    let list = &candidates.list;
    let calls = Vec::from_iter(candidates.calls.iter().filter(|it| it.count > 0.0));
    let mut frames = 0.0;
    for _ in 0..MAX_FRAMES {
        for (count, &end) in under_way.iter_mut().zip(ends) {
            *count *= f64::from(end == 0.0);
        }
        let dropped: f64 = under_way.iter().sum();
        if dropped < 1.0 {
            break;
        }
        frames += dropped;
        let in_callees = std::mem::replace(&mut under_way, vec![0.0; ends.len()]);
        for call in &calls {
            let share = call.count / list[call.to].entries.max(call.count);
            under_way[list[call.from].function] += share * in_callees[list[call.to].function];
        }
    }
    frames
}
