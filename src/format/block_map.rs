//! The block map: what each region of each marked function is. It holds no addresses, so it
//! needs no relocations and keeps nothing alive; [`frame_notes`](super::frame_notes) say which
//! functions were linked, and where.
//!
//! Each object adds one unit to the section [`SECTION`], and the linker strings them together. A
//! unit is the magic, a version and a length (both 32-bit, little-endian), then a [`Unit`] in the
//! postcard encoding. Any change to these types needs a new version, and a reader for the old one.

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::ids::RegionId;

/// The section that holds the map. The program never loads it.
pub const SECTION: &str = ".pimcc.map";

const MAGIC: &[u8; 8] = b"PIMCCMAP";
const VERSION: u32 = 2;

/// An index into [`Unit::names`].
pub type Name = u32;

/// The functions of one object that were marked with the same settings.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unit {
    /// The `--pim-*` flags in force, defaults included.
    pub settings: Vec<String>,
    /// Symbols and file paths.
    pub names: Vec<String>,
    /// Every function that the compiler marked, whether or not the linker kept it.
    pub functions: Vec<FunctionRecord>,
    /// The end of the path of the file that was compiled. It is empty in a map of version 1.
    pub source: String,
    /// The globs of `--pim-only`, `--pim-skip` and `--pim-offload` that matched nothing in that
    /// file.
    pub unmatched: Vec<String>,
}

/// A marked function.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FunctionRecord {
    /// The function's id, which Sniper's markers pass in rbx.
    pub id: u64,
    /// Its ids under version 1 of the hash, if those differ. Older profiles and decision files hold
    /// them.
    pub former: Option<FormerIds>,
    /// Its symbol, mangled.
    pub symbol: Name,
    /// Where it is defined, if there is debug information.
    pub place: Option<Place>,
    /// Its regions by rising number. Number 0 is the entry block, or the function itself. It is
    /// missing if a region file chose only loops.
    pub regions: Vec<RegionRecord>,
}

/// The ids that a function's regions had under version 1 of the hash.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FormerIds {
    /// The function's id.
    pub function: u64,
    /// The number that one block had, and the lower one that it has now.
    pub moved: Option<(u32, u32)>,
}

impl FormerIds {
    /// The former id of the region that now has this number.
    pub fn region(self, number: u64) -> RegionId {
        let former = match self.moved {
            Some((from, to)) if number == u64::from(to) => from.into(),
            Some((from, to)) if (to.into()..=from.into()).contains(&number) => number - 1,
            _ => number,
        };
        RegionId::new(self.function, former)
    }

    /// Today's number of the region `id`, whether that is a former id or not.
    pub fn number_of(self, id: RegionId) -> u64 {
        match self.moved.filter(|_| id.function.0 == self.function) {
            Some((from, to)) if id.block == u64::from(from) => to.into(),
            Some((from, to)) if (to.into()..from.into()).contains(&id.block) => id.block + 1,
            _ => id.block,
        }
    }
}

/// A line of source.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    /// The file's path, with its folder.
    pub file: Name,
    /// The line, from 1.
    pub line: u32,
}

/// A block, a loop or a function. Code belongs to the innermost region around it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RegionRecord {
    /// The position of its first block in the optimised function. Sniper's markers pass it in rcx.
    pub number: u32,
    /// Its first line, if there is debug information.
    pub place: Option<Place>,
    /// How many loops hold it; a loop holds itself.
    pub loop_depth: u32,
    /// The number of the header of the innermost loop that holds it.
    pub in_loop: Option<u32>,
    /// The number of the header of the loop around that one.
    pub parent_loop: Option<u32>,
    /// The numbers of the regions that control can pass to.
    pub successors: Vec<u32>,
    /// The symbols that it calls directly.
    pub callees: Vec<Name>,
    /// IR instructions that read memory.
    pub loads: u32,
    /// IR instructions that write memory.
    pub stores: u32,
    /// IR instructions that compute: integer, floating-point and bitwise.
    pub arithmetic: u32,
    /// If it heads a loop, the line on which that loop was written.
    pub loop_place: Option<Place>,
    /// The symbol of the function that holds that line, if the loop was inlined from there.
    pub loop_function: Option<Name>,
    /// Whether it heads a loop that cannot be a region, because of a computed or asm `goto`.
    pub lacks_room: bool,
}

