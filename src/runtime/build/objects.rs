//! Assembles the objects that `link/support/` may add to a link: pieces, and stand-ins for
//! functions that unmarked code calls.

#[allow(dead_code, reason = "the compiler uses the rest")]
#[path = "../../format/frame_notes/wrapped.rs"]
mod wrapped;

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use self::wrapped::{FIND_ENTRY, WRAPPED, Wrapped};
use crate::Result;

const LINKED_PIECES: [&str; 3] = ["binding", "entries", "jumps"];

/// Without these notes, the output would get an executable stack, and lose its shadow stack.
const NOTES: &str = ".section .note.GNU-stack,\"\",@progbits\n\
    .section .note.gnu.property,\"a\",@note\n.p2align 3\n\
    .long 4,16,5\n.asciz \"GNU\"\n.long 0xc0000002,4,3,0\n";

/// Writes `objects.rs`, an array of names and contents.
pub fn assemble(out: &Path) -> Result<()> {
    let mut sources = Vec::new();
    for piece in LINKED_PIECES {
        sources.push((piece.to_owned(), fs::read(out.join(format!("{piece}.s")))?));
    }
    for function in WRAPPED.iter().chain([&FIND_ENTRY]) {
        sources.push((
            format!("wrap-{}", function.name),
            for_wrap_option(function).into(),
        ));
        sources.push((
            format!("export-{}", function.name),
            exported(function).into(),
        ));
    }
    let path = Path::new(&env::var("DEP_LLVM_22_LIBDIR")?).join("../bin/clang");
    let mut clang = Command::new(&path);
    clang
        .current_dir(out)
        .args(["--target=x86_64-linux-gnu", "-c"]);
    let mut table = String::new();
    for (name, text) in sources {
        fs::write(
            out.join(format!("pimcc-{name}.s")),
            [&text, NOTES.as_bytes()].concat(),
        )?;
        clang.arg(format!("pimcc-{name}.s"));
        table += &format!("({name:?}, include_bytes!(\"pimcc-{name}.o\")),\n");
    }
    let status = (clang.status())
        .map_err(|error| format!("cannot run {}: {error}; install clang-22", path.display()))?;
    if !status.success() {
        return Err("cannot assemble the run-time support".into());
    }
    Ok(fs::write(out.join("objects.rs"), format!("&[{table}]"))?)
}

/// The start of a stand-in under this name. Each is also named `__pimcc2_via.X`, to replace the
/// stand-in that marked objects carry. That one would call this one, so that a call would pass two
/// wrappers.
fn entry(name: &str, binding: &str) -> String {
    format!("{binding} {name}\n.type {name},@function\n{name}:\nendbr64\n")
}

fn hidden_entry(name: &str) -> String {
    entry(name, &format!(".hidden {name}\n.globl"))
}

/// What the linker's `--wrap` sends calls to.
fn for_wrap_option(Wrapped { name, wrapper, .. }: &Wrapped) -> String {
    format!(
        ".text\n.cfi_startproc\n{}{}mov __real_{name}@GOTPCREL(%rip),%r11\nmov $1,%eax\n\
         jmp {wrapper}\n.cfi_endproc\n",
        hidden_entry(&format!("__wrap_{name}")),
        hidden_entry(&format!("__pimcc2_via.{name}")),
    )
}

/// A definition in a dynamic program, which its libraries bind to as well.
fn exported(Wrapped { name, wrapper, .. }: &Wrapped) -> String {
    format!(
        ".text\n.cfi_startproc\n{}mov $2,%eax\njmp 1f\n{}mov $1,%eax\n\
         1: mov .Lslot(%rip),%r11\ntest %r11,%r11\njnz {wrapper}\n\
         lea .Lslot(%rip),%r11\ncall __pimcc2_bind\njmp {wrapper}\n.cfi_endproc\n\
         .data\n.p2align 3\n.Lslot: .quad 0,.Lname\n.section .rodata\n.Lname: .asciz \"{name}\"\n",
        entry(name, ".weak"),
        hidden_entry(&format!("__pimcc2_via.{name}")),
    )
}
