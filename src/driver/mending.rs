//! Makes the front end's IR say what the front end itself knew, before other tools read it.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::cc1::Cc1;
use crate::ir::Module;
use crate::passes::Changed;

/// The name that flang gives every module.
const FLANGS_NAME: &[u8] = b"FIRModule";

const FEATURES: &str = "target-features";

/// Gives a Fortran module the name of its source, which ids and patterns depend on.
pub fn name_source(module: &Module, job: &Cc1) -> Changed {
    match job
        .input()
        .filter(|_| module.source_file_name() == FLANGS_NAME)
    {
        Some(input) => {
            let original = original_source(input);
            module.set_source_file_name(original.as_deref().unwrap_or(input.as_bytes()));
            Changed::Yes
        }
        None => Changed::No,
    }
}

/// The source that `file` was preprocessed from, as it is under CMake and Ninja.
fn original_source(file: &OsStr) -> Option<Vec<u8>> {
    let file = File::open(Some(Path::new(file)).filter(|path| path.is_file())?).ok()?;
    let line = BufReader::new(file.take(1 << 13))
        .split(b'\n')
        .next()?
        .ok()?;
    let quoted = line.strip_prefix(b"#line \"")?.strip_suffix(b"\" 1")?;
    Some(quoted.strip_prefix(b"./").unwrap_or(quoted).to_vec())
}

/// Gives the job's processor features to the functions that name none. llc has a flag for that,
/// but it would also override what a function's `target` attribute asks for.
pub fn spread_features(module: &Module, job: &Cc1) -> Changed {
    let features = job.features();
    let mut changed = Changed::No;
    for attributes in module.definitions().map(|function| function.attributes()) {
        if !features.is_empty() && attributes.get_string(FEATURES).is_none() {
            attributes.set_string(FEATURES, features.as_bytes());
            changed = Changed::Yes;
        }
    }
    module.trust_edits();
    changed
}
