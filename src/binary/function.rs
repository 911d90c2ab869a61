//! A marked function, as the block map describes it.

use std::iter;
use std::ops::Deref;
use std::sync::Arc;

use super::source::{Paths, Source};
use crate::format::block_map::{Place, Unit};
use crate::format::elf::MarkedFunction;
use crate::format::symbol::demangle;
use crate::graph::Graph;

/// A marked function in source terms: its name, its lines and its loops.
pub struct BinaryFunction<'a> {
    /// Its demangled name.
    pub name: String,
    /// A short name that no other function of the binary has.
    pub short_name: String,
    pub(super) paths: Arc<Paths>,
    marked: MarkedFunction<'a>,
}

impl<'a> Deref for BinaryFunction<'a> {
    type Target = MarkedFunction<'a>;

    fn deref(&self) -> &Self::Target {
        &self.marked
    }
}

/// A way to group regions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScopeKind {
    /// Each region alone.
    Block,
    /// Each loop, with the loops inside it.
    Loop,
    /// The whole function.
    Function,
}

/// Regions that are summed up together.
#[derive(Clone, Debug)]
pub struct Scope {
    /// The region itself, the loop's header, or the function's first region.
    pub head: usize,
    /// All of them, the head included.
    pub regions: Vec<usize>,
}

impl<'a> BinaryFunction<'a> {
    pub(super) fn new(marked: MarkedFunction<'a>, paths: Arc<Paths>) -> Self {
        Self {
            name: demangle(marked.symbol()),
            short_name: String::new(),
            paths,
            marked,
        }
    }

    /// Whether it was compiled into the same object as `other`.
    pub fn shares_object_with(&self, other: &BinaryFunction) -> bool {
        let units = self.twins.iter().map(|(unit, _)| unit);
        units
            .chain([&self.unit])
            .any(|it| Arc::ptr_eq(it, &other.unit))
    }

    /// The value of `--pim-marker`.
    pub fn marker(&self) -> &str {
        self.unit.setting("marker").unwrap_or("pimprof")
    }

    /// The value of `--pim-granularity`.
    pub fn granularity(&self) -> &str {
        self.unit.setting("granularity").unwrap_or("block")
    }

    /// Whether its regions are basic blocks.
    pub fn has_blocks(&self) -> bool {
        self.granularity() == "block"
    }

    /// Where it is defined.
    pub fn source(&self) -> Option<Source<'_>> {
        self.resolve(self.record.place)
    }

    /// Whether it is defined in a system header, or in Rust's standard library.
    pub fn is_library(&self) -> bool {
        self.source().is_some_and(|it| it.is_library)
    }

    /// The line that matches `source` in each *twin*: an equal function in another file. Twins share
    /// an id, so a profile cannot tell them apart.
    pub fn twin_sources(&self, source: Option<Source>) -> Vec<Source<'_>> {
        let (Some(start), Some(source)) = (self.source(), source) else {
            return Vec::new();
        };
        let starts = (self.twins.iter()).filter_map(|(unit, it)| self.resolve_in(unit, it.place));
        let others = starts.filter(|it| it.file != start.file && source.file == start.file);
        let mut found = Vec::from_iter(others.map(|other| {
            Source {
                line: other
                    .line
                    .saturating_add(source.line.saturating_sub(start.line)),
                ..other
            }
        }));
        found.sort_unstable();
        found.dedup();
        found
    }

    /// The first line of `region`.
    pub fn region_source(&self, region: usize) -> Option<Source<'_>> {
        self.resolve(self.regions()[region].place)
    }

    /// The line that stands for `scope`.
    pub fn scope_source(&self, kind: ScopeKind, scope: &Scope) -> Option<Source<'_>> {
        match kind {
            ScopeKind::Function => self.source(),
            ScopeKind::Block => self.region_source(scope.head),
            ScopeKind::Loop => {
                if let Some(own) = self.resolve(self.regions()[scope.head].loop_place) {
                    return Some(own);
                }
                // Version 1 of the map has only the blocks' lines. The lowest is taken, since a rotated
                // loop's header lies in its body. Lines above the function's own are inlined code.
                let start = self.source()?;
                let lines = scope
                    .regions
                    .iter()
                    .filter_map(|&it| self.region_source(it));
                let own = lines.filter(|it| it.file == start.file && it.line >= start.line);
                own.min().or(self.region_source(scope.head))
            }
        }
    }

    /// The symbol of the function in which `scope` was written, if it is a loop that was inlined.
    pub fn written_in(&self, kind: ScopeKind, scope: &Scope) -> Option<&str> {
        let symbol = self
            .unit
            .name(self.regions().get(scope.head)?.loop_function?);
        // With -g, clang wraps each OpenMP body in one more function.
        let is_loop = kind == ScopeKind::Loop || (kind == ScopeKind::Block && !self.has_blocks());
        (is_loop && !symbol.contains(".omp")).then_some(symbol)
    }

    fn resolve(&self, place: Option<Place>) -> Option<Source<'_>> {
        self.resolve_in(&self.unit, place)
    }

    fn resolve_in(&self, unit: &Unit, place: Option<Place>) -> Option<Source<'_>> {
        let Place { file, line } = place?;
        Some(self.paths.source(self.paths.number(unit.name(file))?, line))
    }

    /// The mangled names of what `region` calls directly.
    pub fn callees(&self, region: usize) -> impl Iterator<Item = &str> {
        (self.regions()[region].callees.iter()).map(|&name| self.unit.name(name))
    }

    /// The regions that control can pass to from `region`.
    pub fn successors(&self, region: usize) -> impl Iterator<Item = usize> {
        (self.regions()[region].successors.iter()).filter_map(|&number| self.region_index(number))
    }

    /// The control-flow graph of its regions, with each edge once.
    pub fn graph(&self) -> Graph {
        let count = self.regions().len();
        let mut edges: Vec<_> = (0..count)
            .flat_map(|from| self.successors(from).map(move |to| (from, to)))
            .collect();
        edges.sort_unstable();
        edges.dedup();
        Graph::from_edges(count, edges)
    }

    /// The headers of the loops that hold `region`, innermost first.
    pub fn loops_around(&self, region: usize) -> impl Iterator<Item = usize> {
        let regions = self.regions();
        let innermost = (regions.get(region)).and_then(|it| self.region_index(it.in_loop?));
        iter::successors(innermost, move |&header| {
            let parent = self.region_index(regions[header].parent_loop?)?;
            // A damaged map could make a loop its own ancestor.
            (regions[parent].loop_depth < regions[header].loop_depth).then_some(parent)
        })
    }

    /// Its blocks, its loops, or itself, in the order of their [heads](Scope::head).
    pub fn scopes(&self, kind: ScopeKind) -> Vec<Scope> {
        let all = 0..self.regions().len();
        let scope = |head, regions| Scope { head, regions };
        let mut scopes: Vec<_> = match kind {
            ScopeKind::Block => all.map(|region| scope(region, vec![region])).collect(),
            ScopeKind::Function => vec![scope(0, all.collect())],
            ScopeKind::Loop => {
                let mut loops: Vec<_> = all.clone().map(|head| scope(head, Vec::new())).collect();
                for region in all {
                    (self.loops_around(region)).for_each(|head| loops[head].regions.push(region));
                }
                loops
            }
        };
        scopes.retain(|scope| !scope.regions.is_empty());
        scopes
    }
}
