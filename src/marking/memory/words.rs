//! The words that stand for an instruction's accesses.

use anyhow::Result;

use crate::format::memory_stream::{
    COMPUTED, MAX_ACCESS_BYTES, PAYLOAD_SHIFT, SIZE_SHIFT, StreamEvent, UPDATES, WRITES,
};
use crate::format::memory_tag::Tag;
use crate::ir::{AccessKind, Builder, Instruction, MemoryAccess, Opcode, Span, Value};
use crate::marking::x86_64::{MAX_INLINE_BYTES, is_fixed_slot};

/// The size of the moves with which the back end copies and fills up to [`MAX_INLINE_BYTES`].
const MOVE_BYTES: u64 = 16;

/// Computes the words of `instruction` right before it, and counts its plain accesses in `tag`.
pub fn of<'m>(instruction: Instruction<'m>, tag: &mut Tag) -> Result<Vec<Value<'m>>> {
    let mut words = Words {
        builder: Builder::before(instruction),
        values: Vec::new(),
        tag,
    };
    for (address, size) in short_comparison(instruction).into_iter().flatten() {
        words.moves(AccessKind::Load, address, size)?;
    }
    let is_long_range = |it: MemoryAccess<'_>| {
        it.is_range() && it.fixed_size().is_none_or(|size| size > MAX_INLINE_BYTES)
    };
    match instruction.memory_accesses()[..] {
        [from, to] if is_long_range(from) && to.is_range() && to.kind() == AccessKind::Store => {
            for (from, to) in from.spans()?.into_iter().zip(to.spans()?) {
                words.event(StreamEvent::CopyRange, to)?;
                words.values.push(words.number_of(from.address)?);
            }
        }
        ref accesses => {
            for &access in accesses {
                for span in access.merged_spans()? {
                    words.span(access, span, is_long_range(access))?;
                }
            }
        }
    }
    Ok(words.values)
}

/// The two ranges that `instruction` reads, if it is a comparison that the back end may expand.
pub fn short_comparison(instruction: Instruction<'_>) -> Option<[(Value<'_>, u64); 2]> {
    let call = instruction.as_call()?;
    call.called_function()
        .filter(|it| it.has_name("memcmp") || it.has_name("bcmp"))?;
    let [left, right, size] = Vec::from_iter(call.arguments())[..] else {
        return None;
    };
    let size = size.as_u64().filter(|&size| size <= MAX_INLINE_BYTES)?;
    let are_pointers = [left, right]
        .iter()
        .all(|it| it.ty().address_space() == Some(0));
    are_pointers.then_some([(left, size), (right, size)])
}

struct Words<'a, 'm> {
    builder: Builder<'m>,
    values: Vec<Value<'m>>,
    tag: &'a mut Tag,
}

impl<'m> Words<'_, 'm> {
    fn span(
        &mut self,
        access: MemoryAccess<'m>,
        span: Span<'m>,
        is_long_range: bool,
    ) -> Result<()> {
        let writes = access.kind() != AccessKind::Load;
        match (span.size.as_u64(), writes) {
            (_, false) if is_long_range => self.event(StreamEvent::ReadRange, span),
            (_, true) if is_long_range => self.event(StreamEvent::WriteRange, span),
            (Some(size), _) if access.is_range() => self.moves(access.kind(), span.address, size),
            (Some(size @ 1..=MAX_ACCESS_BYTES), _) => {
                self.plain(access.kind(), span.address, 0, size)
            }
            (_, false) => self.event(StreamEvent::ReadLanes, span),
            (_, true) => self.event(StreamEvent::WriteLanes, span),
        }
    }

    /// The plain accesses with which the back end goes through `size` bytes.
    fn moves(&mut self, kind: AccessKind, address: Value<'m>, size: u64) -> Result<()> {
        let mut offsets = (0..size).step_by(MOVE_BYTES as usize);
        offsets.try_for_each(|at| self.plain(kind, address, at, MOVE_BYTES.min(size - at)))
    }

    fn plain(
        &mut self,
        kind: AccessKind,
        address: Value<'m>,
        offset: u64,
        size: u64,
    ) -> Result<()> {
        let (kind, loads, stores) = match kind {
            AccessKind::Load => (0, 1, 0),
            AccessKind::Store => (WRITES, 0, 1),
            AccessKind::Update => (WRITES | UPDATES, 1, 1),
        };
        self.tag.loads += loads;
        self.tag.stores += stores;
        self.tag.bytes += (loads + stores) * size as u16;
        let computed = if is_fixed(address) { 0 } else { COMPUTED };
        self.address(
            address,
            offset << PAYLOAD_SHIFT | computed | (size - 1) << SIZE_SHIFT | kind,
        )
    }

    fn event(&mut self, event: StreamEvent, span: Span<'m>) -> Result<()> {
        self.address(span.address, event.word(0))?;
        self.values.push(span.size);
        Ok(())
    }

    fn address(&mut self, address: Value<'m>, addend: u64) -> Result<()> {
        self.values
            .push(with_payload(self.builder, address, addend)?);
        Ok(())
    }

    fn number_of(&self, address: Value<'m>) -> Result<Value<'m>> {
        (self.builder).cast(
            Opcode::PtrToInt,
            address,
            self.builder.module().int_type(64),
        )
    }
}

/// The word whose payload is `address`, plus `addend`.
pub fn with_payload<'m>(
    builder: Builder<'m>,
    address: Value<'m>,
    addend: u64,
) -> Result<Value<'m>> {
    let number = builder.cast(Opcode::PtrToInt, address, builder.module().int_type(64))?;
    with_number(builder, number, addend)
}

/// The same for a `number` of 64 bits.
pub fn with_number<'m>(builder: Builder<'m>, number: Value<'m>, addend: u64) -> Result<Value<'m>> {
    let module = builder.module();
    let shifted = builder.binary(
        Opcode::Shl,
        number,
        module.const_int(64, PAYLOAD_SHIFT.into()),
    )?;
    builder.binary(Opcode::Add, shifted, module.const_int(64, addend))
}

/// Whether `address` is a constant distance from a global, a thread's variable or the frame.
fn is_fixed(mut address: Value<'_>) -> bool {
    while let Some(instruction) = address.as_instruction() {
        let is_offset = instruction.opcode() == Opcode::GetElementPtr
            && instruction.operands().skip(1).all(Value::is_constant);
        match instruction.operand(0).filter(|_| is_offset) {
            Some(base) => address = base,
            None => {
                let callee = instruction.as_call().map(|call| call.callee());
                return is_fixed_slot(instruction)
                    || callee.is_some_and(|it| it.name_starts_with("llvm.threadlocal.address"));
            }
        }
    }
    address.is_constant()
}
