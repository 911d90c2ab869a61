//! gem5's operations. They take their arguments in rdi and rsi, and overwrite rax.

use anyhow::{Result, ensure};

use super::asm::Asm;
use super::events;
use super::kind::{FunctionToMark, Kind, RoiCode, Spot, Writer};
use crate::format::frame_notes::{NotedRegion, Protocol};
use crate::format::ids::RegionId;
use crate::format::work_items::{self, MAX_WORK_IDS, WorkItem};
use crate::marking::support::{Runtime, SharedSection};

/// A kind whose operations are the text `before`, the operation's number, and the text `after`.
macro_rules! kind {
    ($before:literal, $after:literal $(, $define_rest:expr)?) => {
        Kind {
            protocol: Protocol::Gem5,
            writer: Some(|marked, runtime| {
                $($define_rest(runtime);)?
                let operations = [
                    concat!($before, "0x5a", $after),
                    concat!($before, "0x5b", $after),
                ];
                Box::new(WorkItems::new(marked, operations, runtime))
            }),
            needs_support: true,
            // The arguments are a delay and a period.
            ..Kind::roi_alone(RoiCode {
                start: concat!("xor %edi,%edi\nxor %esi,%esi\n", $before, "0x40", $after),
                end: concat!("xor %edi,%edi\nxor %esi,%esi\n", $before, "0x41", $after),
            })
        }
    };
}

pub const INSTRUCTIONS: Kind = kind!(".byte 0x0f,0x04,", ",0x00");

/// Under KVM those instructions would be illegal, so an operation is a load from a special range.
pub const KVM: Kind = kind!(
    "mov __pimcc1_gem5_range(%rip),%r11\n.byte 0x3e,0x49,0x8b,0x83,0x00,",
    ",0x00,0x00",
    define_mapping
);

/// With syscall emulation, gem5 maps that range into the process itself.
pub const KVM_SYSCALL_EMULATION: Kind = kind!(
    "movabs $0xffffc90000000000,%r11\n.byte 0x3e,0x49,0x8b,0x83,0x00,",
    ",0x00,0x00"
);

pub const ROI_ALONE: Kind = Kind {
    protocol: Protocol::Silent,
    writer: None,
    needs_support: false,
    ..INSTRUCTIONS
};

fn define_mapping(runtime: &mut Runtime) {
    runtime.define_shared("__pimcc1_gem5_range", SharedSection::Zeros, ".zero 8");
    let code = include_str!("gem5_mapping.s");
    runtime.define_shared("__pimcc1_gem5_map", SharedSection::Code, code);
}

/// The work items of one function.
struct WorkItems(Vec<WorkItem>);

impl WorkItems {
    fn new(marked: &FunctionToMark<'_>, [begin, end]: [&str; 2], runtime: &mut Runtime) -> Self {
        let item = |(work_id, &number)| WorkItem {
            work_id,
            region: RegionId::new(marked.id.0, number),
        };
        let items: Vec<_> = (marked.first_work_id..)
            .zip(&marked.numbers)
            .map(item)
            .collect();
        if !items.is_empty() {
            let entries: Vec<u8> = items.iter().flat_map(|item| item.encode()).collect();
            runtime.add_data(work_items::SECTION, "aR", None, &entries);
            let code = (include_str!("gem5.s").replace("WORK_BEGIN", begin))
                .replace("WORK_END", end)
                .replace("ENTRY_LENGTH", &work_items::ENTRY_LENGTH.to_string());
            let size = 4 + 4 * MAX_WORK_IDS;
            events::define(runtime, Protocol::Gem5, &code, "__pimcc1_gem5_thread", size);
        }
        Self(items)
    }
}

impl<'m> Writer<'m> for WorkItems {
    fn mark(
        &mut self,
        asm: &mut Asm<'m>,
        _: &Spot<'m>,
        region: NotedRegion,
        ends: bool,
    ) -> Result<()> {
        // The region around `main` is no work item.
        let Some(item) = self.0.iter().find(|item| item.region == region.id) else {
            return Ok(());
        };
        ensure!(
            item.work_id < MAX_WORK_IDS,
            "gem5's markers have room for {MAX_WORK_IDS} regions: remove rows from the region file"
        );
        events::call(
            asm,
            Protocol::Gem5,
            region,
            ends,
            u64::from(item.work_id) + 1,
        )
    }
}
