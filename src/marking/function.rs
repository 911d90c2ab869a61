//! Marks one function: decides what it holds open, places the steps, and writes them.

use anyhow::Result;

use super::placement::{self, Coverage};
use super::regions::{self, FunctionRegions};
use super::roles::is_main;
use super::site::{self, MarkerEvent, MarkerSite};
use super::support::Runtime;
use super::survey::FunctionFinding;
use super::x86_64::asm::Asm;
use super::x86_64::guard::RoiGuard;
use super::x86_64::{FunctionToMark, Kind, Spot, Writer, emit_roi_code};
use super::{isolation, sparing, tail_calls, unwinding};
use crate::format::chosen::RegionKind;
use crate::format::decisions::{Decisions, Side};
use crate::format::frame_notes::{Note, NotedRegion, Open, Protocol};
use crate::format::ids::{FunctionId, RegionId};
use crate::ir::Builder;

/// What holds for all functions of a module.
#[derive(Clone, Copy)]
pub struct Surroundings {
    /// Whether there are ELF unwind tables. The map and the support code need their notes.
    pub has_notes: bool,
    /// Whether the back end may give the parts of a function unwind entries of their own.
    pub splits_functions: bool,
    /// Whether people may read the markers as text.
    pub is_for_reading: bool,
    /// Whether the back end is known to run as it does at `-O0`.
    pub is_unoptimised: bool,
}

/// A function that is to be marked.
pub struct Job<'a, 'm> {
    pub found: FunctionFinding<'m>,
    pub kind: &'a Kind,
    pub decisions: Option<&'a Decisions>,
    pub guard: Option<RoiGuard>,
}

