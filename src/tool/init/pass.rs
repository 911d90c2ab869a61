//! `pimtool init pass`: a new plugin crate.
//!
//! The crate gets its own copy of the pass API's sources, which pimtool carries. So it builds none of
//! the compiler, needs no checkout of pimcc, and matches the pimcc that made it.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use include_dir::{Dir, include_dir};

use crate::passes::Registry;

const API_FOLDER: &str = "pimcc";
const API_MANIFEST: &str = include_str!("../../../wrappers/pass/api.toml");
/// How the manifest of the API's copy starts, in every release.
const API_SIGNATURE: &str = "# pimcc's pass API.";

static API_MODULES: [(&str, Dir<'_>); 3] = [
    ("src/graph", include_dir!("$CARGO_MANIFEST_DIR/src/graph")),
    ("src/ir", include_dir!("$CARGO_MANIFEST_DIR/src/ir")),
    ("src/passes", include_dir!("$CARGO_MANIFEST_DIR/src/passes")),
];

const API_FILES: [(&str, &str); 4] = [
    ("src/lib.rs", include_str!("../../../wrappers/pass/api.rs")),
    ("src/prelude.rs", include_str!("../../prelude.rs")),
    ("src/format/ids.rs", include_str!("../../format/ids.rs")),
    (
        "src/passes/llvm.rs",
        "//! Empty in a plugin, since only the compiler can start LLVM's programs.\n",
    ),
];

const CRATE_FILES: [(&str, &str); 4] = [
    (
        "Cargo.toml",
        include_str!("../../../wrappers/pass/crate.toml"),
    ),
    (
        "src/lib.rs",
        include_str!("../../../wrappers/pass/crate.rs"),
    ),
    // It pins the versions that pimcc was tested with. cargo drops the entries that it does not need.
    ("Cargo.lock", include_str!("../../../Cargo.lock")),
    (".gitignore", "/target\n"),
];

#[derive(clap::Args)]
pub struct Args {
    /// The crate's folder, whose name is also that of its pass
    #[arg(value_name = "NAME")]
    folder: PathBuf,
    /// Replace the copy of the pass API in a crate that this command made, and change nothing else
    #[arg(long)]
    update: bool,
}

impl Args {
    pub fn run(self) -> Result<()> {
        if self.update {
            return update(&self.folder);
        }
        let name = pass_name(&self.folder)?;
        let (folder, library) = (self.folder.display(), name.replace('-', "_"));
        let is_free = match fs::read_dir(&self.folder) {
            Ok(mut entries) => entries.next().is_none(),
            Err(error) => error.kind() == io::ErrorKind::NotFound,
        };
        ensure!(
            is_free,
            "{folder} exists already: choose another name, or add --update to renew its pass API"
        );
        for (path, text) in CRATE_FILES {
            let text = text.replace("@NAME@", name).replace("@LIBRARY@", &library);
            write(&self.folder.join(path), text)?;
        }
        write_api(&self.folder.join(API_FOLDER))?;
        Ok(writeln!(
            io::stdout(),
            "The pass is in {folder}/src/lib.rs. In {folder}, test, build and use it with:\n\n  \
             cargo test\n  cargo build\n  \
             pimcc --pim-load=target/debug/lib{library}.so --pim-passes={name} -c FILE.c"
        )?)
    }
}

fn pass_name(folder: &Path) -> Result<&str> {
    let is_plain = |name: &&str| {
        name.starts_with(|first: char| first.is_ascii_alphabetic())
            && (name.chars()).all(|letter| letter.is_ascii_alphanumeric() || "-_".contains(letter))
    };
    let name = folder.file_name().and_then(|name| name.to_str());
    let name = name.filter(is_plain).with_context(|| {
        format!(
            "{folder:?} cannot name a pass: use letters, digits, `-` and `_`, with a letter first"
        )
    })?;
    ensure!(
        !matches!(name, "pimcc" | "all") && Registry::new().find(name).is_err(),
        "pimcc already uses the name `{name}`: choose another"
    );
    Ok(name)
}

fn update(folder: &Path) -> Result<()> {
    let api = folder.join(API_FOLDER);
    ensure!(
        fs::read_to_string(api.join("Cargo.toml")).is_ok_and(|it| it.starts_with(API_SIGNATURE)),
        "{} is not a crate that `pimtool init pass` made",
        folder.display()
    );
    let sources = api.join("src");
    if sources.exists() {
        fs::remove_dir_all(&sources)
            .with_context(|| format!("cannot remove {}", sources.display()))?;
    }
    write_api(&api)
}

fn write_api(api: &Path) -> Result<()> {
    let manifest = API_MANIFEST.replace("@VERSION@", env!("CARGO_PKG_VERSION"));
    write(&api.join("Cargo.toml"), manifest)?;
    for (path, module) in &API_MODULES {
        let path = api.join(path);
        (fs::create_dir_all(&path).and_then(|()| module.extract(&path)))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    (API_FILES.iter()).try_for_each(|(path, text)| write(&api.join(path), text))
}

fn write(path: &Path, text: impl AsRef<[u8]>) -> Result<()> {
    (path.parent().map_or(Ok(()), fs::create_dir_all))
        .and_then(|()| fs::write(path, text))
        .with_context(|| format!("cannot write {}", path.display()))
}
