//! The options that lld would optimise and generate code with, for clang and llc.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use anyhow::{Result, bail};

use super::line::Line;
use super::rust;

/// What only the linker's own code generation offers.
const UNSUPPORTED: [&str; 7] = [
    "emit-asm",
    "emit-llvm",
    "thinlto-distributor",
    "thinlto-single-module",
    "thinlto-prefix-replace",
    "thinlto-object-suffix-replace",
    "thinlto-emit-index-files",
];

/// Options of the linker's optimiser, and how clang spells them before their values.
const OPTIMISER: [(&str, &str); 3] = [
    ("sample-profile", "-fprofile-sample-use="),
    ("load-pass-plugin", "-fpass-plugin="),
    ("cs-profile-generate", "-fprofile-instrument=csllvm"),
];

/// Options that clang's driver passes to LLVM, and that llc knows but `clang -mllvm` does not.
const LLC_ONLY: &str = "-data-sections -debugger-tune -emit-call-site-info -emulated-tls \
    -enable-jmc-instrument -enable-tlsdesc -function-sections -split-machine-functions \
    -stack-size-section -unique-section-names -crel -vector-library -x86-sse2avx";

#[derive(Debug)]
pub struct Codegen {
    /// For `clang -cc1`, which optimises a thin module.
    pub optimiser: Vec<OsString>,
    pub llc: Vec<OsString>,
    /// Whether the result also depends on files that these options name.
    pub reads_files: bool,
    pub splits_functions: bool,
}

impl Codegen {
    /// The options of `line`, at the optimisation level `level`.
    pub fn of(line: &Line, level: &OsStr) -> Result<Self> {
        if let Some(name) = UNSUPPORTED.iter().find(|it| line.lto_option(it).is_some()) {
            bail!("the linker's option {name} would leave bitcode unmarked: remove it");
        }
        let machine_level = match line.lto_option("CGO") {
            Some(level) => level,
            // C says in each function that it is not to be optimised, and Rust does not.
            None if level == "3" || (level == "0" && rust::kind(line).is_some()) => level,
            None => "2".as_ref(),
        };
        let is_fixed = !line.has("pie pic-executable shared Bshareable r relocatable");
        let model = if is_fixed { "static" } else { "pic" };

        let mut optimiser = vec![
            joined("-O", level),
            "-mrelocation-model".into(),
            model.into(),
        ];
        if level == "2" || level == "3" {
            optimiser
                .extend(["-vectorize-loops", "-vectorize-slp", "-funroll-loops"].map(Into::into));
        }
        let mut llc = vec![
            joined("-O", machine_level),
            joined("-relocation-model=", model.as_ref()),
        ];
        llc.extend(["-function-sections", "-data-sections", "-addrsig"].map(Into::into));
        if machine_level != "0" {
            llc.push("-emit-call-site-info".into());
        }
        if let Some(cpu) = line.lto_option("mcpu") {
            optimiser.extend(["-target-cpu".into(), cpu.into()]);
            llc.push(joined("-mcpu=", cpu));
        }
        let sections = line.lto_option("basic-block-sections");
        llc.extend(sections.map(|which| joined("-basic-block-sections=", which)));
        llc.extend(
            (line.lto_option("basic-block-address-map")).map(|_| "-basic-block-address-map".into()),
        );

        let plain_options = optimiser.len();
        for (name, flag) in OPTIMISER {
            optimiser.extend(line.lto_option(name).map(|value| joined(flag, value)));
        }
        if let Some(profile) = line
            .lto_option("cs-profile-path")
            .or(line.lto_option("cs-profile-file"))
        {
            let flag = match line.lto_option("cs-profile-generate") {
                Some(_) => "-fprofile-instrument-path=",
                None => "-fprofile-instrument-use-path=",
            };
            optimiser.push(joined(flag, profile));
        }
        let reads_files = optimiser.len() > plain_options || sections.is_some();

        let is_llvms = |option: &&OsStr| option.as_bytes().starts_with(b"-");
        for option in line.values("mllvm plugin-opt").filter(is_llvms) {
            let name = option.as_bytes().split(|&byte| byte == b'=').next();
            if !LLC_ONLY.split(' ').any(|it| Some(it.as_bytes()) == name) {
                optimiser.extend(["-mllvm".into(), option.into()]);
            }
            llc.push(option.into());
        }
        Ok(Self {
            splits_functions: sections.is_some()
                || llc.iter().any(|flag| flag == "-split-machine-functions"),
            optimiser,
            llc,
            reads_files,
        })
    }
}

pub fn joined(flag: &str, value: &OsStr) -> OsString {
    [flag.as_ref(), value].join(OsStr::new(""))
}
