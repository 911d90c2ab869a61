//! A marked file, and the way from its functions to their code.

use std::fmt::Write;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use rustc_hash::FxHashMap;

use super::code::Code;
use super::dwarf::DebugSections;
use super::function::BinaryFunction;
use super::instruction::MachineInstruction;
use super::lines::Lines;
use super::source::{Paths, Source};
use super::symbols::Symbols;
use super::{names, parallel};
use crate::format::elf::{Contents, ElfImage, MarkedCode, MarkedFunction};
use crate::format::ids::{FunctionId, RegionId};
use crate::format::work_items;

/// The most functions that the error about an ambiguous name lists.
const MAX_LISTED: usize = 20;

/// The marked functions of a file.
pub struct Binary<'a> {
    path: &'a Path,
    pub(super) images: Vec<ElfImage<'a>>,
    /// The symbols of each image.
    pub(super) symbols: Vec<Symbols<'a>>,
    /// The source lines of each image. It is empty until they are read.
    lines: Vec<Lines>,
    paths: Arc<Paths>,
    functions: Vec<BinaryFunction<'a>>,
    positions: FxHashMap<FunctionId, usize>,
    /// The function that starts at an address of an image.
    starts: FxHashMap<(usize, u64), usize>,
}

/// A region of a [`Binary`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Position {
    /// An index into [`Binary::functions`].
    pub function: usize,
    /// An index into [`BinaryFunction::regions`].
    pub region: usize,
}

impl<'a> Binary<'a> {
    /// Finds the marked functions. It is an error if there are none.
    pub fn parse(contents: &'a Contents) -> Result<Self> {
        let path = contents.path();
        let (name, code) = (path.display(), MarkedCode::read(contents)?);
        ensure!(
            code.has_map,
            "{name}: it is not marked: it has no block map, so build it with pimcc, and not with \
             --pim-marker=none"
        );
        ensure!(
            !code.functions.is_empty(),
            "{name}: it has a block map but no marked code: the linker dropped every marked \
             function, or the code or .eh_frame was removed, as in a file of debug information"
        );
        let mut starts = vec![Vec::new(); code.images.len()];
        for function in &code.functions {
            for body in &function.bodies {
                let symbol = function.symbol().to_owned();
                starts[body.image].push((body.address, body.bytes.len(), symbol));
            }
        }
        let symbols = (code.images.iter().zip(starts))
            .map(|(image, starts)| Symbols::read(image, starts))
            .collect::<Result<_, _>>()
            .with_context(|| format!("{name}: its symbols are damaged or truncated"))?;
        let ids = code.functions.iter().map(|it| it.id).zip(0..);
        let former_ids = (code.functions.iter().zip(0..))
            .filter_map(|(it, index)| Some((FunctionId(it.record.former?.function), index)));
        let paths = Arc::new(paths_in_map(&code.functions));
        Ok(Self {
            path,
            symbols,
            lines: Vec::new(),
            starts: (code.functions.iter().zip(0..))
                .flat_map(|(it, index)| {
                    it.bodies
                        .iter()
                        .map(move |it| ((it.image, it.address), index))
                })
                .collect(),
            positions: former_ids.chain(ids).collect(),
            functions: named(code.functions, &paths),
            paths,
            images: code.images,
        })
    }

    /// Whether every region is a block.
    pub fn has_only_blocks(&self) -> bool {
        (self.functions.iter()).all(|it| it.has_blocks() || it.regions().is_empty())
    }

    /// The file.
    pub fn path(&self) -> &Path {
        self.path
    }

    /// Every marked function that the file holds code for, in the order of that code.
    pub fn functions(&self) -> &[BinaryFunction<'a>] {
        &self.functions
    }

    /// Where the region with these ids is.
    pub fn position(&self, id: RegionId) -> Option<Position> {
        let function = *self.positions.get(&id.function)?;
        let former = self.functions[function].record.former;
        let number = former.map_or(id.block, |former| former.number_of(id));
        let region = self.functions[function].region_index(number.try_into().ok()?)?;
        Some(Position { function, region })
    }

