//! The code that a thread runs in place of a marker.
//!
//! The marker, or one instruction shortly before it, is overwritten with a jump to a stub. The stub
//! runs copies of the instructions up to the marker. Then it either appends the registers to the
//! thread's buffer at `%gs` and jumps past the marker, or stops for the supervisor.
//!
//! It stops by a system call that a seccomp filter reports. A trap would do, but Linux resets the
//! program's SIGTRAP handler if that signal is blocked or ignored. The trap after the call is
//! reached only where the filter could not be installed.
//!
//! A stub changes neither rsp nor the flags. It parks registers below the red zone, which is safe
//! because the supervisor moves a thread out of the stub before any signal is delivered.

use std::io;

use super::marker::{Form, FoundMarker};
use super::system::{Registers, STOP_CALL, STOP_KEY, Tid};

pub const JUMP_LENGTH: usize = 5;
pub const STUB_LENGTH: usize = 160;
pub const MAX_DISPLACED: usize = STUB_LENGTH - BODY.len();
pub const TRAP: u8 = 0xcc;
pub const JUMP: u8 = 0xe9;

const KEY: [u8; 4] = STOP_KEY.to_le_bytes();

/// See [`buffers`](super::buffers) for the layout at `%gs`. A command below 256 stops the
/// thread, unless it is 4, stock Sniper's marker. That lets the supervisor order the start and the end
/// of the region of interest against every thread's events.
#[rustfmt::skip]
const BODY: [u8; 122] = [
    0x48, 0x89, 0x8c, 0x24, 0x78, 0xff, 0xff, 0xff, //   0  mov %rcx, -136(%rsp)
    0x48, 0x89, 0x84, 0x24, 0x70, 0xff, 0xff, 0xff, //   8  mov %rax, -144(%rsp)
    0x8d, 0x48, 0xfc,                               //  16  lea -4(%rax), %ecx
    0xe3, 5,                                        //  19  jrcxz 26
    0x0f, 0xb6, 0xcc,                               //  21  movzbl %ah, %ecx
    0xe3, 67,                                       //  24  jrcxz 93
    0x65, 0x48, 0x8b, 0x0c, 0x25, 0, 0, 0, 0,       //  26  mov %gs:0, %rcx
    0xe3, 56,                                       //  35  jrcxz 93
    0x65, 0x48, 0x89, 0x01,                         //  37  mov %rax, %gs:(%rcx)
    0x65, 0x48, 0x89, 0x59, 8,                      //  41  mov %rbx, %gs:8(%rcx)
    0x65, 0xc7, 0x41, 24, 0, 0, 0, 0,               //  46  movl $SITE, %gs:24(%rcx)
    0x48, 0x8b, 0x84, 0x24, 0x78, 0xff, 0xff, 0xff, //  54  mov -136(%rsp), %rax
    0x65, 0x48, 0x89, 0x41, 16,                     //  62  mov %rax, %gs:16(%rcx)
    0x48, 0x8d, 0x49, 0xe0,                         //  67  lea -32(%rcx), %rcx
    0x65, 0x48, 0x89, 0x0c, 0x25, 0, 0, 0, 0,       //  71  mov %rcx, %gs:0
    0x48, 0x89, 0xc1,                               //  80  mov %rax, %rcx
    0xb8, 0, 0, 0, 0,                               //  83  mov $0, %eax
    JUMP, 0, 0, 0, 0,                               //  88  jmp PAST_THE_MARKER
    0x4c, 0x89, 0x9c, 0x24, 0x68, 0xff, 0xff, 0xff, //  93  mov %r11, -152(%rsp)
    0x48, 0x89, 0xbc, 0x24, 0x60, 0xff, 0xff, 0xff, // 101  mov %rdi, -160(%rsp)
    0xbf, KEY[0], KEY[1], KEY[2], KEY[3],           // 109  mov $STOP_KEY, %edi
    0xb8, STOP_CALL as u8, 0, 0, 0,                 // 114  mov $STOP_CALL, %eax
    0x0f, 0x05,                                     // 119  syscall
    TRAP,                                           // 121  int3
];
const RAX_AND_RCX_PARKED: usize = 16;
const SITE_NUMBER: usize = 50;
const RECORDED: usize = 80;
const JUMP_PAST: usize = 88;
const STOP: usize = 93;
const ALL_PARKED: usize = 109;

