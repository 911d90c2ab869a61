//! The marker of zsim, DAMOV and MultiPIM: `xchg %rcx,%rcx`, with an operation in ecx.

use anyhow::Result;

use super::asm::Asm;
use super::events;
use super::kind::{Kind, RoiCode, Spot, Writer};
use crate::format::frame_notes::{NotedRegion, Protocol};
use crate::format::ids::RegionId;
use crate::marking::support::Runtime;

const ROI: RoiCode = RoiCode {
    start: "mov $1025,%ecx\nxchg %rcx,%rcx",
    end: "mov $1026,%ecx\nxchg %rcx,%rcx",
};

pub const ROI_ALONE: Kind = Kind::roi_alone(ROI);

pub const OFFLOADING: Kind = Kind {
    protocol: Protocol::Zsim,
    roi: Some(RoiCode {
        start: "mov $1025,%ecx\nxchg %rcx,%rcx\n\
                mov __pimcc1_zsim_waiting@GOTPCREL(%rip),%rax\nmovb $0,(%rax)",
        ..ROI
    }),
    writer: Some(|marked, runtime| {
        let (code, size) = (include_str!("zsim.s"), 4 + 4 * 256);
        events::define(runtime, Protocol::Zsim, code, "__pimcc1_zsim_thread", size);
        let is_resolver = marked.function.is_ifunc_resolver();
        Box::new(Offloads { is_resolver })
    }),
    needs_support: true,
};

/// A byte that is 1 until the region of interest starts. A program that has none lacks the byte.
const WAITING: &str = ".section .data.__pimcc1_zsim_waiting,\"awG\",@progbits,__pimcc1_zsim_waiting,comdat\n\
    .type __pimcc1_zsim_waiting,@object\n.size __pimcc1_zsim_waiting,1\n__pimcc1_zsim_waiting: .byte 1";

struct Offloads {
    /// An ifunc resolver gets no markers, since it may start before its thread has storage.
    is_resolver: bool,
}

impl<'m> Writer<'m> for Offloads {
    fn mark(
        &mut self,
        asm: &mut Asm<'m>,
        _: &Spot<'m>,
        region: NotedRegion,
        ends: bool,
    ) -> Result<()> {
        if self.is_resolver {
            return Ok(());
        }
        events::call(asm, Protocol::Zsim, region, ends, 0)
    }

    /// An offload that was held back starts now.
    fn after_roi_start(&mut self, asm: &mut Asm<'m>, runtime: &mut Runtime) -> Result<()> {
        const ONLY_CATCH_UP: u64 = 1;
        runtime.define("zsim_waiting", WAITING);
        let none = NotedRegion {
            id: RegionId::MAIN,
            whole_function: true,
            side: None,
        };
        events::call(asm, Protocol::Zsim, none, false, ONLY_CATCH_UP)
    }
}
