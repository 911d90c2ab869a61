//! Stands in for clang-scan-deps, which CMake runs on every C++20 file. The scanner parses the
//! compile command itself, so it must not see pimcc's flags, and it finds clang's headers from
//! the compiler's path.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use anyhow::Result;

use crate::toolchain::process::CommandLine;
use crate::toolchain::{Llvm, Tool};

/// If `args` are `-format=... -- COMPILER ARGUMENT...`, removes and returns the scanner's own.
pub fn take_own_arguments(args: &mut Vec<OsString>) -> Option<Vec<OsString>> {
    args.first()
        .filter(|first| first.as_bytes().starts_with(b"-format="))?;
    let compiler = args.iter().position(|arg| arg == "--")? + 1;
    args.get(compiler)?;
    Some(args.drain(..=compiler).take(compiler).collect())
}

/// The real scanner's command, for the compile that `call` describes.
pub fn command(own: Vec<OsString>, call: &CommandLine, llvm: &Llvm) -> Result<CommandLine> {
    let scanner = CommandLine::new(llvm.tool(Tool::ScanDeps)?, own);
    Ok(scanner.with([&call.program]).with(&call.args))
}
