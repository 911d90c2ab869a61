//! Stands in for `_Unwind_Find_FDE`, to make up for the time that markers add to a throw.
//!
//! libgcc's unwinder looks up and interprets each frame's unwind entry twice, and notes make an
//! entry longer. For the marked frames of this program, the lookup is remembered, and an entry with
//! many notes is replaced by a copy without them. Other frames go to the real function.

use core::arch::naked_asm;
use core::ptr;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use crate::unwinding::call_frame::{self, ByteReader, Instructions, RESTORE};
use crate::unwinding::images::{Described, LoadedFile, PC_RELATIVE, Record};
use crate::unwinding::layout::{self, REGISTER, Stored};
use crate::unwinding::table::AddressTable;

/// An entry with more notes than this is copied. Remembering the lookup saves about as much time as
/// this many notes cost.
const NOTES_TO_KEEP: usize = 6;

/// The bases of text and data, which x86-64 does not use, and the function's address.
type Bases = [usize; 3];
type Find = extern "C" fn(usize, &mut Bases) -> usize;

/// For each address: its entry and its function's address, or `None` if the real function must be
/// asked.
static ANSWERS: AddressTable<Option<(Record, usize)>> = AddressTable::new();

#[unsafe(naked)]
#[unsafe(no_mangle)]
extern "C" fn __pimcc2_find_entry() {
    naked_asm!("mov rdx, r11", "jmp {}", sym find_entry)
}

extern "C" fn find_entry(pc: usize, bases: &mut Bases, real: Option<Find>) -> usize {
    let is_new = match (ANSWERS.find(pc, |_| true), real) {
        (Some(&Some((record, start))), _) => {
            *bases = [0, 0, start];
            return record.0;
        }
        (Some(None), Some(real)) => return real(pc, bases),
        (known, _) => known.is_none(),
    };
    look_up(pc, bases, real, is_new)
}

#[cold]
#[inline(never)]
fn look_up(pc: usize, bases: &mut Bases, real: Option<Find>, is_new: bool) -> usize {
    // An unwinder that only `dlopen` has loaded is out of the stand-in's reach.
    let search = |bases: &mut Bases| {
        let record = LoadedFile::around(pc)?.search(pc)?;
        *bases = [0, 0, record.describe(pc)?.start];
        Some(record.0)
    };
    let found = match real {
        Some(real) => real(pc, bases),
        None => search(bases).unwrap_or(0),
    };
    if is_new {
        let is_own = found != 0 && LoadedFile::own().is_some_and(|own| own.extent.contains(&pc));
        ANSWERS.insert(pc, is_own.then(|| answer(Record(found), pc)).flatten());
    }
    found
}

fn answer(record: Record, pc: usize) -> Option<(Record, usize)> {
    let described = record.describe(pc)?;
    let notes = layout::notes(described.entry.instructions);
    let (mut function, mut open, mut count) = (None, 0, 0);
    for (_, note) in notes.take_while(|&(distance, _)| distance as usize <= pc - described.start) {
        match note {
            Stored::Function { .. } => function = Some(count),
            Stored::Open(_) => open = count,
            _ => {}
        }
        count += 1;
    }
    // The support may read the copy too, so the copy keeps the two notes that hold at `pc`.
    let kept = [function?, open];
    let copy = (count > NOTES_TO_KEEP).then(|| shortened(record, &described, pc, kept));
    Some((copy.flatten().unwrap_or(record), described.start))
}

/// A copy of the entry that is right at `pc` alone, and has only the notes in the places `kept`.
fn shortened(record: Record, described: &Described, pc: usize, kept: [usize; 2]) -> Option<Record> {
    let Described { entry, common, .. } = described;
    let mut copy = [0_u8; 256];
    let head = entry.instructions.as_ptr().addr() - record.0;
    // SAFETY: those bytes are the start of the entry.
    copy.get_mut(..head)?
        .copy_from_slice(unsafe { &*ptr::slice_from_raw_parts(record.0 as *const u8, head) });
    let (mut instructions, mut length, mut note) = (Instructions::new(entry.instructions), head, 0);
    loop {
        let ByteReader(before) = instructions.rest;
        let Some(instruction) = instructions
            .next()
            .filter(|it| it.distance as usize <= pc - described.start)
        else {
            break;
        };
        // These bytes include the advance before the instruction. If it is dropped, later rules
        // hold at an earlier address, which changes nothing at `pc`.
        let bytes = before.get(..before.len() - instructions.rest.0.len())?;
        let is_note = instruction.first == u64::from(REGISTER)
            && [RESTORE, call_frame::OFFSET, call_frame::VAL_EXPRESSION]
                .contains(&instruction.opcode);
        if !is_note || kept.contains(&note) {
            copy.get_mut(length..length + bytes.len())?
                .copy_from_slice(bytes);
            length += bytes.len();
        }
        note += usize::from(is_note && instruction.opcode == RESTORE);
    }

    let copy = copy.get_mut(..length.next_multiple_of(4))?;
    let place = room_near_the_table(copy.len())?;
    let moved = place.addr().checked_sub(record.0)? as u64;
    add_to_field(
        copy,
        0,
        0x0b,
        (copy.len() as u64).wrapping_sub(entry_size(record, described)),
    )?;
    add_to_field(copy, 4, 0x0b, moved)?;
    let table = common
        .table_encoding
        .map(|encoding| (head - entry.augmentation.len(), encoding));
    for (at, encoding) in table.into_iter().chain([(8, common.pointer_encoding)]) {
        // A stored zero is a null pointer wherever it is.
        if encoding & PC_RELATIVE != 0 && ByteReader(copy.get(at..)?).pointer(encoding)? != 0 {
            add_to_field(copy, at, encoding, moved.wrapping_neg())?;
        }
    }
    // SAFETY: the place is new and has that size.
    unsafe { place.copy_from_nonoverlapping(copy.as_ptr(), copy.len()) };
    Some(Record(place.expose_provenance()))
}

fn entry_size(record: Record, described: &Described) -> u64 {
    (described.entry.instructions.as_ptr_range().end.addr() - record.0) as u64
}

/// Fails if the sum does not fit.
fn add_to_field(entry: &mut [u8], at: usize, encoding: u8, amount: u64) -> Option<()> {
    let field = entry.get_mut(at..at + call_frame::pointer_size(encoding) as usize)?;
    let sum = ByteReader(field).pointer(encoding)?.wrapping_add(amount);
    field
        .iter_mut()
        .zip(sum.to_le_bytes())
        .for_each(|(slot, byte)| *slot = byte);
    (ByteReader(field).pointer(encoding)? == sum).then_some(())
}

/// Room for a copy. It is static, since an entry refers to others by 32-bit distances. When it is
/// used up, no more entries are copied.
fn room_near_the_table(size: usize) -> Option<*mut u8> {
    const ROOM: usize = 64 << 10;
    static mut COPIES: [u32; ROOM / 4] = [0; _];
    static USED: AtomicUsize = AtomicUsize::new(0);
    let start = USED.fetch_add(size, Relaxed);
    (start + size <= ROOM).then(|| (&raw mut COPIES).cast::<u8>().wrapping_add(start))
}
