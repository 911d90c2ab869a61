//! Markers that count starts, with one plain increment each. `runtime/counters.cc` gives every
//! thread its own counters.

use anyhow::{Context, Result};

use super::asm::Asm;
use super::kind::{Kind, MarkedFunction, Spot, Writer};
use crate::format::counts;
use crate::format::frame_notes::{Note, Protocol, Region};
use crate::format::ids::RegionId;
use crate::ir::Value;
use crate::marking::support::{Piece, Runtime};

pub const KIND: Kind = Kind {
    protocol: Protocol::Silent,
    roi: None,
    writer: Some(|subject, runtime| Box::new(Counters::new(subject, runtime))),
    needs_support: true,
};

/// The base register points this far into the counters, so that 32 of them need a one-byte offset.
const BIAS: i64 = 128;

struct Counters<'m> {
    numbers: Vec<u64>,
    /// The place in the program's table that stands for the base register.
    place: String,
    base: Option<Value<'m>>,
}

impl<'m> Counters<'m> {
    fn new(subject: &MarkedFunction<'m>, runtime: &mut Runtime) -> Self {
        let label = format!(".Lpimcc_regions.{}", subject.id);
        let entry = counts::table_entry(subject.id, &subject.numbers);
        let bytes: Vec<u8> = entry.iter().flat_map(|word| word.to_le_bytes()).collect();
        runtime.include(Piece::Counters);
        runtime.add_data(counts::TABLE_SECTION, "a", Some(&label), &bytes);
        Self {
            place: format!(
                "{label}+{}+{BIAS}",
                8 * (entry.len() - subject.numbers.len())
            ),
            numbers: subject.numbers.clone(),
            base: None,
        }
    }

    /// The support saves every register, and the call steps over the red zone.
    fn find_base(&self, asm: &mut Asm<'m>) -> Result<Option<Value<'m>>> {
        asm.note(&Note::MarkerCode);
        asm.line(format_args!(
            "mov __pimcc1_counter_offset@gottpoff(%rip),%r11\ncmpq $$0,%fs:(%r11)\njne 1f\n\
             lea -128(%rsp),%rsp\ncall __pimcc1_attach_counters\nlea 128(%rsp),%rsp\n\
             1: lea {}(%rip),$0\nadd %fs:(%r11),$0",
            self.place
        ));
        let base = asm.output("=r", 64);
        asm.clobber("={r11w}");
        asm.clobber_flags();
        asm.flush()?.get(base)
    }
}

impl<'m> Writer<'m> for Counters<'m> {
    fn mark(&mut self, asm: &mut Asm<'m>, _: &Spot<'m>, region: Region, ends: bool) -> Result<()> {
        if ends || region.id == RegionId::MAIN {
            return Ok(());
        }
        if self.base.is_none() {
            self.base = self.find_base(asm)?;
        }
        let index = self
            .numbers
            .partition_point(|&number| number < region.id.block);
        asm.line(format_args!("incq {}($0)", 8 * index as i64 - BIAS));
        asm.input("r", self.base.context("a function has no counters")?);
        asm.clobber_flags();
        Ok(())
    }
}
