//! The plugin's side of the interface.

use std::ffi::c_void;
use std::sync::OnceLock;

use anyhow::{Context as _, Result};

use super::abi::{self, Bytes};
use crate::ir::{Module, UseListOrder, llvm_major};
use crate::passes::changed::Changed;
use crate::passes::context::Context;
use crate::passes::options::Declared;
use crate::passes::panics::without_panic;
use crate::passes::pass::{Body, ExtensionPoint, Pass};

/// This library's passes, and their description in C.
pub struct Exported {
    passes: Vec<Pass>,
    plugin: abi::Plugin,
}

// SAFETY: its pointers lead to data that is never changed or freed.
unsafe impl Send for Exported {}
// SAFETY: as above.
unsafe impl Sync for Exported {}

static EXPORTED: OnceLock<Option<Exported>> = OnceLock::new();

impl Exported {
    /// The body of `pimcc_plugin`. It is null if making the passes panics.
    pub fn describe(passes: fn() -> Vec<Pass>) -> *const abi::Plugin {
        let exported =
            EXPORTED.get_or_init(|| std::panic::catch_unwind(passes).ok().map(Self::new));
        exported
            .as_ref()
            .map_or(std::ptr::null(), |exported| &exported.plugin)
    }

    fn new(passes: Vec<Pass>) -> Self {
        let option = |option: &Declared| abi::OptionInfo {
            name: Bytes::new(option.name.as_bytes()),
            default: Bytes::new(option.default.as_bytes()),
            description: Bytes::new(option.description.as_bytes()),
        };
        let describe = |pass: &Pass| abi::PassInfo {
            name: Bytes::new(pass.name.as_bytes()),
            description: Bytes::new(pass.description.as_bytes()),
            flags: u32::from(pass.point == ExtensionPoint::Early) * abi::EARLY
                + u32::from(pass.always) * abi::ALWAYS,
            options: Vec::from_iter(pass.options.declared.iter().map(option))
                .leak()
                .as_ptr(),
            option_count: pass.options.declared.len(),
        };
        let plugin = abi::Plugin {
            abi_version: abi::VERSION,
            llvm_major: llvm_major(),
            passes: Vec::from_iter(passes.iter().map(describe)).leak().as_ptr(),
            pass_count: passes.len(),
            run,
        };
        Self { passes, plugin }
    }
}

unsafe extern "C" fn run(
    pass: usize,
    options: Bytes,
    name: Bytes,
    bitcode: Bytes,
    reply: abi::Reply,
    host: *mut c_void,
) {
    // SAFETY: the host lends its buffers and its callback for this call.
    let (options, name, bitcode) = unsafe { (options.text(), name.text(), bitcode.get()) };
    // SAFETY: as above.
    let send = |kind, content: &[u8]| unsafe { reply(host, kind, Bytes::new(content)) };
    let mut report = Vec::new();
    match without_panic(|| transform(pass, &options, &name, bitcode, &mut report)) {
        Ok(Some(bitcode)) => send(abi::MODULE, &bitcode),
        Ok(None) => {}
        Err(error) => send(abi::ERROR, format!("{error:#}").as_bytes()),
    }
    send(abi::REPORT, &report);
}

fn transform(
    pass: usize,
    given_options: &str,
    name: &str,
    bitcode: &[u8],
    report: &mut Vec<u8>,
) -> Result<Option<Vec<u8>>> {
    let exported = EXPORTED.get().and_then(Option::as_ref);
    let pass = exported
        .and_then(|exported| exported.passes.get(pass))
        .context("no such pass")?;
    let mut options = pass.options.clone();
    options.set(given_options)?;
    let mut module = Module::parse(bitcode, name)?;
    let changed = match &pass.body {
        Body::OnHandles(run) => {
            let cx = Context::new(&module);
            cx.options.replace(options);
            let outcome = run(&cx);
            cx.flush_report(report)?;
            outcome.map(|()| cx.changed())?
        }
        Body::OnModule(run) => run(&mut module, &options, report)?,
        Body::Survey(_) => Changed::No,
    };
    if changed == Changed::No {
        return Ok(None);
    }
    module.sweep();
    module.verify()?;
    Ok(Some(module.to_bitcode(UseListOrder::Keep)))
}
