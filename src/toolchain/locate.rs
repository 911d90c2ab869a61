//! Where the LLVM tools are. All come from one folder, since the unversioned names on `PATH` may
//! belong to another LLVM, or lead back to pimcc.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use super::interrupt;

/// The LLVM release that pimcc is linked with, and whose tools it runs.
pub const LLVM_MAJOR: u32 = 22;

const OVERRIDE_VARIABLE: &str = "PIMCC_LLVM_BIN";

/// A program of the LLVM installation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tool {
    /// The C driver, and the front end.
    Clang,
    /// The C++ driver.
    ClangCxx,
    /// The code generator.
    Llc,
    /// The linker.
    Lld,
    /// The optimiser.
    Opt,
    /// The machine code analyser.
    Mca,
    /// The archiver, which can index bitcode.
    Ar,
    /// The Fortran driver and front end, which is optional.
    Flang,
    /// The scanner that CMake runs to find C++20 modules, which is optional.
    ScanDeps,
}

impl Tool {
    /// The tools that every installation needs.
    pub const ALL: [Self; 7] = [
        Self::Clang,
        Self::ClangCxx,
        Self::Llc,
        Self::Lld,
        Self::Opt,
        Self::Mca,
        Self::Ar,
    ];

    /// The tool's file name.
    pub fn name(self) -> &'static str {
        match self {
            Self::Clang => "clang",
            Self::ClangCxx => "clang++",
            Self::Llc => "llc",
            Self::Lld => "ld.lld",
            Self::Opt => "opt",
            Self::Mca => "llvm-mca",
            Self::Ar => "llvm-ar",
            Self::Flang => "flang",
            Self::ScanDeps => "clang-scan-deps",
        }
    }

    fn debian_package(self) -> String {
        let project = match self {
            Self::Clang | Self::ClangCxx => "clang",
            Self::Lld => "lld",
            Self::Llc | Self::Opt | Self::Mca | Self::Ar => "llvm",
            Self::Flang => "flang",
            Self::ScanDeps => "clang-tools",
        };
        format!("{project}-{LLVM_MAJOR}")
    }
}

/// One LLVM installation.
#[derive(Clone, Debug)]
pub struct Llvm {
    bin: PathBuf,
}

impl Llvm {
    /// Finds the installation. The first of these wins: `PIMCC_LLVM_BIN`, the conda prefix that
    /// pimcc is in, Debian's folder, the versioned `llc` on `PATH`, and a conda prefix beside pimcc's.
    pub fn find() -> Result<Self> {
        if let Some(bin) = env::var_os(OVERRIDE_VARIABLE).filter(|bin| !bin.is_empty()) {
            let llvm = Self {
                bin: std::path::absolute(bin)?,
            };
            // Asking a tool for its version costs a start of LLVM, so a name such as `llc-22` is
            // trusted instead.
            for tool in [Tool::Clang, Tool::Llc] {
                if !has_versioned_name(&llvm.bin, tool) {
                    llvm.version(tool)?;
                }
            }
            return Ok(llvm);
        }
        let program = env::current_exe().unwrap_or_default();
        let debian = PathBuf::from(format!("/usr/lib/llvm-{LLVM_MAJOR}/bin"));
        let on_path = || {
            let llc = which::which(format!("llc-{LLVM_MAJOR}")).ok()?;
            Some(llc.canonicalize().ok()?.parent()?.to_owned())
        };
        let bin = (program.ancestors().skip(2).take(2).find_map(conda_bin))
            .or_else(|| debian.join(Tool::Llc.name()).exists().then_some(debian))
            .or_else(on_path)
            .or_else(|| conda_bin_beside(&program))
            .with_context(|| {
                format!(
                    "LLVM {LLVM_MAJOR} was not found: install clang-{LLVM_MAJOR}, \
                     lld-{LLVM_MAJOR} and llvm-{LLVM_MAJOR}, or set {OVERRIDE_VARIABLE} to the \
                     folder that holds their programs"
                )
            })?;
        Ok(Self { bin })
    }

    /// The folder that holds the tools.
    pub fn bin(&self) -> &Path {
        &self.bin
    }

    /// The path of `tool`, or an error that says what to install.
    pub fn tool(&self, tool: Tool) -> Result<PathBuf> {
        let path = self.bin.join(tool.name());
        ensure!(
            path.is_file(),
            "{} is missing: install {}, or set {OVERRIDE_VARIABLE} to a folder of LLVM \
             {LLVM_MAJOR} programs",
            path.display(),
            tool.debian_package()
        );
        Ok(path)
    }

    /// The line in which `tool` names its version, or an error if that is another LLVM's.
    pub fn version(&self, tool: Tool) -> Result<String> {
        let path = self.tool(tool)?;
        interrupt::keep_statuses();
        let answer = (duct::cmd(path.as_os_str(), ["--version"]).stdin_null())
            .read()
            .with_context(|| format!("cannot run {}", path.display()))?;
        let line = (answer.lines())
            .find(|line| line.contains(|c: char| c.is_ascii_digit()))
            .unwrap_or_default()
            .trim();
        ensure!(
            line.contains(&format!(" {LLVM_MAJOR}.")),
            "{} is \"{line}\", but pimcc needs LLVM {LLVM_MAJOR}: install {}, and unset or \
             correct {OVERRIDE_VARIABLE}",
            path.display(),
            tool.debian_package()
        );
        Ok(line.to_owned())
    }
}

/// Whether `bin` has `tool`, and has the same file under a name such as `llc-22`.
fn has_versioned_name(bin: &Path, tool: Tool) -> bool {
    let real = |name: &str| bin.join(name).canonicalize().ok();
    let versioned = real(&format!("{}-{LLVM_MAJOR}", tool.name()));
    versioned.is_some() && versioned == real(tool.name())
}

/// The programs of `prefix`, if it is a conda environment with the right LLVM.
fn conda_bin(prefix: &Path) -> Option<PathBuf> {
    let bin = prefix.join("bin");
    (prefix.join("conda-meta").is_dir() && has_versioned_name(&bin, Tool::Llc)).then_some(bin)
}

/// The programs of a conda environment in the same folder as the prefix of `program`. In a shared
/// folder anyone could have put one there, so it must have the same owner.
fn conda_bin_beside(program: &Path) -> Option<PathBuf> {
    let owner = |path: &Path| fs::symlink_metadata(path).ok().map(|found| found.uid());
    (fs::read_dir(program.ancestors().nth(3)?).ok()?.flatten())
        .map(|entry| entry.path())
        .filter(|prefix| owner(prefix) == owner(program))
        .filter_map(|prefix| conda_bin(&prefix))
        .min()
}
