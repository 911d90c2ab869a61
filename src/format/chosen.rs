//! The region file: the functions and loops that `pimcc --pim-regions` marks.
//!
//! It is a [table of ids](super::id_table). They are the ids of a build at block granularity, in
//! which a loop has the number of its header and a function the number 0.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use xxhash_rust::xxh3::xxh3_64;

use super::id_table::IdTable;
use super::ids::{FunctionId, RegionId};
use super::text_file::{self, RULE, quoted};

const TABLE: IdTable = IdTable {
    file: "region file",
    origin: "the file that pimtool choose wrote",
    column: "Region",
    version: 1,
};

/// In a function of this many blocks, such as an interpreter, a change in how LLVM lays it out can
/// cost more than all markers.
pub const LARGE_FUNCTION_BLOCKS: usize = 500;

/// What a row marks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RegionKind {
    /// A function. Its region ends before a tail call, which stays a jump.
    Function,
    /// A function in which a thread starts its work. Its region lasts through tail calls.
    Thread,
    /// A loop.
    Loop,
}

impl fmt::Display for RegionKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Function => "function",
            Self::Thread => "thread",
            Self::Loop => "loop",
        })
    }
}

/// What is marked in one function.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Choice {
    /// Its id at block granularity.
    pub function: FunctionId,
    /// The kind of the region that is the whole function, if there is one.
    pub whole: Option<RegionKind>,
    /// The numbers of its loops' headers.
    pub loops: BTreeSet<u64>,
}

impl Choice {
    /// The choice of nothing in `function`.
    pub fn none(function: FunctionId) -> Self {
        Self {
            function,
            whole: None,
            loops: BTreeSet::new(),
        }
    }

    /// The id that the function's markers carry. It depends on the choice, so that a profile
    /// never joins with a build whose regions cover other code. Stored profiles rely on this hash.
    pub fn marked_id(&self) -> FunctionId {
        let whole = self.whole.map_or(0, |kind| kind as u64 + 1);
        let words = [self.function.0, whole]
            .into_iter()
            .chain(self.loops.iter().copied());
        let bytes: Vec<u8> = words.flat_map(u64::to_le_bytes).collect();
        FunctionId::of(self.function.0, xxh3_64(&bytes))
    }
}

/// A region file. It is never empty.
#[derive(Clone, Debug, Default)]
pub struct ChosenRegions {
    path: PathBuf,
    choices: BTreeMap<FunctionId, Choice>,
}

impl ChosenRegions {
    /// Reads a file. Errors name the file and the line.
    pub fn read(path: &Path) -> Result<Self> {
        let path = path.to_owned();
        text_file::read(&path, Self::parse).map(|regions| Self { path, ..regions })
    }

    fn parse(text: &str) -> Result<Self> {
        let mut regions = Self::default();
        TABLE.for_each_row(text, parse_kind, |_, id, kind| regions.add(id, kind))?;
        Ok(regions)
    }

    fn add(&mut self, id: RegionId, kind: RegionKind) -> Result<()> {
        let choice = (self.choices.entry(id.function)).or_insert(Choice::none(id.function));
        match (kind, id.block) {
            (RegionKind::Loop, 0) => bail!("no loop has the number 0, which is the function's own"),
            (RegionKind::Loop, header) => _ = choice.loops.insert(header),
            (_, 0) => ensure!(
                *choice.whole.get_or_insert(kind) == kind,
                "this region is both a function and a thread: keep one of the two rows"
            ),
            (_, other) => bail!("a {kind} has 0 in Hash(lo), and this row has {other}"),
        }
        Ok(())
    }

    /// What is marked in the function that has this id at block granularity.
    pub fn of(&self, function: FunctionId) -> Option<&Choice> {
        self.choices.get(&function)
    }

    /// Whether the file has a function with the same name as this one.
    pub fn has_namesake(&self, function: FunctionId) -> bool {
        let mut from_name = self.choices.range(FunctionId(function.name_bits())..);
        (from_name.next()).is_some_and(|(id, _)| id.name_bits() == function.name_bits())
    }

    /// The choice for each function that the file names.
    pub fn choices(&self) -> impl ExactSizeIterator<Item = &Choice> {
        self.choices.values()
    }

