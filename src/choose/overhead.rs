//! How many instructions Sniper's markers add to a build with chosen regions.

use crate::binary::Binary;
use crate::binary::profile::Profile;
use crate::format::frame_notes::wrapped::WRAPPED;

/// A start and an end, each of which saves, loads and restores three registers.
pub const PER_ENTRY: f64 = 20.0;

/// The region of interest, and the region that wraps `main`.
const AROUND_MAIN: f64 = 35.0;

/// What the loader takes to bind the support of a program that may jump, fork or load libraries.
const LOADING_SUPPORT: f64 = 6000.0;

/// What the run-time support typically adds to one call of each of these, to keep regions balanced.
const UNWINDING: [(&[&str], f64); 3] = [
    (&["setjmp", "_setjmp", "sigsetjmp", "__sigsetjmp"], 10.0),
    (
        &["longjmp", "_longjmp", "siglongjmp", "__longjmp_chk"],
        330.0,
    ),
    (&["__cxa_throw", "__cxa_rethrow"], 100.0),
];

/// The instructions that are added to the run of `profile` whatever is chosen.
pub fn unavoidable_instructions(binary: &Binary, profile: &Profile) -> f64 {
    let cost = |callee: &str| {
        (UNWINDING.iter()).find_map(|(names, cost)| names.contains(&callee).then_some(cost))
    };
    let needs_support =
        |callee: &str| callee == "dlopen" || WRAPPED.iter().any(|it| it.name == callee);
    let (mut total, mut has_support) = (AROUND_MAIN, false);
    for (function, samples) in binary.functions().iter().zip(&profile.samples) {
        for (region, sample) in samples.iter().enumerate() {
            has_support |= function.callees(region).any(needs_support);
            total += sample.count as f64 * function.callees(region).filter_map(cost).sum::<f64>();
        }
    }
    total + if has_support { LOADING_SUPPORT } else { 0.0 }
}
