//! Passes in a separately built shared library.
//!
//! A plugin shares neither LLVM nor Rust's runtime with pimcc, so only bytes cross to it: the module
//! goes in as bitcode, and comes back if it changed. [`abi`] is that C interface, and
//! [`export_passes!`](crate::export_passes) implements it.

#![allow(unsafe_code)]

pub mod abi;
mod export;
mod host;

#[doc(hidden)]
pub use export::Exported;
pub(super) use host::load;

/// Makes this `cdylib` a plugin with the given [`Pass`](crate::passes::Pass)es.
///
/// ```
/// use pimcc::prelude::*;
///
/// fn hello<'m>(function: Function<'m>, cx: &Context<'m>) -> Result<Changed> {
///     writeln!(cx, "hello, {}", function.display_name());
///     Ok(Changed::No)
/// }
///
/// pimcc::export_passes![Pass::function("hello", hello)];
/// ```
#[macro_export]
macro_rules! export_passes {
    ($($pass:expr),+ $(,)?) => {
        /// The entry point that pimcc looks for.
        #[unsafe(no_mangle)]
        pub extern "C" fn pimcc_plugin() -> *const $crate::passes::plugin::abi::Plugin {
            $crate::passes::plugin::Exported::describe(|| vec![$($pass),+])
        }
    };
}
