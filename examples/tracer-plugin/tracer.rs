//! A plugin that reports every memory access to a hook, with the id of the region that makes it.
//!
//!     cargo build --example tracer
//!     pimcc --pim-load=target/debug/examples/libtracer.so --pim-passes='trace<line=64>' \
//!         -O2 program.c examples/tracer-plugin/hook.c

use pimcc::passes::RegionId;
use pimcc::prelude::*;

const ACCESS_HOOK: &str = "trace_access";
const ROI_HOOK: &str = "trace_roi";

fn trace<'m>(function: Function<'m>, cx: &Context<'m>) -> Result<Changed> {
    let module = cx.module();
    let (void, word) = (module.void_type(), |value| module.const_int(64, value));
    for boundary in cx.roi_boundaries(function) {
        let starts = word(boundary.starts.into());
        Builder::before(boundary.before).call_named(ROI_HOOK, void, &[starts])?;
    }
    if !cx.should_instrument(function, &[ACCESS_HOOK, ROI_HOOK]) {
        return Ok(Changed::No);
    }
    let (line, with_loads): (u64, bool) = (cx.option("line")?, cx.option("loads")?);
    for block in function.blocks() {
        let id = cx.block_id(block).unwrap_or(RegionId::OUTSIDE);
        let accesses = block.instructions().flat_map(Instruction::memory_accesses);
        for access in accesses.filter(|it| with_loads || it.kind() != AccessKind::Load) {
            let facts = [access.kind() as u64, line, id.function.0, id.block].map(word);
            for span in access.spans()? {
                let arguments = [&[span.address, span.size], &facts[..]].concat();
                Builder::before(access.instruction()).call_named(ACCESS_HOOK, void, &arguments)?;
            }
        }
    }
    Ok(Changed::Instructions)
}

pimcc::export_passes![
    Pass::function("trace", trace)
        .describe("Report every memory access to a hook")
        .option(
            "line",
            0u64,
            "Cut accesses into cache lines of this many bytes"
        )
        .option("loads", true, "Report loads too")
];
