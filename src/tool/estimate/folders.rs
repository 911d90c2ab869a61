//! The files of an estimate: a folder for each machine, and in it one for each MPI rank.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::estimate::ModelRun;
use crate::format::estimate;
use crate::format::machine::Machine;
use crate::format::sniper_reuse::{REUSE_FILE, Reuse};
use crate::format::sniper_stats::{Provenance, STATS_FILE};
use crate::tool::output_file::OutputFile;

pub struct Folders<'a> {
    directory: &'a Path,
    /// The folders that hold an earlier estimate for these machines.
    earlier: Vec<PathBuf>,
}

impl<'a> Folders<'a> {
    /// Fails now, and not after the run, if the files cannot be written or would replace a simulation's.
    pub fn new(directory: &'a Path, machines: &[Machine]) -> Result<Self> {
        let mut earlier = Vec::new();
        for machine in machines {
            let folder = directory.join(&machine.name);
            let cannot_write = || format!("cannot write in {}", folder.display());
            let nearest = folder
                .ancestors()
                .find(|it| it.exists())
                .unwrap_or(Path::new("."));
            tempfile::tempfile_in(nearest).with_context(cannot_write)?;
            // Under `mpirun pimtool estimate`, each of the other ranks has a pimtool of its own.
            let folders = match crate::trace::own_rank() {
                Some(rank) => vec![of_rank(&folder, Some(rank))],
                None => {
                    let entries = fs::read_dir(&folder).into_iter().flatten().flatten();
                    let ranks =
                        entries.filter(|it| it.file_name().as_encoded_bytes().starts_with(b"rank"));
                    ranks.map(|it| it.path()).chain([folder.clone()]).collect()
                }
            };
            for path in folders
                .iter()
                .flat_map(|folder| [folder.join(STATS_FILE), folder.join(REUSE_FILE)])
            {
                ensure!(
                    fs::read(&path)
                        .ok()
                        .is_none_or(|text| Provenance::of(&String::from_utf8_lossy(&text))
                            != Provenance::Simulation),
                    "{} is not an estimate, and would be overwritten: give another folder with -d",
                    path.display()
                );
            }
            earlier.extend(
                folders
                    .into_iter()
                    .filter(|it| it.join(STATS_FILE).exists()),
            );
        }
        Ok(Self { directory, earlier })
    }

    /// Removes the earlier estimate, so that none of it passes for a part of this one.
    pub fn clear(&self) -> Result<()> {
        let names = [STATS_FILE, REUSE_FILE, estimate::FILE_NAME];
        let paths = self
            .earlier
            .iter()
            .flat_map(|folder| names.map(|name| folder.join(name)));
        for path in paths.filter(|path| path.exists()) {
            fs::remove_file(&path).with_context(|| format!("cannot replace {}", path.display()))?;
        }
        Ok(())
    }

    pub fn write(&self, machine: &Machine, run: &ModelRun) -> Result<()> {
        for (&rank, results) in &run.ranks {
            let folder = of_rank(&self.directory.join(&machine.name), rank);
            fs::create_dir_all(&folder)
                .with_context(|| format!("cannot make {}", folder.display()))?;
            let write = |name: &str, fill: &dyn Fn(&mut OutputFile) -> std::io::Result<()>| {
                let mut file = OutputFile::create(&folder.join(name), &[])?;
                fill(&mut file)
                    .with_context(|| format!("cannot write {}", folder.join(name).display()))?;
                file.finish()
            };
            write(estimate::FILE_NAME, &|out| results.estimate.write(out))?;
            write(REUSE_FILE, &|out| {
                Reuse::write(&results.reuse, results.stats.origin, out)
            })?;
            write(STATS_FILE, &|out| results.stats.write(out))?;
        }
        Ok(())
    }
}

fn of_rank(folder: &Path, rank: Option<u32>) -> PathBuf {
    rank.map_or(folder.to_owned(), |rank| folder.join(format!("rank{rank}")))
}
