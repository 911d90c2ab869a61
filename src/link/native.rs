//! Links machine code, with lld wherever it gives the same answer as clang's own linker.

use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use anyhow::{Result, ensure};
use object::Object;

use super::line::Line;
use super::request::LinkRequest;
use crate::format::mapped_file::map;
use crate::toolchain::process::CommandLine;
use crate::toolchain::session::{LLD_START, Session};
use crate::toolchain::{Llvm, Tool, report};

/// Makes lld accept what GNU ld accepts.
pub const LIKE_GNU_LD: [&str; 3] = ["--undefined-version", "-z", "nostart-stop-gc"];

/// Makes lld speak up about archives in an order that GNU ld rejects.
const CHECK_ORDER: &str = "--warn-backrefs";

/// lld opens this file just before it optimises bitcode, and cannot. So it never compiles code
/// without markers, and a link of machine code pays nothing for that.
const STOP_AT_BITCODE: &str = "--plugin-opt=stats-file=/dev/null/bitcode";

/// The linkers for one call.
pub struct Native {
    /// The linker that clang would run.
    own: PathBuf,
    /// Whether that is an lld, which needs no plugin to compile bitcode.
    own_is_lld: bool,
    /// pimcc's lld, if it is tried first.
    substitute: Option<PathBuf>,
    /// An lld for code that stays unmarked.
    any_lld: PathBuf,
}

impl Native {
    pub fn choose(request: &LinkRequest, llvm: &Llvm) -> Result<Self> {
        let job = &request.job;
        let is_default = !request.call_mentions(&["-fuse-ld=", "--ld-path="])
            && job.args.iter().any(|arg| arg == "elf_x86_64")
            && is_system_linker(&job.program);
        let is_lld = |path: &Path| {
            (path.file_name()).is_some_and(|name| name.to_string_lossy().contains("lld"))
        };
        let own = job.program.clone();
        let own_is_lld = is_lld(&own) || own.canonicalize().is_ok_and(|real| is_lld(&real));
        Ok(Self {
            substitute: is_default.then(|| llvm.tool(Tool::Lld)).transpose()?,
            any_lld: if own_is_lld {
                own.clone()
            } else {
                llvm.bin().join(Tool::Lld.name())
            },
            own,
            own_is_lld,
        })
    }

    /// The folders that the system's GNU ld searches, and that clang does not name.
    pub fn unnamed_folders(&self) -> &'static [&'static str] {
        if is_system_linker(&self.own) && !self.own_is_lld {
            &[
                "/usr/local/lib/x86_64-linux-gnu",
                "/usr/local/lib64",
                "/usr/local/lib",
            ]
        } else {
            &[]
        }
    }

    pub fn as_clang_would(&self, line: &Line) -> CommandLine {
        CommandLine::new(&self.own, &line.args)
    }

    /// The link of a build script or a macro, whose bitcode lld compiles itself. Left alone, it
    /// would optimise the machine code even at level 0.
    pub fn build_tool(&self, line: &Line) -> CommandLine {
        let is_unoptimised = line.lto_option("O").is_some_and(|level| level == "0");
        CommandLine::new(&self.any_lld, LIKE_GNU_LD)
            .with(is_unoptimised.then_some("--lto-CGO0"))
            .with(&line.args)
            .with(line.folders_for_lld())
    }

    /// A link with lld, whose diagnostics are held back.
    fn first(&self, line: &Line) -> Option<CommandLine> {
        let start = match &self.substitute {
            Some(lld) => (CommandLine::new(lld, LLD_START).with(LIKE_GNU_LD)).with([CHECK_ORDER]),
            None if self.own_is_lld && line.is_for_x86_64() => {
                CommandLine::new(&self.own, LLD_START)
            }
            None if self.own_is_lld => CommandLine::new(&self.own, [""; 0]),
            None => return None,
        };
        Some(start.with(line.without_plugin()).with([STOP_AT_BITCODE]))
    }

    fn last(&self, line: &Line) -> CommandLine {
        CommandLine::new(&self.own, line.without_plugin())
            .with(self.own_is_lld.then_some(STOP_AT_BITCODE))
    }

    pub fn explain(&self, line: &Line) -> Vec<(String, CommandLine)> {
        let Some(lld) = self.first(line).filter(|_| self.substitute.is_some()) else {
            let reason = "link with the linker that the options choose";
            return vec![(reason.into(), self.last(line))];
        };
        let reason = "only if lld fails or warns, link as clang would";
        vec![
            ("link with lld".into(), lld),
            (reason.into(), self.last(line)),
        ]
    }

    pub fn run(&self, line: &Line, session: &Session) -> Result<ExitStatus> {
        match self.attempt(line, session)? {
            Some(status) => Ok(status),
            None => self.conclude(line, session),
        }
    }

    /// Links with lld, and gives its status if that settles the matter.
    pub fn attempt(&self, line: &Line, session: &Session) -> Result<Option<ExitStatus>> {
        let Some(lld) = self.first(line) else {
            return Ok(None);
        };
        let output = session.run(&lld)?;
        let crashed = output.status.code().is_none();
        let is_final = match self.substitute {
            Some(_) => output.status.success() && output.stderr.is_empty() && !needs_gnu_ld(line),
            None => !stopped_at_bitcode(&output.stderr),
        };
        if !crashed && !is_final {
            return Ok(None);
        }
        report(&output.stderr);
        _ = io::stdout().write_all(&output.stdout);
        Ok(Some(output.status))
    }

    /// If lld had anything to say, clang's own linker repeats the link and its verdict stands. So
    /// lld fails no link that clang passes, and the diagnostics are clang's.
    pub fn conclude(&self, line: &Line, session: &Session) -> Result<ExitStatus> {
        ensure!(
            !self.own_is_lld,
            "a linker script brings in bitcode, which cannot be marked there: name the file on \
             the command line"
        );
        Ok(session.run_with(&self.last(line), |it| it)?.status)
    }
}

/// That error, unlike any about the user's files, names no file.
fn stopped_at_bitcode(stderr: &[u8]) -> bool {
    let before = stderr.strip_suffix(b"Not a directory\n");
    before.is_some_and(|it| it.ends_with(b"error: ") || it.ends_with(b"error: \x1b[0m"))
}

/// Whether the output holds something that lld links without a word, but wrongly: it leaves
/// `.ctors` where nothing runs them, and missorts the unwind index of the large code model.
fn needs_gnu_ld(line: &Line) -> bool {
    let has_such_sections = || {
        let contents = map(line.output()).ok()?;
        let file = object::File::parse(&*contents).ok()?;
        let sections = [".ctors", ".dtors", ".ltext"];
        Some(
            sections
                .iter()
                .any(|name| file.section_by_name(name).is_some()),
        )
    };
    has_such_sections().unwrap_or(false)
}

/// Not a linker that `-B` or a cross toolchain supplied.
fn is_system_linker(program: &Path) -> bool {
    let folder = program
        .parent()
        .and_then(|folder| folder.canonicalize().ok());
    folder.is_some_and(|folder| folder == Path::new("/usr/bin") || folder == Path::new("/bin"))
        && program.as_os_str().as_bytes().ends_with(b"ld")
}
