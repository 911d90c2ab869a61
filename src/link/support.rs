//! What a link adds to its line for the sake of the run-time support.

use anyhow::Result;

use super::line::Line;
use crate::marking::Settings;
use crate::toolchain::session::Session;

/// Adds to `line`, which names only machine code, just before a linker gets it.
pub fn add(_line: &mut Line, _settings: &Settings, _session: &Session) -> Result<()> {
    Ok(())
}
