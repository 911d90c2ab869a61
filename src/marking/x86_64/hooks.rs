//! Markers that call two functions of the user's, through `runtime/hooks.rs`.

use anyhow::Result;

use super::asm::Asm;
use super::kind::{Kind, Spot, Writer};
use crate::format::frame_notes::{NotedRegion, Protocol};
use crate::marking::support::Piece;
use crate::marking::unwinding::call_support;

/// The user's functions, which never get markers themselves.
pub const HOOKS: [&str; 2] = ["pimcc_region_start", "pimcc_region_end"];

pub const KIND: Kind = Kind {
    protocol: Protocol::Hooks,
    roi: None,
    writer: Some(|_, runtime| {
        runtime.include(Piece::Hooks);
        Box::new(Calls)
    }),
    needs_support: true,
};

struct Calls;

impl<'m> Writer<'m> for Calls {
    fn mark(
        &mut self,
        asm: &mut Asm<'m>,
        _: &Spot<'m>,
        region: NotedRegion,
        ends: bool,
    ) -> Result<()> {
        asm.flush()?;
        let arguments = [region.id.function.0, region.id.block, ends.into()];
        let arguments = arguments.map(|value| asm.builder.module().const_int(64, value));
        call_support(asm.builder, "__pimcc1_hook", &arguments)?
            .attributes()
            .insert("nounwind")
    }
}
