//! A machine file: the cores, caches and DRAM that `pimtool estimate` models.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use toml::Spanned;

use super::estimate::Peaks;
use super::text_file;

/// The machines that need no file, with their text.
pub const BUILT_IN: [(&str, &str); 2] = [
    ("cpu", include_str!("../../machines/cpu.toml")),
    ("pim", include_str!("../../machines/pim.toml")),
];

/// The most levels of cache.
pub const MAX_LEVELS: usize = 3;

const VERSION: u32 = 1;
pub const MAX_FIRST_LEVEL_SETS: u64 = 1024;
/// The limit on a cache's lines times the cores. The model keeps state for each pair of a line and
/// a core.
const MAX_TRACKED_LINES: u64 = 1 << 27;

/// A machine. `machines/cpu.toml` explains each field.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Machine {
    /// The built-in name, or the file's name without its extension.
    #[serde(skip)]
    pub name: String,
    version: Option<Spanned<u32>>,
    #[serde(deserialize_with = "whole::<_, 1, 1000>")]
    pub cores: u32,
    #[serde(deserialize_with = "power_of_two::<_, 16, 1024>")]
    pub line_bytes: u32,
    pub core: CoreDesign,
    cache: Vec<Spanned<CacheDesign>>,
    pub tlb: TlbDesign,
    pub dram: DramDesign,
}

/// Each of a machine's cores.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CoreDesign {
    #[serde(deserialize_with = "positive")]
    pub gigahertz: f64,
    #[serde(deserialize_with = "whole::<_, 1, 64>")]
    pub width: u32,
    #[serde(deserialize_with = "whole::<_, 1, 4096>")]
    pub window: u32,
    #[serde(deserialize_with = "whole::<_, 1, 4096>")]
    pub outstanding_misses: u32,
    #[serde(deserialize_with = "cycles")]
    pub wrong_branch_cycles: u32,
    #[serde(deserialize_with = "whole::<_, 1, 64>")]
    pub arithmetic_units: u32,
    #[serde(deserialize_with = "whole::<_, 1, 64>")]
    pub load_units: u32,
    #[serde(deserialize_with = "whole::<_, 1, 64>")]
    pub store_units: u32,
    #[serde(deserialize_with = "power_of_two::<_, 32, 4096>")]
    pub vector_bits: u32,
}

/// One level of cache.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CacheDesign {
    #[serde(deserialize_with = "whole::<_, 1, 1048576>")]
    pub kilobytes: u32,
    #[serde(deserialize_with = "whole::<_, 1, 16>")]
    pub ways: u32,
    #[serde(deserialize_with = "cycles")]
    pub hit_cycles: u32,
    #[serde(deserialize_with = "cycles")]
    pub miss_cycles: u32,
    #[serde(default = "one", deserialize_with = "whole::<_, 1, 1000>")]
    pub shared_by: u32,
}

/// Each core's translation buffer.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TlbDesign {
    #[serde(deserialize_with = "tlb_entries")]
    pub entries: u32,
    #[serde(deserialize_with = "power_of_two::<_, 1, 1048576>")]
    pub page_kilobytes: u32,
    #[serde(deserialize_with = "cycles")]
    pub miss_cycles: u32,
}

/// The memory.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DramDesign {
    #[serde(deserialize_with = "positive")]
    pub latency_ns: f64,
    #[serde(deserialize_with = "cycles")]
    pub directory_cycles: u32,
    #[serde(deserialize_with = "whole::<_, 1, 1024>")]
    pub controllers: u32,
    #[serde(deserialize_with = "positive")]
    pub gigabytes_per_second: f64,
}

impl CacheDesign {
    /// Its size.
    pub fn bytes(&self) -> u64 {
        u64::from(self.kilobytes) << 10
    }

    /// How many sets it has with lines of this size.
    pub fn sets(&self, line_bytes: u32) -> u64 {
        self.bytes() / u64::from(line_bytes * self.ways)
    }
}

impl TlbDesign {
    /// Its sets and its ways: as few ways as can be, from four up.
    pub fn shape(&self) -> (u32, u32) {
        tlb_shape(self.entries)
    }
}

