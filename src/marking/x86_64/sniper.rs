//! Sniper's marker: `xchg %bx,%bx`, with a command in rax and two arguments in rbx and rcx. The
//! simulator replies in rax, so every marker loads it anew.

use anyhow::Result;

use super::asm::Asm;
use super::kind::{Kind, MarkedFunction, RoiCode, Spot, Writer};
use super::stack::may_reserve_rbx;
use crate::format::decisions::Side;
use crate::format::frame_notes::{Protocol, Region};
use crate::ir::{Builder, Instruction, Opcode, Value};

pub const LEAN: Kind = Kind {
    protocol: Protocol::Sniper,
    roi: Some(RoiCode {
        start: "mov $1,%eax\nxchg %bx,%bx",
        end: "mov $2,%eax\nxchg %bx,%bx",
    }),
    writer: Some(|subject, _| {
        if subject.marks_every_block && !may_reserve_rbx(subject.function) {
            Box::new(Threaded::new(subject))
        } else {
            SelfContained::new(subject, false)
        }
    }),
    needs_support: false,
};

pub const CLASSIC: Kind = Kind {
    roi: Some(RoiCode {
        start: "mov %rbx,%r11\nmov $1,%rax\nmovabs $0,%rbx\nmovabs $0,%rcx\nxchg %bx,%bx\nmov %r11,%rbx",
        end: "mov %rbx,%r11\nmov $2,%rax\nmovabs $0,%rbx\nmovabs $0,%rcx\nxchg %bx,%bx\nmov %r11,%rbx",
    }),
    writer: Some(|subject, _| SelfContained::new(subject, true)),
    ..LEAN
};

/// rax, rbx and rcx.
fn registers(region: Region, ends: bool) -> (u32, u64, u64) {
    match region.side {
        None => (
            1024 + u32::from(ends),
            region.id.function.0,
            region.id.block,
        ),
        Some(side) => (
            1026 + u32::from(ends),
            region.id.offload_id(),
            u64::from(side == Side::Pim),
        ),
    }
}

/// Markers that load all three registers.
struct SelfContained {
    is_classic: bool,
    /// Saves rbx in r11, since a push would overwrite the red zone.
    parks_rbx: bool,
}

impl SelfContained {
    fn new(subject: &MarkedFunction<'_>, is_classic: bool) -> Box<Self> {
        Box::new(Self {
            is_classic,
            parks_rbx: may_reserve_rbx(subject.function),
        })
    }
}

impl<'m> Writer<'m> for SelfContained {
    fn mark(&mut self, asm: &mut Asm<'m>, _: &Spot<'m>, region: Region, ends: bool) -> Result<()> {
        let (rax, rbx, rcx) = registers(region, ends);
        if self.parks_rbx {
            asm.line("mov %rbx,%r11");
        }
        if self.is_classic {
            asm.line(format_args!(
                "mov $${rax},%rax\nmovabs $${rbx:#x},%rbx\nmovabs $${rcx},%rcx"
            ));
        } else {
            asm.line(format_args!(
                "movabs $${rbx:#x},%rbx\nmov $${rcx},%ecx\nmov $${rax},%eax"
            ));
        }
        asm.line("xchg %bx,%bx");
        if self.parks_rbx {
            asm.line("mov %r11,%rbx");
        }
        asm.clobber("={ax}");
        asm.clobber(if self.parks_rbx { "={r11w}" } else { "={bx}" });
        asm.clobber("={cx}");
        Ok(())
    }
}

/// Markers that pass rbx and rcx on to the next, for five instructions a block.
///
/// The values travel as outputs of asm. Given constants, LLVM would load them again at will.
struct Threaded<'m> {
    id: u64,
    id_value: Option<Value<'m>>,
    /// The number that the last start left in ecx.
    number: Option<(u64, Value<'m>)>,
    rbx: Register,
    rcx: Register,
    /// Whether a later statement will want this one's rcx.
    passes_rcx_on: bool,
}

/// A register within the statement that is being built.
#[derive(Clone, Copy, Default)]
struct Register {
    holds: Option<u64>,
    is_written: bool,
}

