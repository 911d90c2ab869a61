//! The linker that clang would run, the lld that may replace it, and their command lines.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::line::{GNU_LD_FOLDERS, Line};
use super::request::LinkRequest;
use crate::marking::carried::GUARD_SYMBOL;
use crate::toolchain::process::CommandLine;
use crate::toolchain::session::LLD_START;
use crate::toolchain::{Llvm, Tool};

/// Makes lld accept and keep what GNU ld does.
pub const LIKE_GNU_LD: [&str; 3] = ["--undefined-version", "-z", "nostart-stop-gc"];

/// Makes lld fail if the link holds bitcode: lld opens this file just before it optimises, and the
/// path cannot exist. So lld never compiles code without markers, and a link of machine code pays
/// nothing for the check.
pub const STOP_AT_BITCODE: &str = "--plugin-opt=stats-file=/dev/null/bitcode";

/// The one build of GNU ld whose defaults and library folders are known: Debian's.
const KNOWN_GNU_LD: &str = "/usr/bin/x86_64-linux-gnu-ld.bfd";

/// The linkers of one call.
pub struct Linkers {
    /// The linker that clang would run.
    own: PathBuf,
    /// Whether that is an lld, which needs no plugin to compile bitcode.
    pub own_is_lld: bool,
    pub own_is_gnu_ld: bool,
    /// Whether an option or a configuration file chose that linker.
    pub is_chosen: bool,
    /// pimcc's lld.
    lld: PathBuf,
}

impl Linkers {
    pub fn of(request: &LinkRequest, llvm: &Llvm) -> Self {
        let own = request.job.program.clone();
        let real = own.canonicalize().unwrap_or_else(|_| own.clone());
        let name = |path: &Path| path.file_name().unwrap_or_default().display().to_string();
        let has_default_name = name(&own) == "ld" || name(&own).ends_with("-ld");
        Self {
            own_is_lld: name(&own).contains("lld") || name(&real).contains("lld"),
            own_is_gnu_ld: real == Path::new(KNOWN_GNU_LD),
            is_chosen: !has_default_name || request.call_mentions(&["-fuse-ld=", "--ld-path="]),
            lld: llvm.bin().join(Tool::Lld.name()),
            own,
        }
    }

    /// The folders that the linker searches without being told.
    pub fn unnamed_folders(&self) -> &'static [&'static str] {
        if self.own_is_gnu_ld {
            GNU_LD_FOLDERS
        } else {
            &[]
        }
    }

    /// Fails, with the reason, unless lld may be considered in place of clang's linker.
    pub fn check_replaceable(&self) -> Result<()> {
        ensure!(!self.is_chosen, "the options choose it");
        ensure!(self.own_is_gnu_ld, "lld stands in only for Debian's GNU ld");
        Ok(())
    }

    pub fn as_clang_would(&self, line: &Line) -> CommandLine {
        CommandLine::new(&self.own, &line.args)
    }

    /// clang's linker, kept from compiling bitcode.
    pub fn for_machine_code(&self, line: &Line) -> CommandLine {
        let start = LLD_START
            .iter()
            .filter(|_| self.own_is_lld && line.is_for_x86_64());
        (CommandLine::new(&self.own, start).with(line.without_plugin()))
            .with(self.own_is_lld.then_some(STOP_AT_BITCODE))
    }

    /// lld in place of GNU ld, with the arguments of a resolved link.
    pub fn stand_in(&self, args: &[OsString]) -> CommandLine {
        (CommandLine::new(&self.lld, LLD_START).with(LIKE_GNU_LD))
            .with(["--no-call-graph-profile-sort"])
            .with(args)
    }

    /// The link of a Rust build script or macro, whose bitcode lld compiles itself, with no
    /// markers. Without the added options, lld would optimise the machine code even at level 0, and
    /// fail on the undefined [`GUARD_SYMBOL`] in bitcode from C files.
    pub fn for_build_tool(&self, line: &Line) -> CommandLine {
        let is_unoptimised = line.lto_option("O").is_some_and(|level| level == "0");
        CommandLine::new(
            if self.own_is_lld {
                &self.own
            } else {
                &self.lld
            },
            LIKE_GNU_LD,
        )
        .with(is_unoptimised.then_some("--lto-CGO0"))
        .with([format!("--defsym={GUARD_SYMBOL}=__ehdr_start")])
        .with(&line.args)
        .with(line.folders_for_lld())
    }
}

/// Whether lld's messages end with the error of [`STOP_AT_BITCODE`], which names no file.
pub fn stopped_at_bitcode(stderr: &[u8]) -> bool {
    let before = stderr.strip_suffix(b"Not a directory\n");
    before.is_some_and(|it| it.ends_with(b"error: ") || it.ends_with(b"error: \x1b[0m"))
}
