//! What most passes need: `use pimcc::prelude::*;`.

pub use anyhow::{Context as _, Result, anyhow, bail, ensure};

pub use crate::ir::{
    AccessKind, Block, Builder, Call, Function, Instruction, IntPredicate, Linkage, Module, Opcode,
    Phi, Type, Value,
};
pub use crate::passes::analysis::{Loop, Region};
pub use crate::passes::{
    BlockPass, Changed, Context, FunctionAnalysis, FunctionPass, LoopPass, ModuleAnalysis,
    ModulePass, Pass, PassOptions, RegionPass, Registry, RoiSource, SccPass,
};
