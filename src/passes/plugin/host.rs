//! pimcc's side of the interface.

use std::ffi::c_void;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context as _, Result, bail, ensure};
use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};

use super::abi::{self, Bytes};
use crate::ir::{Module, UseListOrder};
use crate::passes::pass::Body;
use crate::passes::{Context, ExtensionPoint, Origin, Pass};
use crate::toolchain::LLVM_MAJOR;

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
        plugin.llvm_major == LLVM_MAJOR,
        "it was built for LLVM {}, and this pimcc has LLVM {LLVM_MAJOR}: rebuild it",
        plugin.llvm_major
    );
    let pass = |index| {
        // SAFETY: the interface promises this many lasting entries.
        let (name, description, flags) = unsafe {
            let info = &*plugin.passes.add(index);
            (info.name.get(), info.description.get(), info.flags)
        };
        let entry = Entry {
            run: plugin.run,
            index,
        };
        let body = Body::Elsewhere(Arc::new(move |cx| entry.run(cx)));
        Pass {
            description: String::from_utf8_lossy(description).into_owned(),
            point: if flags & abi::EARLY == 0 {
                ExtensionPoint::Late
            } else {
                ExtensionPoint::Early
            },
            always: flags & abi::ALWAYS != 0,
            origin: Origin::Plugin(path.to_owned()),
            ..Pass::new(&String::from_utf8_lossy(name), body)
        }
    };
    Ok((0..plugin.pass_count).map(pass).collect())
}

type Replies = Vec<(u32, Vec<u8>)>;

unsafe extern "C" fn keep_reply(replies: *mut c_void, kind: u32, content: Bytes) {
    // SAFETY: `replies` is the vector lent below, and the content is valid during this call.
    unsafe { (*replies.cast::<Replies>()).push((kind, content.get().to_vec())) }
}

impl Entry {
    /// Runs the pass on a copy of the module, and gives that copy if it changed.
    fn run(self, cx: &Context<'_>) -> Result<Option<Module>> {
        let (name, bitcode) = (
            cx.module().name(),
            cx.module().to_bitcode(UseListOrder::Keep),
        );
        let mut replies = Replies::new();
        let host = (&raw mut replies).cast();
        // SAFETY: the plugin stays loaded, and all that it is lent outlives the call.
        unsafe {
            (self.run)(
                self.index,
                Bytes::new(&name),
                Bytes::new(&bitcode),
                keep_reply,
                host,
            )
        };

        let (mut changed, mut error) = (None, None);
        for (kind, content) in replies {
            match kind {
                abi::REPORT => cx.write_bytes(&content),
                abi::MODULE => changed = Some(content),
                _ => error = Some(content),
            }
        }
        if let Some(error) = error {
            bail!("{}", String::from_utf8_lossy(&error));
        }
        changed
            .map(|bitcode| Module::parse(&bitcode, &String::from_utf8_lossy(&name)))
            .transpose()
    }
}
