//! Compiles the run-time support to assembly that pimcc can add to any module, and gives the
//! compiler its second name, which cargo cannot: `+` may not occur in a crate's name.

#[path = "src/tool/installation/links.rs"]
mod links;
#[path = "src/runtime/build/mod.rs"]
mod runtime;
// This is never compiled here, but it leads rustfmt to the support's sources.
#[cfg(false)]
#[path = "src/runtime/lib.rs"]
mod support;

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const RUNTIME: &str = "src/runtime";
const FLAGS: &str = "--target=x86_64-linux-gnu -std=c++20 -S -o - -Os -Wall -Wextra -Werror -fPIC \
    -ffreestanding -fno-exceptions -fasynchronous-unwind-tables -fcf-protection=branch \
    -fno-jump-tables -fno-stack-protector -fno-addrsig -fno-ident -fno-verbose-asm \
    -mgeneral-regs-only";

fn main() -> Result<(), Box<dyn Error + Send + Sync>> {
    println!("cargo::rerun-if-changed={RUNTIME}");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let clang = Path::new(&env::var("DEP_LLVM_22_LIBDIR")?).join("../bin/clang");
    runtime::compile(&out)?;
    {
        let piece = "counters";
        let compiled = Command::new(&clang)
            .args(FLAGS.split(' '))
            .arg(format!("{RUNTIME}/{piece}.cc"))
            .output()
            .map_err(|error| {
                format!("cannot run {}: {error}; install clang-22", clang.display())
            })?;
        if !compiled.status.success() {
            eprintln!("{}", String::from_utf8_lossy(&compiled.stderr));
            return Err(format!("cannot compile {piece}.cc").into());
        }
        let assembly = embeddable(piece, &String::from_utf8(compiled.stdout)?);
        fs::write(out.join(format!("{piece}.s")), assembly)?;
    }
    if let (Some(programs), Some(_)) =
        (out.ancestors().nth(3), option_env!("CARGO_PRIMARY_PACKAGE"))
    {
        links::create(programs)?;
    }
    Ok(())
}

/// Drops what describes a whole file, and renames the labels that llc will use again.
fn embeddable(piece: &str, assembly: &str) -> String {
    let body: String = (assembly.lines())
        .take_while(|line| !line.contains(".note.GNU-stack"))
        .filter(|line| !line.trim_start().starts_with(".file"))
        .map(|line| format!("{}\n", line.trim_start()))
        .collect();
    let code = body.find(".text").unwrap_or_default();
    let mut body = body[code..].to_owned();
    for label in [".LBB", ".Lfunc", ".Ltmp", ".L.str", ".L_", ".Lweak"] {
        body = body.replace(label, &format!(".Lpimcc_{piece}{}", &label[2..]));
    }
    body
}
