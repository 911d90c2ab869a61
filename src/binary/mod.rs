//! Marked executables, shared libraries, objects and archives: their functions, the instructions
//! of each region, and how hot those are.

mod code;
mod contents;
mod flow;
mod function;
mod image;
mod lines;
mod listing;
mod markers;
pub mod mca;
pub mod prediction;
pub mod profile;
mod symbols;
mod unwind;

use std::collections::HashMap;
use std::fmt::Write;
use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};

pub use code::{Code, Instruction, Role};
pub use contents::Contents;
pub use function::{Function, Scope, ScopeKind, Source};
pub use listing::{Listing, Syntax};

use crate::format::block_map;
use crate::format::ids::{FunctionId, RegionId};
use image::Image;
use unwind::Body;

/// How many candidates an ambiguous name lists.
const MAX_LISTED: usize = 20;

/// The marked functions of a file.
pub struct Binary<'a> {
    path: &'a Path,
    images: Vec<Image<'a>>,
    functions: Vec<Function<'a>>,
    positions: HashMap<FunctionId, usize>,
}

/// A region of a [`Binary`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Position {
    /// An index into [`Binary::functions`].
    pub function: usize,
    /// An index into [`Function::regions`].
    pub region: usize,
}

impl<'a> Binary<'a> {
    /// Finds the marked functions. It is an error if there are none.
    pub fn parse(contents: &'a Contents) -> Result<Self> {
        let mut binary = Self {
            path: contents.path(),
            images: Vec::new(),
            functions: Vec::new(),
            positions: HashMap::new(),
        };
        binary
            .load(contents)
            .with_context(|| contents.path().display().to_string())?;
        Ok(binary)
    }

    fn load(&mut self, contents: &'a Contents) -> Result<()> {
        let mut has_map = false;
        for (member, bytes) in contents.images()? {
            let added = self.add_image(member.clone(), bytes);
            has_map |= match member {
                Some(member) => added.with_context(|| format!("member {member}"))?,
                None => added?,
            };
        }
        ensure!(
            has_map,
            "it is not marked: it has no block map, so build it with pimcc, and not with \
             --pim-marker=none"
        );
        ensure!(
            !self.functions.is_empty(),
            "it has a block map but no marked code: the linker dropped every marked function, \
             or the code or .eh_frame was removed, as in a file of debug information"
        );
        Ok(())
    }

    /// Returns whether the image has a block map.
    fn add_image(&mut self, member: Option<String>, bytes: &'a [u8]) -> Result<bool> {
        let mut image = Image::parse(member, bytes)?;
        let bodies = unwind::bodies(&image, self.images.len())?;
        let mut records = HashMap::new();
        let mut has_map = false;
        for section in image.sections_named(block_map::SECTION) {
            has_map = true;
            for mut unit in block_map::read(&image.content(&section)?)? {
                let functions = std::mem::take(&mut unit.functions);
                let unit = Rc::new(unit);
                for record in functions {
                    let id = FunctionId(record.id);
                    records.entry(id).or_insert((unit.clone(), record));
                }
            }
        }
        if bodies.is_empty() {
            return Ok(has_map);
        }

        let mut starts = Vec::new();
        for body in bodies {
            let position = match self.positions.get(&body.function) {
                Some(&position) => position,
                None => self.add_function(&body, records.remove(&body.function))?,
            };
            let function = &mut self.functions[position];
            starts.push((body.address, body.bytes.len(), function.symbol().to_owned()));
            function.bodies.push(body);
        }
        image.read_symbols(starts)?;
        self.images.push(image);
        Ok(true)
    }

    fn add_function(
        &mut self,
        body: &Body<'a>,
        record: Option<(Rc<block_map::Unit>, block_map::Function)>,
    ) -> Result<usize> {
        let (unit, record) = record.with_context(|| {
            format!(
                "it is marked, but the block map of function {} was stripped: use the unstripped \
                 file, or strip with --keep-section={}",
                body.function,
                block_map::SECTION
            )
        })?;
        self.positions.insert(body.function, self.functions.len());
        self.functions.push(Function::new(unit, record));
        Ok(self.functions.len() - 1)
    }

    /// The file.
    pub fn path(&self) -> &Path {
        self.path
    }

    /// Every marked function that the file holds code for, in the order of that code.
    pub fn functions(&self) -> &[Function<'a>] {
        &self.functions
    }

    /// Where the region with these ids is.
    pub fn position(&self, id: RegionId) -> Option<Position> {
        let function = *self.positions.get(&id.function)?;
        let region = self.functions[function].region_index(id.block.try_into().ok()?)?;
        Some(Position { function, region })
    }

    /// The functions that `query` names best: by id, else by whole name, else by the name without
    /// its parameters, else by a fragment. It is an error if there are none.
    pub fn matching(&self, query: &str) -> Result<Vec<&Function<'a>>> {
        let digits = query.strip_prefix("0x").unwrap_or(query);
        let id = u64::from_str_radix(digits, 16).ok().map(FunctionId);
        let id = id.or(query
            .parse()
            .ok()
            .map(|id: i64| FunctionId(id.cast_unsigned())));
        let lower_case = query.to_lowercase();
        let tests: [&dyn Fn(&Function) -> bool; 5] = [
            &|function| Some(function.id) == id,
            &|function| function.name == query || function.symbol() == query,
            &|function| (function.name.strip_prefix(query)).is_some_and(|it| it.starts_with('(')),
            &|function| function.name.contains(query),
            &|function| function.name.to_lowercase().contains(&lower_case),
        ];
        let passing = |test: &dyn Fn(&Function) -> bool| -> Vec<_> {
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
    pub fn choose(&self, query: &str) -> Result<&Function<'a>> {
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
                function.name.escape_debug()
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
    pub fn code(&self, function: &Function) -> Code {
        Code::new(&self.images, function)
    }

    /// The address of `instruction` as objdump shows it: in an object, the offset in its section.
    pub fn address(&self, instruction: &Instruction) -> u64 {
        self.images[instruction.image].shown_address(instruction.decoded.ip())
    }

    /// The archive member that holds `instruction`.
    pub fn member(&self, instruction: &Instruction) -> Option<&str> {
        self.images[instruction.image].member.as_deref()
    }

    /// Reads the line tables, for [`source`](Self::source).
    pub fn read_lines(&mut self) -> Result<()> {
        for image in &mut self.images {
            image.lines = lines::Lines::read(image).with_context(|| {
                format!("{}: its debug information is damaged", self.path.display())
            })?;
        }
        Ok(())
    }

    /// The line that `instruction` came from, once the [line tables](Self::read_lines) are read.
    pub fn source(&self, instruction: &Instruction) -> Option<Source<'_>> {
        self.images[instruction.image]
            .lines
            .at(instruction.decoded.ip())
    }
}
