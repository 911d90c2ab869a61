//! Sniper's marker: `xchg %bx,%bx`, with a command in rax and two arguments in rbx and rcx. The
//! simulator replies in rax, so every marker loads it anew.

use anyhow::{Result, ensure};

use super::kind::{FunctionToMark, Kind, RoiCode, Writer};
use super::sniper_writers::{Command, Encoding, SelfContained, Threaded, Transparent};
use super::stack::may_reserve_rbx;
use crate::format::decisions::Side;
use crate::format::frame_notes::{NotedRegion, Protocol};
use crate::format::operations::sniper::{self, MARKER, OFFLOAD_START, REGION_START};
use crate::marking::support::SharedSection;

pub const LEAN: Kind = Kind {
    protocol: Protocol::Sniper,
    roi: Some(RoiCode {
        start: "mov $1,%eax\nxchg %bx,%bx",
        end: "mov $2,%eax\nxchg %bx,%bx",
    }),
    writer: Some(|marked, _| shortest(marked, pimprof_command)),
    needs_support: false,
};

pub const CLASSIC: Kind = Kind {
    roi: Some(RoiCode {
        start: "mov %rbx,%r11\nmov $1,%rax\nmovabs $0,%rbx\nmovabs $0,%rcx\nxchg %bx,%bx\nmov %r11,%rbx",
        end: "mov %rbx,%r11\nmov $2,%rax\nmovabs $0,%rbx\nmovabs $0,%rcx\nxchg %bx,%bx\nmov %r11,%rbx",
    }),
    writer: Some(|marked, _| Box::new(SelfContained::new(marked, pimprof_command, true))),
    ..LEAN
};

/// For a Sniper without PIMProf's commands, in which `wrappers/sniper.py` keeps the regions.
pub const STOCK: Kind = Kind {
    protocol: Protocol::StockSniper,
    writer: Some(|marked, runtime| {
        let tag = format!("{}", sniper::tagged(0, false) as i32);
        let event = include_str!("sniper.s").replace("TAG", &tag);
        runtime.define_shared(
            &super::events::symbol(Protocol::StockSniper),
            SharedSection::Code,
            &event,
        );
        shortest(marked, stock_command)
    }),
    needs_support: true,
    ..LEAN
};

fn shortest<'m>(marked: &FunctionToMark<'m>, encoding: Encoding) -> Box<dyn Writer<'m> + 'm> {
    if marked.is_entered_seldom
        && let Some(writer) = Transparent::new(marked, encoding)
    {
        return Box::new(writer);
    }
    // Without optimisation, a value that passes from block to block goes through memory.
    let would_spill = marked.function.attributes().has("optnone");
    if marked.marks_every_block && !would_spill && !may_reserve_rbx(marked.function) {
        Box::new(Threaded::new(marked, encoding))
    } else {
        Box::new(SelfContained::new(marked, encoding, false))
    }
}

fn pimprof_command(region: NotedRegion, ends: bool) -> Result<Command> {
    let (start, rbx, rcx) = match region.side {
        None => (REGION_START, region.id.function.0, region.id.block),
        Some(side) => (
            OFFLOAD_START,
            region.id.offload_id(),
            (side == Side::Pim).into(),
        ),
    };
    let rax = start + u64::from(ends);
    Ok(Command { rax, rbx, rcx })
}

fn stock_command(region: NotedRegion, ends: bool) -> Result<Command> {
    ensure!(
        region.id.block <= sniper::MAX_TAGGED_BLOCK,
        "it has too many blocks for --pim-marker=sniper"
    );
    Ok(Command {
        rax: MARKER,
        rbx: region.id.function.0,
        rcx: sniper::tagged(region.id.block, ends),
    })
}
