//! Code for the kinds of marker that keep state for each thread. Their markers call the function
//! that the run-time support calls when it unwinds: `__pimcc1_event_PROTOCOL(function, block, what)`.
//!
//! In `what`, bit 0 says that the region ends, and bit 1 that it is on PIM. Bit 2 comes alone, in a
//! forked child, and clears the thread's state. The bits from [`OWN_BITS`] up are the kind's own.

use anyhow::Result;

use super::asm::Asm;
use crate::format::decisions::Side;
use crate::format::frame_notes::{NotedRegion, Protocol};
use crate::marking::support::{Piece, Runtime, SharedSection};
use crate::marking::unwinding::call_support;

pub const OWN_BITS: u32 = 8;

pub fn symbol(protocol: Protocol) -> String {
    format!("__pimcc1_event_{}", protocol as u8)
}

/// Defines the function of `protocol`. In its `code`, `FIND_STATE` puts the address of the thread's
/// state in rax and keeps rdx. That state is `size` zeroed bytes. It is exported as `name`, so that
/// a program and its libraries share it.
pub fn define(runtime: &mut Runtime, protocol: Protocol, code: &str, name: &str, size: u32) {
    let state = format!(
        ".section .tbss.{name},\"awTG\",@nobits,{name},comdat\n.p2align 2\n.weak {name}\n\
         .type {name},@object\n.size {name},{size}\n{name}: .zero {size}"
    );
    runtime.define(name, &state);
    let mut unless_resolving = "";
    if runtime.is_shared() {
        // A library's ifunc resolvers run before its thread-local variables can be found.
        runtime.include(Piece::Resolvers);
        unless_resolving = "call __pimcc2_is_resolving\ntest %al,%al\njz 9f\npop %rdx\nret\n9:\n";
    }
    // The linker knows this sequence by its prefixes, and shortens it in an executable.
    let find_state = format!(
        "push %rdx\n.cfi_adjust_cfa_offset 8\n{unless_resolving}\
         .byte 0x66\nlea {name}@tlsgd(%rip),%rdi\n\
         .byte 0x66,0x66,0x48\ncall __tls_get_addr@PLT\npop %rdx\n.cfi_adjust_cfa_offset -8"
    );
    let code = (code.replace("FIND_STATE", &find_state)).replace("STATE_SIZE", &size.to_string());
    runtime.define_shared(&symbol(protocol), SharedSection::Code, &code);
}

/// Inserts what `asm` has gathered, and then a call of the function of `protocol`.
pub fn call(
    asm: &mut Asm<'_>,
    protocol: Protocol,
    region: NotedRegion,
    ends: bool,
    own: u64,
) -> Result<()> {
    let what = own << OWN_BITS | u64::from(region.side == Some(Side::Pim)) << 1 | u64::from(ends);
    // If the arguments were constants, LLVM would keep them in the program's registers between calls.
    asm.line(format_args!(
        "movabs $${:#x},%rdi\nmov $${},%esi\nmov $${what},%edx",
        region.id.function.0, region.id.block
    ));
    let positions = ["={rdi}", "={rsi}", "={rdx}"].map(|register| asm.output(register, 64));
    let outputs = asm.flush()?;
    let mut arguments = Vec::new();
    for position in positions {
        arguments.extend(outputs.get(position)?);
    }
    let call = call_support(asm.builder, &symbol(protocol), &arguments)?;
    call.attributes().insert("nounwind")
}
