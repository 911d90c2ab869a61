//! What a link adds for the run-time support, so that unmarked code cannot unbalance marked code.
//!
//! Marked objects send their own `longjmp`, `swapcontext` and `fork` through the support. If other
//! code may call these too, the link adds *stand-ins*: functions that take their place, and go
//! through the support to the real ones. A program that throws also gets a stand-in that makes
//! throws cheap. Most links get nothing.

mod needs;
pub mod warnings;

use std::ffi::OsString;
use std::fs;

use anyhow::{Context, Result};

use self::needs::{Needs, Platform};
use super::line::Line;
use crate::format::frame_notes::wrapped::{FIND_ENTRY, WRAPPED};
use crate::format::roi_symbols;
use crate::marking::{Marker, Roi, Settings};
use crate::toolchain::session::Session;

/// The name and the content of each object that a link may add. `runtime/build/objects.rs` makes
/// them.
const OBJECTS: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/objects.rs"));

/// Adds the stand-ins that `line` needs. The line must name only machine code.
pub fn add(line: &mut Line, settings: &Settings, session: &Session) -> Result<()> {
    if settings.marker == Marker::None || line.is_partial() || !line.is_for_x86_64() {
        return Ok(());
    }
    share_state(line, settings);
    let inputs = line.inputs();
    let Some(platform) = Platform::of(line, &inputs) else {
        return Ok(());
    };
    let needs = Needs::of(line, &inputs);
    if !needs.has_marked_code {
        return Ok(());
    }
    // Only a program exports its stand-ins, since only its definitions override the C library's in
    // every loaded file.
    let is_program = !line.is_shared();
    let exports = is_program && !platform.is_static;
    let is_free =
        |name: &&str| !needs.is_defined(name) && !line.values("wrap").any(|it| it == *name);
    let wanted = (WRAPPED.iter().map(|function| function.name))
        .filter(|name| needs.objects_call(name) || (exports && needs.libraries_may_call(name)))
        .filter(is_free);
    let functions = platform.those_defined(wanted.collect());

    let mut additions = Additions {
        session,
        words: Vec::new(),
        exports_any: false,
    };
    for name in &functions {
        additions.stand_in(name, exports)?;
    }
    if !functions.is_empty() {
        additions.object("jumps")?;
    }
    if let Some(is_static) = platform
        .libgcc_is_static
        .filter(|_| is_program && needs.throws)
        && is_free(&FIND_ENTRY.name)
    {
        additions.stand_in(FIND_ENTRY.name, !is_static)?;
        additions.object("entries")?;
    }
    if additions.exports_any {
        additions.object("binding")?;
        // Before version 2.34, glibc kept `dlsym` in a library of its own.
        if platform.those_defined(vec!["dlsym"]).is_empty() {
            additions.words.push("-ldl".into());
        }
    }
    line.args
        .splice(platform.position..platform.position, additions.words);
    Ok(())
}

/// There is one region of interest, and offloads must not nest, so all files must use one copy of
/// that state. This makes a program export it for `dlopen`, and exempts it from `-Bsymbolic`.
fn share_state(line: &mut Line, settings: &Settings) {
    let mut names = Vec::new();
    if matches!(settings.roi, Roi::Function(_)) {
        names.extend([roi_symbols::NAMED_STATE, roi_symbols::LEAVE]);
    }
    if !settings.offload.is_empty() || settings.decisions.is_some() || settings.regions.is_some() {
        names.extend(match settings.marker {
            Marker::Zsim => &["__pimcc1_zsim_thread", "__pimcc1_zsim_waiting"][..],
            Marker::Gem5 | Marker::Gem5Kvm | Marker::Gem5KvmSe => &["__pimcc1_gem5_thread"],
            _ => &[],
        });
    }
    if !line.has("static") {
        let option = |name| format!("--export-dynamic-symbol={name}").into();
        line.args.extend(names.into_iter().map(option));
    }
}

struct Additions<'a> {
    session: &'a Session,
    words: Vec<OsString>,
    exports_any: bool,
}

impl Additions<'_> {
    fn stand_in(&mut self, function: &str, is_exported: bool) -> Result<()> {
        if is_exported {
            self.exports_any = true;
            return self.object(&format!("export-{function}"));
        }
        self.words.push(format!("--wrap={function}").into());
        self.object(&format!("wrap-{function}"))
    }

    fn object(&mut self, name: &str) -> Result<()> {
        let (_, content) = (OBJECTS.iter().find(|(known, _)| *known == name))
            .with_context(|| format!("the run-time support has no part {name}"))?;
        let path = self.session.scratch().join(format!("pimcc-{name}.o"));
        fs::write(&path, content).with_context(|| format!("cannot write {}", path.display()))?;
        self.words.push(path.into());
        Ok(())
    }
}