impl Register {
    /// Makes it hold `wanted`: from `ready` if nothing has used it yet, else with `load`.
    fn set<'m>(
        &mut self,
        asm: &mut Asm<'m>,
        wanted: u64,
        ready: Option<(&'static str, Value<'m>)>,
        load: std::fmt::Arguments<'_>,
    ) {
        match (self.holds.replace(wanted), ready) {
            (Some(held), _) if held == wanted => {}
            (None, Some((constraint, value))) => asm.input(constraint, value),
            _ => {
                asm.line(load);
                self.is_written = true;
            }
        }
    }
}

impl Threaded<'_> {
    fn new(subject: &MarkedFunction<'_>) -> Self {
        Self {
            id: subject.id.0,
            id_value: None,
            number: None,
            rbx: Register::default(),
            rcx: Register::default(),
            passes_rcx_on: false,
        }
    }
}

/// Loads the number of a one-block loop ahead of it, which saves an instruction each time round.
fn load_before_loop<'m>(spot: &Spot<'m>, number: u64) -> Result<Option<Value<'m>>> {
    let block = spot.before.block();
    if !spot.spares_rcx || !block.successors().any(|next| next == block) {
        return Ok(None);
    }
    let mut entries = block.predecessors().filter(|&from| from != block);
    let branch = (entries.next().filter(|_| entries.next().is_none()))
        .and_then(|from| from.terminator())
        .filter(|branch| branch.opcode() == Opcode::Br);
    // The load belongs after that block's own end marker, so that must be there already.
    let follows_marker = |branch: &Instruction<'_>| {
        std::iter::successors(branch.previous(), |instruction| instruction.previous())
            .find(|instruction| instruction.opcode() != Opcode::ExtractValue)
            .and_then(|last| last.as_call()?.inline_asm())
            .is_some_and(|asm| memchr::memmem::find(asm.text, b"xchg %bx,%bx").is_some())
    };
    let Some(branch) = branch.filter(follows_marker) else {
        return Ok(None);
    };
    let mut asm = Asm::new(Builder::before(branch));
    asm.line(format_args!("mov $${number},%ecx"));
    let position = asm.output("={ecx}", 32);
    asm.flush()?.get(position)
}

impl<'m> Writer<'m> for Threaded<'m> {
    fn mark(
        &mut self,
        asm: &mut Asm<'m>,
        spot: &Spot<'m>,
        region: Region,
        ends: bool,
    ) -> Result<()> {
        let (rax, rbx, rcx) = registers(region, ends);
        if !ends {
            self.number = load_before_loop(spot, rcx)?.map(|value| (rcx, value));
        }
        let id = self
            .id_value
            .filter(|_| rbx == self.id)
            .map(|value| ("{rbx}", value));
        self.rbx
            .set(asm, rbx, id, format_args!("movabs $${rbx:#x},%rbx"));
        let number = self
            .number
            .filter(|&(number, _)| number == rcx)
            .map(|(_, value)| ("{ecx}", value));
        self.rcx
            .set(asm, rcx, number, format_args!("mov $${rcx},%ecx"));
        asm.line(format_args!("mov $${rax},%eax\nxchg %bx,%bx"));
        asm.clobber("={ax}");
        self.passes_rcx_on = !ends && spot.spares_rcx;
        if ends {
            self.number = None;
        }
        Ok(())
    }

    fn flush(&mut self, asm: &mut Asm<'m>) -> Result<()> {
        let (rbx, rcx) = (std::mem::take(&mut self.rbx), std::mem::take(&mut self.rcx));
        // Only the entry's statement comes before all others.
        let at_entry = Some(asm.builder.block()) == asm.builder.block().function().entry();
        let passes_rbx_on = at_entry && self.id_value.is_none() && rbx.holds == Some(self.id);
        let mut declare = |register: Register, is_wanted: bool, (whole, bits), part| {
            if register.is_written && !is_wanted {
                asm.clobber(part);
            }
            (register.is_written && is_wanted).then(|| asm.output(whole, bits))
        };
        let id = declare(rbx, passes_rbx_on, ("={rbx}", 64), "={bx}");
        let number = declare(rcx, self.passes_rcx_on, ("={ecx}", 32), "={cx}");
        let outputs = asm.flush()?;
        if let Some(position) = id {
            self.id_value = outputs.get(position)?;
        }
        if let Some(position) = number {
            self.number = rcx.holds.zip(outputs.get(position)?);
        }
        Ok(())
    }
}
