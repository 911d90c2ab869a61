//! Which instructions, intrinsics and library calls access memory.

use super::shape::AccessKind::{self, Load, Store, Update};
use super::shape::{Lanes, Layout, MemoryAccess, Shape};
use crate::ir::{Call, Instruction, Opcode, TypeKind, Value};

/// The kind, address and shape of each access of one instruction.
type Found<'m> = Vec<(AccessKind, Value<'m>, Shape<'m>)>;

/// The size of a `va_list` on x86-64.
const VA_LIST_SIZE: u64 = 24;

impl<'m> Instruction<'m> {
    /// The memory that the instruction reads and writes, with the reads first. Most instructions
    /// give nothing, and a copy gives two.
    ///
    /// This covers loads, stores and atomics; `memcpy`, `memmove` and `memset`, as intrinsics or as
    /// calls of the C library; masked, gathered and scattered vectors; x86's intrinsics; and
    /// arguments that are copied `byval`. It leaves out what other callees and inline assembly do,
    /// prefetches, and intrinsics whose size only the processor knows, such as `xsave`.
    pub fn memory_accesses(self) -> Vec<MemoryAccess<'m>> {
        let found = match self.as_call() {
            Some(call) => of_call(call),
            None => of_plain(self),
        };
        let access = |(kind, address, shape)| MemoryAccess {
            instruction: self,
            kind,
            address,
            shape,
        };
        (found.into_iter().flatten())
            .filter(|(_, address, _)| address.ty().scalar().kind() == TypeKind::Pointer)
            .map(access)
            .collect()
    }
}

fn of_plain(instruction: Instruction<'_>) -> Option<Found<'_>> {
    let (kind, data) = match instruction.opcode() {
        Opcode::Load => (Load, instruction.as_value()),
        Opcode::Store => (Store, instruction.operand(0)?),
        Opcode::AtomicRMW | Opcode::AtomicCmpXchg => (Update, instruction.operand(1)?),
        _ => return None,
    };
    Some(vec![(kind, instruction.accessed_address()?, whole(data)?)])
}

fn of_call(call: Call<'_>) -> Option<Found<'_>> {
    let callee = call
        .called_function()
        .filter(|callee| callee.is_declaration());
    let name = callee.map(|it| it.display_name()).unwrap_or_default();
    if let Some(name) = name.strip_prefix("llvm.x86.") {
        return of_x86_intrinsic(name, call);
    }
    if let Some(name) = name.strip_prefix("llvm.") {
        return of_intrinsic(name, call);
    }
    match name.as_str() {
        "memcpy" | "memmove" | "mempcpy" | "__memcpy_chk" | "__memmove_chk" | "__mempcpy_chk" => {
            copy(call)
        }
        "memset" | "__memset_chk" => fill(call, 1),
        _ => Some(copied_arguments(call)),
    }
}

fn copied_arguments(call: Call<'_>) -> Found<'_> {
    let copied = |(index, argument)| {
        let ty = call.argument_attributes(index)?.get_type("byval")?;
        Some((Load, argument, Shape::Fixed(ty.size()?)))
    };
    call.arguments().enumerate().filter_map(copied).collect()
}

fn of_intrinsic<'m>(name: &str, call: Call<'m>) -> Option<Found<'m>> {
    let is = |prefix: &str| name.starts_with(prefix);
    let at = |index| call.arguments().nth(index);
    let result = call.as_value();
    let is_x86_64 = || call.module().triple().starts_with("x86_64");
    let one = match name
        .strip_prefix("masked.")
        .and_then(|it| it.split('.').next())
    {
        Some("load") => (Load, at(0)?, lanes(result, at(1)?, Layout::Consecutive)?),
        Some("store") => (Store, at(1)?, lanes(at(0)?, at(2)?, Layout::Consecutive)?),
        Some("gather") => (Load, at(0)?, lanes(result, at(1)?, Layout::Pointers)?),
        Some("scatter") => (Store, at(1)?, lanes(at(0)?, at(2)?, Layout::Pointers)?),
        Some("expandload") => (Load, at(0)?, lanes(result, at(1)?, Layout::Packed)?),
        Some("compressstore") => (Store, at(1)?, lanes(at(0)?, at(2)?, Layout::Packed)?),
        _ if is("memcpy.") || is("memmove.") => return copy(call),
        _ if is("memset.") => return fill(call, 1),
        _ if is("experimental.memset.pattern.") => return fill(call, at(1)?.ty().size()?),
        _ if is("load.relative.") => (Load, at(0)?, Shape::Offset(at(1)?, 4)),
        _ if is("va_start") && is_x86_64() => (Store, at(0)?, Shape::Fixed(VA_LIST_SIZE)),
        _ if is("va_copy") && is_x86_64() => return transfer(call, Shape::Fixed(VA_LIST_SIZE)),
        _ => return None,
    };
    Some(vec![one])
}

fn of_x86_intrinsic<'m>(name: &str, call: Call<'m>) -> Option<Found<'m>> {
    let is = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
    let at = |index| call.arguments().nth(index);
    let result = call.as_value();
    let indexed = || {
        let (indices, scale) = (at(2)?, at(4)?.as_u64()?);
        Some(Layout::Indexed { indices, scale })
    };
    let tile = || {
        Some(Shape::Tile {
            rows: at(0)?,
            row_size: at(1)?,
            stride: at(3)?,
        })
    };
    let one = if is(&["avx2.gather.", "avx512.gather", "avx512.mask.gather"]) {
        (Load, at(1)?, lanes(result, at(3)?, indexed()?)?)
    } else if is(&["avx512.scatter", "avx512.mask.scatter"]) {
        (Store, at(0)?, lanes(at(3)?, at(1)?, indexed()?)?)
    } else if is(&["avx.maskload.", "avx2.maskload."]) {
        (Load, at(0)?, lanes(result, at(1)?, Layout::Consecutive)?)
    } else if is(&["avx.maskstore.", "avx2.maskstore."]) {
        (Store, at(0)?, lanes(at(2)?, at(1)?, Layout::Consecutive)?)
    } else if is(&["sse2.maskmov.dqu"]) {
        (Store, at(2)?, lanes(at(0)?, at(1)?, Layout::Consecutive)?)
    } else if is(&["avx512.mask.pmov"]) {
        (Store, at(0)?, narrowed_lanes(name, at(1)?, at(2)?)?)
    } else if is(&[
        "sse3.ldu.",
        "avx.ldu.",
        "movrs",
        "avx10.vmovrs",
        "vcvtnee",
        "vcvtneo",
    ]) {
        (Load, at(0)?, whole(result)?)
    } else if is(&["directstore", "mmx.movnt.dq"]) {
        (Store, at(0)?, whole(at(1)?)?)
    } else if is(&["cmpccxadd", "aadd", "aand", "aor", "axor"]) {
        (Update, at(0)?, whole(at(1)?)?)
    } else if is(&["movdir64b", "enqcmd"]) {
        return transfer(call, Shape::Fixed(64));
    } else if is(&["tileloadd"]) {
        (Load, at(2)?, tile()?)
    } else if is(&["tilestored"]) {
        (Store, at(2)?, tile()?)
    } else {
        let (_, kind, size) = X86_FIXED.iter().find(|(prefix, ..)| is(&[prefix]))?;
        (*kind, at(0)?, Shape::Fixed(*size))
    };
    Some(vec![one])
}

