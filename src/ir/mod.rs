//! Safe views and edits of LLVM IR.
//!
//! A [`Module`] owns everything. [`Function`], [`Block`], [`Instruction`], [`Value`] and [`Type`] are
//! small `Copy` handles that borrow it, and edits go through them.
//!
//! - A question that does not apply gives `None` or nothing: an `add` has no successors.
//! - An edit that does not apply gives an error and changes nothing.
//! - Iterators work on a snapshot and skip what has been erased since, so edit while you iterate.
//! - Erased things are set aside, not freed, so an old handle stays harmless.
//! - Edits check whatever could crash LLVM, such as operand types. Rules such as dominance are
//!   left to [`Module::verify`].
//!
//! ```
//! use pimcc::ir::{Module, Opcode};
//!
//! let module = Module::parse(b"define i32 @f(i32 %x) { %y = add i32 %x, 0 ret i32 %y }", "f.ll")?;
//! for instruction in module.functions().flat_map(|function| function.instructions()) {
//!     if let (Opcode::Add, [x, zero]) = (instruction.opcode(), &instruction.operands().collect::<Vec<_>>()[..])
//!         && zero.as_u64() == Some(0)
//!     {
//!         instruction.replace_all_uses_with(*x)?;
//!         instruction.erase()?;
//!     }
//! }
//! assert!(module.to_string().contains("ret i32 %x"));
//! # anyhow::Ok(())
//! ```

// Every SAFETY comment here rests on one invariant: nothing that a handle can point to is freed
// while its module is borrowed. "Live" in those comments means that.
#![allow(unsafe_code)]

mod access;
mod attributes;
mod block;
mod branching;
mod builder;
mod call;
mod cloning;
mod compute;
mod constant;
mod control;
mod debug;
mod debug_edits;
mod erase;
mod ffi;
mod function;
mod global;
mod handles;
mod instruction;
mod interop;
mod kinds;
mod metadata;
mod module;
mod serialize;
mod split;
mod state;
mod types;
mod uses;
mod value;

pub use access::{AccessKind, MemoryAccess, Span};
pub use attributes::Attributes;
pub use branching::IfThenElse;
pub use builder::Builder;
pub use call::InlineAsm;
pub use cloning::ValueMap;
pub use debug::SourceLocation;
pub use handles::{
    Block, Call, Function, Global, GlobalVariable, Instruction, Module, Phi, Type, Value,
};
pub use kinds::{
    AtomicOrdering, FloatPredicate, IntPredicate, Linkage, Opcode, TailCall, ThreadLocal, TypeKind,
    ValueKind, Visibility,
};
pub use metadata::{Metadata, MetadataNode};
pub(crate) use module::llvm_major;
pub use serialize::UseListOrder;
pub(crate) use split::Elsewhere;
pub use uses::Use;