fn tlb_shape(entries: u32) -> (u32, u32) {
    let sets = 1 << entries.trailing_zeros().min((entries / 4).ilog2());
    (sets, entries / sets)
}

impl Machine {
    /// The built-in machine of this name, or else the one in this file.
    pub fn find(name: &Path) -> Result<Self> {
        let mut machine = match BUILT_IN
            .iter()
            .find(|(known, _)| name.as_os_str() == *known)
        {
            Some((_, text)) => Self::parse(text)?,
            None if !name.exists() => bail!(
                "the machine {} is neither cpu, pim nor a file; `pimtool machine cpu` prints one to edit",
                name.display()
            ),
            None => text_file::read(name, Self::parse)?,
        };
        let stem = name.file_stem().context("a machine's file needs a name")?;
        machine.name = stem.to_string_lossy().into_owned();
        Ok(machine)
    }

    /// Parses a file's text. Errors name the line.
    pub fn parse(text: &str) -> Result<Self> {
        // The file holds no strings, so letter case means nothing in it.
        let text = text
            .to_lowercase()
            .replace("\r\n", "\n")
            .replace('\r', "\n");
        let line = |offset: usize| 1 + text.bytes().take(offset).filter(|&b| b == b'\n').count();
        let machine: Self = toml::from_str(&text).map_err(|error| {
            let offset = error.span().map_or(0, |span| span.start);
            anyhow!("line {}: {}", line(offset), error.message())
        })?;
        if let Some(version) = (machine.version.as_ref()).filter(|it| *it.get_ref() != VERSION) {
            bail!(
                "line {}: this pimtool reads machine files of version {VERSION}",
                line(version.span().start)
            );
        }
        ensure!(!machine.cache.is_empty(), "line 1: there is no [[cache]]");
        for (level, cache) in machine.cache.iter().enumerate() {
            (machine.check(level)).with_context(|| format!("line {}", line(cache.span().start)))?;
        }
        Ok(machine)
    }

    fn check(&self, level: usize) -> Result<()> {
        ensure!(
            level < MAX_LEVELS,
            "there may be at most {MAX_LEVELS} levels of cache"
        );
        let cache = self.cache[level].get_ref();
        let sets = cache.sets(self.line_bytes);
        let lines = sets * u64::from(cache.ways);
        ensure!(
            sets.is_power_of_two() && lines * u64::from(self.line_bytes) == cache.bytes(),
            "{} kilobytes in {} ways of {}-byte lines do not make a number of sets that is a power of two",
            cache.kilobytes,
            cache.ways,
            self.line_bytes
        );
        ensure!(
            cache.shared_by == 1 || (level > 0 && level + 1 == self.cache.len()),
            "only the last level may be shared, and never the first"
        );
        ensure!(
            level > 0 || sets <= MAX_FIRST_LEVEL_SETS,
            "the first level may have at most {MAX_FIRST_LEVEL_SETS} sets"
        );
        ensure!(
            level == 0 || self.cache[level - 1].get_ref().kilobytes <= cache.kilobytes,
            "this level is smaller than the one before it"
        );
        ensure!(
            sets * u64::from(cache.ways.max(8) * self.cores) <= MAX_TRACKED_LINES,
            "this cache is too large to model for {} cores",
            self.cores
        );
        Ok(())
    }

    /// Its levels of cache, innermost first. There is at least one.
    pub fn caches(&self) -> Vec<CacheDesign> {
        self.cache.iter().map(|cache| *cache.get_ref()).collect()
    }

    /// Takes away the last level of cache, unless it is the only one.
    pub fn drop_last_level(&mut self) {
        self.cache.truncate((self.cache.len() - 1).max(1));
    }

