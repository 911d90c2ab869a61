//! The code that records a marker without a trap.
//!
//! One instruction shortly before the marker is overwritten with a jump to a stub. The stub runs
//! copies of the instructions up to the marker, appends the registers to the thread's buffer at
//! `%gs`, and jumps past the marker. It touches neither the stack nor the flags.
//!
//! The instructions after the jump stay as they were, so code that branches among them, and a stub
//! whose buffer is full, reach the marker's trap.

use super::buffers::Buffer;
use super::markers::MARKER;
use super::system::Registers;

pub const JUMP_LENGTH: usize = 5;
pub const STUB_LENGTH: usize = 128;
pub const MAX_DISPLACED: usize = STUB_LENGTH - RECORD.len();
pub const TRAP: u8 = 0xcc;
/// What Sniper leaves in rax.
pub const REPLY: u64 = 0;

/// See [`buffers`](super::buffers) for the layout at `%gs`.
#[rustfmt::skip]
const RECORD: [u8; 91] = [
    0x65, 0x48, 0x89, 0x0c, 0x25, 8, 0, 0, 0,  //  0  mov %rcx, %gs:8
    0x65, 0x48, 0x8b, 0x0c, 0x25, 0, 0, 0, 0,  //  9  mov %gs:0, %rcx
    0xe3, 57,                                  // 18  jrcxz 77
    0x65, 0x48, 0x89, 0x01,                    // 20  mov %rax, %gs:(%rcx)
    0x65, 0x48, 0x89, 0x59, 8,                 // 24  mov %rbx, %gs:8(%rcx)
    0x65, 0xc7, 0x41, 24, 0, 0, 0, 0,          // 29  movl $SITE, %gs:24(%rcx)
    0x65, 0x48, 0x8b, 0x04, 0x25, 8, 0, 0, 0,  // 37  mov %gs:8, %rax
    0x65, 0x48, 0x89, 0x41, 16,                // 46  mov %rax, %gs:16(%rcx)
    0x48, 0x8d, 0x49, 0xe0,                    // 51  lea -32(%rcx), %rcx
    0x65, 0x48, 0x89, 0x0c, 0x25, 0, 0, 0, 0,  // 55  mov %rcx, %gs:0
    0x48, 0x89, 0xc1,                          // 64  mov %rax, %rcx
    0xb8, REPLY as u8, 0, 0, 0,                // 67  mov $REPLY, %eax
    0xe9, 0, 0, 0, 0,                          // 72  jmp MARKER+3
    0x65, 0x48, 0x8b, 0x0c, 0x25, 8, 0, 0, 0,  // 77  mov %gs:8, %rcx
    0xe9, 0, 0, 0, 0,                          // 86  jmp MARKER
];
const SITE_NUMBER: usize = 33;
const RAX_OVERWRITTEN: usize = 46;
const COMMITTED: usize = 64;
const JUMP_PAST: usize = 72;
const FULL: usize = 77;
const JUMP_TO_TRAP: usize = 86;

/// One stub, and the marker that it serves.
pub struct Stub {
    pub address: u64,
    pub marker: u64,
    pub displaced: usize,
}

impl Stub {
    /// Fills `stub`, and diverts `displaced`, the program's bytes before the marker, to it.
    pub fn install(&self, site: u32, displaced: &mut [u8], stub: &mut [u8]) {
        let (copy, record) = stub.split_at_mut(self.displaced);
        copy.copy_from_slice(displaced);
        record[..RECORD.len()].copy_from_slice(&RECORD);
        record[SITE_NUMBER..][..4].copy_from_slice(&site.to_le_bytes());
        for (at, target) in [
            (JUMP_PAST, self.marker + MARKER.len() as u64),
            (JUMP_TO_TRAP, self.marker),
        ] {
            write_jump(
                &mut record[at..],
                self.address + (self.displaced + at) as u64,
                target,
            );
        }
        write_jump(displaced, self.marker - self.displaced as u64, self.address);
    }

    /// Moves a thread that is inside the stub to the same state in the program's own code, so that
    /// a signal handler can run markers of its own, unwind, or never return.
    pub fn leave(&self, registers: &mut Registers, buffer: &Buffer) {
        let at = (registers.rip - self.address) as usize;
        if at <= self.displaced {
            registers.rip = self.marker - (self.displaced - at) as u64;
            return;
        }
        registers.rip = self.marker;
        registers.rcx = buffer.parked_rcx();
        match at - self.displaced {
            RAX_OVERWRITTEN..COMMITTED => registers.rax = buffer.uncommitted_command(),
            COMMITTED..FULL => pass_marker(registers, self.marker),
            _ => {}
        }
    }
}

/// Does to the registers what the simulator does at a marker.
pub fn pass_marker(registers: &mut Registers, marker: u64) {
    registers.rax = REPLY;
    registers.rip = marker + MARKER.len() as u64;
}

fn write_jump(code: &mut [u8], from: u64, to: u64) {
    code[0] = 0xe9;
    let distance = to.wrapping_sub(from + JUMP_LENGTH as u64) as u32;
    code[1..JUMP_LENGTH].copy_from_slice(&distance.to_le_bytes());
}
