//! `pimtool doctor`: checks the installation, and says what to install.

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};

use super::installation;
use crate::format::operations::sniper;
use crate::toolchain::{LLVM_MAJOR, Llvm, Tool};

const C_PROGRAM: &str = "#include <stdio.h>\nint main(void) { return puts(\"\") < 0; }";
const CXX_PROGRAM: &str =
    "#include <new>\nint main() { try { throw std::bad_alloc(); } catch (...) {} }";
const OPENMP_PROGRAM: &str = "#include <omp.h>\nint main(void) { return !omp_get_max_threads(); }";
const FORTRAN_PROGRAM: &str = "print *, 1\nend\n";

#[derive(clap::Args)]
pub struct Args {}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let mut report = Report { is_healthy: true };
        let llvm = Llvm::find()?;
        for tool in Tool::ALL {
            report.needed(tool.name(), llvm.version(tool))?;
        }
        let (c, cxx) = (
            installation::program("pimcc")?,
            installation::program("pimcxx"),
        );
        report.needed("C", try_out(&c, "-xc", C_PROGRAM, "libc6-dev and gcc"))?;
        report.needed(
            "C++",
            cxx.and_then(|cxx| try_out(&cxx, "-xc++", CXX_PROGRAM, "g++")),
        )?;
        let links = installation::create_links().map(|()| "pimcc++ and pimclang++ exist".into());
        Report::line("links", links, "optional")?;
        let [openmp, runtimes] =
            ["libomp", "libclang-rt"].map(|name| format!("{name}-{LLVM_MAJOR}-dev"));
        Report::line(
            "OpenMP",
            try_out(&c, "-xc -fopenmp", OPENMP_PROGRAM, &openmp),
            "optional",
        )?;
        let sanitized = try_out(&c, "-xc -fsanitize=undefined", C_PROGRAM, &runtimes);
        Report::line("sanitizers", sanitized, "optional")?;
        let fortran = (llvm.version(Tool::Flang)).and_then(|_| {
            let (compiler, package) = (
                installation::program("pimflang")?,
                format!("flang-{LLVM_MAJOR}"),
            );
            try_out(&compiler, "-xf95 -ffree-form", FORTRAN_PROGRAM, &package)
        });
        Report::line("Fortran", fortran, "optional")?;
        Ok(if report.is_healthy {
            ExitCode::SUCCESS
        } else {
            ExitCode::FAILURE
        })
    }
}

struct Report {
    is_healthy: bool,
}

impl Report {
    fn needed(&mut self, subject: &str, outcome: Result<String>) -> io::Result<()> {
        self.is_healthy &= outcome.is_ok();
        Self::line(subject, outcome, "FAILED")
    }

    fn line(subject: &str, outcome: Result<String>, failure: &str) -> io::Result<()> {
        let (verdict, detail) = match outcome {
            Ok(detail) => ("ok", detail),
            Err(error) => (failure, format!("{error:#}")),
        };
        writeln!(io::stdout(), "{verdict:8}  {subject:12}  {detail}")
    }
}

/// Builds and runs `source`, which needs `packages`.
fn try_out(compiler: &Path, flags: &str, source: &str, packages: &str) -> Result<String> {
    let folder = tempfile::tempdir()?;
    let program = folder.path().join("program");
    let args = flags.split(' ').chain(["-", "-o", "program"]);
    let built = (duct::cmd(compiler.as_os_str(), args)
        .dir(folder.path())
        .stdin_bytes(source))
    .stderr_capture()
    .unchecked()
    .run()?;
    let complaint = String::from_utf8_lossy(&built.stderr);
    let complaint = complaint.lines().next().unwrap_or_default();
    ensure!(built.status.success(), "install {packages} ({complaint})");
    let marker = memchr::memmem::find(&std::fs::read(&program)?, &sniper::INSTRUCTION);
    ensure!(marker.is_some(), "the program has no markers");
    (duct::cmd!(program).stdout_null().run()).context("the marked program fails")?;
    Ok(format!(
        "{} builds a marked program that runs",
        compiler.display()
    ))
}
