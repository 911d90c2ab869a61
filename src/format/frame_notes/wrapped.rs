//! The C library's functions that leave or copy frames without running their markers. Each gets a
//! *stand-in*: a function that takes its place, and calls it through a wrapper in the run-time
//! support. The compiler, the link and the build script share this list.

/// One such function.
pub struct Wrapped {
    pub name: &'static str,
    pub parameters: usize,
    /// The function of the run-time support that runs it.
    pub wrapper: &'static str,
}

const fn wrapped(name: &'static str, parameters: usize, wrapper: &'static str) -> Wrapped {
    Wrapped {
        name,
        parameters,
        wrapper,
    }
}

/// The unwinder's lookup, for which only a link adds a stand-in.
pub const FIND_ENTRY: Wrapped = wrapped("_Unwind_Find_FDE", 2, "__pimcc2_find_entry");

pub const FORK_WRAPPER: &str = "__pimcc2_fork";

pub const WRAPPED: [Wrapped; 11] = [
    wrapped("longjmp", 2, "__pimcc2_longjmp"),
    wrapped("_longjmp", 2, "__pimcc2_longjmp"),
    wrapped("siglongjmp", 2, "__pimcc2_longjmp"),
    wrapped("__longjmp_chk", 2, "__pimcc2_longjmp"),
    wrapped("swapcontext", 2, "__pimcc2_switch"),
    wrapped("setcontext", 1, "__pimcc2_switch"),
    wrapped("fork", 0, FORK_WRAPPER),
    wrapped("_Fork", 0, FORK_WRAPPER),
    // `--coverage` calls this in place of `fork`.
    wrapped("__gcov_fork", 0, FORK_WRAPPER),
    wrapped("daemon", 2, "__pimcc2_daemon"),
    wrapped("forkpty", 4, FORK_WRAPPER),
];
