//! Warns about code whose regions the run-time support cannot keep balanced, as far as the link can
//! see it.

use memchr::memmem;
use object::{Object, ObjectSection, ObjectSymbol, SectionKind};

use super::needs::{ElfSymbols, is_from_toolchain};
use crate::format::mapped_file::map;
use crate::link::line::Line;
use crate::toolchain::report;

/// Functions of shared libraries that switch stacks in assembly: Boost.Context's and libucontext's.
const SWITCHERS: [&[u8]; 3] = [
    b"jump_fcontext",
    b"ontop_fcontext",
    b"libucontext_swapcontext",
];

/// The byte that follows `48 89` in `mov %rsp,N(REG)`, for rax, rcx, rdx, rsi and rdi, and each
/// size of N.
const SAVES: [u8; 15] = [
    0x20, 0x21, 0x22, 0x26, 0x27, 0x60, 0x61, 0x62, 0x66, 0x67, 0xa0, 0xa1, 0xa2, 0xa6, 0xa7,
];
/// `mov N(REG),%rsp` and `mov REG,%rsp`, for rdi and rsi, which hold the first two arguments.
const LOADS: [[u8; 3]; 8] = [
    [0x48, 0x8b, 0x26],
    [0x48, 0x8b, 0x27],
    [0x48, 0x8b, 0x66],
    [0x48, 0x8b, 0x67],
    [0x48, 0x8b, 0xa6],
    [0x48, 0x8b, 0xa7],
    [0x48, 0x89, 0xf4],
    [0x48, 0x89, 0xfc],
];
/// Boost's switch saves the stack pointer in rax, just before it loads the new one.
const SAVE_AS_RESULT: [u8; 3] = [0x48, 0x89, 0xe0];
/// The most bytes between the save of the stack pointer and the load. A switch saves and loads a
/// few other registers in between.
const MOST_DISTANCE: usize = 128;

/// Warns about the output that the linker has made from `line`.
pub fn check(line: &Line) {
    let path = line.output();
    let Some(content) = (path.is_file() && !line.is_partial())
        .then(|| map(path).ok())
        .flatten()
    else {
        return;
    };
    let Ok(file) = object::File::parse(&*content) else {
        return;
    };
    // Only code whose markers must be balanced uses the support's personality routine.
    if file.symbol_by_name("__pimcc2_personality").is_none() {
        return;
    }
    let warn = |text: String| {
        report(format!(
            "pimcc: warning: {text}; a simulator may abort, so check with pimtool trace\n"
        ));
    };
    if let Some(name) = stack_switcher(&file) {
        warn(format!(
            "{name} in {} switches stacks in assembly, which leaves regions unbalanced unless \
             --pim-skip names the functions on those stacks",
            path.display()
        ));
    }
    if file.symbol_by_name("__pimcc2_longjmp").is_some() {
        for input in line
            .inputs()
            .iter()
            .filter(|input| !is_from_toolchain(&input.path))
        {
            if map(&input.path).is_ok_and(|it| {
                ElfSymbols::of(&it).is_some_and(|it| it.jumps_without_unwind_table())
            }) {
                warn(format!(
                    "{} calls longjmp and has no unwind table, so the regions that it leaves stay \
                     open unless it is compiled with -fasynchronous-unwind-tables",
                    input.path.display()
                ));
            }
        }
    }
}

fn stack_switcher(file: &object::File<'_>) -> Option<String> {
    let is_switcher = |symbol: &object::Symbol<'_, '_>| {
        symbol.is_undefined()
            && symbol
                .name_bytes()
                .is_ok_and(|name| SWITCHERS.contains(&name))
    };
    let defined = || {
        let mut code = file
            .sections()
            .filter(|section| section.kind() == SectionKind::Text);
        let address =
            code.find_map(|it| Some(it.address() + find_switch(it.data().ok()?)? as u64))?;
        let before = file
            .symbols()
            .filter(|it| it.section_index().is_some() && it.address() <= address);
        before.max_by_key(ObjectSymbol::address)
    };
    let symbol = file.dynamic_symbols().find(is_switcher).or_else(defined)?;
    Some(symbol.name().ok()?.escape_debug().to_string())
}

/// Finds code that stores the stack pointer through one pointer, and soon takes another from an
/// argument. Compilers emit no such thing.
fn find_switch(code: &[u8]) -> Option<usize> {
    let is_save = |bytes: &[u8]| bytes[..2] == [0x48, 0x89] && SAVES.contains(&bytes[2]);
    let mut loads = LOADS.iter().flat_map(|load| memmem::find_iter(code, load));
    loads.find(|&at| {
        let before = &code[at.saturating_sub(MOST_DISTANCE)..at];
        before.ends_with(&SAVE_AS_RESULT) || before.windows(3).any(is_save)
    })
}
