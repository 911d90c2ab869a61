//! Decides where a run's counts go, once, and passes that on to the rest of the run.
//!
//! The decision is kept in a file in memory under a fixed descriptor. Libraries that are loaded
//! later find it there, and so do the programs that this one starts, whatever has happened to the
//! environment and the working folder.

use core::ffi::{CStr, c_char};
use core::mem::{self, ManuallyDrop};
use core::slice;

use super::files::{Descriptor, Text};
use crate::system::{self, call};

/// The last descriptor under the usual limit, far from those that a program is given.
const DESCRIPTOR: usize = 1023;
const MAGIC: [u8; 8] = *b"PIMCCRN2";

/// The variables that hold an MPI rank: Open MPI's, that of MPICH and Intel MPI, PMIx's and
/// MVAPICH's.
const RANK_VARIABLES: [&[u8]; 4] = [
    b"OMPI_COMM_WORLD_RANK=",
    b"PMI_RANK=",
    b"PMIX_RANK=",
    b"MV2_COMM_WORLD_RANK=",
];

unsafe extern "C" {
    static mut environ: *const *const c_char;
}

#[repr(C)]
pub struct RunChoice {
    magic: [u8; 8],
    /// The id of the process that decided.
    founder: usize,
    folder: Text,
    /// The profile's name, in which `%p` is still to be replaced.
    name: Text,
}

impl RunChoice {
    pub const UNDECIDED: Self = Self {
        magic: [0; 8],
        founder: 0,
        folder: Text::EMPTY,
        name: Text::EMPTY,
    };

    /// Returns whether this process joins a run that is under way. `asked` is a scratch buffer.
    pub fn decide(&mut self, asked: &mut Text) -> bool {
        const GETCWD: usize = 79;
        name_from_environment(asked);
        let inherited = ManuallyDrop::new(Descriptor(DESCRIPTOR));
        let is_inherited =
            inherited.read_at(0, slice::from_mut(self)) == size_of::<Self>() && self.magic == MAGIC;
        // Another program may be told to count elsewhere.
        let joins = self.founder == system::process_id()
            || asked.get().is_empty()
            || asked.get() == self.name.get();
        if is_inherited && joins {
            return true;
        }
        if is_inherited {
            drop(ManuallyDrop::into_inner(inherited));
        }
        (self.magic, self.founder) = (MAGIC, system::process_id());
        self.name.clear();
        self.name.push(if asked.get().is_empty() {
            b"pimcc.counts"
        } else {
            asked.get().to_bytes()
        });
        // SAFETY: the buffer has that size.
        if unsafe {
            call(
                GETCWD,
                [self.folder.bytes.as_mut_ptr().expose_provenance(), 4096],
            )
        } < 0
        {
            self.folder.clear();
            self.folder.push(b".");
        }
        self.pass_on();
        false
    }

    fn pass_on(&self) -> Option<()> {
        let file = Descriptor::in_memory(c"pimcc-counts")?;
        file.append(slice::from_ref(self))?;
        file.duplicate(DESCRIPTOR)
            .filter(|copy| copy.0 == DESCRIPTOR)
            .map(mem::forget)
    }

    /// Writes this process's path into `path`. Returns whether the file is the process's own.
    pub fn write_path(&self, path: &mut Text) -> bool {
        let name = self.name.get().to_bytes();
        path.clear();
        if !name.starts_with(b"/") {
            path.push(self.folder.get().to_bytes());
            path.push(b"/");
        }
        expand(name, b'p', path, &|path| {
            path.push_number(system::process_id())
        })
    }
}

/// Whether the C library has set up the environment, which it has not when the loader calls
/// marked code.
pub fn has_environment() -> bool {
    // SAFETY: this reads one pointer.
    !unsafe { environ }.is_null()
}

/// Leaves `name` empty if the environment says nothing about it.
fn name_from_environment(name: &mut Text) {
    let rank = RANK_VARIABLES.into_iter().find_map(variable);
    let by_default = if rank.is_some() {
        &b"pimcc.rank%r.counts"[..]
    } else {
        b""
    };
    let pattern = variable(b"PIMCC_PROFILE=").unwrap_or(by_default);
    expand(pattern, b'r', name, &|name| name.push(rank.unwrap_or(b"0")));
}

/// Adds `pattern` to `text`, with `%` and `letter` replaced. Returns whether they occurred.
#[inline(never)]
fn expand(mut pattern: &[u8], letter: u8, text: &mut Text, replace: &dyn Fn(&mut Text)) -> bool {
    let mut occurred = false;
    while let Some(&byte) = pattern.split_off_first() {
        if byte == b'%' && pattern.first() == Some(&letter) {
            pattern.split_off_first();
            replace(text);
            occurred = true;
        } else {
            text.push(&[byte]);
        }
    }
    occurred
}

/// The value of the variable that starts with `prefix`, unless it is empty.
#[inline(never)]
fn variable(prefix: &[u8]) -> Option<&'static [u8]> {
    // SAFETY: the environment is null, or a list of C strings that ends with a null pointer.
    unsafe {
        let mut entry = environ;
        while let Some(&text) = entry.as_ref().filter(|text| !text.is_null()) {
            if let Some(value @ [_, ..]) = CStr::from_ptr(text).to_bytes().strip_prefix(prefix) {
                return Some(value);
            }
            entry = entry.add(1);
        }
    }
    None
}
