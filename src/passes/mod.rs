//! Passes: the traits, the analyses, and the pipeline that runs them.
//!
//! A pass is a function, or a type that implements one of the pass traits. [`Pass`] gives it a name,
//! a [`Registry`] holds the named passes, and a [`Pipeline`] runs a selection of them.
//!
//! ```
//! use pimcc::passes::{Pipeline, PipelineOptions};
//! use pimcc::prelude::*;
//!
//! fn hello<'m>(function: Function<'m>, cx: &Context<'m>) -> Result<Changed> {
//!     let loops = cx.loops(function).preorder().count();
//!     writeln!(cx, "{} has {loops} loops", function.display_name());
//!     Ok(Changed::No)
//! }
//!
//! let mut registry = Registry::new();
//! registry.add(Pass::function("hello", hello));
//! let options = PipelineOptions { passes: vec!["hello".into()], ..Default::default() };
//! let mut module = Module::parse(b"define void @f() { ret void }", "f.ll")?;
//! let mut report = Vec::new();
//! Pipeline::new(registry, &options)?.run_all(&mut module, &mut report)?;
//! assert_eq!(report, b"f has 0 loops\n");
//! # anyhow::Ok(())
//! ```

pub mod analysis;
mod builtin;
mod changed;
mod context;
pub(crate) mod llvm;
pub(crate) mod options;
mod panics;
mod pass;
mod pipeline;
pub mod plugin;
mod registry;
mod selection;
pub(crate) mod suggestion;
mod survey;
mod traits;

pub use changed::Changed;
pub use context::{Context, FunctionAnalysis, ModuleAnalysis};
pub use options::PassOptions;
pub use pass::{ExtensionPoint, Origin, Pass};
pub use pipeline::{Pipeline, PipelineOptions};
pub use registry::Registry;
pub use selection::RoiBoundary;
pub use survey::RoiSource;
pub(crate) use survey::Surveyed;
pub use traits::{BlockPass, FunctionPass, LoopPass, ModulePass, RegionPass, SccPass};

pub use crate::format::ids::{FunctionId, RegionId};
