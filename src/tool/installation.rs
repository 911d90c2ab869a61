//! Where pimcc's own programs are.

use std::os::unix::fs::symlink;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

/// The compiler that was installed with this pimtool.
pub fn compiler() -> Result<PathBuf> {
    let compiler = std::env::current_exe()?.with_file_name("pimcc");
    ensure!(
        compiler.is_file(),
        "{} is missing: install pimcc and pimtool into one folder",
        compiler.display()
    );
    Ok(compiler)
}

/// The C++ compiler, which is created if it is missing. `cargo install` cannot do that, since a
/// program of cargo's may not have `+` in its name.
pub fn cxx_compiler() -> Result<PathBuf> {
    let link = compiler()?.with_file_name("pimcc++");
    if !link.is_file() {
        symlink("pimcc", &link).with_context(|| {
            format!("run `ln -s pimcc {}` as its folder's owner", link.display())
        })?;
    }
    Ok(link)
}
