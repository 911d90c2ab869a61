//! Makes it safe for an ifunc resolver to call marked code.

use anyhow::Result;

use crate::ir::{Builder, Module};
use crate::marking::support::{Piece, Runtime};
use crate::marking::unwinding::call_support;

/// Makes each resolver tell the support that it runs, perhaps before the program has started.
pub fn announce(module: &Module, runtime: &mut Runtime) -> Result<()> {
    for function in module.definitions() {
        let entry = function
            .entry()
            .filter(|_| function.is_ifunc_resolver() && !function.attributes().has("naked"));
        if let Some(entry) = entry {
            runtime.include(Piece::Resolvers);
            call_support(Builder::at_start(entry), "__pimcc2_enter_resolver", &[])?;
        }
    }
    Ok(())
}
