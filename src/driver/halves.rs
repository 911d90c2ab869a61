//! Generates a large module's code in two halves, on two cores if there are two.
//!
//! Whether a module is divided depends on the module and the flags alone, so the object is the
//! same on every machine.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::cc1::Product;
use super::plan::Compile;
use crate::ir::Module;
use crate::marking;
use crate::toolchain::Tool;
use crate::toolchain::process::CommandLine;
use crate::toolchain::session::{LLD_START, Session};

/// Below this many instructions, starting three more tools costs a noticeable share.
const LEAST_SIZE: usize = 20_000;
/// How many times as fast code is generated at -O0.
const UNOPTIMISED_PACE: usize = 5;

/// These tie data or side files to functions in ways that do not survive.
const TIED_TO_ONE_OBJECT: [&str; 5] = [
    "-fsanitize",
    "-fprofile",
    "-fcoverage-mapping",
    "-coverage-",
    "-split-dwarf",
];

/// The halves of a module, as files.
pub struct Halves {
    pub ir: [PathBuf; 2],
    /// Lists the symbols that must become local again.
    promoted: PathBuf,
}

impl Compile {
    /// Whether the flags allow for halves. Without markers the object must be clang's own.
    pub fn may_halve(&self) -> bool {
        let cc1 = &self.cc1;
        let binds_exports_locally = cc1.has("-pic-level")
            && !cc1.has("-pic-is-pie")
            && !cc1.has("-fhalf-no-semantic-interposition");
        self.marks
            && self.product == Product::Object
            && self.llc_flags.is_ok()
            && !binds_exports_locally
            && !TIED_TO_ONE_OBJECT.iter().any(|option| cc1.mentions(option))
    }
}

impl Halves {
    /// Divides `module`, which is marked, unless it is small or does not divide.
    pub fn write(module: &Module, compile: &Compile, folder: &Path) -> Result<Option<Self>> {
        let is_optimised = compile.cc1.value("-O").is_some_and(|level| level != "0");
        let least_size = LEAST_SIZE * if is_optimised { 1 } else { UNOPTIMISED_PACE };
        let divides = compile.may_halve() && marking::has_only_own_assembly(module);
        let Some(halves) = divides
            .then(|| module.halves(least_size, marking::OMIT_MAP))
            .flatten()
        else {
            return Ok(None);
        };
        let files = Self {
            ir: ["first.bc", "second.bc"].map(|name| folder.join(name)),
            promoted: folder.join("promoted"),
        };
        for (path, bitcode) in files.ir.iter().zip(halves.bitcode) {
            fs::write(path, bitcode)?;
        }
        fs::write(&files.promoted, halves.promoted.join(&b'\n'))?;
        Ok(Some(files))
    }

    /// Where the object of each half goes.
    pub fn objects(&self) -> [PathBuf; 2] {
        self.ir.each_ref().map(|ir| ir.with_extension("o"))
    }

    /// Joins the two objects into `output`.
    pub fn join(&self, output: &Path, session: &Session) -> Result<()> {
        let joined = self.promoted.with_extension("o");
        let link = CommandLine::new(session.llvm.tool(Tool::Lld)?, LLD_START)
            .with(["-r", "-o"])
            .with([&joined])
            .with(self.objects());
        // Its indices are those of a half's symbols, and linkers warn about it.
        let localise = CommandLine::new(
            session.llvm.tool(Tool::Objcopy)?,
            ["--remove-section=.llvm_addrsig"],
        )
        .with(["--localize-symbols"])
        .with([&self.promoted, &joined, output]);
        for line in [link, localise] {
            let result = session.run(&line)?;
            let complaint = String::from_utf8_lossy(&result.stderr);
            ensure!(
                result.status.success(),
                "cannot join the halves of the object: {complaint}"
            );
        }
        Ok(())
    }
}
