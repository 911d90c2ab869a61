//! What the files of a link have said so far about each global symbol.

use anyhow::{Result, ensure};
use rustc_hash::FxHashMap;

use super::library::LibraryUse;
use super::object_file::ObjectUse;
use super::options::KnownOptions;
use crate::link::line::is_listed;

/// Both linkers define these, with the same meaning. The exception is `__tls_get_addr`, whose calls
/// both remove from a static program.
const BOTH_DEFINE: &str = "_DYNAMIC _GLOBAL_OFFSET_TABLE_ _TLS_MODULE_BASE_ __ehdr_start \
    __executable_start __fini_array_end __fini_array_start __init_array_end __init_array_start \
    __preinit_array_end __preinit_array_start __rela_iplt_end __rela_iplt_start _end \
    __tls_get_addr";
/// All other symbols that either linker defines if no input does.
const OTHERS_DEFINED: &str = "__GNU_EH_FRAME_HDR __bss_start __dso_handle __etext __tdata_start \
    _edata _etext edata end etext";
/// GNU ld defines these even if an input does.
const ALWAYS_DEFINED: &str = "__bss_start _edata _end";

#[derive(Clone, Copy, Default)]
pub struct SymbolState {
    pub is_in_object: bool,
    pub is_in_library: bool,
    /// Whether a library defines it, if only in an old version.
    pub has_version_in_library: bool,
    /// Whether an object refers to it, if only weakly.
    pub is_used_by_object: bool,
    pub is_needed_by_object: bool,
    pub is_needed_by_library: bool,
    /// Whether `-u` names it.
    pub is_forced: bool,
    pub is_hidden: bool,
    has_warning: bool,
}

impl SymbolState {
    pub fn is_defined(self) -> bool {
        self.is_in_object || self.is_in_library
    }
}

#[derive(Default)]
pub struct Symbols<'a>(FxHashMap<&'a [u8], SymbolState>);

impl<'a> Symbols<'a> {
    pub fn get(&self, name: &[u8]) -> SymbolState {
        self.0.get(name).copied().unwrap_or_default()
    }

    pub fn force(&mut self, name: &'a [u8]) {
        self.0.entry(name).or_default().is_forced = true;
    }

    pub fn note_object(&mut self, name: &'a [u8], usage: ObjectUse, is_hidden: bool) {
        let state = self.0.entry(name).or_default();
        state.is_hidden |= is_hidden;
        match usage {
            ObjectUse::Defines => state.is_in_object = true,
            ObjectUse::Needs => (state.is_used_by_object, state.is_needed_by_object) = (true, true),
            ObjectUse::MayUse => state.is_used_by_object = true,
            ObjectUse::WarnsOf => state.has_warning = true,
        }
    }

    pub fn note_library(&mut self, symbols: &[(&'a [u8], LibraryUse)]) {
        self.0.reserve(symbols.len());
        for &(name, usage) in symbols {
            let state = self.0.entry(name).or_default();
            match usage {
                LibraryUse::Defines => {
                    (state.is_in_library, state.has_version_in_library) = (true, true)
                }
                LibraryUse::DefinesOldVersion => state.has_version_in_library = true,
                LibraryUse::Needs => state.is_needed_by_library = true,
                LibraryUse::NeedsVersion | LibraryUse::MayUse => {}
            }
        }
    }

    /// Checks that GNU ld would accept the objects' references with no message, and that lld would
    /// give them the same meaning.
    pub fn check(&self, options: &KnownOptions<'_>) -> Result<()> {
        for (name, state) in self.0.iter().filter(|(_, it)| it.is_used_by_object) {
            let shown = name.escape_ascii();
            ensure!(!state.has_warning, "GNU ld has advice about {shown}");
            if state.is_in_object {
                continue;
            }
            ensure!(
                !(state.is_hidden && state.is_in_library),
                "{shown} is hidden, and a shared library defines it"
            );
            let is_provided = || {
                is_listed(BOTH_DEFINE, name)
                    || name.starts_with(b"__start_")
                    || name.starts_with(b"__stop_")
            };
            ensure!(
                state.is_in_library
                    || !state.is_needed_by_object
                    || options.allows_undefined
                    || is_provided(),
                "{shown} is undefined"
            );
        }
        for name in OTHERS_DEFINED.split(' ') {
            let state = self.get(name.as_bytes());
            ensure!(
                state.is_in_object || !state.is_used_by_object,
                "{name} depends on the linker's layout"
            );
        }
        for name in ALWAYS_DEFINED.split(' ') {
            ensure!(
                !self.get(name.as_bytes()).is_in_object,
                "GNU ld redefines {name}"
            );
        }
        Ok(())
    }
}
