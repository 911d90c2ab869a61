//! Chooses the back end of a compile: llc if it can be told every option, else the front end's own.

use anyhow::Result;

use super::cc1::{Cc1, Product};
use super::cc1_table::Effect;
use super::options::Options;
use crate::codegen::{Backend, Split};
use crate::marking::Marker;
use crate::toolchain::{Llvm, Tool};

/// These tie data or side files to functions, in ways that a split is not known to preserve.
const INSTRUMENTATION: [&str; 4] = [
    "-fsanitize",
    "-fprofile",
    "-fcoverage-mapping",
    "-coverage-",
];

/// The back end for `job`, and the option that keeps it from being llc.
pub fn choose(
    job: &Cc1,
    product: Product,
    options: &Options,
    llvm: &Llvm,
) -> Result<(Backend, Option<String>)> {
    let marks = options.settings.marker != Marker::None;
    let (mut backend, obstacle) = match job.llc_flags(needs_llc(job, marks)) {
        Ok(flags) => (Backend::llc(llvm, flags)?, None),
        Err(option) => (own(job, product), Some(option)),
    };
    if product == Product::Assembly {
        backend = backend.writing_assembly();
    }
    if let Some(option) = INSTRUMENTATION.iter().find(|option| job.mentions(option)) {
        backend = backend.whole_because(format!("it is instrumented by {option}"));
    }
    // clang binds exports locally unless it is given this option, and flang never does.
    if !job.reads_ir() && (job.has("-fhalf-no-semantic-interposition") || job.tool() == Tool::Flang)
    {
        backend = backend.with_interposable_exports();
    }
    // Without markers the object must be the one that the plain compiler makes.
    let split = match options.split {
        Split::Auto if !marks => Split::Never,
        chosen => chosen,
    };
    Ok((backend.splitting(split), obstacle))
}

/// Whether only llc can generate the job's code. flang's back end has no assembler, which markers need.
/// It also takes few options, and llc has all of those.
pub fn needs_llc(job: &Cc1, marks: bool) -> bool {
    marks && job.tool() == Tool::Flang
}

/// The front end's own back end, for when a plain run has already given the warnings.
pub fn quiet(job: &Cc1, product: Product) -> Backend {
    Backend::new(job.tool(), job.generating(product).with(["-w"])).splitting(Split::Never)
}

fn own(job: &Cc1, product: Product) -> Backend {
    let backend = Backend::new(job.tool(), job.generating(product));
    match job.first_with(Effect::OwnBackEnd) {
        _ if job.tool() == Tool::Flang => backend.whole_because("flang optimises it again"),
        Some(option) => backend.whole_because(format!("it has the option {option}")),
        None if job.has("-split-dwarf-file") => backend.whole_because("it has split DWARF"),
        None => backend,
    }
}
