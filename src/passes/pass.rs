//! A pass with a name and a place in the compile.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;

use anyhow::Result;

use super::changed::Changed;
use super::context::Context;
use super::options::{self, Declared, PassOptions};
use super::panics::without_panic;
use super::survey::Surveyed;
use super::traits::{self, BlockPass, FunctionPass, LoopPass, ModulePass, RegionPass, SccPass};
use crate::ir::Module;

/// Where in a compile a pass runs. Both run at `-O0` too.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum ExtensionPoint {
    /// On the front end's IR, before LLVM optimises it.
    Early,
    /// On optimised IR, before the markers go in.
    #[default]
    Late,
}

/// Where a pass comes from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    /// The pass is part of pimcc.
    BuiltIn,
    /// The program that uses this library added the pass.
    Program,
    /// The pass was loaded from this file.
    Plugin(PathBuf),
    /// The pass is one of LLVM's own.
    Llvm,
}

impl fmt::Display for Origin {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BuiltIn => out.write_str("pimcc"),
            Self::Llvm => out.write_str("LLVM"),
            Self::Program => out.write_str("this program"),
            Self::Plugin(path) => path.display().fmt(out),
        }
    }
}

type OnHandles = dyn Fn(&Context<'_>) -> Result<()> + Send + Sync;
type OnModule = dyn Fn(&mut Module, &PassOptions, &mut Vec<u8>) -> Result<Changed> + Send + Sync;
type Survey = dyn for<'m> Fn(&Context<'m>) -> Result<Vec<Surveyed<'m>>> + Send + Sync;

#[derive(Clone)]
pub(super) enum Body {
    /// The pass works through handles, and shares analyses with the passes around it.
    OnHandles(Arc<OnHandles>),
    /// The pass runs while no handle exists, so it may free anything or replace the module. It
    /// appends its report to the vector.
    OnModule(Arc<OnModule>),
    /// The survey, which finds out what marking would do. The pipeline runs it before users'
    /// passes.
    Survey(Arc<Survey>),
}

/// A named pass, ready for a [`Registry`](super::Registry).
///
/// Each module is given a fresh clone of the pass, so its fields can hold that module's state.
#[derive(Clone)]
pub struct Pass {
    pub(super) name: String,
    pub(super) description: String,
    pub(super) point: ExtensionPoint,
    pub(super) always: bool,
    pub(super) origin: Origin,
    pub(crate) options: PassOptions,
    pub(super) body: Body,
}

macro_rules! constructor {
    ($name:ident, $kind:ident, $runner:ident) => {
        #[doc = concat!("Names a [`", stringify!($kind), "`].")]
        pub fn $name(name: &str, pass: impl $kind + Clone + Send + Sync + 'static) -> Self {
            Self::new(
                name,
                Body::OnHandles(Arc::new(move |cx| traits::$runner(pass.clone(), cx))),
            )
        }
    };
}

impl Pass {
    pub(super) fn new(name: &str, body: Body) -> Self {
        Self {
            name: name.to_owned(),
            description: String::new(),
            point: ExtensionPoint::Late,
            always: false,
            origin: Origin::Program,
            options: PassOptions::default(),
            body,
        }
    }

    constructor!(module, ModulePass, run_on_module);
    constructor!(function, FunctionPass, run_on_functions);
    constructor!(block, BlockPass, run_on_blocks);
    constructor!(loops, LoopPass, run_on_loops);
    constructor!(region, RegionPass, run_on_regions);
    constructor!(scc, SccPass, run_on_components);

    /// Names a pass that is written against inkwell's `Module`.
    ///
    /// No handle of [`ir`](crate::ir) exists while it runs, so it may erase what it likes. inkwell's
    /// own rule holds: do not use a value of inkwell's after erasing it. Its edits cannot be seen
    /// from outside, so the module always counts as changed.
    pub fn inkwell<F>(name: &str, pass: F) -> Self
    where
        F: Fn(&inkwell::module::Module<'_>, &PassOptions) -> Result<()> + Send + Sync + 'static,
    {
        let run = move |module: &mut Module, options: &PassOptions, _: &mut Vec<u8>| {
            without_panic(|| module.edit_with_inkwell(|theirs| pass(theirs, options)))?;
            Ok(Changed::Yes)
        };
        Self::new(name, Body::OnModule(Arc::new(run)))
    }

    /// The pass that finds the selected functions and their ids, for [`Context::is_selected`] and
    /// [`Context::block_id`] to answer from. It must edit nothing.
    pub(crate) fn survey(
        survey: impl for<'m> Fn(&Context<'m>) -> Result<Vec<Surveyed<'m>>> + Send + Sync + 'static,
    ) -> Self {
        Self::new("survey", Body::Survey(Arc::new(survey)))
    }

    /// Declares an option, which users set with `pass<name=value>` and the pass reads with
    /// [`Context::option`]. A `bool` can also be set with `pass<name>` and `pass<no-name>`.
    #[must_use]
    pub fn option<T>(mut self, name: &str, default: T, description: &str) -> Self
    where
        T: FromStr<Err: fmt::Display> + fmt::Display,
    {
        self.options.declared.push(Declared {
            name: name.to_owned(),
            default: default.to_string(),
            description: description.to_owned(),
            check: |text| options::parse::<T>(text).map(drop),
        });
        self
    }

    /// Gives the pass the line that `pimtool opt --list` shows.
    #[must_use]
    pub fn describe(mut self, description: &str) -> Self {
        description.clone_into(&mut self.description);
        self
    }

    /// Makes the pass run before optimisation.
    #[must_use]
    pub fn early(mut self) -> Self {
        self.point = ExtensionPoint::Early;
        self
    }

    /// Makes the pass run even if the user does not name it. It then follows the named passes.
    #[must_use]
    pub fn always(mut self) -> Self {
        self.always = true;
        self
    }

    /// Marks the pass as part of pimcc, so that the verifier does not run after it.
    #[must_use]
    pub(crate) fn built_in(mut self) -> Self {
        self.origin = Origin::BuiltIn;
        self
    }

    /// The name by which users ask for the pass.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What the pass does, or an empty string.
    pub fn description(&self) -> &str {
        &self.description
    }

    /// Where in a compile the pass runs.
    pub fn extension_point(&self) -> ExtensionPoint {
        self.point
    }

    /// Whether the pass runs without being asked for.
    pub fn runs_always(&self) -> bool {
        self.always
    }

    /// Where the pass comes from.
    pub fn origin(&self) -> &Origin {
        &self.origin
    }
}

impl fmt::Debug for Pass {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Pass({})", self.name)
    }
}
