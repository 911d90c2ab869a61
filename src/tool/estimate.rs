//! `pimtool estimate`: runs a memory build on models of machines, and says what belongs on PIM.

mod folders;
mod tables;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use indicatif::HumanCount;

use self::folders::Folders;
use self::tables::{Comparison, Names};
use super::progress;
use super::table::FormatOption;
use crate::binary::{Binary, Contents};
use crate::estimate::{Ending, Launch, ModelRun, RepeatedInput};
use crate::format::machine::Machine;

/// There is a warning if at least this share of the run is in unmarked code.
const NOTABLE_UNMARKED_SHARE: f64 = 0.1;

/// The options of `pimtool estimate`.
#[derive(clap::Args)]
pub struct Args {
    /// A machine to estimate: cpu, pim or a file. The first is the host, from which work may move to each other one
    #[arg(long = "machine", value_name = "NAME|FILE", default_values = ["cpu", "pim"])]
    machines: Vec<PathBuf>,
    /// Where to write each machine's files
    #[arg(short, long, value_name = "DIR", default_value = "estimate")]
    directory: PathBuf,
    /// List every region, and not just those that take most of the time
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    format: FormatOption,
    /// The program, built with --pim-marker=memory, and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

impl Args {
    /// Runs the program once for each machine, writes their files, and prints the answer.
    pub fn run(self) -> Result<ExitCode> {
        let machines =
            (self.machines.iter().map(|name| Machine::find(name))).collect::<Result<Vec<_>>>()?;
        let mut names = BTreeSet::new();
        for Machine { name, .. } in &machines {
            ensure!(
                names.insert(name),
                "two machines are called {name}, so their files would collide: rename one"
            );
        }
        ensure!(
            machines.len() == 1 || crate::trace::own_rank().is_none(),
            "an MPI rank can run its program only once: write `pimtool estimate mpirun ...`, or give \
             one --machine for each job"
        );
        let folders = Folders::new(&self.directory, &machines)?;
        let mut launch = Launch::new(self.command.clone(), RepeatedInput::new(machines.len())?)?;
        let mut runs = Vec::new();
        for machine in &machines {
            let spinner = progress::spinner("starting");
            let run = launch.run(machine, None, &mut |instructions| {
                if !spinner.is_hidden() {
                    let millions = HumanCount(instructions / 1_000_000);
                    spinner.set_message(format!(
                        "{}: {millions} million instructions in",
                        machine.name
                    ));
                }
                true
            })?;
            drop(spinner);
            if runs.is_empty() {
                folders.clear()?;
            }
            folders.write(machine, &run)?;
            warn(machine, &run);
            let is_interrupted = matches!(run.ending, Ending::Interrupted(_));
            runs.push(run);
            if is_interrupted {
                break;
            }
        }
        self.print(&runs)?;
        let worst = runs.iter().map(|run| run.ending.status()).max();
        Ok(worst.unwrap_or(0).into())
    }

    fn print(&self, runs: &[ModelRun]) -> Result<()> {
        let paths: BTreeSet<_> = runs.iter().flat_map(|run| &run.files).collect();
        // A file that is stripped or gone only leaves its regions without names.
        let files: Vec<_> = paths
            .iter()
            .filter_map(|path| Contents::open(path).ok())
            .collect();
        let names = Names(
            files
                .iter()
                .filter_map(|it| Binary::parse(it).ok())
                .collect(),
        );
        let ranks: BTreeSet<_> = runs
            .iter()
            .flat_map(|run| run.ranks.keys().copied())
            .collect();
        let comparisons = ranks.into_iter().map(|rank| Comparison::new(runs, rank));
        let comparisons = comparisons.collect::<Result<Vec<_>>>()?;

        let (format, mut out) = (self.format.format, io::stdout().lock());
        if !format.is_for_people() {
            return Ok(tables::everything(&comparisons, &names, format).write(out)?);
        }
        for comparison in &comparisons {
            format.write_title(&mut out, &comparison.title())?;
            comparison
                .summary(&names, self.all)
                .write(&mut out, format)?;
            writeln!(out)?;
            for line in comparison.conclusions() {
                format.write_title(&mut out, &line)?;
            }
        }
        if names.lack_lines() {
            format.write_title(&mut out, "Build with -g to see source lines.")?;
        }
        let last = format!(
            "This estimate leaves out unmarked libraries, and cache misses of spilled registers. It chooses what to\n\
             simulate, and does not replace the simulator. Its files are in the folder `{}`.",
            self.directory.display()
        );
        last.lines()
            .try_for_each(|line| format.write_title(&mut out, line))?;
        Ok(())
    }
}

fn warn(machine: &Machine, run: &ModelRun) {
    let mut warnings = Vec::new();
    warnings.extend(
        run.ending
            .partial()
            .map(|why| format!("the estimate is partial: {why}")),
    );
    if let Ending::Exited(status @ 1..) = run.ending {
        warnings.push(format!("the program exited with status {status}"));
    }
    for (number, rank) in &run.ranks {
        let mut own = rank.doubts.clone();
        if !rank.has_roi {
            own.push("no region of interest started, so the whole run is counted".into());
        }
        if rank.estimate.unmarked_share >= NOTABLE_UNMARKED_SHARE {
            own.push(format!(
                "at least {:.0}% of the run is in code that is not marked, such as libraries, and is left out",
                (100.0 * rank.estimate.unmarked_share).floor().min(99.0)
            ));
        }
        let prefix = number.map_or(String::new(), |number| format!("rank {number}: "));
        warnings.extend(own.iter().map(|warning| format!("{prefix}{warning}")));
    }
    progress::warn(warnings.iter().map(|it| format!("{}: {it}", machine.name)));
}