    /// The best that it can do.
    pub fn peaks(&self) -> Peaks {
        let core = self.core;
        let scalar = f64::from(self.cores * core.width.min(core.arithmetic_units)) * core.gigahertz;
        Peaks {
            name: self.name.clone(),
            cores: self.cores,
            operations_per_ns: scalar * f64::from(core.vector_bits / 32),
            scalar_operations_per_ns: scalar,
            dram_bytes_per_ns: f64::from(self.dram.controllers) * self.dram.gigabytes_per_second,
            line_bytes: self.line_bytes,
            cache_bytes: self.caches().iter().map(CacheDesign::bytes).collect(),
        }
    }
}

fn one() -> u32 {
    1
}

fn whole<'a, D: Deserializer<'a>, const LEAST: u32, const MOST: u32>(
    from: D,
) -> Result<u32, D::Error> {
    let number = f64::deserialize(from).ok().filter(|number| {
        number.fract() == 0.0 && (f64::from(LEAST)..=f64::from(MOST)).contains(number)
    });
    let expected = || D::Error::custom(format!("expected a whole number from {LEAST} to {MOST}"));
    number.map(|number| number as u32).ok_or_else(expected)
}

fn cycles<'a, D: Deserializer<'a>>(from: D) -> Result<u32, D::Error> {
    whole::<D, 0, 100_000>(from)
}

fn power_of_two<'a, D: Deserializer<'a>, const LEAST: u32, const MOST: u32>(
    from: D,
) -> Result<u32, D::Error> {
    let number = whole::<D, LEAST, MOST>(from).ok();
    let expected = || D::Error::custom(format!("expected a power of two from {LEAST} to {MOST}"));
    number
        .filter(|it| it.is_power_of_two())
        .ok_or_else(expected)
}

fn tlb_entries<'a, D: Deserializer<'a>>(from: D) -> Result<u32, D::Error> {
    let entries = whole::<D, 4, 65536>(from)?;
    let expected = || D::Error::custom("expected a power of two times at most 16 ways");
    (tlb_shape(entries).1 <= 16)
        .then_some(entries)
        .ok_or_else(expected)
}

fn positive<'a, D: Deserializer<'a>>(from: D) -> Result<f64, D::Error> {
    let number = f64::deserialize(from).ok();
    let expected = || D::Error::custom("expected a number from 0.01 to 10000");
    number
        .filter(|it| (0.01..=1e4).contains(it))
        .ok_or_else(expected)
}

#[cfg(test)]
mod tests {
    use super::*;

    const CPU: &str = BUILT_IN[0].1;

    #[test]
    fn each_mistake_is_named_with_its_line() {
        for (right, wrong, lines_above, message) in [
            ("width = 4", "widht = 4", 0, "widht"),
            ("width = 4", "width = 0", 0, "from 1 to 64"),
            ("width = 4", "width = \"four\"", 0, "whole number"),
            ("width = 4", "width 4", 0, "="),
            ("width = 4", "", 2, "width"),
            ("gigahertz = 3", "gigahertz = nan", 0, "a number"),
            ("entries = 512", "entries = 500", 0, "power of two"),
            ("kilobytes = 256", "kilobytes = 250", 1, "sets"),
            ("kilobytes = 256", "kilobytes = 16", 1, "smaller"),
            ("cores = 1", "version = 2\ncores = 1", 0, "version 1"),
        ] {
            let line = 1 + CPU.lines().position(|it| it.starts_with(right)).unwrap();
            let error = Machine::parse(&CPU.replace(right, wrong)).unwrap_err();
            let (error, start) = (
                format!("{error:#}"),
                format!("line {}:", line - lines_above),
            );
            assert!(
                error.starts_with(&start) && error.contains(message),
                "{error}"
            );
        }
    }

    #[test]
    fn real_translation_buffers_fit() {
        let shapes = [512, 1536, 72, 4].map(tlb_shape);
        assert_eq!(shapes, [(128, 4), (256, 6), (8, 9), (1, 4)]);
    }

    #[test]
    fn line_ends_and_letter_case_do_not_matter() {
        let peaks = |text: &str| Machine::parse(text).unwrap().peaks();
        for saved in [
            CPU.replace('\n', "\r\n"),
            CPU.replace('\n', "\r"),
            CPU.to_uppercase(),
        ] {
            assert_eq!(peaks(&saved), peaks(CPU));
        }
    }
}
