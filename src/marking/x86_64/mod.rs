//! The kinds of marker. Each says how a region starts and ends, and how the region of interest does.

pub mod asm;
mod count;
mod events;
mod gem5;
pub mod guard;
mod hooks;
mod kind;
pub mod memory;
mod sniper;
mod sniper_writers;
mod stack;
mod zsim;

use super::settings::{Marker, Settings};

pub use hooks::HOOKS;
pub use kind::{FunctionToMark, Kind, RoiCode, Spot, Writer, emit_roi_code};
pub use stack::{has_plain_convention, is_fixed_slot};

/// The back end copies or fills up to this many bytes in place, and calls the C library for more.
pub const MAX_INLINE_BYTES: u64 = 128;

/// SDE looks for the load and the prefixed no-op side by side.
const SDE: RoiCode = RoiCode {
    start: "mov %rbx,%r11\nmov $0xface,%ebx\n.byte 0x64,0x67,0x90\nmov %r11,%rbx",
    end: "mov %rbx,%r11\nmov $0xdead,%ebx\n.byte 0x64,0x67,0x90\nmov %r11,%rbx",
};

impl Settings {
    /// The kind of marker that these settings ask for, unless they ask for none.
    pub(super) fn kind(&self) -> Option<Kind> {
        let has_regions = !self.offload.is_empty() || self.regions.is_some();
        let has_sides = !self.offload.is_empty() || self.decisions.is_some();
        Some(match self.marker {
            Marker::Pimprof => sniper::LEAN,
            Marker::PimprofClassic => sniper::CLASSIC,
            Marker::Sniper => sniper::STOCK,
            Marker::Gem5 if has_regions => gem5::INSTRUCTIONS,
            Marker::Gem5 => gem5::ROI_ALONE,
            Marker::Gem5Kvm => gem5::KVM,
            Marker::Gem5KvmSe => gem5::KVM_SYSCALL_EMULATION,
            Marker::Zsim if has_sides => zsim::OFFLOADING,
            Marker::Zsim => zsim::ROI_ALONE,
            Marker::Sde => Kind::roi_alone(SDE),
            Marker::Call => hooks::KIND,
            Marker::Count => count::KIND,
            Marker::Memory => memory::KIND,
            Marker::None => return None,
        })
    }
}
