//! Heat: how much of a run some code takes, in the best measure that the profile has.

use serde::Serialize;

use crate::binary::calls::WeighedCalls;
use crate::binary::profile::Profile;
use crate::binary::{Binary, Source};

/// A heat that is written with no more digits than the page shows.
#[derive(Clone, Copy)]
pub struct Heat(pub f64);

impl Serialize for Heat {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            0.0 | 100.0.. => serializer.serialize_u64(self.0.round() as u64),
            _ => serializer.serialize_f32(self.0 as f32),
        }
    }
}

/// For each function, its lines that call a library's marked functions, with the heat of those.
pub fn of_libraries<'a>(binary: &'a Binary, profile: &Profile) -> Vec<Vec<(Source<'a>, f64)>> {
    let functions = binary.functions();
    let mut lines = vec![Vec::new(); functions.len()];
    if (0..functions.len()).any(|index| functions[index].is_library() && profile.ran(index)) {
        for (at, source, heat) in WeighedCalls::new(binary, profile).library_costs(binary, profile)
        {
            lines[at.function].push((source, heat));
        }
    }
    lines
}
