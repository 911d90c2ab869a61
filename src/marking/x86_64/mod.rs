//! The kinds of marker. Each says how a region starts and ends, and how the region of interest does.

pub mod asm;
mod count;
mod hooks;
mod sniper;

use anyhow::Result;

use self::asm::Asm;
use super::Marker;
use super::placement::Site;
use super::support::Runtime;
use crate::format::frame_notes::{Protocol, Region};
use crate::format::ids::FunctionId;
use crate::ir::Function;

pub use hooks::HOOKS;

/// One kind of marker.
pub struct Kind {
    /// How the run-time support ends regions.
    pub protocol: Protocol,
    pub roi: Option<RoiCode>,
    /// Makes the writer of one function's markers, unless the kind has no regions.
    pub writer: Option<NewWriter>,
    /// Whether the markers call support code, which only a loaded ELF program has.
    pub needs_support: bool,
}

type NewWriter = for<'m> fn(&Subject<'m>, &mut Runtime) -> Box<dyn Writer<'m> + 'm>;

/// The function that a writer marks.
pub struct Subject<'m> {
    pub function: Function<'m>,
    pub id: FunctionId,
    /// Its regions' numbers, in rising order.
    pub numbers: Vec<u64>,
    /// Whether it pays to keep the function's id in a register: every block needs it.
    pub marks_every_block: bool,
}

/// Writes the markers of one function, in the order of its blocks.
pub trait Writer<'m> {
    /// Adds a region's start or end to `asm`.
    fn mark(
        &mut self,
        asm: &mut Asm<'m>,
        site: &Site<'m>,
        region: Region,
        ends: bool,
    ) -> Result<()>;

    /// Inserts what `asm` has gathered.
    fn flush(&mut self, asm: &mut Asm<'m>) -> Result<()> {
        asm.flush().map(drop)
    }
}

/// A simulator's instructions for the region of interest. They may overwrite any register that a
/// call may.
#[derive(Clone, Copy)]
pub struct RoiCode {
    pub start: &'static str,
    pub end: &'static str,
}

impl RoiCode {
    /// Adds `text`, which holds these instructions, to `asm`.
    pub fn emit(self, text: &str, asm: &mut Asm<'_>) {
        asm.line(text.replace('$', "$$"));
        for register in ["={ax}", "={cx}", "={di}", "={si}", "={r11w}"] {
            asm.clobber(register);
        }
        asm.clobber_flags();
    }
}

/// gem5 takes a delay in rdi and a period in rsi.
const GEM5: RoiCode = RoiCode {
    start: "xor %edi,%edi\nxor %esi,%esi\n.byte 0x0f,0x04,0x40,0x00",
    end: "xor %edi,%edi\nxor %esi,%esi\n.byte 0x0f,0x04,0x41,0x00",
};

const ZSIM: RoiCode = RoiCode {
    start: "mov $1025,%ecx\nxchg %rcx,%rcx",
    end: "mov $1026,%ecx\nxchg %rcx,%rcx",
};

/// SDE looks for the load and the prefixed no-op side by side.
const SDE: RoiCode = RoiCode {
    start: "mov %rbx,%r11\nmov $0xface,%ebx\n.byte 0x64,0x67,0x90\nmov %r11,%rbx",
    end: "mov %rbx,%r11\nmov $0xdead,%ebx\n.byte 0x64,0x67,0x90\nmov %r11,%rbx",
};

impl Marker {
    pub(super) fn kind(self) -> Option<Kind> {
        let roi_alone = |code| Kind {
            protocol: Protocol::Silent,
            roi: Some(code),
            writer: None,
            needs_support: false,
        };
        Some(match self {
            Self::Pimprof => sniper::LEAN,
            Self::PimprofClassic => sniper::CLASSIC,
            Self::Gem5 => roi_alone(GEM5),
            Self::Zsim => roi_alone(ZSIM),
            Self::Sde => roi_alone(SDE),
            Self::Call => hooks::KIND,
            Self::Count => count::KIND,
            Self::None => return None,
        })
    }
}
