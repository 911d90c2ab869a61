//! Tables whose rows are regions, loops or functions.

use std::borrow::Cow;
use std::io::{self, Write};

use super::table::{Cell, Format, Table};
use crate::binary::{Binary, BinaryFunction, Position, Scope, ScopeKind, Source, readable_name};
use crate::format::ids::RegionId;
use crate::format::symbol::demangle;

/// What a row is about.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub function_id: u64,
    pub block_id: Option<u64>,
    /// The function's full name.
    pub name: &'a str,
    pub short_name: &'a str,
    pub source: Option<Source<'a>>,
    pub function: Option<&'a BinaryFunction<'a>>,
    /// The symbol of the function that an inlined loop was written in.
    pub written_in: Option<&'a str>,
}

impl<'a> Subject<'a> {
    /// The region with this index, or the function's code outside all regions.
    pub fn region(function: &'a BinaryFunction, region: Option<usize>) -> Self {
        Self {
            function_id: function.id.0,
            block_id: region.map(|region| function.region_id(region).block),
            name: &function.name,
            short_name: &function.short_name,
            source: region.map_or(function.source(), |region| function.region_source(region)),
            function: Some(function),
            written_in: None,
        }
    }

    pub fn at(binary: &'a Binary, position: Position) -> Self {
        Self::region(
            &binary.functions()[position.function],
            Some(position.region),
        )
    }

    pub fn scope(function: &'a BinaryFunction, kind: ScopeKind, scope: &Scope) -> Self {
        Self {
            source: function.scope_source(kind, scope),
            written_in: function.written_in(kind, scope),
            ..Self::region(function, Some(scope.head))
        }
    }

    /// A region of a simulation that is in no function of the binary.
    pub fn unplaced(id: RegionId) -> Self {
        let name = match id {
            RegionId::OUTSIDE => "(outside all regions)",
            RegionId::MAIN => "(around main)",
            _ => "(not in this binary)",
        };
        Self {
            function_id: id.function.0,
            block_id: Some(id.block),
            name,
            short_name: name,
            source: None,
            function: None,
            written_in: None,
        }
    }

    /// Its line in each twin, which is an equal function with the same id in another file.
    pub fn twins(&self) -> Vec<Source<'a>> {
        (self.function).map_or(Vec::new(), |function| function.twin_sources(self.source))
    }

    /// Its line and those of its twins, with short paths.
    pub fn place(&self) -> Option<String> {
        let own = self.source?.to_string();
        Some((self.twins().iter()).fold(own, |place, twin| format!("{place}, {twin}")))
    }

    /// The name that people see.
    pub fn label(&self, has_full_names: bool) -> Cow<'a, str> {
        let name = if has_full_names {
            self.name
        } else {
            self.short_name
        };
        match self.written_in {
            None => name.into(),
            Some(symbol) => format!("{} in {name}", readable_name(symbol, has_full_names)).into(),
        }
    }

    /// Its name and its place in one line, for a chart.
    pub fn caption(&self, has_full_names: bool, has_block: bool) -> String {
        let block = self
            .block_id
            .filter(|_| has_block && self.function.is_some());
        let parts = [
            Some(self.label(has_full_names).into_owned()),
            self.place(),
            block.map(|it| format!("block {it}")),
        ];
        Vec::from_iter(parts.into_iter().flatten()).join(", ")
    }
}

/// A table that puts the ids before each row's own cells, and the source and the name after them.
/// People get a short `source` and a short name. JSON and CSV get `also_at`, `written_in`,
/// `file`, `line` and the full name.
pub struct RegionTable<'a> {
    table: Table<'a>,
    format: Format,
    has_full_names: bool,
}

impl<'a> RegionTable<'a> {
    pub fn new(format: Format, columns: impl IntoIterator<Item = &'a str>) -> Self {
        let last: &[&str] = match format.is_for_people() {
            true => &["source", "function"],
            false => &["also_at", "written_in", "file", "line", "function"],
        };
        let columns = (["function_id", "block_id"].into_iter())
            .chain(columns)
            .chain(last.iter().copied());
        Self {
            table: Table::new(columns),
            format,
            has_full_names: false,
        }
    }

    /// Gives people the full names too.
    pub fn with_full_names(self, has_full_names: bool) -> Self {
        Self {
            has_full_names,
            ..self
        }
    }

    pub fn push(&mut self, subject: Subject<'a>, cells: impl IntoIterator<Item = Cell<'a>>) {
        let Subject { source, .. } = subject;
        let ids = [
            format!("{:016x}", subject.function_id).into(),
            subject.block_id.into(),
        ];
        let first = ids.into_iter().chain(cells);
        if self.format.is_for_people() {
            let label = subject.label(self.has_full_names);
            (self.table).push(first.chain([subject.place().into(), label.into()]));
        } else {
            let twins = subject.twins().into_iter();
            self.table.push(first.chain([
                Vec::from_iter(twins.map(|it| format!("{}:{}", it.file, it.line))).into(),
                subject.written_in.map(demangle).into(),
                source.map(|it| it.file).into(),
                source.map(|it| it.line).into(),
                subject.name.into(),
            ]));
        }
    }

    pub fn print(&self) -> io::Result<()> {
        self.table.print(self.format)
    }

    pub fn write(&self, out: impl Write) -> io::Result<()> {
        self.table.write(out, self.format)
    }
}
