//! The `pimtool` command line: one file a command.

mod addresses;
mod asm;
mod blocks;
mod cfg;
mod chart;
mod choose;
mod destination;
mod diff;
mod doctor;
mod escape;
mod estimate;
mod init;
mod installation;
mod machine;
mod manuals;
mod opt;
mod output_file;
mod placement;
mod profile;
mod progress;
mod region_table;
mod report;
mod solve;
mod solve_options;
mod sweep_plot;
mod table;
mod trace;

use std::io;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use crate::driver::options::Options;

/// Inspects programs built with pimcc, their profiles and their IR.
#[derive(Parser)]
#[command(name = "pimtool", version)]
enum Command {
    /// Say which loops belong on PIM, from one native run for each machine
    Estimate(estimate::Args),
    /// Print the file of a machine that `estimate` has built in, as a start for your own
    Machine(machine::Args),
    /// Write an address trace for Ramulator or DRAMsim3
    Addresses(addresses::Args),
    /// List the marked regions of a binary
    Blocks(blocks::Args),
    /// Show the instructions of each region
    Asm(asm::Args),
    /// Draw a function's control flow, dominators or calls
    Cfg(cfg::Args),
    /// List the hottest code of counting runs or simulations
    Profile(profile::Args),
    /// Compare two builds, inputs or machines
    Diff(diff::Args),
    /// Write one HTML page with hot code, source, assembly and graphs
    Report(Box<report::Args>),
    /// Choose the functions and loops that a simulator can time, from a counting run
    Choose(choose::Args),
    /// Choose the regions to offload, from a CPU and a PIM simulation
    Solve(Box<solve::Args>),
    /// Run passes on a file of LLVM IR
    Opt(opt::Args),
    /// Run a marked program natively, and check its markers as the simulator would
    Trace(trace::Args),
    /// Print the file that points a build system at pimcc, or start a crate for a pass
    Init(init::Args),
    /// Check the installation, and say what to install
    Doctor(doctor::Args),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Write the man pages of pimcc and pimtool
    Manuals(manuals::Args),
}

impl Command {
    fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Estimate(args) => args.run(),
            Self::Machine(args) => args.run(),
            Self::Addresses(args) => args.run(),
            Self::Blocks(args) => args.run(),
            Self::Asm(args) => args.run(),
            Self::Cfg(args) => args.run(),
            Self::Profile(args) => args.run(),
            Self::Diff(args) => args.run(),
            Self::Report(args) => args.run(),
            Self::Choose(args) => args.run(),
            Self::Solve(args) => args.run(),
            Self::Opt(args) => args.run(),
            Self::Trace(args) => args.run(),
            Self::Init(args) => args.run(),
            Self::Doctor(args) => args.run(),
            Self::Completions { shell } => print_completions(shell),
            Self::Manuals(args) => args.run([Self::command(), Options::command()]),
        }
    }
}

/// Runs `pimtool` on this process's arguments.
pub fn main() -> ExitCode {
    match Command::parse().run() {
        Ok(code) => code,
        Err(error) if is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            progress::say("error", format_args!("{error:#}"));
            ExitCode::FAILURE
        }
    }
}

fn print_completions(shell: clap_complete::Shell) -> anyhow::Result<ExitCode> {
    // The generator panics on a failed write, so it never sees the real stdout.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Command::command(), "pimtool", &mut script);
    io::Write::write_all(&mut io::stdout(), &script)?;
    Ok(ExitCode::SUCCESS)
}

fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error
        .chain()
        .filter_map(|cause| cause.downcast_ref::<io::Error>())
        .any(|cause| cause.kind() == io::ErrorKind::BrokenPipe)
}
