//! pimcc's side of the interface.

use std::ffi::c_void;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context as _, Result, bail, ensure};
use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};

use super::abi::{self, Bytes};
use crate::ir::{Module, UseListOrder, llvm_major};
use crate::passes::changed::Changed;
use crate::passes::options::{Declared, PassOptions};
use crate::passes::pass::{Body, ExtensionPoint, Origin, Pass};

/// One pass of a loaded plugin.
#[derive(Clone, Copy)]
struct Entry {
    run: abi::Run,
    index: usize,
}

/// The passes of the plugin at the absolute `path`. It is never unloaded.
pub(in crate::passes) fn load(path: &Path) -> Result<Vec<Pass>> {
    // SAFETY: the user chose to run this library, and its entry point has had this type in every
    // version. Nothing but the version is read until that is known to be ours.
    let plugin = unsafe {
        let library = Box::leak(Box::new(Library::open(Some(path), RTLD_NOW | RTLD_LOCAL)?));
        let Ok(describe) = library.get::<extern "C" fn() -> *const abi::Plugin>(b"pimcc_plugin")
        else {
            bail!(
                "it has no `pimcc_plugin`: a Rust plugin needs `pimcc::export_passes!`, and a C++ \
                 one is loaded with -fpass-plugin="
            );
        };
        let plugin = describe();
        let version = *plugin
            .cast::<u32>()
            .as_ref()
            .context("it failed to start")?;
        ensure!(
            version == abi::VERSION,
            "it was built for plugin ABI {version}, and this pimcc has ABI {}: rebuild it",
            abi::VERSION
        );
        &*plugin
    };
    ensure!(
        plugin.llvm_major == llvm_major(),
        "it was built for LLVM {}, and this pimcc has LLVM {}: rebuild it",
        plugin.llvm_major,
        llvm_major()
    );
    // SAFETY: the interface promises this many passes.
    let pass = |index| unsafe { import(plugin, index, path) };
    Ok((0..plugin.pass_count).map(pass).collect())
}

/// # Safety
/// `plugin` must follow the interface, and have a pass with this index.
unsafe fn import(plugin: &abi::Plugin, index: usize, path: &Path) -> Pass {
    let entry = Entry {
        run: plugin.run,
        index,
    };
    let body = Body::OnModule(Arc::new(move |module, options, report| {
        entry.run(module, options, report)
    }));
    // SAFETY: the caller's promise.
    unsafe {
        let info = &*plugin.passes.add(index);
        let mut pass = Pass::new(&info.name.text(), body).describe(&info.description.text());
        if info.flags & abi::EARLY != 0 {
            pass.point = ExtensionPoint::Early;
        }
        pass.always = info.flags & abi::ALWAYS != 0;
        pass.origin = Origin::Plugin(path.to_owned());
        for option in (0..info.option_count).map(|at| &*info.options.add(at)) {
            pass.options.declared.push(Declared {
                name: option.name.text(),
                default: option.default.text(),
                description: option.description.text(),
                // Only the plugin knows the type, so it checks the value when it runs.
                check: |_| Ok(()),
            });
        }
        pass
    }
}

type Replies = Vec<(u32, Vec<u8>)>;

unsafe extern "C" fn keep_reply(replies: *mut c_void, kind: u32, content: Bytes) {
    // SAFETY: `replies` is the vector lent below, and the content is valid during this call.
    unsafe { (*replies.cast::<Replies>()).push((kind, content.get().to_vec())) }
}

impl Entry {
    /// Runs the pass on a copy of the module, which takes its place if it changed.
    fn run(
        self,
        module: &mut Module,
        options: &PassOptions,
        report: &mut Vec<u8>,
    ) -> Result<Changed> {
        let (name, bitcode) = (module.name(), module.to_bitcode(UseListOrder::Keep));
        let mut replies = Replies::new();
        let host = (&raw mut replies).cast();
        // SAFETY: the plugin stays loaded, and all that it is lent outlives the call.
        unsafe {
            (self.run)(
                self.index,
                Bytes::new(options.text.as_bytes()),
                Bytes::new(&name),
                Bytes::new(&bitcode),
                keep_reply,
                host,
            )
        };

        let (mut changed, mut error) = (None, None);
        for (kind, content) in replies {
            match kind {
                abi::REPORT => report.extend(content),
                abi::MODULE => changed = Some(content),
                _ => error = Some(content),
            }
        }
        if let Some(error) = error {
            bail!("{}", String::from_utf8_lossy(&error));
        }
        let Some(bitcode) = changed else {
            return Ok(Changed::No);
        };
        *module = Module::parse(&bitcode, &String::from_utf8_lossy(&name))?;
        Ok(Changed::Yes)
    }
}
