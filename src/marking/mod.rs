//! The passes that put markers into a module. They use the public pass API alone.

pub mod carried;
mod describe;
mod function;
mod identity;
mod module;
mod placement;
mod regions;
mod roi;
mod selection;
mod settings;
mod support;
mod tail_calls;
mod unwinding;
mod x86_64;

use anyhow::{Result, ensure};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::format::decisions::{Decision, Decisions, Side};
use crate::ir::{Function, Linkage, Module};
use crate::passes::{Changed, Context, ModulePass, Pass};

pub(crate) use selection::is_named;
pub use settings::{Granularity, Marker, Roi, RoiCalls, Settings};
pub(crate) use support::{OMIT_MAP, has_only_own_assembly};

/// The attribute that keeps a function from being marked twice.
const MARKED: &str = "pimcc-marked";

/// The pass that marks a module, after everything else.
#[derive(Clone, Debug)]
pub struct Marking {
    /// For functions that carry no settings of their own.
    pub settings: Settings,
    /// Whether the code may end up in a shared library, between other code's throw and catch.
    pub for_shared_library: bool,
    /// Whether the program may have no unwinder to link with.
    pub is_freestanding: bool,
    /// Whether the back end may spread a function over several sections.
    pub splits_functions: bool,
    /// Whether exceptions use `setjmp`, in which case there are no unwind tables to hold notes.
    pub lacks_unwind_tables: bool,
}

impl Marking {
    /// The passes that these settings need, each of which runs without being asked for.
    pub fn passes(self) -> Vec<Pass> {
        let mut passes = Vec::new();
        if let Roi::Function(name) = &self.settings.roi {
            passes.push(Pass::module("keep-roi-function", KeepRoiFunction(name.clone())).early());
        }
        passes.push(Pass::module("markers", self));
        passes
            .into_iter()
            .map(|pass| pass.always().built_in())
            .collect()
    }
}

impl ModulePass for Marking {
    fn run<'m>(&mut self, module: &'m Module, cx: &Context<'m>) -> Result<Changed> {
        self.mark(module, cx)
    }
}

#[derive(Clone)]
struct KeepRoiFunction(String);

impl ModulePass for KeepRoiFunction {
    fn run<'m>(&mut self, module: &'m Module, _: &Context<'m>) -> Result<Changed> {
        roi::protect(module, &self.0).map(|()| Changed::Yes)
    }
}

/// Fails, and says how to go on, unless code for `triple` can have these markers.
pub fn check_target(triple: &str, settings: &Settings) -> Result<()> {
    let Some(kind) = settings.marker.kind() else {
        return Ok(());
    };
    ensure!(
        triple.starts_with("x86_64-") && !triple.ends_with("x32"),
        "markers are x86-64 instructions, and the target is {triple}: build for x86-64, or add \
         --pim-marker=none to compile without them (passes still run)"
    );
    ensure!(
        !kind.needs_support || triple.contains("-linux"),
        "this kind of marker needs Linux, and the target is {triple}: choose another --pim-marker"
    );
    Ok(())
}

/// The entry among the block map's settings that says which decisions the code was given.
pub fn decisions_setting(decisions: &Decisions) -> String {
    let hash = |row: &Decision| {
        let side = u64::from(row.side == Side::Pim);
        xxh3_64_with_seed(&row.region.offload_id().to_le_bytes(), side)
    };
    let digest = decisions.rows().iter().map(hash).fold(0, u64::wrapping_add);
    format!("--pim-decisions-digest={digest:016x}")
}

fn is_elf(triple: &str) -> bool {
    !["windows", "apple", "cygwin", "mingw", "uefi"]
        .iter()
        .any(|system| triple.contains(system))
}

fn is_marked(function: Function<'_>) -> bool {
    function.attributes().get_string(MARKED).is_some()
}

fn is_main(function: Function<'_>) -> bool {
    function.has_name("main") && function.linkage() != Linkage::Internal
}

fn forbid_inlining(function: Function<'_>) -> Result<()> {
    function.attributes().remove("alwaysinline");
    function.attributes().insert("noinline")
}
