//! Settings that travel with a function in bitcode, from its compile to the link that marks it.

use anyhow::{Context, Result};
use clap::Parser;

use super::Settings;
use crate::ir::Function;

/// The function attribute that holds them: a JSON array of the source file and the flags.
const ATTRIBUTE: &str = "pimcc-settings-1";

/// The `KEY=VALUE` of the attribute for code from `source`.
pub fn attribute(settings: &Settings, source: &str) -> String {
    format!(
        "{ATTRIBUTE}={}",
        serde_json::json!([source, settings.flags()])
    )
}

pub(super) fn of(function: Function<'_>) -> Option<&[u8]> {
    function.attributes().get_string(ATTRIBUTE)
}

/// The settings and the source file.
pub(super) fn decode(text: &[u8]) -> Result<(Settings, String)> {
    const DAMAGED: &str = "the settings that the bitcode carries are damaged";
    let (source, flags): (String, Vec<String>) = serde_json::from_slice(text).context(DAMAGED)?;
    Ok((Settings::try_parse_from(flags).context(DAMAGED)?, source))
}