    /// gem5's work id for each region that has one.
    pub fn work_ids(&self) -> Result<FxHashMap<RegionId, u32>> {
        let mut ids = FxHashMap::default();
        for image in &self.images {
            for section in image.sections_named(work_items::SECTION) {
                let items = image.content(&section).and_then(|it| work_items::read(&it));
                let items = items.with_context(|| self.path.display().to_string())?;
                ids.extend(items.into_iter().map(|it| (it.region, it.work_id)));
            }
        }
        Ok(ids)
    }

    /// The index of the function whose code starts at `address` of this image.
    pub(super) fn function_at(&self, image: usize, address: u64) -> Option<usize> {
        self.starts.get(&(image, address)).copied()
    }

    /// The functions that `query` names best: by id, else by whole name, else by the name without
    /// its parameters, else by a fragment. It is an error if there are none.
    pub fn matching(&self, query: &str) -> Result<Vec<&BinaryFunction<'a>>> {
        let digits = query.strip_prefix("0x").unwrap_or(query);
        let id = u64::from_str_radix(digits, 16).ok().map(FunctionId);
        let id = id.or(query
            .parse()
            .ok()
            .map(|id: i64| FunctionId(id.cast_unsigned())));
        let lower_case = query.to_lowercase();
        let tests: [&dyn Fn(&BinaryFunction) -> bool; 5] = [
            &|function| Some(function.id) == id,
            &|function| [&function.name, &function.short_name, function.symbol()].contains(&query),
            &|function| (function.name.strip_prefix(query)).is_some_and(|it| it.starts_with('(')),
            &|function| function.name.contains(query) || function.short_name.contains(query),
            &|function| function.name.to_lowercase().contains(&lower_case),
        ];
        let passing = |test: &dyn Fn(&BinaryFunction) -> bool| -> Vec<_> {
            self.functions.iter().filter(|it| test(it)).collect()
        };
        let found = tests.into_iter().map(passing).find(|it| !it.is_empty());
        found.with_context(|| {
            format!(
                "no marked function in {} matches {query:?}; it may have been inlined or left out",
                self.path.display()
            )
        })
    }

    /// The one function that `query` [matches](Self::matching). If several do, the error lists them.
    pub fn choose(&self, query: &str) -> Result<&BinaryFunction<'a>> {
        let found = self.matching(query)?;
        if let [function] = found[..] {
            return Ok(function);
        }
        let mut list = String::new();
        for function in found.iter().take(MAX_LISTED) {
            write!(
                list,
                "\n  {}  {}",
                function.id,
                function.short_name.escape_debug()
            )?;
        }
        if found.len() > MAX_LISTED {
            write!(list, "\n  and {} more", found.len() - MAX_LISTED)?;
        }
        bail!(
            "{} functions match {query:?}; give more of the name, or an id:{list}",
            found.len()
        )
    }

    /// Disassembles `function`, and gives each instruction its role and its region.
    pub fn code(&self, function: &BinaryFunction) -> Code {
        Code::new(&self.symbols, function)
    }

    /// The results of `work` on the index and the code of each function that `is_wanted` accepts.
    pub fn map_code<R: Send>(
        &self,
        is_wanted: impl Fn(usize) -> bool,
        work: impl Fn(usize, &Code) -> R + Sync,
    ) -> Vec<R> {
        let wanted = Vec::from_iter((0..self.functions.len()).filter(|&it| is_wanted(it)));
        parallel::map(
            &wanted,
            || (),
            |(), &it| work(it, &self.code(&self.functions[it])),
        )
    }

    /// The address of `instruction` as objdump shows it: in an object, the offset in its section.
    pub fn address(&self, instruction: &MachineInstruction) -> u64 {
        self.images[instruction.image].shown_address(instruction.decoded.ip())
    }

    /// The archive member that holds `instruction`.
    pub fn member(&self, instruction: &MachineInstruction) -> Option<&str> {
        self.images[instruction.image].member.as_deref()
    }

    /// Reads the debug information of all functions, for [`frames`](Self::frames).
    pub fn read_lines(&mut self) -> Result<()> {
        self.read_lines_of(|_| true)
    }

    /// Reads the debug information of the functions that `is_wanted` accepts, by their index.
    pub fn read_lines_of(&mut self, is_wanted: impl Fn(usize) -> bool) -> Result<()> {
        let mut code = vec![Vec::new(); self.images.len()];
        let wanted = (self.functions.iter().zip(0..)).filter(|&(_, index)| is_wanted(index));
        for body in wanted.flat_map(|(function, _)| &function.bodies) {
            code[body.image].push(body.address..body.address + body.bytes.len() as u64);
        }
        let mut paths = Paths::clone(&self.paths);
        let lines = self.images.iter().zip(code).map(|(image, mut code)| {
            code.sort_unstable_by_key(|range| range.start);
            Lines::read(&DebugSections::read(image)?, &code, &mut paths)
        });
        let name = self.path.display();
        self.lines = (lines.collect::<Result<_>>())
            .with_context(|| format!("{name}: its debug information is damaged"))?;
        paths.shorten();
        self.paths = Arc::new(paths);
        for function in &mut self.functions {
            function.paths = self.paths.clone();
        }
        Ok(())
    }

    /// Whether any of the [lines](Self::read_lines) that were asked for are known.
    pub fn has_lines(&self) -> bool {
        self.lines.iter().any(|lines| !lines.is_empty())
    }

    /// The line that `instruction` came from, and then each inlined call that led there. The
    /// [lines](Self::read_lines) must have been read.
    pub fn frames(
        &self,
        instruction: &MachineInstruction,
    ) -> impl Iterator<Item = Source<'_>> + Clone + use<'_> {
        let lines = self.lines.get(instruction.image);
        let frames = lines.map(|lines| lines.at(instruction.decoded.ip(), &self.paths));
        frames.into_iter().flatten()
    }

    /// The line of the innermost [frame](Self::frames), which may be a library's.
    pub fn source(&self, instruction: &MachineInstruction) -> Option<Source<'_>> {
        self.frames(instruction).next()
    }

    /// The user's own line that led to `instruction`: the innermost [frame](Self::frames) that is
    /// not a library's. In a function of a library, it is that function's line.
    pub fn own_source(&self, instruction: &MachineInstruction) -> Option<Source<'_>> {
        let sources = self.frames(instruction);
        sources.reduce(|inner, outer| if inner.is_library { outer } else { inner })
    }

    /// The MD5 sum that each source file had at the build, by its [path](Source::file).
    pub(super) fn checksums(&self) -> FxHashMap<String, [u8; 16]> {
        let mut paths = Paths::clone(&self.paths);
        let sums = (self.images.iter())
            .filter_map(|image| DebugSections::read(image).ok()?.checksums().ok());
        let known = sums.flatten().map(|(path, sum)| {
            let file = paths.add(&path);
            (paths.source(file, 1).file.to_owned(), sum)
        });
        known.collect()
    }
}

fn paths_in_map(functions: &[MarkedFunction]) -> Paths {
    let mut paths = Paths::default();
    for function in functions {
        let regions = function
            .regions()
            .iter()
            .flat_map(|it| [it.place, it.loop_place]);
        let mut files = Vec::from_iter(regions.chain([function.record.place]).flatten());
        files.dedup_by_key(|place| place.file);
        let own = files.into_iter().map(|it| function.unit.name(it.file));
        let twins =
            (function.twins.iter()).filter_map(|(unit, it)| Some(unit.name(it.place?.file)));
        for path in own.chain(twins) {
            paths.add(path);
        }
    }
    paths.shorten();
    paths
}

fn named<'a>(marked: Vec<MarkedFunction<'a>>, paths: &Arc<Paths>) -> Vec<BinaryFunction<'a>> {
    let describe = |function| BinaryFunction::new(function, paths.clone());
    let mut functions: Vec<_> = marked.into_iter().map(describe).collect();
    let short_names = names::short_names(&functions);
    for (function, short_name) in functions.iter_mut().zip(short_names) {
        function.short_name = short_name;
    }
    functions
}
