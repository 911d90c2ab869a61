//! What `pimtool estimate` prints: a short answer for people, and all its numbers for programs.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use anyhow::Result;

use crate::binary::Binary;
use crate::estimate::{ModelRun, RankResults};
use crate::format::decisions::Side;
use crate::format::estimate::RegionEstimate;
use crate::format::ids::RegionId;
use crate::format::machine::MAX_LEVELS;
use crate::format::sniper_reuse::Reuse;
use crate::solver::{Costs, Model, speedup};
use crate::tool::region_table::{RegionTable, Subject};
use crate::tool::table::{Cell, Format, Table};

/// The short table has at most this many rows, each with at least this share of the host's time.
const MAX_ROWS: usize = 12;
const MIN_SHARE: f64 = 0.01;

/// The files whose code ran, which give the regions their names.
pub struct Names<'a>(pub Vec<Binary<'a>>);

impl Names<'_> {
    fn subject(&self, id: RegionId) -> Subject<'_> {
        let found = self
            .0
            .iter()
            .find_map(|binary| Some(Subject::at(binary, binary.position(id)?)));
        found.unwrap_or_else(|| Subject::unplaced(id))
    }

    pub fn lack_lines(&self) -> bool {
        self.0
            .iter()
            .flat_map(Binary::functions)
            .all(|it| it.source().is_none())
    }
}

/// One machine's results, and what the host gains by moving regions there.
struct Column<'a> {
    results: &'a RankResults,
    by_id: HashMap<RegionId, &'a RegionEstimate>,
    /// `None` for the host itself.
    offload: Option<Offload>,
}

/// The cheapest placement, as `pimtool solve` finds it.
struct Offload {
    moved: HashSet<RegionId>,
    before_ns: f64,
    after_ns: f64,
}

/// One rank on all machines. The first is the host.
pub struct Comparison<'a> {
    rank: Option<u32>,
    columns: Vec<Column<'a>>,
}

impl Offload {
    fn best(host: &RankResults, other: &RankResults) -> Result<Self> {
        let reuse = Reuse {
            segments: host
                .reuse
                .iter()
                .flat_map(|it| it.segments.clone())
                .collect(),
            switches: host
                .reuse
                .iter()
                .flat_map(|it| it.switches.clone())
                .collect(),
        };
        let [host_name, other_name] = [host, other].map(|it| Path::new(&it.estimate.machine.name));
        let model = Model::join(
            (host_name, &host.stats),
            (other_name, &other.stats),
            (host_name, &reuse),
        )?;
        let sides = model.optimum(&Costs::DEFAULT);
        // The solver takes a region that the other run lacks to cost nothing there.
        let has_run: HashSet<_> = other.stats.regions.iter().map(|it| it.id).collect();
        let sides: Vec<_> = (model.regions.iter().zip(sides))
            .map(|(region, side)| {
                if has_run.contains(&region.id) {
                    side
                } else {
                    Side::Cpu
                }
            })
            .collect();
        let moved = model
            .regions
            .iter()
            .zip(&sides)
            .filter(|(_, side)| **side == Side::Pim);
        let mut moved: HashSet<_> = moved.map(|(region, _)| region.id).collect();
        // The solver takes a wait for stores to leave with the waiter, but it stays where they are made.
        let staying = (host.store_waits.iter())
            .filter(|it| moved.contains(&it.waiter) && !moved.contains(&it.storer));
        let before_ns = model.time_on(Side::Cpu);
        let after_ns =
            model.cost(&sides, &Costs::DEFAULT).total_ns() + staying.map(|it| it.ns).sum::<f64>();
        if after_ns >= before_ns {
            moved.clear();
        }
        Ok(Self {
            moved,
            before_ns,
            after_ns: after_ns.min(before_ns),
        })
    }

    fn gain(&self) -> f64 {
        speedup(self.before_ns, self.after_ns)
    }
}

impl Column<'_> {
    fn name(&self) -> &str {
        &self.results.estimate.machine.name
    }

    fn takes(&self, id: RegionId) -> bool {
        self.offload
            .as_ref()
            .is_some_and(|it| it.moved.contains(&id))
    }
}

impl<'a> Comparison<'a> {
    /// At least one of `runs` must have `rank`.
    pub fn new(runs: &'a [ModelRun], rank: Option<u32>) -> Result<Self> {
        let mut columns: Vec<Column> = Vec::new();
        for results in runs.iter().filter_map(|run| run.ranks.get(&rank)) {
            // Two runs that stopped at different places cannot be compared.
            let is_whole = |it: &RankResults| it.estimate.partial.is_none();
            let host = columns
                .first()
                .map(|it| it.results)
                .filter(|&host| is_whole(host) == is_whole(results));
            columns.push(Column {
                results,
                by_id: results
                    .estimate
                    .regions
                    .iter()
                    .map(|it| (it.id, it))
                    .collect(),
                offload: host.map(|host| Offload::best(host, results)).transpose()?,
            });
        }
        Ok(Self { rank, columns })
    }

    pub fn title(&self) -> String {
        let is_partial = self
            .columns
            .iter()
            .any(|it| it.results.estimate.partial.is_some());
        let machines =
            self.columns
                .iter()
                .map(|column| match column.results.estimate.machine.cores {
                    1 => format!("{} (1 core)", column.name()),
                    cores => format!("{} ({cores} cores)", column.name()),
                });
        format!(
            "{}{} for {}",
            if is_partial {
                "Partial estimate"
            } else {
                "Estimate"
            },
            self.rank
                .map_or(String::new(), |rank| format!(" of rank {rank}")),
            Vec::from_iter(machines).join(" and ")
        )
    }

