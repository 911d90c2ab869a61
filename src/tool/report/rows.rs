//! The rows of the page's three tables.

use std::collections::HashMap;

use serde::Serialize;
use serde_json::Value;

use super::columns::Column;
use super::heat::Heat;
use crate::binary::profile::Profile;
use crate::binary::{Binary, Position, ScopeKind};
use crate::format::decisions::Side;
use crate::tool::region_table::Subject;

#[derive(Default, Serialize)]
pub struct Tables<'a> {
    /// Each file's path and short path.
    files: Vec<(&'a str, &'a str)>,
    functions: Vec<RowFields>,
    loops: Vec<RowFields>,
    pub blocks: Vec<RowFields>,
    /// The regions of each row, in the order of the tables above.
    #[serde(skip)]
    regions: Vec<Vec<usize>>,
}

/// The function's index, the first region's number, its files and its line, the instructions, the
/// count, the heat, the regions on PIM, all the regions, the further columns, and its name if
/// that is not the function's. It is a tuple since a JSON array takes a third of an object's bytes.
type RowFields = (
    usize,
    u32,
    Vec<usize>,
    u32,
    usize,
    u64,
    Heat,
    usize,
    usize,
    Vec<Value>,
    Option<String>,
);

impl<'a> Tables<'a> {
    /// The rows lack their instructions until [`add_sizes`](Self::add_sizes).
    pub fn new(
        binary: &'a Binary,
        profile: &Profile,
        sides: &HashMap<Position, Side>,
        columns: &[Column],
    ) -> Self {
        let mut tables = Self::default();
        let mut numbers = rustc_hash::FxHashMap::default();
        let kinds = [
            (ScopeKind::Function, &mut tables.functions),
            (ScopeKind::Loop, &mut tables.loops),
            (ScopeKind::Block, &mut tables.blocks),
        ];
        for (kind, rows) in kinds {
            for (index, function) in binary.functions().iter().enumerate() {
                for scope in function.scopes(kind) {
                    let subject = Subject::scope(function, kind, &scope);
                    let files = subject.source.into_iter().chain(subject.twins()).map(|it| {
                        *numbers.entry(it.file).or_insert_with(|| {
                            tables.files.push((it.file, it.short_file));
                            tables.files.len() - 1
                        })
                    });
                    let side = |&region: &usize| {
                        sides.get(&Position {
                            function: index,
                            region,
                        })
                    };
                    rows.push((
                        index,
                        function.regions()[scope.head].number,
                        files.collect(),
                        subject.source.map_or(0, |it| it.line),
                        0,
                        profile.samples[index][scope.head].count,
                        Heat(profile.measure().of(&profile.sum(index, &scope.regions))),
                        (scope
                            .regions
                            .iter()
                            .filter(|it| side(it) == Some(&Side::Pim)))
                        .count(),
                        scope.regions.len(),
                        (columns.iter().map(|it| (it.value)((index, &scope.regions)))).collect(),
                        (subject.written_in).map(|_| subject.label(false).into_owned()),
                    ));
                    tables.regions.push(scope.regions);
                }
            }
        }
        tables
    }

    /// `sizes` has the instructions of each region of each function.
    pub fn add_sizes(&mut self, sizes: &[Vec<usize>]) {
        let rows = (self.functions.iter_mut().chain(&mut self.loops)).chain(&mut self.blocks);
        for ((function, _, _, _, size, ..), regions) in rows.zip(&self.regions) {
            *size = regions.iter().map(|&it| sizes[*function][it]).sum();
        }
    }
}