    /// Puts the file's name before an error that one of its rows has caused.
    pub fn blame(&self, error: anyhow::Error) -> anyhow::Error {
        error.context(self.path.display().to_string())
    }
}

fn parse_kind(cell: &str) -> Result<RegionKind> {
    let kinds = [RegionKind::Function, RegionKind::Thread, RegionKind::Loop];
    match (kinds.into_iter()).find(|kind| cell.eq_ignore_ascii_case(&kind.to_string())) {
        Some(kind) => Ok(kind),
        None => bail!(
            "unknown region {}: write function, loop or thread",
            quoted(cell)
        ),
    }
}

/// Writes a region file with the comments of `summary` on top, and a remark after each row.
pub fn write(
    out: &mut impl Write,
    summary: &[String],
    rows: impl IntoIterator<Item = (RegionKind, RegionId, String)>,
) -> io::Result<()> {
    let one_line = |text: &str| text.replace(char::is_control, "?");
    for line in summary {
        writeln!(out, "# {}", one_line(line))?;
    }
    writeln!(out, "Format version {}\n{RULE}", TABLE.version)?;
    let [kind, hi, lo] = TABLE.columns();
    writeln!(out, "{kind:<8} {hi:>19} {lo:>9}")?;
    for (kind, RegionId { function, block }, remark) in rows {
        // A spreadsheet keeps an id in hex as text, where it would round one in decimal.
        writeln!(
            out,
            "{kind:<8}  0x{function} {block:>9}  # {}",
            one_line(&remark)
        )?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Files that users keep hold this text.
    const VERSION_1: &str = "\
# a?b
Format version 1
============================================================
Region              Hash(hi)  Hash(lo)
loop      0x8000000000000abc        12  # 9 f<1, 2>
thread    0x8000000000000abc         0  # 9 f<1, 2>
";

    fn choices(text: &str) -> Result<Vec<Choice>> {
        Ok(ChosenRegions::parse(text)?.choices().cloned().collect())
    }

    #[test]
    fn version_1_and_its_ids_are_unchanged() {
        let row = |kind, block| {
            (
                kind,
                RegionId::new(1 << 63 | 0xabc, block),
                "9 f<1, 2>".into(),
            )
        };
        let mut text = Vec::new();
        let rows = [row(RegionKind::Loop, 12), row(RegionKind::Thread, 0)];
        write(&mut text, &["a\nb".into()], rows).unwrap();
        assert_eq!(String::from_utf8(text).unwrap(), VERSION_1);
        let [choice] = &choices(VERSION_1).unwrap()[..] else {
            panic!("one function is expected");
        };
        assert_eq!(
            (choice.whole, &choice.loops),
            (Some(RegionKind::Thread), &[12].into())
        );
        assert_eq!(choice.marked_id().to_string(), "800000a71aba205d");
    }

    #[test]
    fn edited_files_read_alike_or_name_the_fault() {
        let sheet = "My regions\r\nhash(lo);REGION;Hash(hi)\r\n\r\n12;Loop;0x8000000000000ABC\r\n0;thread;-9223372036854773060";
        assert_eq!(choices(sheet).unwrap(), choices(VERSION_1).unwrap());
        assert_eq!(
            choices(&VERSION_1.repeat(2)).unwrap(),
            choices(VERSION_1).unwrap()
        );
        for (old, new, expected) in [
            ("version 1", "version 2", "newer pimcc"),
            ("thread ", "thred ", "line 6: unknown region \"thred\""),
            ("loop ", "function ", "has 0 in Hash(lo)"),
            ("  12 ", "   0 ", "no loop has the number 0"),
            ("0x8000000000000abc ", "-9.22337E+18 ", "rounded"),
            ("Region ", "Decision ", "not a region file"),
        ] {
            let message = format!("{:#}", choices(&VERSION_1.replace(old, new)).unwrap_err());
            assert!(message.contains(expected), "{message}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_cut_file_never_names_another_region(length in 0..VERSION_1.len()) {
            for choice in choices(&VERSION_1[..length]).unwrap_or_default() {
                prop_assert_eq!((choice.function.0, choice.loops), (1 << 63 | 0xabc, [12].into()));
            }
        }
    }
}
