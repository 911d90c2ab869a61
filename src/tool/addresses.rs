//! `pimtool addresses`: writes a memory build's address trace for a DRAM simulator.

use std::cell::RefCell;
use std::ffi::OsString;
use std::io::{self, BufWriter, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, bail, ensure};

use super::output_file::OutputFile;
use super::progress;
use crate::binary::{Binary, Contents, ScopeKind};
use crate::estimate::{Launch, RepeatedInput, Tap};
use crate::format::address_trace::{TraceFormat, TraceWriter};
use crate::format::estimate::parse_region_id;
use crate::format::ids::RegionId;
use crate::format::machine::Machine;
use crate::trace::own_rank;

/// The options of `pimtool addresses`.
#[derive(clap::Args)]
pub struct Args {
    /// The simulator and its kind of trace
    #[arg(long, value_enum)]
    format: TraceFormat,
    /// Write to this file or named pipe, and not to the standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The machine whose caches filter the accesses: cpu, pim or a file
    #[arg(long, value_name = "NAME|FILE", default_value = "cpu")]
    machine: PathBuf,
    /// Trace only this region and all that runs inside it: FUNCTION_ID:BLOCK_ID, or a function's name
    #[arg(long, value_name = "REGION")]
    region: Vec<String>,
    /// Trace outside the region of interest too
    #[arg(long)]
    whole_run: bool,
    /// Stop the program after N lines of the trace
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    stop_after: Option<u64>,
    /// The MPI rank to trace
    #[arg(long, value_name = "N", default_value_t = 0)]
    rank: u32,
    /// The DRAM's clock, for DRAMsim3's cycles: 1000 / tCK of its configuration
    #[arg(long, value_name = "N", default_value_t = 1600, value_parser = clap::value_parser!(u32).range(1..))]
    dram_megahertz: u32,
    /// The program, built with --pim-marker=memory, and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

impl Args {
    /// Runs the program, and writes the trace as it goes.
    pub fn run(self) -> Result<ExitCode> {
        // A launcher may start pimtool for every rank, and only one is traced.
        if own_rank().is_some_and(|rank| rank != self.rank) {
            let error = Command::new(&self.command[0])
                .args(&self.command[1..])
                .stdout(io::stderr())
                .exec();
            return Err(error).with_context(|| format!("cannot run {}", self.command[0].display()));
        }
        let mut machine = Machine::find(&self.machine)?;
        if self.format.models_last_level() {
            machine.drop_last_level();
        }
        let regions = self.regions()?;
        let inputs: Vec<&Path> = self
            .command
            .iter()
            .map(Path::new)
            .chain([&*self.machine])
            .collect();
        let mut file = (self
            .output
            .as_ref()
            .map(|path| OutputFile::create(path, &inputs)))
        .transpose()?;
        let mut stdout = BufWriter::with_capacity(1 << 16, io::stdout());
        let out: &mut dyn Write = match &mut file {
            Some(file) => file,
            None => &mut stdout,
        };
        let limit = self.stop_after.unwrap_or(u64::MAX);
        let writer = TraceWriter::new(out, self.format, self.dram_megahertz.into(), limit);
        let state = RefCell::new((writer, Ok(())));
        let mut listener = |access, moment| {
            if let (writer, result @ Ok(())) = &mut *state.borrow_mut() {
                *result = writer.add(access, moment);
            }
        };
        let mut tap = Tap::new(&mut listener);
        (tap.regions, tap.rank, tap.wants_whole_run) = (&regions, self.rank, self.whole_run);
        tap.may_skim = !self.format.has_times_or_hits();

        let spinner = self.output.is_some().then(|| progress::spinner("tracing"));
        let mut launch = Launch::new(self.command.clone(), RepeatedInput::Inherited)?;
        let run = launch.run(&machine, Some(tap), &mut |_| {
            let (writer, result) = &*state.borrow();
            if let Some(spinner) = &spinner {
                spinner.set_message(format!("{} lines", writer.lines));
            }
            result.is_ok() && !writer.is_full()
        })?;
        drop(spinner);
        let (writer, result) = state.into_inner();
        result.context("cannot write the trace")?;
        if writer.lines == 0 {
            match run
                .ranks
                .iter()
                .find(|(rank, _)| rank.unwrap_or(0) == self.rank)
            {
                None => bail!("the program has no rank {}", self.rank),
                Some((_, rank)) if !rank.has_roi && !self.whole_run => {
                    bail!("the region of interest never started; --whole-run traces all of the run")
                }
                _ => bail!(
                    "the trace is empty: the region did not run, or the caches had all that it needed"
                ),
            }
        }
        stdout.flush()?;
        file.map(OutputFile::finish).transpose()?;
        if let Some(why) = run.ending.partial() {
            progress::warn([format!("the trace is partial: {why}")]);
        }
        Ok(run.ending.status().into())
    }

    fn regions(&self) -> Result<Vec<RegionId>> {
        let mut regions = Vec::new();
        for text in &self.region {
            match parse_region_id(text) {
                Some(id) => regions.push(id),
                None => regions.extend(
                    self.regions_of(text)
                        .with_context(|| format!("--region {text}"))?,
                ),
            }
        }
        Ok(regions)
    }

    fn regions_of(&self, name: &str) -> Result<Vec<RegionId>> {
        // A launcher such as mpirun may come before the program.
        let open =
            |word: &OsString| Contents::open(&which::which(word).unwrap_or_else(|_| word.into()));
        for contents in self.command.iter().flat_map(open) {
            if let Ok(binary) = Binary::parse(&contents) {
                return regions_in(&binary, name);
            }
        }
        // This says what is wrong with the first word.
        regions_in(&Binary::parse(&open(&self.command[0])?)?, name)
    }
}

/// The regions of the function `name`, with its outlined parts and its inlined loops.
fn regions_in(binary: &Binary, name: &str) -> Result<Vec<RegionId>> {
    let function = (binary.choose(name))
        .context("name a function of the program, or give a library's region by its ids")?;
    ensure!(
        !function.regions().is_empty(),
        "the function has no regions"
    );
    // The compiler names the parts that it outlines, such as OpenMP bodies, `parent.something`.
    let prefix = format!("{}.", function.symbol());
    let parts = (binary.functions().iter()).filter(|it| it.symbol().starts_with(&prefix));
    let regions = (parts.chain([function]))
        .flat_map(|part| (0..part.regions().len()).map(|it| part.region_id(it)));
    let inlined = binary.functions().iter().flat_map(|host| {
        let loops = host.scopes(ScopeKind::Loop).into_iter();
        let copies =
            loops.filter(|it| host.written_in(ScopeKind::Loop, it) == Some(function.symbol()));
        copies
            .flat_map(|it| it.regions)
            .map(|it| host.region_id(it))
    });
    Ok(regions.chain(inlined).collect())
}
