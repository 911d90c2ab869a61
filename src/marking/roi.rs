//! The region of interest. A simulation ends at the first ROI end, so a guard lets through one
//! start, and one end, however often and on however many threads the code runs.

use anyhow::Result;

use super::placement::Event;
use super::support::{Runtime, SharedSection};
use super::x86_64::RoiCode;
use super::x86_64::asm::Asm;
use super::{RoiCalls, selection};
use crate::format::frame_notes::Open;
use crate::ir::{Builder, Function, Instruction, Module};

/// Three 32-bit words: calls under way, whether the region has started, and calls completed.
const SHARED_STATE: &str = "__pimcc1_roi";
const MAINS_STATE: &str = ".Lpimcc_roi";
const STATE: &str = ".zero 12";

const ATTRIBUTE: &str = "pimcc-roi";

/// What `PIMCC_ROI_START()` or `PIMCC_ROI_END()` of pimcc.h asks for, if `instruction` is one.
pub fn manual_event(instruction: Instruction<'_>) -> Option<Event> {
    match instruction.as_call()?.inline_asm()?.text {
        b"/* pimcc: roi start */" => Some(Event::Start(Open::Roi)),
        b"/* pimcc: roi end */" => Some(Event::End(Open::Roi)),
        _ => None,
    }
}

/// Keeps the optimiser from inlining the function called `name`, or removing calls of it.
pub fn protect(module: &Module, name: &str) -> Result<()> {
    for function in module
        .functions()
        .filter(|&function| selection::is_named(function.name(), name))
    {
        let attributes = function.attributes();
        attributes.set_string(ATTRIBUTE, "");
        super::forbid_inlining(function)?;
        for call in function
            .users()
            .filter_map(|user| user.as_instruction()?.as_call())
        {
            call.attributes().remove("alwaysinline");
            call.attributes().remove("memory");
        }
        attributes.remove("memory");
        if let Some(entry) = function.entry().filter(|_| !attributes.has("naked")) {
            Builder::at_start(entry).inline_asm("", "", module.void_type(), &[])?;
        }
    }
    Ok(())
}

/// Whether `function` is the one called `name`, or the optimiser's copy of it.
pub fn is_function(function: Function<'_>, name: &str) -> bool {
    let is_copy = memchr::memmem::find(&function.name(), b".specialized.").is_some();
    (is_copy && function.attributes().get_string(ATTRIBUTE).is_some())
        || selection::is_named(function.name(), name)
}

/// How one function starts and ends the region.
pub struct Guard {
    pub code: RoiCode,
    pub calls: RoiCalls,
    /// Whether this is `main` by default, which yields to a region marked anywhere else.
    pub is_default: bool,
}

impl Guard {
    pub fn emit(&self, starts: bool, asm: &mut Asm<'_>, runtime: &mut Runtime) {
        if self.is_default {
            let state = format!(
                ".weak {SHARED_STATE}\n.hidden {SHARED_STATE}\n.bss\n.p2align 2\n{MAINS_STATE}: {STATE}"
            );
            runtime.define("mains_roi", &state);
        } else {
            runtime.define_shared(SHARED_STATE, SharedSection::Zeros, STATE);
            let leave = format!(".cfi_startproc\n{}\nret\n.cfi_endproc", self.text(false));
            runtime.define_shared("__pimcc1_roi_leave", SharedSection::Code, &leave);
        }
        self.code.emit(&self.text(starts), asm);
    }

    fn text(&self, starts: bool) -> String {
        let (state, unless_elsewhere) = if self.is_default {
            (
                MAINS_STATE,
                format!("cmpq $0,{SHARED_STATE}@GOTPCREL(%rip)\njne 1f\n"),
            )
        } else {
            (SHARED_STATE, String::new())
        };
        let calls = if self.is_default {
            RoiCalls::ONE
        } else {
            self.calls
        };
        let guarded = match (starts, calls) {
            (true, _) => format!(
                "lock incl {state}(%rip)\nlock btsl $0,{state}+4(%rip)\njc 1f\n{}",
                self.code.start
            ),
            (false, RoiCalls::All) => "nop".to_owned(),
            (false, RoiCalls::First(calls)) => format!(
                "lock decl {state}(%rip)\njnz 1f\nmov $1,%eax\nlock xadd %eax,{state}+8(%rip)\n\
                 cmp ${},%eax\njne 1f\n{}",
                calls.get() - 1,
                self.code.end
            ),
        };
        format!("{unless_elsewhere}{guarded}\n1:")
    }
}
