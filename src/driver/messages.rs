//! What clang's driver says and returns when it runs its jobs, which pimcc now does in its place.

use std::env;
use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use signal_hook::low_level::signal_name;

use super::prescan;
use crate::toolchain::process::CommandLine;
use crate::toolchain::{Tool, report};

/// Printed under `-v` before a job that the driver would run in its own process.
pub const IN_PROCESS: &str = " (in-process)\n";

/// The driver's status after a tool that it started died of a signal.
const TOOL_CRASHED: u8 = 254;

pub fn wants_colour(args: &[OsString]) -> bool {
    let choices = "-fcolor-diagnostics -fdiagnostics-color -fdiagnostics-color= \
                   -fno-color-diagnostics -fno-diagnostics-color";
    match prescan::find(args, choices).and_then(|choice| choice.to_str()) {
        None | Some("-fdiagnostics-color=auto") => {
            io::stderr().is_terminal()
                && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
                && env::var_os("TERM").is_some_and(|term| term != "dumb")
        }
        Some(choice) => !choice.starts_with("-fno-") && !choice.ends_with("=never"),
    }
}

/// Reports that `job` of `call` ended with `status`, and returns the call's exit status.
pub fn failed(call: &CommandLine, job: &CommandLine, in_process: bool, status: ExitStatus) -> u8 {
    let error = |message: String| {
        let mut program = call.program.clone();
        // Unlike clang, flang calls itself by the name of its real file.
        if program.ends_with(Tool::Flang.name()) {
            program = program.canonicalize().unwrap_or(program);
        }
        let driver = program.file_name().unwrap_or_default().display();
        report(if wants_colour(&call.args) {
            format!("{driver}: \x1b[0;1;31merror: \x1b[0m\x1b[1m{message}\x1b[0m\n")
        } else {
            format!("{driver}: error: {message}\n")
        });
    };
    let tool = tool_name(job);
    let has_said_why = tool.starts_with("clang") || tool.starts_with("flang");
    let hint = "(use -v to see invocation)";
    if let Some(signal) = status.signal() {
        let name = signal_name(signal).unwrap_or("unknown");
        error(format!("{tool} command failed due to signal {name} {hint}"));
        return if in_process {
            128 + signal as u8
        } else {
            TOOL_CRASHED
        };
    }
    let code = status.code().unwrap_or(1);
    if !has_said_why || code != 1 {
        error(format!(
            "{tool} command failed with exit code {code} {hint}"
        ));
    }
    code as u8
}

/// Reports that clang's driver itself failed, unless it has, and returns the exit status.
pub fn driver_failed(status: ExitStatus) -> u8 {
    status.code().map_or_else(
        || own_error(&anyhow::anyhow!("clang's driver failed ({status})")),
        |code| code as u8,
    )
}

/// Reports an error of pimcc's own, and returns the exit status.
pub fn own_error(error: &anyhow::Error) -> u8 {
    report(format!("pimcc: error: {error:#}\n"));
    1
}

/// The driver's name for the tool of `job`.
pub fn tool_name(job: &CommandLine) -> &'static str {
    let program = job
        .program
        .file_name()
        .unwrap_or_default()
        .to_string_lossy();
    match job.args.first().and_then(|first| first.to_str()) {
        Some("-cc1") => "clang frontend",
        Some("-fc1") => "flang frontend",
        Some("-cc1as") => "clang integrated assembler",
        _ if program == "as" || program.ends_with("-as") || program.ends_with("objcopy") => {
            "assembler"
        }
        _ => LINKER,
    }
}

const LINKER: &str = "linker";

/// Whether `job` links code for the host. Tools that pack or link code for a GPU do not.
pub fn is_link(job: &CommandLine) -> bool {
    let program = job
        .program
        .file_name()
        .unwrap_or_default()
        .to_string_lossy();
    let for_devices = [
        "offload",
        "fatbinary",
        "ptxas",
        "nvlink",
        "spirv",
        "llvm-link",
    ];
    tool_name(job) == LINKER
        && !for_devices.iter().any(|part| program.contains(part))
        && !job.args.iter().any(|arg| arg == "elf64_amdgpu")
}