    /// Where `id` should run, in the placement that gains most.
    fn best_place(&self, id: RegionId) -> Option<&str> {
        let gains = self
            .columns
            .iter()
            .filter_map(|it| Some((it, it.offload.as_ref()?.gain())));
        let (best, _) = gains.max_by(|a, b| a.1.total_cmp(&b.1))?;
        Some(
            if best.takes(id) {
                best
            } else {
                &self.columns[0]
            }
            .name(),
        )
    }

    /// The regions that take most of the host's time.
    pub fn summary(&'a self, names: &'a Names, lists_all: bool) -> Table<'a> {
        let host = &self.columns[0];
        let mut regions = Vec::from_iter(&host.results.estimate.regions);
        regions.sort_by(|a, b| b.time_ns.total_cmp(&a.time_ns));
        let total = regions.iter().map(|it| it.time_ns).sum::<f64>().max(1e-9);
        if !lists_all {
            regions.retain(|it| it.time_ns >= MIN_SHARE * total);
            regions.truncate(MAX_ROWS);
        }
        let has_places = self.columns.iter().any(|it| it.offload.is_some());
        let headings = (["share"].into_iter())
            .chain(self.columns.iter().map(Column::name))
            .chain(["MPKI", "limited by"])
            .chain(has_places.then_some("run on"))
            .chain(["source", "region"]);
        let mut table = Table::new(headings);
        for region in regions {
            let time = |column: &Column| {
                column
                    .by_id
                    .get(&region.id)
                    .map(|it| duration(it.time_ns))
                    .into()
            };
            let subject = names.subject(region.id);
            let cells = ([format!("{:4.1}%", 100.0 * region.time_ns / total).into()].into_iter())
                .chain(self.columns.iter().map(time))
                .chain([
                    region.mpki().map_or(Cell::Absent, |it| Cell::Float(it, 1)),
                    Cell::text(region.limit),
                ])
                .chain(self.best_place(region.id).map(Cell::from))
                .chain([subject.place().into(), describe(subject).into()]);
            table.push(cells);
        }
        table
    }

    /// What the whole program gains from each machine.
    pub fn conclusions(&self) -> Vec<String> {
        let host = self.columns[0].name();
        let lines = self.columns.iter().map(|column| {
            let (name, regions) = (column.name(), &column.results.estimate.regions);
            let alone = duration(regions.iter().map(|it| it.time_ns).sum());
            let alone = format!("All on {name}: {}.", alone.trim_start());
            match &column.offload {
                None => alone,
                Some(offload) if offload.gain() < 1.005 => format!("{alone} No part gains by moving there from {host}."),
                Some(offload) => format!(
                    "{alone} With the best {} of {} regions there: {}, which is {:.2}x as fast as {host} alone.",
                    offload.moved.len(),
                    self.columns[0].by_id.len(),
                    duration(offload.after_ns).trim_start(),
                    offload.gain()
                ),
            }
        });
        lines.collect()
    }
}

fn describe(subject: Subject) -> String {
    let (name, block) = (subject.label(false), subject.block_id.unwrap_or(0));
    match subject.function {
        Some(function) if function.has_blocks() => format!("block {block} of {name}"),
        Some(_) if block > 0 => format!("loop {block} of {name}"),
        _ => name.into_owned(),
    }
}

/// A time in the unit that suits it, padded so that the points of a column line up.
fn duration(ns: f64) -> String {
    let units = [(1e9, "s"), (1e6, "ms"), (1e3, "us")];
    let (size, unit) = units
        .into_iter()
        .find(|&(size, _)| ns >= size)
        .unwrap_or((1.0, "ns"));
    format!("{:6.2} {unit}", ns / size)
}

/// A row for each region on each machine.
pub fn everything<'a>(
    comparisons: &'a [Comparison],
    names: &'a Names,
    format: Format,
) -> RegionTable<'a> {
    let headings = "rank machine partial time_ns threads instructions loads stores bytes l1_misses l2_misses \
        l3_misses dram_reads dram_writes dram_accesses mpki share_reaching_dram arithmetic arithmetic_per_byte \
        footprint_bytes limit run_on program_gain unmarked_share";
    let mut table = RegionTable::new(format, headings.split_whitespace());
    for comparison in comparisons {
        for column in &comparison.columns {
            let estimate = &column.results.estimate;
            for region in &estimate.regions {
                let first = [
                    comparison.rank.into(),
                    column.name().into(),
                    estimate.partial.as_ref().into(),
                    region.time_ns.into(),
                    region.threads.into(),
                    region.instructions.into(),
                    region.loads.into(),
                    region.stores.into(),
                    region.bytes.into(),
                ];
                let misses = (0..MAX_LEVELS).map(|level| region.misses.get(level).copied().into());
                let last = [
                    region.dram_reads.into(),
                    region.dram_writes.into(),
                    region.dram_accesses().into(),
                    region.mpki().into(),
                    region.share_reaching_dram().into(),
                    region.arithmetic.into(),
                    region.arithmetic_per_byte().into(),
                    region.footprint_bytes.into(),
                    Cell::text(region.limit),
                    comparison.best_place(region.id).into(),
                    column.offload.as_ref().map(Offload::gain).into(),
                    estimate.unmarked_share.into(),
                ];
                table.push(
                    names.subject(region.id),
                    first.into_iter().chain(misses).chain(last),
                );
            }
        }
    }
    table
}
