//! Throughput estimates for many blocks from one run of llvm-mca.

use std::collections::HashMap;
use std::fmt::Write;

use anyhow::{Context, Result, ensure};
use iced_x86::{Formatter, GasFormatter, Mnemonic};
use serde::Deserialize;

use super::instruction::{MachineInstruction, Role};
use crate::toolchain::process::{self, CommandLine};
use crate::toolchain::{Llvm, Tool};

/// What llvm-mca expects of a block that runs over and over.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Throughput {
    /// Cycles for each run of the block.
    pub cycles: f64,
    /// Instructions a cycle.
    pub ipc: f64,
}

/// The blocks to analyse.
pub struct Batch {
    formatter: GasFormatter,
    /// Each distinct block's assembly, and its number in the input.
    distinct: HashMap<String, usize>,
    blocks: Vec<Option<usize>>,
}

impl Default for Batch {
    fn default() -> Self {
        let mut formatter = GasFormatter::new();
        formatter.options_mut().set_rip_relative_addresses(true);
        Self {
            formatter,
            distinct: HashMap::new(),
            blocks: Vec::new(),
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Report {
    code_regions: Vec<CodeRegion>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct CodeRegion {
    name: String,
    summary_view: Summary,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Summary {
    iterations: f64,
    instructions: f64,
    total_cycles: f64,
}

impl Batch {
    /// Adds a block. Markers and no-ops are left out.
    pub fn push(&mut self, block: &[&MachineInstruction]) {
        let mut assembly = String::new();
        for instruction in block.iter().filter(|it| it.role == Role::Program) {
            let mut decoded = instruction.decoded;
            if decoded.is_invalid() || decoded.mnemonic() == Mnemonic::Nop {
                continue;
            }
            // Addresses do not change the estimate, and without them many blocks are alike.
            if decoded.near_branch_target() != 0 {
                decoded.set_near_branch64(0);
            } else if decoded.is_ip_rel_memory_operand() {
                decoded.set_memory_displacement64(decoded.next_ip().wrapping_add(1));
            }
            self.formatter.format(&decoded, &mut assembly);
            assembly.push('\n');
        }
        let next = self.distinct.len();
        let number = (!assembly.is_empty()).then(|| *self.distinct.entry(assembly).or_insert(next));
        self.blocks.push(number);
    }

    /// The estimate for each block on `cpu`. A block with no instructions has none.
    pub fn run(self, cpu: &str) -> Result<Vec<Option<Throughput>>> {
        let mut estimates = vec![None; self.distinct.len()];
        if !estimates.is_empty() {
            let mut input = String::new();
            for (assembly, number) in &self.distinct {
                write!(
                    input,
                    "# LLVM-MCA-BEGIN {number}\n{assembly}# LLVM-MCA-END\n"
                )?;
            }
            for CodeRegion { name, summary_view } in analyse(input, cpu)?.code_regions {
                let slot = name
                    .parse()
                    .ok()
                    .and_then(|it: usize| estimates.get_mut(it));
                *slot.context("llvm-mca reported on an unknown block")? = Some(Throughput {
                    cycles: summary_view.total_cycles / summary_view.iterations,
                    ipc: summary_view.instructions / summary_view.total_cycles,
                });
            }
        }
        Ok(self.blocks.iter().map(|&it| estimates[it?]).collect())
    }
}

fn analyse(input: String, cpu: &str) -> Result<Report> {
    let line = CommandLine::new(
        Llvm::find()?.tool(Tool::Mca)?,
        [
            "-mtriple=x86_64-unknown-linux-gnu",
            &format!("-mcpu={cpu}"),
            "-json",
            "-all-views=false",
            "-summary-view",
            "-skip-unsupported-instructions=any",
        ],
    );
    let scratch = tempfile::tempdir().context("cannot make a temporary folder")?;
    let output = process::run(&line, scratch.path(), |command| {
        command.stdin_bytes(input).stdout_capture().stderr_capture()
    })?;
    let complaints = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "llvm-mca failed for --mcpu={cpu}: {}",
        complaints.lines().take(5).collect::<Vec<_>>().join("\n")
    );
    serde_json::from_slice(&output.stdout).context("cannot read llvm-mca's report")
}
