//! The guard around the region of interest. A simulation ends at the first ROI end, so the guard
//! lets through one start and one end, however often and on however many threads the code runs.

use super::asm::Asm;
use super::kind::RoiCode;
use crate::format::roi_symbols::{LEAVE, MAINS_STATE, NAMED_STATE};
use crate::marking::settings::RoiCalls;
use crate::marking::support::{Runtime, SharedSection};

/// Three 32-bit words: calls under way, flags for started (bit 0) and ended, and calls completed.
const STATE: &str = ".zero 12";

/// Defines the state of a named region, which a program shares with its libraries. The program has it
/// even if it has no guard, so that the state outlives any library that `dlopen` loads.
pub fn define_named_state(runtime: &mut Runtime) {
    runtime.define_exported(NAMED_STATE, SharedSection::Zeros, STATE);
}

/// Defines the function with which the support leaves a named region. It has a second name, by which
/// the support in another file finds it.
fn define_leave(leave: &str, runtime: &mut Runtime) {
    let code = format!(
        ".weak {LEAVE}\n.type {LEAVE},@function\n{LEAVE}:\n.cfi_startproc\nendbr64\n{leave}\nret\n.cfi_endproc"
    );
    runtime.define_shared("__pimcc1_roi_leave", SharedSection::Code, &code);
}

/// The line that puts the address of `state` in r11.
fn find(state: &str) -> String {
    format!("mov {state}@GOTPCREL(%rip),%r11\n")
}

/// How one function starts and ends the region.
pub struct RoiGuard {
    pub code: RoiCode,
    pub calls: RoiCalls,
    /// How many calls pass before the region starts.
    pub skipped: u32,
    /// Whether this is `main` by default, which yields to a region marked anywhere else.
    pub is_default: bool,
}

impl RoiGuard {
    pub fn emit(&self, starts: bool, asm: &mut Asm<'_>, runtime: &mut Runtime) {
        if self.is_default {
            // The reference is not hidden, because gold gives an undefined hidden symbol the
            // program's load address in place of zero.
            runtime.define("named_roi", &format!(".weak {NAMED_STATE}"));
            runtime.define_exported(MAINS_STATE, SharedSection::Zeros, STATE);
        } else {
            define_named_state(runtime);
            define_leave(&self.text(false), runtime);
        }
        super::emit_roi_code(&self.text(starts), asm);
    }

    fn text(&self, starts: bool) -> String {
        let guarded = |state, calls, skipped| match starts {
            true => find(state) + &self.start(skipped),
            false => find(state) + &self.end(calls, skipped),
        };
        if self.is_default {
            let guarded = guarded(MAINS_STATE, RoiCalls::ONE, 0);
            format!("cmpq $0,{NAMED_STATE}@GOTPCREL(%rip)\njne 1f\n{guarded}\n1:")
        } else {
            format!("{}\n1:", guarded(NAMED_STATE, self.calls, self.skipped))
        }
    }

    fn start(&self, skipped: u32) -> String {
        let unless_early = match skipped {
            0 => String::new(),
            _ => format!("cmpl ${skipped},8(%r11)\njb 1f\n"),
        };
        format!(
            "lock incl (%r11)\n{unless_early}lock btsl $0,4(%r11)\njc 1f\n{}",
            self.code.start
        )
    }

    fn end(&self, calls: RoiCalls, skipped: u32) -> String {
        let complete = "lock decl (%r11)\njnz 1f\nmov $1,%eax\nlock xadd %eax,8(%r11)";
        let end = self.code.end;
        match (calls, skipped) {
            (RoiCalls::All, 0) => "nop".to_owned(),
            (RoiCalls::All, _) => complete.to_owned(),
            (RoiCalls::First(calls), 0) => {
                format!("{complete}\ncmp ${},%eax\njne 1f\n{end}", calls.get() - 1)
            }
            // A call that begins just as the last skipped one ends may miss the start. The end
            // then waits for a later call.
            (RoiCalls::First(calls), _) => format!(
                "{complete}\ncmp ${},%eax\njb 1f\ntestb $1,4(%r11)\njz 1f\n\
                 lock btsl $1,4(%r11)\njc 1f\n{end}",
                skipped.saturating_add(calls.get() - 1)
            ),
        }
    }
}
