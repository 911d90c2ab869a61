//! Compiles the run-time support, and creates links such as `pimcc++`. Cargo cannot build a program
//! of that name, since a crate's name may not hold `+`.

#[path = "src/tool/installation/links.rs"]
mod links;
#[path = "src/runtime/build/mod.rs"]
mod runtime;
// This is never compiled here, but it leads rustfmt to the support's sources.
#[cfg(false)]
#[path = "src/runtime/lib.rs"]
mod support;

use std::env;
use std::error::Error;
use std::path::PathBuf;

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

fn main() -> Result<()> {
    let out = PathBuf::from(env::var("OUT_DIR")?);
    runtime::compile(&out)?;
    if let (Some(programs), Some(_)) =
        (out.ancestors().nth(3), option_env!("CARGO_PRIMARY_PACKAGE"))
    {
        links::create(programs)?;
    }
    Ok(())
}
