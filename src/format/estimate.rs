//! `estimate.json`: what `pimtool estimate` found for one machine, beyond what fits in the
//! `pimprofstats.out` beside it.

use std::fmt;
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::ids::RegionId;
use super::text_file;

/// The file's name.
pub const FILE_NAME: &str = "estimate.json";

const VERSION: u32 = 1;

/// One run of a program on the model of one machine.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Estimate {
    /// The machine.
    pub machine: Peaks,
    /// How the program ended, if it crashed or was interrupted.
    pub partial: Option<String>,
    /// A lower bound on the share of the native run, from 0 to 1, that was spent in unmarked code.
    pub unmarked_share: f64,
    /// The regions that ran.
    pub regions: Vec<RegionEstimate>,
}

/// What a machine can do at best: the roofs of a roofline plot.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Peaks {
    /// The machine's name, which is also that of the file's folder.
    pub name: String,
    /// How many cores it has.
    pub cores: u32,
    /// Arithmetic operations a nanosecond, on all cores, with full vectors of 32-bit numbers.
    pub operations_per_ns: f64,
    /// The same without vectors.
    pub scalar_operations_per_ns: f64,
    /// The bandwidth of all DRAM controllers, which is also their GB/s.
    pub dram_bytes_per_ns: f64,
    /// The size of a cache line, and so of a DRAM access.
    pub line_bytes: u32,
    /// The size of each level of cache, innermost first.
    pub cache_bytes: Vec<u64>,
}

/// What all threads did in one region.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RegionEstimate {
    /// The region, written as `FUNCTION:BLOCK`.
    #[serde(with = "id_as_text")]
    pub id: RegionId,
    /// How many of the machine's cores ran it.
    pub threads: u32,
    /// The slowest core's time.
    pub time_ns: f64,
    /// Machine instructions of the ordinary build.
    pub instructions: u64,
    /// Reads of memory. An atomic update is a load and a store.
    pub loads: u64,
    /// Writes of memory.
    pub stores: u64,
    /// The bytes that the loads and stores moved.
    pub bytes: u64,
    /// Integer, floating-point and bitwise operations. Each lane of a vector counts.
    pub arithmetic: u64,
    /// Misses at each level of cache, innermost first.
    pub misses: Vec<u64>,
    /// Lines read from DRAM.
    pub dram_reads: u64,
    /// Lines written back to DRAM.
    pub dram_writes: u64,
    /// The size of all the distinct lines that it touched.
    pub footprint_bytes: u64,
    /// What takes most of its time.
    pub limit: Limit,
}

/// What keeps a region from running faster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Limit {
    /// DRAM is busy for most of the time.
    Bandwidth,
    /// The core waits for DRAM, which is mostly idle.
    Latency,
    /// The core waits for data that a somewhat larger cache would have kept.
    CacheCapacity,
    /// The core is busy with instructions.
    Compute,
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Bandwidth => "bandwidth",
            Self::Latency => "latency",
            Self::CacheCapacity => "cache capacity",
            Self::Compute => "compute",
        })
    }
}

impl RegionEstimate {
    /// DRAM reads and write-backs, as `pimprofstats.out` counts them.
    pub fn dram_accesses(&self) -> u64 {
        self.dram_reads.saturating_add(self.dram_writes)
    }

    /// Last-level misses for each thousand instructions.
    pub fn mpki(&self) -> Option<f64> {
        Some(1000.0 * ratio(*self.misses.last()?, self.instructions)?)
    }

    /// The share of first-level misses that reach DRAM, from 0 to 1.
    pub fn share_reaching_dram(&self) -> Option<f64> {
        ratio(self.dram_reads, *self.misses.first()?)
    }

    /// Arithmetic for each byte that is loaded or stored.
    pub fn arithmetic_per_byte(&self) -> Option<f64> {
        ratio(self.arithmetic, self.bytes)
    }

