//! How to get from a frame to its caller's, as the unwind table describes it.

use super::call_frame::{ByteReader, Instruction, Instructions, OFFSET, RESTORE};
use super::images::Described;

const RBP: u64 = 6;
const RSP: u64 = 7;
const RETURN_ADDRESS: u64 = 16;
const DATA_ALIGNMENT: isize = -8;

/// Where the caller's stack pointer is. The return address is always just below it.
#[derive(Clone, Copy)]
#[repr(u8)]
pub enum Base {
    /// At the offset from rsp.
    Stack,
    /// At the offset from rbp.
    Frame,
    /// At what the expression computes.
    Computed,
    /// The kernel has saved all registers on the stack, for a signal.
    Signal,
    /// There is no caller, or no way to find it.
    Unknown,
}

/// The rules that hold at one address.
#[derive(Clone, Copy)]
pub struct CallerRules {
    pub base: Base,
    pub offset: isize,
    /// Where the caller's rbp is, from its stack pointer; 0 if it is still in the register.
    pub saved_rbp: isize,
    /// Whether the caller's rbp is where rbp points, as when gcc realigns the stack.
    pub is_rbp_chained: bool,
    pub expression: &'static [u8],
}

impl CallerRules {
    pub const fn new(base: Base, offset: isize) -> Self {
        Self {
            base,
            offset,
            saved_rbp: 0,
            is_rbp_chained: false,
            expression: &[],
        }
    }

    /// Whether it follows rsp or rbp, and reads only the words that a prologue pushes.
    pub fn is_usual(&self) -> bool {
        matches!(self.base, Base::Stack | Base::Frame) && (-64..=0).contains(&self.saved_rbp)
    }

    pub fn at(pc: usize, described: &Described) -> Self {
        const REMEMBER_STATE: u8 = 0x0a;
        const RESTORE_STATE: u8 = 0x0b;
        const UNDEFINED: u8 = 0x07;
        if described.common.is_signal_frame {
            return Self::new(Base::Signal, 0);
        }
        let unknown = Self::new(Base::Unknown, 0);
        let (mut step, mut remembered, mut depth) = (unknown, [unknown; 4], 0_usize);
        let instructions = Instructions::new(described.common.instructions)
            .chain(Instructions::new(described.entry.instructions))
            .take_while(|instruction| instruction.distance as usize <= pc - described.start);
        for instruction in instructions {
            match (instruction.opcode, instruction.first) {
                (UNDEFINED, RETURN_ADDRESS) => return unknown,
                (REMEMBER_STATE, _) => {
                    if let Some(slot) = remembered.get_mut(depth) {
                        *slot = step;
                    }
                    depth += 1;
                }
                (RESTORE_STATE, _) => {
                    depth = depth.wrapping_sub(1);
                    step = remembered.get(depth).copied().unwrap_or(unknown);
                }
                _ => step.apply(&instruction),
            }
        }
        step
    }

    fn apply(&mut self, instruction: &Instruction<'static>) {
        const SAME_VALUE: u8 = 0x08;
        const DEF_CFA: u8 = 0x0c;
        const DEF_CFA_REGISTER: u8 = 0x0d;
        const DEF_CFA_OFFSET: u8 = 0x0e;
        const DEF_CFA_EXPRESSION: u8 = 0x0f;
        const EXPRESSION: u8 = 0x10;
        const OFFSET_SIGNED: u8 = 0x11;
        let &Instruction {
            opcode,
            first,
            second,
            block,
            ..
        } = instruction;
        let base = match first {
            RSP => Base::Stack,
            RBP => Base::Frame,
            _ => Base::Unknown,
        };
        match (opcode, first) {
            (DEF_CFA, _) => (self.base, self.offset) = (base, second as isize),
            (DEF_CFA_REGISTER, _) => self.base = base,
            (DEF_CFA_OFFSET, _) => self.offset = first as isize,
            (DEF_CFA_EXPRESSION, _) => (self.base, self.expression) = (Base::Computed, block),
            (OFFSET | OFFSET_SIGNED | RESTORE | SAME_VALUE | EXPRESSION, RBP) => {
                self.saved_rbp = second as isize * DATA_ALIGNMENT;
                self.is_rbp_chained = opcode == EXPRESSION;
            }
            _ => {}
        }
    }

    /// Computes the expression, if it has only the operations that gcc's realigned frames, the
    /// procedure linkage table and common assembly use.
    #[cold]
    pub fn compute(
        &self,
        [pc, sp, bp]: [usize; 3],
        read: &mut dyn FnMut(usize) -> Option<usize>,
    ) -> Option<usize> {
        let (mut bytes, mut stack) = (ByteReader(self.expression), [0; 3]);
        while let Some(operation) = bytes.byte() {
            let [top, second, third] = stack;
            let mut plus_offset =
                |register: usize| Some(register.wrapping_add(bytes.leb128(true)? as usize));
            stack = match operation {
                0x06 => [read(top)?, second, third],          // deref
                0x1a => [second & top, third, 0],             // and
                0x22 => [second.wrapping_add(top), third, 0], // plus
                0x23 => [
                    top.wrapping_add(bytes.leb128(false)? as usize),
                    second,
                    third,
                ], // plus_uconst
                0x24 => [second.wrapping_shl(top as u32), third, 0], // shl
                0x2a => [usize::from(second >= top), third, 0], // ge
                0x30..0x50 => [usize::from(operation - 0x30), top, second], // lit
                0x76 => [plus_offset(bp)?, top, second],      // breg6
                0x77 => [plus_offset(sp)?, top, second],      // breg7
                0x80 => [plus_offset(pc)?, top, second],      // breg16
                _ => return None,
            };
        }
        Some(stack[0])
    }
}
