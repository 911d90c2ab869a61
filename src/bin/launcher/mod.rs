//! Gives the compiler another name without another copy of it. pimcc reads the name that it was
//! called by, so a launcher only has to become the `pimcc` in its own folder.

use std::env;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

pub fn main() -> ExitCode {
    let mut args = env::args_os();
    let name = args.next().unwrap_or_default();
    // Without /proc, the name is all that tells where this program is.
    let own_path =
        (env::current_exe().ok()).or_else(|| which::which(&name).ok()?.canonicalize().ok());
    let compiler = own_path.unwrap_or_default().with_file_name("pimcc");
    let error = Command::new(&compiler).arg0(name).args(args).exec();
    eprintln!("pimcc: error: cannot run {}: {error}", compiler.display());
    ExitCode::FAILURE
}
