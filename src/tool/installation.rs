//! Where pimcc's own programs are.

mod links;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

/// The program of this name that was installed with this pimtool.
pub fn program(name: &str) -> Result<PathBuf> {
    let program = folder()?.join(name);
    ensure!(
        program.is_file(),
        "{} is missing: install all of pimcc's programs into one folder",
        program.display()
    );
    Ok(program)
}

/// Creates `pimcc++` and `pimclang++`, unless they are there.
pub fn create_links() -> Result<()> {
    let folder = folder()?;
    links::create(&folder).with_context(|| {
        format!(
            "use pimcxx, or run this as the owner of {}",
            folder.display()
        )
    })
}

fn folder() -> Result<PathBuf> {
    let mut path = std::env::current_exe().context("cannot tell where pimtool is")?;
    path.pop();
    Ok(path)
}
