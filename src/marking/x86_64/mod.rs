//! The kinds of marker. Each says how a region starts and ends, and how the region of interest does.

pub mod asm;
mod count;
pub mod guard;
mod hooks;
mod kind;
mod sniper;
mod stack;

use super::settings::Marker;
use crate::format::frame_notes::Protocol;

pub use hooks::HOOKS;
pub use kind::{Kind, MarkedFunction, RoiCode, Spot, Writer};
pub use stack::is_fixed_slot;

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