/// x86's intrinsics that access a fixed number of bytes at their first argument.
const X86_FIXED: [(&str, AccessKind, u64); 7] = [
    ("fxrstor", Load, 512),
    ("fxsave", Store, 512),
    ("ldtilecfg", Load, 64),
    ("sse.ldmxcsr", Load, 4),
    ("sse.stmxcsr", Store, 4),
    ("sttilecfg", Store, 64),
    ("vbcstne", Load, 2),
];

fn whole<'m>(data: Value<'_>) -> Option<Shape<'m>> {
    data.ty().store_size().map(Shape::Fixed)
}

/// A read at the call's second argument, and a write at its first.
fn transfer<'m>(call: Call<'m>, shape: Shape<'m>) -> Option<Found<'m>> {
    let mut arguments = call.arguments();
    let (to, from) = (arguments.next()?, arguments.next()?);
    Some(vec![(Load, from, shape), (Store, to, shape)])
}

/// A range whose number of elements is the call's third argument. Each has `element` bytes.
fn range(call: Call<'_>, element: u64) -> Option<Shape<'_>> {
    let count = call.arguments().nth(2)?;
    (count.ty().int_width()).map(|_| Shape::Range { count, element })
}

fn copy(call: Call<'_>) -> Option<Found<'_>> {
    transfer(call, range(call, 1)?)
}

fn fill(call: Call<'_>, element: u64) -> Option<Found<'_>> {
    Some(vec![(
        Store,
        call.arguments().next()?,
        range(call, element)?,
    )])
}

fn lanes<'m>(data: Value<'m>, mask: Value<'m>, layout: Layout<'m>) -> Option<Shape<'m>> {
    let mut count = data.ty().lane_count()?;
    // If the data and the indices differ in length, x86 ignores the longer one's upper half.
    if let Layout::Indexed { indices, .. } = layout {
        count = count.min(indices.ty().lane_count()?);
    }
    Some(Shape::Lanes(Lanes {
        count,
        size: data.ty().scalar().store_size()?,
        mask,
        layout,
    }))
}

/// The lanes of a truncating store. In `pmov.qb.mem.512`, the `b` says that each becomes a byte.
fn narrowed_lanes<'m>(name: &str, data: Value<'m>, mask: Value<'m>) -> Option<Shape<'m>> {
    let size = match name.split_once(".mem.")?.0.chars().next_back()? {
        'b' => 1,
        'w' => 2,
        _ => 4,
    };
    Some(Shape::Lanes(Lanes {
        count: data.ty().lane_count()?,
        size,
        mask,
        layout: Layout::Consecutive,
    }))
}