impl<'m> Job<'_, 'm> {
    pub fn run(&self, surroundings: Surroundings, runtime: &mut Runtime) -> Result<()> {
        let function = self.found.function;
        let regions = self
            .found
            .regions
            .as_ref()
            .filter(|_| self.kind.writer.is_some());
        let base = self.base(regions);
        let outlasts_tail_calls = self.found.is_roi
            || is_main(function)
            || regions.is_some_and(|regions| regions.whole == Some(RegionKind::Thread))
            || function.attributes().get_string("disable-tail-calls") == Some(b"true");
        let is_unwound = surroundings.has_notes
            && (self.kind.protocol != Protocol::Silent || self.guard_needs_support());
        let is_open_at_return = regions.is_some_and(|it| it.are_blocks() || it.whole.is_some());
        if is_open_at_return && !outlasts_tail_calls {
            tail_calls::duplicate_returns(function)?;
        }
        if is_unwound {
            unwinding::separate_resumes(function)?;
        }
        if self.kind.protocol == Protocol::Memory {
            super::memory::record(function, runtime)?;
        }

        let has_one_state = match regions {
            Some(regions) if !self.found.is_roi && !surroundings.splits_functions => {
                sparing::prepare(function, regions)?
            }
            _ => false,
        };

        let mut prelude = None;
        if surroundings.has_notes {
            unwinding::require_unwind_table(function)?;
            let calls = function
                .instructions()
                .any(|it| site::real_call(it).is_some());
            let personality =
                (is_unwound && calls).then(|| unwinding::personality_directive(function, runtime));
            prelude = Some(personality.transpose()?.unwrap_or_default());
        }
        let sites = placement::place(&Coverage {
            function,
            base,
            regions,
            region: &|number| self.region(number, false),
            outlasts_tail_calls,
            program_ends: &self.found.program_ends,
            unwinder_ends_regions: self.kind.protocol != Protocol::Silent,
            has_one_state,
        })?;

        let mut writer = self
            .kind
            .writer
            .map(|new| new(&self.subject(surroundings), runtime));
        let isolates = surroundings.is_unoptimised
            && regions.is_some_and(FunctionRegions::are_blocks)
            && writer.as_ref().is_some_and(|it| it.allows_isolation())
            && isolation::suits(function);
        for (position, site) in sites.iter().enumerate() {
            let spot = Spot {
                before: site.before,
                spares_rcx: site.spares_rcx,
                is_isolated: isolates && isolation::is_possible(site),
            };
            let mut asm = Asm::new(Builder::before(site.before));
            asm.prefers_bytes = !surroundings.is_for_reading;
            if position == 0 {
                // A debugger's breakpoint on the function belongs after its arguments are stored.
                asm.builder = asm.builder.without_location();
            }
            if let Some(personality) = prelude
                .as_ref()
                .filter(|_| position == 0 || surroundings.splits_functions)
            {
                asm.line(personality);
                asm.note(&Note::Function(self.id(), self.kind.protocol));
            }
            self.write(
                site,
                &spot,
                &mut asm,
                &mut writer,
                surroundings.has_notes,
                runtime,
            )?;
            if spot.is_isolated {
                isolation::complete(site)?;
            }
        }
        writer.map_or(Ok(()), |mut writer| writer.finish())
    }

    fn write(
        &self,
        site: &MarkerSite<'m>,
        spot: &Spot<'m>,
        asm: &mut Asm<'m>,
        writer: &mut Option<Box<dyn Writer<'m> + 'm>>,
        has_notes: bool,
        runtime: &mut Runtime,
    ) -> Result<()> {
        let flush = |writer: &mut Option<Box<dyn Writer<'m> + 'm>>, asm: &mut Asm<'m>| match writer
        {
            Some(writer) => writer.flush(asm),
            None => asm.flush().map(drop),
        };
        // Counting emits no end marker, so a block's note holds until the next block starts.
        let ends_are_silent = self.kind.protocol == Protocol::Silent
            && self.kind.writer.is_some()
            && self
                .found
                .regions
                .as_ref()
                .is_none_or(FunctionRegions::are_blocks);
        for step in &site.steps {
            let (open, ends) = match step.event {
                Some(MarkerEvent::Start(open)) => (Some(open), false),
                Some(MarkerEvent::End(open)) => (Some(open), true),
                None => (None, false),
            };
            match (open, &mut *writer, &self.guard) {
                (Some(Open::Region(region)), Some(writer), _) => {
                    writer.mark(asm, spot, region, ends)?
                }
                (Some(Open::Roi), _, Some(guard)) => {
                    flush(writer, asm)?;
                    if has_notes {
                        asm.note(&Note::MarkerCode);
                        guard.emit(!ends, asm, runtime);
                        asm.note(&Note::Open(step.open.clone()));
                    } else {
                        emit_roi_code(
                            if ends {
                                guard.code.end
                            } else {
                                guard.code.start
                            },
                            asm,
                        );
                    }
                    asm.flush()?;
                    if let Some(writer) = writer.as_mut().filter(|_| !ends) {
                        writer.after_roi_start(asm, runtime)?;
                    }
                    continue;
                }
                _ => {}
            }
            let starts_block = matches!(open, Some(Open::Region(r)) if !ends && !r.whole_function);
            if has_notes && (starts_block || !ends_are_silent) {
                asm.note(&Note::Open(step.open.clone()));
            }
            if let (Some(Open::Region(_)), Some(writer)) = (open, &mut *writer) {
                writer.after_note(asm, &step.open);
            }
        }
        flush(writer, asm)
    }

    fn id(&self) -> FunctionId {
        self.found.identity.id
    }

    /// Whether an exception or a jump out of the function must leave the region of interest.
    fn guard_needs_support(&self) -> bool {
        self.found.is_roi && self.guard.as_ref().is_some_and(|guard| !guard.is_default)
    }

    fn base(&self, regions: Option<&FunctionRegions<'m>>) -> Vec<Open> {
        let main =
            (is_main(self.found.function) && self.kind.writer.is_some()).then(|| NotedRegion {
                id: RegionId::MAIN,
                whole_function: true,
                side: self.side(RegionId::MAIN).filter(|&side| side == Side::Pim),
            });
        let whole = regions.and_then(|regions| regions.whole);
        let whole = whole.map(|_| self.region(regions::FUNCTION, true));
        let roi = (self.found.is_roi && self.guard.is_some()).then_some(Open::Roi);
        roi.into_iter()
            .chain(main.into_iter().chain(whole).map(Open::Region))
            .collect()
    }

    fn region(&self, number: usize, whole_function: bool) -> NotedRegion {
        let id = RegionId::new(self.id().0, number as u64);
        NotedRegion {
            id,
            whole_function,
            side: self.side(id),
        }
    }

    fn side(&self, id: RegionId) -> Option<Side> {
        if self.found.is_offloaded && id != RegionId::MAIN {
            return Some(Side::Pim);
        }
        let decisions = self.decisions?;
        let former = self
            .found
            .identity
            .former
            .filter(|_| id.function == self.id());
        (decisions.side(id)).or_else(|| decisions.side(former?.region(id.block)))
    }

    fn subject(&self, surroundings: Surroundings) -> FunctionToMark<'m> {
        let numbers: Vec<u64> = self
            .found
            .regions
            .iter()
            .flat_map(FunctionRegions::numbers)
            .map(|n| n as u64)
            .collect();
        let is_offloaded = |&number: &u64| self.side(RegionId::new(self.id().0, number)).is_some();
        FunctionToMark {
            function: self.found.function,
            id: self.id(),
            marks_every_block: surroundings.has_notes
                && self
                    .found
                    .regions
                    .as_ref()
                    .is_some_and(FunctionRegions::are_blocks),
            is_entered_seldom: surroundings.has_notes
                && self.found.regions.as_ref().is_some_and(|it| it.are_chosen),
            has_sides: numbers.iter().any(is_offloaded),
            first_work_id: self.found.first_work_id,
            numbers,
        }
    }
}
