//! Walks up the stack. It stops, and never faults, where the stack or its tables make no sense.

use core::ops::Range;

use crate::system::{self, PAGE};
use crate::unwinding::sites::{FrameSite, Sites};
use crate::unwinding::steps::{Base, CallerRules};

/// `mov $15,%rax; syscall`, to which a signal handler returns. musl gives it no unwind entry.
const SIGNAL_RETURN: [u8; 9] = [0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05];

/// Offsets in the `ucontext_t` that lies at the stack pointer when a handler returns.
const SAVED_RBP: usize = 120;
const SAVED_RSP: usize = 160;
const SAVED_RIP: usize = 168;

/// A frame, and the registers that lead to its caller.
#[derive(Clone)]
pub struct Walk {
    /// An address within the instruction at which the frame stands.
    pc: usize,
    sp: usize,
    bp: usize,
    /// Whether a signal stopped the frame, so that it may stand anywhere.
    was_interrupted: bool,
    stack: Stack,
    sites: Sites,
}

impl Walk {
    /// Starts at the caller of a function that was entered with these registers.
    ///
    /// # Safety
    /// `entry_sp` must point to that function's return address.
    #[inline(always)]
    pub unsafe fn from_caller(entry_sp: usize, bp: usize) -> Self {
        Self {
            // SAFETY: the caller vouches for it.
            pc: unsafe { *(entry_sp as *const usize) }.wrapping_sub(1),
            sp: entry_sp + 8,
            bp,
            was_interrupted: false,
            stack: Stack { readable: entry_sp },
            sites: Sites::default(),
        }
    }

    /// Like [`next_frame`](Self::next_frame), for the site alone.
    #[inline(never)]
    pub fn next_site(&mut self) -> Option<&'static FrameSite> {
        Some(self.next_frame()?.0)
    }

    /// Gives the frame's site and its part of the stack, and moves on to its caller. The walk ends
    /// at a wrapper that has dealt with the rest of the stack.
    #[inline(always)]
    pub fn next_frame(&mut self) -> Option<(&'static FrameSite, Range<usize>)> {
        loop {
            match self.sites.at(self.pc) {
                Some(site) if site.is_settled => return None,
                Some(site) if !matches!(site.step.base, Base::Signal) => {
                    // SAFETY: an interrupted frame stands at the start of an instruction.
                    let has_ended = self.was_interrupted && unsafe { is_in_epilogue(self.pc) };
                    let bottom = self.sp;
                    self.step(&site.step)?;
                    if !has_ended {
                        return Some((site, bottom..self.sp));
                    }
                }
                site => self.step_without_rules(site.is_some())?,
            }
        }
    }

    /// Drops ordinary frames, as long as they lie below `target` and in the page that was read last.
    /// This is all that most jumps need, in half the instructions.
    #[inline(always)]
    pub fn drop_ordinary_frames(&mut self, target: usize) {
        let (mut pc, mut sp, mut bp) = (self.pc, self.sp, self.bp);
        let page_end = (self.stack.readable | (PAGE - 1)) + 1;
        let limit = if self.was_interrupted {
            0
        } else {
            target.min(page_end)
        };
        while let Some(site) = Sites::ordinary(pc) {
            let base = if matches!(site.step.base, Base::Stack) {
                sp
            } else {
                bp
            };
            let top = base.wrapping_add_signed(site.step.offset);
            if top <= sp || top > limit {
                break;
            }
            // SAFETY: the words lie in that page, or in the frames that have been passed.
            unsafe {
                if site.step.saved_rbp != 0 {
                    bp = (top.wrapping_add_signed(site.step.saved_rbp) as *const usize)
                        .read_unaligned();
                }
                (pc, sp) = (
                    ((top - 8) as *const usize).read_unaligned().wrapping_sub(1),
                    top,
                );
            }
            site.drop_ordinary();
        }
        (self.pc, self.sp, self.bp) = (pc, sp, bp);
    }

    /// Whether another wrapper of the same `fork` comes before any marked frame.
    pub fn reaches_fork_wrapper(mut self) -> bool {
        let mut sites = core::iter::from_fn(|| self.next_site());
        (sites.find(|site| site.is_forking || site.version != 0))
            .is_some_and(|site| site.is_forking)
    }

    #[inline(always)]
    fn step(&mut self, step: &CallerRules) -> Option<()> {
        let sp = match step.base {
            Base::Stack => self.sp.wrapping_add_signed(step.offset),
            Base::Frame => self.bp.wrapping_add_signed(step.offset),
            _ => self.step_by_expression(step)?,
        };
        if sp <= self.sp {
            return None;
        }
        if step.saved_rbp != 0 {
            self.bp = self.stack.read(sp.wrapping_add_signed(step.saved_rbp))?;
        }
        self.pc = self.stack.read(sp - 8)?.wrapping_sub(1);
        (self.sp, self.was_interrupted) = (sp, false);
        Some(())
    }

    /// Gives the caller's stack pointer.
    #[cold]
    #[inline(never)]
    fn step_by_expression(&mut self, step: &CallerRules) -> Option<usize> {
        if !matches!(step.base, Base::Computed) {
            return None;
        }
        let sp = step.compute([self.pc, self.sp, self.bp], &mut |address| {
            self.stack.read(address)
        })?;
        if step.is_rbp_chained {
            self.bp = self.stack.read(self.bp)?;
        }
        Some(sp)
    }

    #[cold]
    #[inline(never)]
    fn step_without_rules(&mut self, is_signal_frame: bool) -> Option<()> {
        if is_signal_frame || (!self.was_interrupted && self.returns_from_signal()) {
            let [pc, sp, bp] =
                [SAVED_RIP, SAVED_RSP, SAVED_RBP].map(|at| self.stack.read(self.sp + at));
            // A walk that could stand still would never end.
            (self.pc, self.sp, self.bp) = (pc?, sp.filter(|&sp| sp != self.sp)?, bp?);
            self.was_interrupted = true;
            return Some(());
        }
        // After a call to a wild address, or in a stub of lld's, the return address is on top.
        self.was_interrupted
            .then(|| self.step(&CallerRules::new(Base::Stack, 8)))?
    }

    fn returns_from_signal(&self) -> bool {
        let start = self.pc.wrapping_add(1);
        [start, start.wrapping_add(SIGNAL_RETURN.len() - 1)].into_iter().all(is_readable)
            // SAFETY: both ends are readable.
            && unsafe { (start as *const [u8; 9]).read() } == SIGNAL_RETURN
    }
}

