//! Compiles the run-time support when pimcc is built. This folder is part of the build script.

mod areas;
mod assembly;
mod objects;
#[path = "../../marking/support/quoting.rs"]
mod quoting;
#[path = "../../format/roi_symbols.rs"]
mod roi_symbols;

use std::path::Path;
use std::process::Command;
use std::{env, fs, thread};

use crate::Result;

/// The values of `cfg(piece)` in `runtime/lib.rs`.
const PIECES: [&str; 8] = [
    "binding",
    "counters",
    "entries",
    "frames",
    "hooks",
    "jumps",
    "memory",
    "resolvers",
];

/// Only the object is used. The library is made too, since only then does rustc copy what a piece
/// needs from `core` into the object.
const FLAGS: &str = "--edition=2024 --crate-type=staticlib --crate-name=runtime --emit=obj,link,dep-info \
    --target=x86_64-unknown-linux-gnu -Copt-level=s -Clto -Ccodegen-units=1 -Cpanic=abort \
    -Crelocation-model=pie -Cforce-unwind-tables -Coverflow-checks=off \
    -Wclippy::undocumented_unsafe_blocks";

/// Writes `PIECE.s` into `out` for each piece, and the objects that a link may add.
pub fn compile(out: &Path) -> Result<()> {
    thread::scope(|scope| {
        let jobs = PIECES.map(|piece| scope.spawn(move || compile_piece(piece, out)));
        jobs.into_iter()
            .try_for_each(|job| job.join().map_err(|_| "a thread panicked")?)
    })?;
    objects::assemble(out)
}

fn compile_piece(piece: &str, out: &Path) -> Result<()> {
    // Under `cargo clippy` the wrapper is clippy, so this code is linted with the rest.
    let wrapper = env::var_os("RUSTC_WORKSPACE_WRAPPER").filter(|path| !path.is_empty());
    let rustc = env::var_os("RUSTC").ok_or("RUSTC is not set")?;
    let mut command = Command::new(wrapper.as_ref().unwrap_or(&rustc));
    let folder = out.join(piece);
    fs::create_dir_all(&folder)?;
    let compiled = (command.args(wrapper.is_some().then_some(&rustc)))
        .args(FLAGS.split(' '))
        .args(["src/runtime/lib.rs", "--cfg"])
        .arg(format!("piece=\"{piece}\""))
        .arg("--out-dir")
        .arg(&folder)
        .output()?;
    let messages = String::from_utf8_lossy(&compiled.stderr);
    if !compiled.status.success() {
        eprintln!("{messages}");
        return Err(format!("cannot compile the run-time support's piece {piece}").into());
    }
    for line in messages.lines() {
        println!("cargo::warning={line}");
    }
    let dependencies = fs::read_to_string(folder.join("runtime.d"))?;
    for source in dependencies
        .lines()
        .filter_map(|line| line.strip_suffix(".rs:"))
    {
        println!("cargo::rerun-if-changed={source}.rs");
    }
    let text = assembly::from_object(piece, &fs::read(folder.join("runtime.o"))?)?;
    fs::remove_dir_all(folder)?;
    Ok(fs::write(out.join(format!("{piece}.s")), text)?)
}
