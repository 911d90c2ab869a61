//! A pass with a name and a place in the compile.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;

use super::Context;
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
    /// It is part of pimcc.
    BuiltIn,
    /// This program added it.
    Program,
    /// It was loaded from this file.
    Plugin(PathBuf),
    /// It is one of LLVM's own.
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

type Runner<T> = Arc<dyn Fn(&Context<'_>) -> Result<T> + Send + Sync>;

#[derive(Clone)]
pub(super) enum Body {
    Local(Runner<()>),
    /// It works on a copy in another LLVM, and gives that back, verified, if it changed.
    Elsewhere(Runner<Option<Module>>),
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
    pub(super) body: Body,
}

macro_rules! constructor {
    ($name:ident, $kind:ident, $runner:ident) => {
        #[doc = concat!("Names a [`", stringify!($kind), "`].")]
        pub fn $name(name: &str, pass: impl $kind + Clone + Send + Sync + 'static) -> Self {
            Self::new(
                name,
                Body::Local(Arc::new(move |cx| traits::$runner(pass.clone(), cx))),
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
            body,
        }
    }

    constructor!(module, ModulePass, run_on_module);
    constructor!(function, FunctionPass, run_on_functions);
    constructor!(block, BlockPass, run_on_blocks);
    constructor!(loops, LoopPass, run_on_loops);
    constructor!(region, RegionPass, run_on_regions);
    constructor!(scc, SccPass, run_on_components);

    /// Gives it the line that `pimtool opt --list` shows.
    #[must_use]
    pub fn describe(mut self, description: &str) -> Self {
        description.clone_into(&mut self.description);
        self
    }

    /// Makes it run before optimisation.
    #[must_use]
    pub fn early(mut self) -> Self {
        self.point = ExtensionPoint::Early;
        self
    }

    /// Makes it run without being asked for, after the passes that were.
    #[must_use]
    pub fn always(mut self) -> Self {
        self.always = true;
        self
    }

    /// Marks it as part of pimcc, whose passes are not followed by the verifier.
    #[must_use]
    pub(crate) fn built_in(mut self) -> Self {
        self.origin = Origin::BuiltIn;
        self
    }

    /// The name by which it is asked for.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What it does, or an empty string.
    pub fn description(&self) -> &str {
        &self.description
    }

    /// Where in a compile it runs.
    pub fn extension_point(&self) -> ExtensionPoint {
        self.point
    }

    /// Whether it runs without being asked for.
    pub fn runs_always(&self) -> bool {
        self.always
    }

    /// Where it comes from.
    pub fn origin(&self) -> &Origin {
        &self.origin
    }
}

impl fmt::Debug for Pass {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Pass({})", self.name)
    }
}