/// Whether the code at `pc` only leaves its frame and returns. Its end markers have then run,
/// whatever its note says. `marking/sparing.rs` relies on this.
///
/// # Safety
/// `pc` must be the start of an instruction.
#[cold]
#[inline(never)]
unsafe fn is_in_epilogue(mut pc: usize) -> bool {
    const RET: u8 = 0xc3;
    const MOST_INSTRUCTIONS: usize = 16;
    for _ in 0..MOST_INSTRUCTIONS {
        // SAFETY: each byte that is read belongs to the instruction, given those before it.
        let byte = |at: usize| unsafe { *(at as *const u8) };
        let has_prefix = byte(pc) & 0xf0 == 0x40;
        pc += usize::from(has_prefix);
        let length = match byte(pc) {
            // jmp, to an epilogue that several returns share
            0xeb => 2 + isize::from(byte(pc + 1).cast_signed()),
            0xe9 => 5 + i32::from_le_bytes([1, 2, 3, 4].map(|at| byte(pc + at))) as isize,
            // pop
            0x58..=0x5f => 1,
            // mov and xor between registers
            0x89 | 0x31 if byte(pc + 1) >= 0xc0 => 2,
            // add $N,%rsp and lea N(%rbp),%rsp
            0x83 if byte(pc + 1) == 0xc4 => 3,
            0x81 if byte(pc + 1) == 0xc4 => 6,
            0x8d if byte(pc + 1) == 0x65 => 3,
            // lea N(%rsp),%rsp
            0x8d if byte(pc + 1) == 0x64 => 4,
            0x8d if byte(pc + 1) == 0xa4 => 7,
            // vzeroupper
            0xc5 if byte(pc + 2) == 0x77 => 3,
            other => return other == RET,
        };
        pc = pc.wrapping_add_signed(length);
    }
    false
}

/// Reads words of a stack that may be corrupt.
#[derive(Clone)]
struct Stack {
    /// An address in the page that was read last.
    readable: usize,
}

impl Stack {
    #[inline(always)]
    fn read(&mut self, address: usize) -> Option<usize> {
        // Only an aligned word is sure to lie in one page.
        if (address ^ self.readable) & !(PAGE - 8) != 0 {
            self.readable = probe(address)?;
        }
        // SAFETY: its page is readable.
        Some(unsafe { (address as *const usize).read_volatile() })
    }
}

#[cold]
#[inline(never)]
fn probe(address: usize) -> Option<usize> {
    // `is_readable` hands the kernel a string. The last byte of a pointer is zero, so the kernel
    // reads no further.
    (address.is_multiple_of(8) && is_readable(address + 7)).then_some(address)
}

/// Asks the kernel whether `address` is readable, through `access`, which every simulator supports
/// and which changes nothing.
pub fn is_readable(address: usize) -> bool {
    const ACCESS: usize = 21;
    const BAD_ADDRESS: isize = -14;
    // SAFETY: the kernel checks the address.
    unsafe { system::call(ACCESS, [address, 0]) != BAD_ADDRESS }
}
