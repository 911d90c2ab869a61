//! The address traces that memory simulators read.

use std::io::{self, Write};

/// A simulator's kind of trace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum TraceFormat {
    /// Ramulator 1, --mode=dram: `0xADDRESS R` or `W`, for what reaches DRAM
    RamulatorDram,
    /// Ramulator 1, --mode=cpu: `N READ [WRITEBACK]`, for what reaches DRAM
    RamulatorCpu,
    /// The same with cache = L3: what leaves the levels before the last
    RamulatorCpuL3,
    /// The same with cache = all or L1L2: `N ADDRESS R` or `W`, for every access
    RamulatorCpuAll,
    /// Ramulator 2, LoadStoreTrace: `LD 0xADDRESS` or `ST`, for what reaches DRAM
    Ramulator2,
    /// Ramulator 2, SimpleO3: `N READ [WRITEBACK]`, for what leaves the levels before the last
    Ramulator2O3,
    /// DRAMsim3: `0xADDRESS READ CYCLE` or `WRITE`, for what reaches DRAM
    Dramsim3,
}

impl TraceFormat {
    /// Whether it says when each access happens, or has those that hit the first level of cache.
    pub fn has_times_or_hits(self) -> bool {
        matches!(self, Self::Dramsim3 | Self::RamulatorCpuAll)
    }

    /// Whether the simulator has a last level of cache of its own, and no other.
    pub fn models_last_level(self) -> bool {
        matches!(self, Self::RamulatorCpuL3 | Self::Ramulator2O3)
    }
}

/// An access to one line, and what the caches made of it.
#[derive(Clone, Copy, Debug)]
pub struct LineAccess {
    /// Its first byte.
    pub address: u64,
    /// Whether it writes.
    pub writes: bool,
    /// The line's address, if it missed every level.
    pub fetched: Option<u64>,
    /// The address of the changed line that made room for it.
    pub written_back: Option<u64>,
}

/// How far the traced code has run.
#[derive(Clone, Copy, Debug, Default)]
pub struct Moment {
    /// Its instructions.
    pub instructions: u64,
    /// Its estimated time.
    pub ns: f64,
}

/// Writes a trace line by line.
pub struct TraceWriter<W> {
    out: W,
    format: TraceFormat,
    dram_cycles_per_ns: f64,
    limit: u64,
    /// How many lines have been written.
    pub lines: u64,
    /// The instructions that the lines so far stand for.
    instructions: u64,
    cycle: u64,
}

impl<W: Write> TraceWriter<W> {
    /// A writer that stops after `limit` lines. Only DRAMsim3 needs the DRAM's clock.
    pub fn new(out: W, format: TraceFormat, dram_megahertz: f64, limit: u64) -> Self {
        Self {
            out,
            format,
            dram_cycles_per_ns: dram_megahertz / 1e3,
            limit,
            lines: 0,
            instructions: 0,
            cycle: 0,
        }
    }

    /// Whether it has written all the lines that it may.
    pub fn is_full(&self) -> bool {
        self.lines >= self.limit
    }

    /// Writes the lines for `access`, if the format has any.
    pub fn add(&mut self, access: LineAccess, moment: Moment) -> io::Result<()> {
        use TraceFormat::*;
        match (self.format, access.fetched) {
            (RamulatorCpuAll, _) => {
                let (before, kind) = (self.before(moment), if access.writes { 'W' } else { 'R' });
                self.line(format_args!("{before} {} {kind}", access.address))
            }
            (RamulatorCpu | RamulatorCpuL3 | Ramulator2O3, Some(read)) => {
                let before = self.before(moment);
                match access.written_back {
                    Some(written) => self.line(format_args!("{before} {read} {written}")),
                    None => self.line(format_args!("{before} {read}")),
                }
            }
            // These formats have no write-back without a read, so one is lost if another core's
            // cache supplied the line. That is rare.
            (RamulatorCpu | RamulatorCpuL3 | Ramulator2O3, None) => Ok(()),
            (RamulatorDram | Ramulator2 | Dramsim3, _) => {
                self.request(access.fetched, ["R", "LD", "READ"], moment)?;
                self.request(access.written_back, ["W", "ST", "WRITE"], moment)
            }
        }
    }

    fn request(
        &mut self,
        address: Option<u64>,
        names: [&str; 3],
        moment: Moment,
    ) -> io::Result<()> {
        let (Some(address), [letter, short, word]) = (address, names) else {
            return Ok(());
        };
        self.cycle = self.cycle.max((moment.ns * self.dram_cycles_per_ns) as u64);
        match (self.format, self.cycle) {
            (TraceFormat::RamulatorDram, _) => self.line(format_args!("{address:#x} {letter}")),
            (TraceFormat::Ramulator2, _) => self.line(format_args!("{short} {address:#x}")),
            (_, cycle) => self.line(format_args!("{address:#x} {word} {cycle}")),
        }
    }

    /// How many instructions ran between the last line and this access. The number is capped, since
    /// Ramulator 2 reads it as a C `int`.
    fn before(&mut self, moment: Moment) -> u64 {
        let before = (moment.instructions.saturating_sub(self.instructions)).min(i32::MAX as u64);
        self.instructions += before + 1;
        before
    }

    fn line(&mut self, text: std::fmt::Arguments<'_>) -> io::Result<()> {
        if self.is_full() {
            return Ok(());
        }
        self.lines += 1;
        writeln!(self.out, "{text}")
    }
}
