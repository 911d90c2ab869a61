//! Tells the simulator that a frame's regions end or start again.
//!
//! A kind of marker plugs in with a [`Protocol`] N of its own, and by defining the hidden C function
//! `__pimcc1_event_N(function, block, what)`. In `what`, bit 0 says that the region ends, and bit 1
//! that it is on PIM. A forked child calls it with `(0, 0, 4)` before it starts its regions again.

use core::arch::asm;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

use super::layout::{Fields, IS_MAIN, IS_ROI, OFFLOADED, ON_PIM, Protocol, WHOLE_FUNCTION};
use super::sites::FrameSite;

type Event = extern "C" fn(u64, u64, u64);

const FORKED: u64 = 4;

/// What happens to a frame. Version 1 of the support passes the first five by number.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Change {
    /// The frame is gone, so everything ends.
    Drop,
    /// Control goes on elsewhere in the frame, so its blocks and loops end.
    Land,
    /// The opposite of `Land`.
    Restart,
    /// Another stack takes over. Regions end, but the region of interest goes on.
    Suspend,
    /// The opposite of `Suspend`.
    Resume,
    /// The frame's cleanup runs as its thread ends, so the whole function starts again.
    Reenter,
}

impl FrameSite {
    #[inline(always)]
    pub fn change(&self, change: Change) {
        let applies = |fields: &&Fields| match change {
            Change::Land | Change::Restart => fields.flags & WHOLE_FUNCTION == 0,
            Change::Reenter => fields.flags & (WHOLE_FUNCTION | IS_ROI) == WHOLE_FUNCTION,
            Change::Suspend | Change::Resume => fields.flags & IS_ROI == 0,
            Change::Drop => true,
        };
        let mut open = self.open.iter().filter(applies);
        let ends = matches!(change, Change::Drop | Change::Land | Change::Suspend);
        while let Some(fields) = if ends { open.next_back() } else { open.next() } {
            if self.protocol == Protocol::Sniper && fields.flags & !WHOLE_FUNCTION == 0 {
                sniper(1024 + u64::from(ends), self.function, fields.block);
            } else {
                self.emit(fields, ends);
            }
        }
    }

    /// [`Change::Drop`] for a site with [`is_ordinary`](Self::is_ordinary) set.
    #[inline(always)]
    pub fn drop_ordinary(&self) {
        for fields in self.open.iter().rev() {
            sniper(1025, self.function, fields.block);
        }
    }

    #[inline(never)]
    fn emit(&self, fields: &Fields, ends: bool) {
        let has = |flag| fields.flags & flag != 0;
        let function = if has(IS_MAIN) { 1 } else { self.function };
        let (ends, on_pim) = (u64::from(ends), u64::from(has(ON_PIM)));
        if has(IS_ROI) {
            // The frame may be another file's. Version 1 of the guard has only the hidden name.
            let shared = weak!(_pimcc2_leave_roi: extern "C" fn());
            if let Some(leave) = if_carried!(__pimcc1_roi_leave: extern "C" fn()).or(shared) {
                leave();
            }
        } else if self.protocol == Protocol::Sniper && has(OFFLOADED) {
            sniper(1026 + ends, fields.offload_id, on_pim);
        } else if self.protocol == Protocol::Sniper {
            sniper(1024 + ends, function, fields.block);
        } else if let Some(event) = handler(self.protocol) {
            event(function, fields.block, ends | on_pim << 1);
        }
    }
}

fn handler(protocol: Protocol) -> Option<Event> {
    match protocol {
        Protocol::Silent | Protocol::Sniper => None,
        Protocol::Hooks => if_carried!(__pimcc1_hook: Event),
        Protocol::StockSniper => if_carried!(__pimcc1_event_3: Event),
        Protocol::Zsim => if_carried!(__pimcc1_event_4: Event),
        Protocol::Gem5 => if_carried!(__pimcc1_event_5: Event),
        Protocol::Memory => if_carried!(__pimcc1_event_6: Event),
    }
}

/// Tells each kind of marker about a fork, so that it forgets the state of the parent's thread.
pub fn announce_child() {
    let kinds = (Protocol::StockSniper as u64..).map_while(Protocol::from_number);
    kinds
        .filter_map(handler)
        .for_each(|event| event(0, 0, FORKED));
}

/// Keeps a forked child from ending a region of interest that its parent is still in. It adds a call
/// that never completes to the guard's count of calls under way.
pub fn disown_roi() {
    let counts = [
        weak!(__pimcc1_main_roi: &AtomicU32),
        weak!(__pimcc1_roi: &AtomicU32),
    ];
    for count in counts
        .into_iter()
        .flatten()
        .filter(|it| it.load(Relaxed) > 0)
    {
        count.fetch_add(1, Relaxed);
    }
}

#[inline(always)]
fn sniper(command: u64, first: u64, second: u64) {
    // SAFETY: rbx is restored, and the simulator replies in rax.
    unsafe {
        asm!(
            "xchg rbx, rdx",
            // `pimtool trace` needs no trap for a marker if it can move the five bytes before it,
            // hence the long encoding.
            "{{disp32}} lea eax, [rsi]",
            "xchg bx, bx",
            "mov rbx, rdx",
            inout("rdx") first => _,
            in("rsi") command,
            out("rax") _,
            in("rcx") second,
            options(nostack, preserves_flags),
        );
    }
}
