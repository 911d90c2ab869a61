//! Generates the code of many small modules in one process.
//!
//! Loading LLVM takes longer than compiling a small module, and a link may have hundreds. llc
//! takes one file, while clang's back end takes any number and writes the same objects.

use std::ffi::OsString;
use std::path::Path;

use anyhow::Result;

use crate::ir::{Metadata, Module};
use crate::toolchain::process::CommandLine;
use crate::toolchain::session::Session;
use crate::toolchain::{Llvm, Tool};

/// The triples that clang may treat as the first.
const TRIPLES: [&str; 2] = ["x86_64-unknown-linux-gnu", "x86_64-pc-linux-gnu"];

/// The flags of llc that clang can be told. The value of one that ends in `=` is clang's next word.
const FLAGS: [(&str, &str); 10] = [
    ("-O0", "-O0"),
    ("-O1", "-O1"),
    ("-O2", "-O2"),
    ("-O3", "-O3"),
    ("-addrsig", "-faddrsig"),
    ("-data-sections", "-fdata-sections"),
    ("-emit-call-site-info", "-debug-info-kind=constructor"),
    ("-function-sections", "-ffunction-sections"),
    ("-mcpu=", "-target-cpu"),
    ("-relocation-model=", "-mrelocation-model"),
];

/// The two module flags by which llc sets up its target. clang takes both from its options.
const TARGET_FLAGS: [&[u8]; 2] = [b"Code Model", b"Large Data Threshold"];

/// clang's back end, set up as llc would be.
pub struct SharedStart(CommandLine);

impl SharedStart {
    /// `None` if clang cannot be told one of llc's `flags`.
    pub fn like_llc(llvm: &Llvm, flags: &[OsString]) -> Result<Option<Self>> {
        let translate = |flag: &OsString| {
            FLAGS
                .iter()
                .find_map(|&(llcs, clangs)| match flag.to_str()?.strip_prefix(llcs)? {
                    "" => Some(vec![clangs.to_owned()]),
                    value => llcs
                        .ends_with('=')
                        .then(|| vec![clangs.into(), value.into()]),
                })
        };
        let Some(flags) = flags.iter().map(translate).collect::<Option<Vec<_>>>() else {
            return Ok(None);
        };
        let command = CommandLine::new(llvm.tool(Tool::Clang)?, ["-cc1", "-triple", TRIPLES[0]])
            .with(flags.concat())
            .with([
                "-Wno-override-module",
                "-disable-llvm-passes",
                "-disable-llvm-verifier",
            ])
            .with([
                "-mllvm",
                "-disable-auto-upgrade-debug-info",
                "-emit-obj",
                "-x",
                "ir",
            ]);
        Ok(Some(Self(command)))
    }

    /// Whether clang gives `module` the target that llc would.
    pub fn accepts(module: &Module) -> bool {
        let sets_up_target =
            |it: &Metadata<'_>| matches!(it, Metadata::String(name) if TARGET_FLAGS.contains(name));
        TRIPLES.contains(&&*module.triple())
            && !(module.named_metadata("llvm.module.flags").iter())
                .any(|flag| flag.operands().iter().any(sets_up_target))
    }

    /// Writes the object of each bitcode file beside it, with the extension `o`. Tells whether
    /// that went through in silence; if not, llc must take each file and say why.
    pub fn generate(&self, files: &[&Path], session: &Session) -> Result<bool> {
        let output = session.run(&self.0.clone().with(files))?;
        Ok(output.status.success() && output.stderr.is_empty())
    }
}