/// Whether `path` is in the system's headers or in Rust's standard library, and so not the user's.
pub fn is_library_path(path: &str) -> bool {
    const STARTS: [&str; 5] = [
        "/usr/include/",
        "/usr/local/include/",
        "/usr/lib/",
        "/rustc/",
        "/rust/deps/",
    ];
    const PARTS: [&str; 4] = [
        "/include/c++/",
        "/lib/clang/",
        "/lib/gcc/",
        "/lib/rustlib/src/",
    ];
    STARTS.iter().any(|start| path.starts_with(start))
        || PARTS.iter().any(|part| path.contains(part))
}

impl Unit {
    /// The text of `name`. [`read`] has checked that there is one.
    pub fn name(&self, name: Name) -> &str {
        self.names.get(name as usize).map_or("", String::as_str)
    }

    /// The value of the flag `--pim-NAME`.
    pub fn setting(&self, name: &str) -> Option<&str> {
        (self.settings.iter()).find_map(|flag| {
            flag.strip_prefix("--pim-")?
                .strip_prefix(name)?
                .strip_prefix('=')
        })
    }

    /// The bytes that the unit adds to the section.
    pub fn encode(&self) -> Result<Vec<u8>> {
        let body = postcard::to_allocvec(self).map_err(anyhow::Error::msg)?;
        let length = u32::try_from(body.len()).context("the block map is larger than 4 GiB")?;
        Ok([
            &MAGIC[..],
            &VERSION.to_le_bytes(),
            &length.to_le_bytes(),
            &body,
        ]
        .concat())
    }

    fn is_consistent(&self) -> bool {
        let is_name = |name: Name| (name as usize) < self.names.len();
        let is_place = |place: Option<Place>| place.is_none_or(|place| is_name(place.file));
        self.functions.iter().all(|function| {
            let regions = &function.regions;
            let is_region =
                |number: &u32| regions.binary_search_by_key(number, |r| r.number).is_ok();
            is_name(function.symbol)
                && is_place(function.place)
                && regions.is_sorted_by(|a, b| a.number < b.number)
                && regions.iter().all(|region| {
                    let loops = region.in_loop.iter().chain(&region.parent_loop);
                    is_place(region.place)
                        && is_place(region.loop_place)
                        && region.loop_function.is_none_or(is_name)
                        && region.callees.iter().copied().all(is_name)
                        && region.successors.iter().chain(loops).all(is_region)
                })
        })
    }
}

/// Reads all the units in the content of a map section.
pub fn read(mut section: &[u8]) -> Result<Vec<Unit>> {
    const DAMAGED: &str = "the block map is damaged or cut short";
    let mut units = Vec::new();
    while !section.is_empty() {
        let rest = section.strip_prefix(MAGIC).context(DAMAGED)?;
        let (version, rest) = rest.split_first_chunk().context(DAMAGED)?;
        let (length, rest) = rest.split_first_chunk().context(DAMAGED)?;
        let decode = match u32::from_le_bytes(*version) {
            1 => decode_version_1,
            VERSION => |body: &[u8]| postcard::from_bytes(body).ok(),
            0 => bail!(DAMAGED),
            newer => bail!(
                "the block map has version {newer}, and this pimtool reads up to {VERSION}: use \
                 the newer pimtool that came with the compiler"
            ),
        };
        let length = u32::from_le_bytes(*length) as usize;
        let (body, rest) = rest.split_at_checked(length).context(DAMAGED)?;
        let unit: Unit = decode(body).context(DAMAGED)?;
        ensure!(unit.is_consistent(), DAMAGED);
        units.push(unit);
        section = rest;
    }
    Ok(units)
}

