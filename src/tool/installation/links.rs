//! The links `pimcc++` and `pimclang++`. Cargo cannot install them, since it allows no `+` in a
//! program's name. The build script shares this file, so that the target folder has them too.

use std::io;
use std::path::Path;

/// Creates in `folder` the links that it lacks.
pub fn create(folder: &Path) -> io::Result<()> {
    let links = ["pimcc++", "pimclang++"].map(|name| folder.join(name));
    (links.iter().filter(|link| link.symlink_metadata().is_err()))
        .try_for_each(|link| std::os::unix::fs::symlink("pimcc", link))
}
