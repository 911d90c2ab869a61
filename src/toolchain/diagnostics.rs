//! Messages for the user.

use std::io::Write;

/// Writes `text` to stderr. A closed stderr does not fail a build.
pub fn report(text: impl AsRef<[u8]>) {
    _ = std::io::stderr().write_all(text.as_ref());
}
