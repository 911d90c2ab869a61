//! The run-time support: the code that goes into users' programs. Marked objects carry it, so any
//! linker can link them.
//!
//! The support is made of *pieces*, one for each module under `cfg(piece)` below. The build script
//! compiles this crate once for each piece, and an object carries only the pieces that it needs. A
//! piece exports the symbols whose names start with `__pimcc`, as hidden ones; the digit in a name
//! is the version of its contract. The code uses no library that a link may lack.

#![no_std]

#[macro_use]
#[allow(dead_code, unused_macros, reason = "each piece uses a part")]
mod system;

#[cfg(any(piece = "entries", piece = "frames", piece = "jumps"))]
#[allow(dead_code, reason = "each piece uses a part")]
#[path = "."]
mod unwinding {
    #[path = "../format/frame_notes/call_frame.rs"]
    pub mod call_frame;
    pub mod events;
    pub mod images;
    #[path = "../format/frame_notes/layout.rs"]
    pub mod layout;
    pub mod sites;
    pub mod steps;
    pub mod table;
}

#[cfg(piece = "binding")]
mod binding;
#[cfg(piece = "counters")]
mod counters;
#[cfg(piece = "entries")]
mod entries;
#[cfg(piece = "frames")]
mod frames;
#[cfg(piece = "hooks")]
mod hooks;
#[cfg(piece = "jumps")]
mod jumps;
#[cfg(piece = "memory")]
mod memory;
#[cfg(piece = "resolvers")]
mod resolvers;
