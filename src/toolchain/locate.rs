//! Where the LLVM tools are. All come from one folder, since the unversioned names on `PATH` may
//! belong to another LLVM, or lead back to pimcc.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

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
    /// The editor of objects.
    Objcopy,
}

impl Tool {
    /// Every tool that pimcc or pimtool may run.
    pub const ALL: [Self; 8] = [
        Self::Clang,
        Self::ClangCxx,
        Self::Llc,
        Self::Lld,
        Self::Opt,
        Self::Mca,
        Self::Ar,
        Self::Objcopy,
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
            Self::Objcopy => "llvm-objcopy",
        }
    }

    fn debian_package(self) -> String {
        let project = match self {
            Self::Clang | Self::ClangCxx => "clang",
            Self::Lld => "lld",
            Self::Llc | Self::Opt | Self::Mca | Self::Ar | Self::Objcopy => "llvm",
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
    /// Finds the installation: `PIMCC_LLVM_BIN`, else Debian's folder, else the folder of the
    /// versioned `llc` on `PATH`.
    pub fn find() -> Result<Self> {
        if let Some(bin) = std::env::var_os(OVERRIDE_VARIABLE).filter(|bin| !bin.is_empty()) {
            let llvm = Self {
                bin: std::path::absolute(bin)?,
            };
            llvm.version(Tool::Clang)?;
            llvm.version(Tool::Llc)?;
            return Ok(llvm);
        }
        let debian = PathBuf::from(format!("/usr/lib/llvm-{LLVM_MAJOR}/bin"));
        if debian.is_dir() {
            return Ok(Self { bin: debian });
        }
        let mut bin = which::which(format!("llc-{LLVM_MAJOR}"))
            .ok()
            .and_then(|llc| llc.canonicalize().ok())
            .with_context(|| {
                format!(
                    "LLVM {LLVM_MAJOR} was not found: install clang-{LLVM_MAJOR}, \
                     lld-{LLVM_MAJOR} and llvm-{LLVM_MAJOR}, or set {OVERRIDE_VARIABLE} to the \
                     folder that holds their programs"
                )
            })?;
        bin.pop();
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
