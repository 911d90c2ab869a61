//! Inserts code that computes, at run time, which bytes an access touches.

use anyhow::{Context as _, Result};

use super::shape::{Lanes, Layout, MemoryAccess, Shape};
use crate::ir::{Builder, IntPredicate, Opcode, Value};

/// The most rows that an AMX tile can have.
const TILE_ROWS: u64 = 16;

/// Consecutive bytes that an access touches, as values of the running program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span<'m> {
    /// The first byte, as a plain `ptr`. For `__seg_fs` and `__seg_gs`, it is the segment offset.
    pub address: Value<'m>,
    /// The number of bytes, as an `i64`. It is 0 for a lane that the mask switches off, and the
    /// address then means nothing.
    pub size: Value<'m>,
}

impl<'m> MemoryAccess<'m> {
    /// Exactly the bytes that the access touches: one span, or one for each lane of a masked,
    /// gathered or scattered vector. The code that computes them goes right before the instruction.
    /// A plain load or store needs none.
    pub fn spans(self) -> Result<Vec<Span<'m>>> {
        let code = Code(Builder::before(self.instruction));
        let address = self.address;
        let one = |address, size| Ok(vec![code.span(address, size)?]);
        match self.shape {
            Shape::Fixed(size) => one(address, code.number(size)),
            Shape::Offset(offset, size) => one(code.advance(address, offset)?, code.number(size)),
            Shape::Range { count, element } => one(address, code.times(count, element)?),
            Shape::Lanes(lanes) => code.lanes(address, lanes),
            Shape::Tile {
                rows,
                row_size,
                stride,
            } => code.tile(address, rows, row_size, stride),
        }
    }

    /// As [`spans`](Self::spans), but a masked vector whose lanes lie side by side gives one span,
    /// from the first lane that is on to the last. That is how a cache sees it.
    pub fn merged_spans(self) -> Result<Vec<Span<'m>>> {
        match self.shape {
            Shape::Lanes(lanes) if matches!(lanes.layout, Layout::Consecutive) => {
                let code = Code(Builder::before(self.instruction));
                Ok(vec![code.first_to_last(self.address, lanes)?])
            }
            _ => self.spans(),
        }
    }
}

/// Inserts arithmetic on addresses and sizes before one instruction.
#[derive(Clone, Copy)]
struct Code<'m>(Builder<'m>);

impl<'m> Code<'m> {
    fn number(self, value: u64) -> Value<'m> {
        self.0.module().const_int(64, value)
    }

    fn widen(self, value: Value<'m>) -> Result<Value<'m>> {
        self.0.resize(value, 64)
    }

    fn times(self, count: Value<'m>, factor: u64) -> Result<Value<'m>> {
        match factor {
            1 => self.widen(count),
            _ => (self.0).binary(Opcode::Mul, self.widen(count)?, self.number(factor)),
        }
    }

    fn advance(self, address: Value<'m>, bytes: Value<'m>) -> Result<Value<'m>> {
        self.0.gep(self.0.module().int_type(8), address, &[bytes])
    }

    fn span(self, mut address: Value<'m>, size: Value<'m>) -> Result<Span<'m>> {
        let plain = self.0.module().pointer_type();
        if address.ty() != plain {
            address = self.0.cast(Opcode::AddrSpaceCast, address, plain)?;
        }
        Ok(Span { address, size })
    }

    /// An integer with one bit for each lane, set if the lane is on.
    fn switches(self, lanes: Lanes<'m>) -> Result<Value<'m>> {
        let (builder, module) = (self.0, self.0.module());
        let mut mask = lanes.mask;
        if let Some(count) = mask.ty().element_count() {
            let bits = (mask.ty().scalar().scalar_width()).context("a mask must hold numbers")?;
            if bits > 1 {
                let integers = module.vector_type(module.int_type(bits), count as u32)?;
                mask = builder.cast(Opcode::BitCast, mask, integers)?;
                mask = builder.icmp(IntPredicate::Slt, mask, integers.zero()?)?;
            }
            mask = builder.cast(Opcode::BitCast, mask, module.int_type(count as u32))?;
        }
        builder.resize(mask, lanes.count as u32)
    }

    /// Calls `llvm.ctpop`, `llvm.cttz` or `llvm.ctlz`, and gives the count as an `i64`.
    fn count_bits(self, intrinsic: &str, bits: Value<'m>) -> Result<Value<'m>> {
        let zero_is_poison = self.0.module().const_int(1, 0);
        let arguments = &[bits, zero_is_poison][..if intrinsic == "ctpop" { 1 } else { 2 }];
        let name = format!("llvm.{intrinsic}.{}", bits.ty());
        self.widen(self.0.call_named(name, bits.ty(), arguments)?.into())
    }

    fn lanes(self, address: Value<'m>, lanes: Lanes<'m>) -> Result<Vec<Span<'m>>> {
        let (builder, switches) = (self.0, self.switches(lanes)?);
        if matches!(lanes.layout, Layout::Packed) {
            let size = self.times(self.count_bits("ctpop", switches)?, lanes.size)?;
            return Ok(vec![self.span(address, size)?]);
        }
        let lane = |lane: u64| {
            let start = match lanes.layout {
                Layout::Pointers => builder.extract_element(address, self.number(lane))?,
                Layout::Indexed { indices, scale } => {
                    let module = builder.module();
                    let step = module.array_type(module.int_type(8), scale)?;
                    let index = builder.extract_element(indices, self.number(lane))?;
                    builder.gep(step, address, &[index])?
                }
                _ => self.advance(address, self.number(lane * lanes.size))?,
            };
            let shifted = builder.binary(Opcode::LShr, switches, switches.ty().const_int(lane)?)?;
            let is_on = builder.resize(shifted, 1)?;
            // The pointer of a lane that is off may be poison, which a hook must not be given.
            let start = builder.select(is_on, start, start.ty().zero()?)?;
            self.span(start, self.times(is_on, lanes.size)?)
        };
        (0..lanes.count).map(lane).collect()
    }

    fn first_to_last(self, address: Value<'m>, lanes: Lanes<'m>) -> Result<Span<'m>> {
        let (builder, switches) = (self.0, self.switches(lanes)?);
        let first = self.count_bits("cttz", switches)?;
        let off = builder.binary(Opcode::Add, first, self.count_bits("ctlz", switches)?)?;
        // With no lane on, both counts are the number of lanes, so the difference must stop at 0.
        let all = self.number(lanes.count);
        let covered = builder.call_named("llvm.usub.sat.i64", all.ty(), &[all, off])?;
        self.span(
            self.advance(address, self.times(first, lanes.size)?)?,
            self.times(covered.into(), lanes.size)?,
        )
    }

    fn tile(
        self,
        address: Value<'m>,
        rows: Value<'m>,
        row_size: Value<'m>,
        stride: Value<'m>,
    ) -> Result<Vec<Span<'m>>> {
        let (rows, row_size) = (self.widen(rows)?, self.widen(row_size)?);
        let row = |row: u64| {
            let exists = self.0.icmp(IntPredicate::Ult, self.number(row), rows)?;
            self.span(
                self.advance(address, self.times(stride, row)?)?,
                self.0.select(exists, row_size, self.number(0))?,
            )
        };
        (0..TILE_ROWS).map(row).collect()
    }
}