/// Version 1 had the first fields of each type, without `former`. postcard writes a struct as
/// it does a tuple.
fn decode_version_1(body: &[u8]) -> Option<Unit> {
    type Loops = (u32, Option<u32>, Option<u32>);
    type Region1 = (u32, Option<Place>, Loops, Vec<u32>, Vec<Name>, [u32; 3]);
    type Function1 = (u64, Name, Option<Place>, Vec<Region1>);
    let region = |(number, place, loops, successors, callees, counts): Region1| {
        let ((loop_depth, in_loop, parent_loop), [loads, stores, arithmetic]) = (loops, counts);
        RegionRecord {
            number,
            place,
            loop_depth,
            in_loop,
            parent_loop,
            successors,
            callees,
            loads,
            stores,
            arithmetic,
            ..RegionRecord::default()
        }
    };
    let function = |(id, symbol, place, regions): Function1| FunctionRecord {
        id,
        former: None,
        symbol,
        place,
        regions: regions.into_iter().map(region).collect(),
    };
    let (settings, names, functions): (_, _, Vec<Function1>) = postcard::from_bytes(body).ok()?;
    Some(Unit {
        settings,
        names,
        functions: functions.into_iter().map(function).collect(),
        ..Unit::default()
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn sample() -> Unit {
        let looping = RegionRecord {
            number: 2,
            place: Some(Place { file: 1, line: 7 }),
            loop_depth: 1,
            in_loop: Some(2),
            successors: vec![2],
            callees: vec![0],
            loads: 3,
            stores: 4,
            arithmetic: 5,
            ..RegionRecord::default()
        };
        Unit {
            settings: vec!["--pim-marker=sde".into()],
            names: vec!["f".into(), "a.c".into()],
            functions: vec![FunctionRecord {
                id: 300,
                former: None,
                symbol: 0,
                place: None,
                regions: vec![looping],
            }],
            ..Unit::default()
        }
    }

    /// Binaries that users keep hold these bytes.
    const VERSION_1: &[u8] =
        b"PIMCCMAP\x01\0\0\0\x2e\0\0\0\x01\x10--pim-marker=sde\x02\x01f\x03a.c\
        \x01\xac\x02\0\0\x01\x02\x01\x01\x07\x01\x01\x02\0\x01\x02\x01\0\x03\x04\x05";

    #[test]
    fn version_1_still_reads() {
        assert_eq!(read(&VERSION_1.repeat(2)).unwrap(), [sample(), sample()]);
    }

    const VERSION_2: &[u8] =
        b"PIMCCMAP\x02\0\0\0\x3e\0\0\0\x01\x10--pim-marker=sde\x02\x01f\x03a.c\
        \x01\xac\x02\x01\x09\0\0\0\x01\x02\x01\x01\x07\x01\x01\x02\0\x01\x02\x01\0\x03\x04\x05\
        \x01\x01\x06\0\x01\x03a.c\x01\x02g*";

    #[test]
    fn version_2_reads_beside_version_1() {
        let mut unit = sample();
        (unit.source, unit.unmatched) = ("a.c".into(), vec!["g*".into()]);
        unit.functions[0].former = Some(FormerIds {
            function: 9,
            moved: None,
        });
        let header = &mut unit.functions[0].regions[0];
        (header.loop_place, header.lacks_room) = (Some(Place { file: 1, line: 6 }), true);
        assert_eq!(unit.encode().unwrap(), VERSION_2);
        assert_eq!(
            read(&[VERSION_2, VERSION_1].concat()).unwrap(),
            [unit, sample()]
        );
    }

    #[test]
    fn a_newer_version_is_named() {
        let mut bytes = VERSION_1.to_vec();
        bytes[8] = 9;
        assert!(read(&bytes).unwrap_err().to_string().contains("version 9"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn damage_gives_an_error_or_a_usable_map(at in 0..VERSION_2.len(), byte: u8) {
            for whole in [VERSION_1, VERSION_2].into_iter().filter(|it| at < it.len()) {
                prop_assert!(at == 0 || read(&whole[..at]).is_err());
                let mut bytes = whole.to_vec();
                bytes[at] = byte;
                prop_assert!(read(&bytes).iter().flatten().all(Unit::is_consistent));
            }
        }
    }
}
