//! Tables whose rows are regions, loops or functions.

use std::io;

use super::table::{Cell, Format, Table};
use crate::binary::{BinaryFunction, Scope, ScopeKind, Source};
use crate::format::ids::RegionId;

/// What a row is about.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub function_id: u64,
    pub block_id: Option<u64>,
    pub name: &'a str,
    pub source: Option<Source<'a>>,
}

impl<'a> Subject<'a> {
    /// The region with this index, or the function's code outside all regions.
    pub fn region(function: &'a BinaryFunction, region: Option<usize>) -> Self {
        Self {
            function_id: function.id.0,
            block_id: region.map(|region| function.region_id(region).block),
            name: &function.name,
            source: region.map_or(function.source(), |region| function.region_source(region)),
        }
    }

    pub fn scope(function: &'a BinaryFunction, kind: ScopeKind, scope: &Scope) -> Self {
        Self {
            source: function.scope_source(kind, scope),
            ..Self::region(function, Some(scope.head))
        }
    }

    /// A region of a simulation that is in no function of the binary.
    pub fn unplaced(id: RegionId) -> Self {
        Self {
            function_id: id.function.0,
            block_id: Some(id.block),
            name: match id {
                RegionId::OUTSIDE => "(outside all regions)",
                RegionId::MAIN => "(around main)",
                _ => "(not in this binary)",
            },
            source: None,
        }
    }
}

/// A table that puts the ids before each row's own cells, and the source and the name after them.
/// Aligned text has one short `source` column where JSON and CSV have `file` and `line`.
pub struct RegionTable<'a> {
    table: Table<'a>,
    format: Format,
}

impl<'a> RegionTable<'a> {
    pub fn new(format: Format, columns: impl IntoIterator<Item = &'a str>) -> Self {
        let last: &[&str] = match format {
            Format::Text | Format::Markdown | Format::Latex => &["source", "function"],
            Format::Json | Format::Csv => &["file", "line", "function"],
        };
        let columns = (["function_id", "block_id"].into_iter())
            .chain(columns)
            .chain(last.iter().copied());
        Self {
            table: Table::new(columns),
            format,
        }
    }

    pub fn push(&mut self, subject: Subject<'a>, cells: impl IntoIterator<Item = Cell<'a>>) {
        let Subject { source, .. } = subject;
        let ids = [
            format!("{:016x}", subject.function_id).into(),
            subject.block_id.into(),
        ];
        let place = match self.format {
            Format::Text | Format::Markdown | Format::Latex => {
                [Some(source.map(Cell::text).into()), None]
            }
            Format::Json | Format::Csv => [
                Some(source.map(|it| it.file).into()),
                Some(source.map(|it| it.line).into()),
            ],
        };
        let last = place.into_iter().flatten().chain([subject.name.into()]);
        self.table.push(ids.into_iter().chain(cells).chain(last));
    }

    pub fn print(&self) -> io::Result<()> {
        self.table.print(self.format)
    }
}
