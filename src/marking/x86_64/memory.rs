//! Markers that write to the thread's stream, as the recorded accesses do. `runtime/memory.rs`
//! gives each thread its place in that stream.

use std::mem::offset_of;

use anyhow::{Context, Result};

use super::asm::Asm;
use super::kind::{Kind, RoiCode, Spot, Writer};
use crate::format::frame_notes::{NotedRegion, Protocol};
use crate::format::ids::RegionId;
use crate::format::memory_stream::{Cursor, Ring, StreamEvent, region_check};
use crate::ir::{Builder, Function, Opcode, ThreadLocal, Value, Visibility};
use crate::marking::support::{Piece, Runtime, SharedSection};

pub const KIND: Kind = Kind {
    protocol: Protocol::Memory,
    roi: Some(RoiCode {
        start: "mov $15,%r11d\ncall __pimcc1_memory_event",
        end: "mov $19,%r11d\ncall __pimcc1_memory_event",
    }),
    writer: Some(|_, runtime| {
        Box::new(Regions {
            has_dynamic_tls: runtime.has_dynamic_tls(),
        })
    }),
    needs_support: true,
};

const _: () = assert!(StreamEvent::RoiStart.word(0) == 15 && StreamEvent::RoiEnd.word(0) == 19);

/// A thread's pointer to its [`Cursor`], or null at first.
const CURSOR: &str = "__pimcc1_memory_cursor";

struct Regions {
    has_dynamic_tls: bool,
}

impl<'m> Writer<'m> for Regions {
    fn mark(
        &mut self,
        asm: &mut Asm<'m>,
        _: &Spot<'m>,
        region: NotedRegion,
        ends: bool,
    ) -> Result<()> {
        let RegionId { function, block } = region.id;
        let words = match ends {
            true => vec![StreamEvent::RegionEnd.word(region_check(function.0, block))],
            false => vec![StreamEvent::RegionStart.word(block), function.0],
        };
        let builder = asm.builder;
        asm.flush()?;
        let room = Stream::in_module(builder, self.has_dynamic_tls)?.reserve(
            builder,
            words.len(),
            false,
        )?;
        (words.into_iter().enumerate()).try_for_each(|(index, word)| {
            room.write(builder, index, builder.module().const_int(64, word))
        })
    }
}

/// Writes the code that appends to the running thread's stream.
#[derive(Clone, Copy)]
pub struct Stream<'m> {
    /// [`CURSOR`], in code that may be loaded late. LLVM then finds its address.
    dynamic_cursor: Option<Value<'m>>,
}

/// Reserved words.
#[derive(Clone, Copy)]
pub struct Room<'m> {
    cursor: Value<'m>,
    first: Value<'m>,
}

impl<'m> Stream<'m> {
    pub fn new(function: Function<'m>, runtime: &mut Runtime) -> Result<Self> {
        runtime.include(Piece::Memory);
        runtime.define_shared(CURSOR, SharedSection::ThreadZeros, ".zero 8");
        // Any segment may call the support, which would overwrite what lies below the stack pointer.
        function.attributes().insert("noredzone")?;
        let entry = function.entry().context("a function has no body")?;
        Self::in_module(Builder::at_end(entry), runtime.has_dynamic_tls())
    }

    fn in_module(builder: Builder<'m>, has_dynamic_tls: bool) -> Result<Self> {
        let (module, mut dynamic_cursor) = (builder.module(), None);
        if has_dynamic_tls {
            let cursor = module.declare_global_variable(CURSOR, module.pointer_type())?;
            cursor.set_thread_local(ThreadLocal::GeneralDynamic);
            cursor.set_visibility(Visibility::Hidden);
            dynamic_cursor = Some(cursor.as_value());
        }
        Ok(Self { dynamic_cursor })
    }

    /// Reserves `words` before any is written, so that a signal handler's words come after them.
    pub fn reserve(
        self,
        builder: Builder<'m>,
        words: usize,
        follows_call: bool,
    ) -> Result<Room<'m>> {
        let mut asm = Asm::new(builder);
        let (find, variable) = match self.dynamic_cursor {
            Some(cursor) => {
                asm.input("r", cursor);
                (String::new(), "($2)")
            }
            None => (format!("mov {CURSOR}@gottpoff(%rip),$0\n"), "%fs:($0)"),
        };
        asm.line(format_args!(
            "1: {find}mov {variable},%r11\ntest %r11,%r11\njz 2f\n\
             mov (%r11),${{0:k}}\ncmp {}(%r11),${{0:k}}\njb 3f\n\
             2: call __pimcc1_memory_refill\n{find}mov %r11,{variable}\njmp 1b\n\
             3: addl $${},(%r11)\nadd %r11,$0",
            offset_of!(Cursor, limit),
            8 * words
        ));
        if follows_call {
            asm.line(format_args!(
                "movl $$0,{}(%r11)",
                offset_of!(Cursor, is_outside)
            ));
        }
        let places = [asm.output("=&r", 64), asm.output("=&{r11}", 64)];
        asm.clobber_flags();
        let outputs = asm.flush()?;
        let [first, cursor] = places.map(|place| {
            let number = outputs.get(place)?.context("a reservation has no result")?;
            builder.cast(Opcode::IntToPtr, number, builder.module().pointer_type())
        });
        Ok(Room {
            cursor: cursor?,
            first: first?,
        })
    }

    /// Writes `event`, and tells pimtool how far the thread is.
    pub fn announce(builder: Builder<'m>, event: StreamEvent) -> Result<()> {
        let mut asm = Asm::new(builder);
        asm.line(format_args!(
            "mov $${},%r11d\ncall __pimcc1_memory_event",
            event.word(0)
        ));
        asm.clobber("={r11w}");
        asm.clobber_flags();
        asm.flush().map(drop)
    }
}

impl<'m> Room<'m> {
    pub fn write(self, builder: Builder<'m>, index: usize, word: Value<'m>) -> Result<()> {
        store(
            builder,
            word,
            self.first,
            offset_of!(Ring, words) + 8 * index,
        )
    }

    /// Notes that the thread is about to call a function that may not be marked.
    pub fn note_call(self, builder: Builder<'m>) -> Result<()> {
        let one = builder.module().const_int(32, 1);
        store(builder, one, self.cursor, offset_of!(Cursor, is_outside))
    }
}

fn store<'m>(builder: Builder<'m>, value: Value<'m>, base: Value<'m>, offset: usize) -> Result<()> {
    let module = builder.module();
    let place = builder.gep(
        module.int_type(8),
        base,
        &[module.const_int(64, offset as u64)],
    )?;
    builder.store(value, place)?.set_volatile(true)
}