/// One stub, and the marker that it serves.
pub struct Stub<'a> {
    pub address: u64,
    pub marker: &'a FoundMarker,
    pub marker_address: u64,
}

/// How far a thread had come when it was moved out of a stub.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Progress {
    /// It is before the marker, and will come to it again.
    Before,
    /// It is at the marker, which the supervisor must pass.
    At,
    /// It is past the marker, and the event is in its buffer.
    Past,
}

impl Stub<'_> {
    /// The stub's code. Without a buffer, it always stops the thread.
    pub fn code(&self, site: u32, has_buffer: bool) -> [u8; STUB_LENGTH] {
        let mut code = [TRAP; STUB_LENGTH];
        let displaced = self.marker.displaced;
        let (copy, body) = code.split_at_mut(displaced);
        copy.copy_from_slice(&self.marker.bytes[..displaced]);
        body[..BODY.len()].copy_from_slice(&BODY);
        let address_of = |at: usize| self.address + (displaced + at) as u64;
        let (at, target) = if has_buffer && self.marker.form == Form::Sniper {
            body[SITE_NUMBER..][..4].copy_from_slice(&site.to_le_bytes());
            (JUMP_PAST, self.end_of_marker())
        } else {
            (RAX_AND_RCX_PARKED, address_of(STOP))
        };
        body[at..][..JUMP_LENGTH].copy_from_slice(&jump(address_of(at), target));
        code
    }

    /// The jump that goes over the first of the marker's bytes.
    pub fn entrance(&self) -> [u8; JUMP_LENGTH] {
        jump(
            self.marker_address - self.marker.displaced as u64,
            self.address,
        )
    }

    /// Whether a thread at `rip` has just run the stub's trap.
    pub fn has_trapped(&self, rip: u64) -> bool {
        rip == self.address + (self.marker.displaced + BODY.len()) as u64
    }

    /// Moves a thread that is inside the stub to the same state in the program's own code, so that
    /// a signal handler can run markers of its own, unwind, or never return.
    pub fn leave(&self, registers: &mut Registers, tid: Tid) -> io::Result<Progress> {
        let displaced = self.marker.displaced;
        let at = (registers.rip - self.address) as usize;
        if at < displaced {
            registers.rip = self.marker_address - (displaced - at) as u64;
            return Ok(Progress::Before);
        }
        let (at, rsp) = (at - displaced, registers.rsp);
        let parked = |depth| tid.read_word(rsp.wrapping_sub(depth));
        if at >= RAX_AND_RCX_PARKED {
            (registers.rcx, registers.rax) = (parked(136)?, parked(144)?);
        }
        if at >= ALL_PARKED {
            (registers.r11, registers.rdi) = (parked(152)?, parked(160)?);
        }
        // If the thread is in the system call, this cancels it.
        registers.orig_rax = u64::MAX;
        if (RECORDED..STOP).contains(&at) {
            (registers.rax, registers.rip) = (0, self.end_of_marker());
            return Ok(Progress::Past);
        }
        registers.rip = self.marker_address;
        Ok(Progress::At)
    }

    fn end_of_marker(&self) -> u64 {
        self.marker_address + self.marker.length() as u64
    }
}

fn jump(from: u64, to: u64) -> [u8; JUMP_LENGTH] {
    let [a, b, c, d] = (to.wrapping_sub(from + JUMP_LENGTH as u64) as u32).to_le_bytes();
    [JUMP, a, b, c, d]
}
