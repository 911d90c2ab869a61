//! Reads the global symbols of an object whose sections and symbols are all of known kinds.

use anyhow::{Result, bail, ensure};
use object::LittleEndian as LE;
use object::elf::{self, FileHeader64, FileType, SectionHeader64};
use object::read::elf::{FileHeader, SectionHeader, SectionTable, Sym};

use super::options::KnownOptions;

pub type Sections<'a> = SectionTable<'a, FileHeader64<LE>>;

/// A section named `.gnu.warning.X` makes GNU ld warn about each use of the symbol X.
pub const WARNING: &[u8] = b".gnu.warning.";
const STACK_NOTE: &[u8] = b".note.GNU-stack";

const READ: u64 = elf::SHF_ALLOC.0;
const WRITE: u64 = READ | elf::SHF_WRITE.0;
const RUN: u64 = READ | elf::SHF_EXECINSTR.0;
const THREAD_LOCAL: u64 = WRITE | elf::SHF_TLS.0;
const UNLOADED: u64 = 0;
/// Flags that both linkers read alike on any section.
const HARMLESS: u64 = elf::SHF_MERGE.0
    | elf::SHF_STRINGS.0
    | elf::SHF_GROUP.0
    | elf::SHF_GNU_RETAIN.0
    | elf::SHF_COMPRESSED.0;

/// The known sections, under the flags that they must have. A `*` matches any rest of a name.
#[rustfmt::skip]
const SECTIONS: [(u64, &[&str]); 6] = [
    (RUN, &[".text", ".text.*", ".init", ".fini"]),
    (READ, &[".rodata", ".rodata.*", ".eh_frame", ".gcc_except_table*", ".note.ABI-tag",
             ".note.gnu.property", ".stapsdt.base", ".debug_gdb_scripts"]),
    (WRITE, &[".data", ".data.*", ".bss", ".bss.*", ".init_array", ".init_array.*", ".fini_array",
              ".fini_array.*", ".preinit_array", ".tm_clone_table"]),
    (THREAD_LOCAL, &[".tdata", ".tdata.*", ".tbss", ".tbss.*"]),
    (UNLOADED, &[".comment", ".note.GNU-stack", ".debug_*", ".pimcc.*", ".note.stapsdt",
                 ".GCC.command.line", ".gnu.glibc-stub.*", ".gnu.warning.*", ".llvmbc", ".llvmcmd"]),
    (elf::SHF_EXCLUDE.0, &[".llvm_addrsig", ".llvm.call-graph-profile", ".llvm.lto"]),
];

/// What an object says about a global symbol.
#[derive(Clone, Copy)]
pub enum ObjectUse {
    Defines,
    Needs,
    /// A weak reference, which takes nothing from an archive.
    MayUse,
    /// GNU ld warns if the symbol is used.
    WarnsOf,
}

/// The sections of an x86-64 ELF file of this type.
pub fn sections(content: &[u8], file_type: FileType) -> Result<Sections<'_>> {
    let header = FileHeader64::<LE>::parse(content).ok();
    let is_known = |it: &&FileHeader64<LE>| {
        it.is_little_endian() && it.e_machine(LE) == elf::EM_X86_64 && it.e_type(LE) == file_type
    };
    match header.filter(is_known) {
        Some(header) => Ok(header.sections(LE, content)?),
        None => bail!("it is not an x86-64 object or library"),
    }
}

/// Calls `visit` with each global symbol's name, its use, and whether it is hidden.
pub fn read<'a>(
    content: &'a [u8],
    options: &KnownOptions<'_>,
    mut visit: impl FnMut(&'a [u8], ObjectUse, bool),
) -> Result<()> {
    let sections = sections(content, elf::ET_REL)?;
    let mut has_stack_note = false;
    for section in sections.iter() {
        let is_table = matches!(
            section.sh_type(LE),
            elf::SHT_NULL
                | elf::SHT_RELA
                | elf::SHT_GROUP
                | elf::SHT_SYMTAB
                | elf::SHT_STRTAB
                | elf::SHT_SYMTAB_SHNDX
        );
        if is_table {
            continue;
        }
        let name = sections.section_name(LE, section)?;
        ensure!(
            is_known(name, section),
            "lld is not known to treat its section {} alike",
            name.escape_ascii()
        );
        has_stack_note |= name == STACK_NOTE;
        if let Some(symbol) = name.strip_prefix(WARNING) {
            visit(symbol, ObjectUse::WarnsOf, false);
        }
    }
    ensure!(
        has_stack_note || options.forbids_executable_stack,
        "it has no .note.GNU-stack, for which GNU ld makes the stack executable"
    );

    let symbols = sections.symbols(LE, content, elf::SHT_SYMTAB)?;
    for symbol in symbols.iter() {
        let (is_indirect, is_local) = (symbol.st_type() == elf::STT_GNU_IFUNC, symbol.is_local());
        if is_local && !is_indirect {
            continue;
        }
        let name = symbols.symbol_name(LE, symbol)?;
        let oddity = match () {
            () if symbol.is_common(LE) || symbol.st_shndx(LE).0 == LARGE_COMMON => "common",
            () if name.contains(&b'@') => "versioned",
            () if symbol.st_visibility() == elf::STV_PROTECTED => "protected",
            // A static glibc has indirect functions and absolute symbols, and resolves the
            // functions itself.
            () if is_indirect && (options.has_interpreter || options.is_shared) => "indirect",
            () if symbol.is_absolute(LE) && options.is_position_independent => "absolute",
            () => "",
        };
        ensure!(oddity.is_empty(), "{} is {oddity}", name.escape_ascii());
        let usage = match (symbol.is_undefined(LE), symbol.is_weak()) {
            (false, _) => ObjectUse::Defines,
            (true, false) => ObjectUse::Needs,
            (true, true) => ObjectUse::MayUse,
        };
        if !is_local {
            visit(name, usage, symbol.st_visibility() != elf::STV_DEFAULT);
        }
    }
    Ok(())
}

/// The section index of a common symbol in the large code model.
const LARGE_COMMON: u16 = 0xff02;

fn is_known(name: &[u8], section: &SectionHeader64<LE>) -> bool {
    let flags = section.sh_flags(LE).0 & !HARMLESS;
    let matches = |pattern: &&str| match pattern.strip_suffix('*') {
        Some(start) => name.starts_with(start.as_bytes()),
        None => name == pattern.as_bytes(),
    };
    // A program finds a section with a C name through its `__start_` and `__stop_` symbols.
    let has_c_name = || {
        [READ, WRITE, RUN].contains(&flags)
            && name != b"COMMON"
            && name
                .iter()
                .all(|&it| it.is_ascii_alphanumeric() || it == b'_')
    };
    (SECTIONS.iter()).any(|(known, names)| *known == flags && names.iter().any(matches))
        || has_c_name()
}