    /// Arithmetic for each byte that goes to or from DRAM: a roofline plot's horizontal axis.
    pub fn arithmetic_per_dram_byte(&self, machine: &Peaks) -> Option<f64> {
        Some(ratio(self.arithmetic, self.dram_accesses())? / f64::from(machine.line_bytes))
    }
}

fn ratio(part: u64, whole: u64) -> Option<f64> {
    (whole > 0).then(|| part as f64 / whole as f64)
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    content: T,
}

impl Estimate {
    /// Reads the file in the folder of `stats`, a `pimprofstats.out`, if there is one. A simulator
    /// may have overwritten `stats` since, so first ask `Stats::is_estimate`.
    pub fn beside(stats: &Path) -> Result<Option<Self>> {
        let path = stats.with_file_name(FILE_NAME);
        (path.exists().then(|| text_file::read(&path, Self::parse))).transpose()
    }

    fn parse(text: &str) -> Result<Self> {
        const DAMAGED: &str = "this is not a whole file from `pimtool estimate`";
        let Versioned::<()> { version, .. } = serde_json::from_str(text).context(DAMAGED)?;
        ensure!(
            version == VERSION,
            "it has version {version}, and this pimtool reads {VERSION}: use the one that wrote it"
        );
        serde_json::from_str(text).context(DAMAGED)
    }

    /// Writes the file's text.
    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let file = Versioned {
            version: VERSION,
            content: self,
        };
        serde_json::to_writer_pretty(&mut *out, &file)?;
        writeln!(out)
    }
}

/// The region that `text` names as `FUNCTION:BLOCK`, with 16 hex digits and a decimal number.
pub fn parse_region_id(text: &str) -> Option<RegionId> {
    let (function, block) = text.split_once(':').filter(|it| it.0.len() == 16)?;
    let function = u64::from_str_radix(function, 16).ok()?;
    Some(RegionId::new(function, block.parse().ok()?))
}

mod id_as_text {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    use crate::format::ids::RegionId;

    pub fn serialize<S: Serializer>(id: &RegionId, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(id)
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(from: D) -> Result<RegionId, D::Error> {
        let id = super::parse_region_id(&String::deserialize(from)?);
        id.ok_or_else(|| D::Error::custom("an id is not FUNCTION:BLOCK"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Folders that users keep hold text like this.
    const VERSION_1: &str = r#"{"version": 1,
        "machine": {"name": "cpu", "cores": 1, "operations_per_ns": 48.0,
            "scalar_operations_per_ns": 12.0, "dram_bytes_per_ns": 7.6, "line_bytes": 64,
            "cache_bytes": [32768, 262144]},
        "partial": null, "unmarked_share": 0.25,
        "regions": [{"id": "9a2f997801708705:12", "threads": 1, "time_ns": 5.5, "instructions": 2000,
            "loads": 3, "stores": 4, "bytes": 56, "arithmetic": 640, "misses": [16, 8],
            "dram_reads": 8, "dram_writes": 2, "footprint_bytes": 512, "limit": "cache_capacity"}]}"#;

    #[test]
    fn version_1_reads_and_writes() {
        let estimate = Estimate::parse(VERSION_1).unwrap();
        let region = &estimate.regions[0];
        assert_eq!(region.id, RegionId::new(0x9a2f_9978_0170_8705, 12));
        assert_eq!(region.mpki(), Some(4.0));
        assert_eq!(region.share_reaching_dram(), Some(0.5));
        assert_eq!(
            region.arithmetic_per_dram_byte(&estimate.machine),
            Some(1.0)
        );
        let mut written = Vec::new();
        estimate.write(&mut written).unwrap();
        let written = String::from_utf8(written).unwrap();
        assert_eq!(Estimate::parse(&written).unwrap(), estimate);
    }

    #[test]
    fn another_version_or_a_cut_file_is_refused() {
        let error = Estimate::parse(r#"{"version": 7, "regions": 3}"#).unwrap_err();
        assert!(error.to_string().contains("version 7"), "{error}");
        assert!(Estimate::parse(&VERSION_1[..200]).is_err());
    }
}
