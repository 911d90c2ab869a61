//! Sorts the report's profiles into counting runs, the CPU's run and the PIM run.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use crate::format::counts;
use crate::format::sniper_reuse::REUSE_FILE;
use crate::format::sniper_stats::STATS_FILE;

/// The profiles that the user named.
#[derive(clap::Args)]
pub struct RunOptions {
    /// Count profiles, which are added up; and one pimprofstats.out, or the CPU's and PIM's. A
    /// folder stands for the pimprofstats.out in it, or in its folders cpu and pim
    files: Vec<PathBuf>,
    /// pimprofstats.out of the CPU run [default: told from the names and the order of the files]
    #[arg(short, long, value_name = "FILE")]
    cpu: Option<PathBuf>,
    /// pimprofstats.out of the PIM run [default: told from the names and the order of the files]
    #[arg(short, long, value_name = "FILE")]
    pim: Option<PathBuf>,
    /// pimprofreuse.out of the CPU run [default: the one beside its statistics]
    #[arg(short, long, value_name = "FILE")]
    reuse: Option<PathBuf>,
}

#[derive(Default)]
pub struct Runs {
    pub counts: Vec<PathBuf>,
    /// The main run, whose times colour the page: the CPU's, or the only one.
    pub timed: Option<PathBuf>,
    /// The run that is shown beside it.
    pub pim: Option<PathBuf>,
    pub reuse: Option<PathBuf>,
}

impl RunOptions {
    pub fn sort(&self) -> Result<Runs> {
        let files = self.files.iter().flat_map(|path| files_in(path));
        let (counts, mut timed): (Vec<_>, Vec<_>) = files.partition(|file| is_counts(file));
        timed.sort_by_key(|file| machine_rank(file));
        timed.splice(0..0, self.cpu.clone());
        timed.extend(self.pim.clone());
        if timed.len() > 2 {
            bail!(
                "{} files are not count profiles, but a report shows the times of one run, or of a \
                 CPU run beside a PIM run; compare others with `pimtool diff`",
                timed.len()
            );
        }
        let mut timed = timed.into_iter();
        let (timed, pim) = (timed.next(), timed.next());
        let beside = (timed.as_ref().filter(|_| pim.is_some()))
            .map(|cpu| cpu.with_file_name(REUSE_FILE))
            .filter(|file| file.is_file());
        if self.reuse.is_some() && pim.is_none() {
            bail!("--reuse needs the statistics of a CPU run and of a PIM run");
        }
        let reuse = self.reuse.clone().or(beside);
        Ok(Runs {
            counts,
            timed,
            pim,
            reuse,
        })
    }
}

impl Runs {
    /// Each file, with what it is taken for.
    pub fn roles(&self) -> Vec<(&'static str, &Path)> {
        let timed = if self.pim.is_some() { "CPU run" } else { "run" };
        let others = [
            (timed, &self.timed),
            ("PIM run", &self.pim),
            ("reuse", &self.reuse),
        ];
        (self.counts.iter().map(|file| ("counts", file.as_path())))
            .chain(
                others
                    .into_iter()
                    .filter_map(|(role, file)| Some((role, file.as_deref()?))),
            )
            .collect()
    }
}

fn files_in(path: &Path) -> Vec<PathBuf> {
    if !path.is_dir() {
        return vec![path.to_owned()];
    }
    let machines = ["cpu", "pim"].map(|machine| path.join(machine).join(STATS_FILE));
    let found: Vec<_> = machines.into_iter().filter(|file| file.is_file()).collect();
    if found.is_empty() {
        vec![path.join(STATS_FILE)]
    } else {
        found
    }
}

/// Whether `path` is a count profile. A pipe can be read only once, so it is taken not to be.
fn is_counts(path: &Path) -> bool {
    let mut start = [0; 8];
    path.is_file()
        && File::open(path)
            .and_then(|mut file| file.read_exact(&mut start))
            .is_ok()
        && counts::is_counts(&start)
}

/// Puts the CPU's run first, by the last word in its path that is `cpu` or `pim`.
fn machine_rank(path: &Path) -> i8 {
    let path = path.to_string_lossy().to_lowercase();
    let rank = |word| match word {
        "cpu" => Some(-1),
        "pim" => Some(1),
        _ => None,
    };
    (path
        .rsplit(|letter: char| !letter.is_alphabetic())
        .find_map(rank))
    .unwrap_or(0)
}
