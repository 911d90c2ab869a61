//! Metadata on instructions, globals and the module.

use std::fmt;

use anyhow::{Result, ensure};
use inkwell::llvm_sys::debuginfo::LLVMGetMetadataKind;
use inkwell::llvm_sys::debuginfo::LLVMMetadataKind::{
    LLVMConstantAsMetadataMetadataKind, LLVMDILocationMetadataKind,
};

use super::ffi::*;
use super::{Global, Instruction, Module, Value};

/// One operand of a [`MetadataNode`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Metadata<'m> {
    /// A string, as in `!"name"`.
    String(&'m [u8]),
    /// A constant, as in `i32 7`.
    Constant(Value<'m>),
    /// Another node.
    Node(MetadataNode<'m>),
    /// `null`.
    Null,
}

/// A list of metadata, as in `!{!"name", i32 7}`. `Display` prints it as text IR.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MetadataNode<'m>(Value<'m>);

impl<'m> MetadataNode<'m> {
    /// The node's operands.
    pub fn operands(self) -> Vec<Metadata<'m>> {
        let Value { raw, module } = self.0;
        // SAFETY: it is a live node, and the vector has room for what LLVM writes.
        let operands = unsafe {
            let mut operands = vec![std::ptr::null_mut(); LLVMGetMDNodeNumOperands(raw) as usize];
            LLVMGetMDNodeOperands(raw, operands.as_mut_ptr());
            operands
        };
        let describe = |raw| match module.optional(raw) {
            None => Metadata::Null,
            Some(value) if value.is_constant() => Metadata::Constant(value),
            Some(value) if value.is_a(LLVMIsAMDString) => {
                // SAFETY: it is a metadata string, and the context keeps those.
                Metadata::String(unsafe { counted(|len| LLVMGetMDString(raw, len)) })
            }
            Some(value) => Metadata::Node(Self(value)),
        };
        operands.into_iter().map(describe).collect()
    }

    /// LLVM's raw pointer to the node, if that is a `DILocation`.
    pub(super) fn as_location(self) -> Option<LLVMMetadataRef> {
        let raw = self.raw_in(self.0.module).ok()?;
        // SAFETY: it is live metadata.
        matches!(
            unsafe { LLVMGetMetadataKind(raw) },
            LLVMDILocationMetadataKind
        )
        .then_some(raw)
    }

    /// LLVM's raw pointer to the node, if `module` owns it.
    fn raw_in(self, module: &Module) -> Result<LLVMMetadataRef> {
        let raw = module.usable(self.0)?;
        // SAFETY: it is a live value that wraps metadata of this context.
        unsafe {
            let mut node = LLVMValueAsMetadata(raw);
            // When LLVM wraps a node of one constant as a value, it keeps only the constant.
            if matches!(
                LLVMGetMetadataKind(node),
                LLVMConstantAsMetadataMetadataKind
            ) {
                node = LLVMMDNodeInContext2(module.context.raw, &mut node, 1);
            }
            Ok(node)
        }
    }
}

impl fmt::Display for MetadataNode<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(out)
    }
}

impl Module {
    /// The node with these operands.
    pub fn metadata_node(&self, operands: &[Metadata<'_>]) -> Result<MetadataNode<'_>> {
        let context = self.context.raw;
        let convert = |operand: &Metadata<'_>| match *operand {
            Metadata::Null => Ok(std::ptr::null_mut()),
            Metadata::Node(node) => node.raw_in(self),
            Metadata::String(text) => {
                // SAFETY: the context is live, and the text is copied.
                Ok(unsafe { LLVMMDStringInContext2(context, text.as_ptr().cast(), text.len()) })
            }
            Metadata::Constant(value) => {
                ensure!(value.is_constant(), "metadata cannot hold `{value}`");
                let raw = self.usable(value)?;
                // SAFETY: it is a live constant.
                Ok(unsafe { LLVMValueAsMetadata(raw) })
            }
        };
        let mut operands = operands.iter().map(convert).collect::<Result<Vec<_>>>()?;
        // SAFETY: each operand is null or metadata of this context.
        Ok(MetadataNode(self.value(unsafe {
            let node = LLVMMDNodeInContext2(context, operands.as_mut_ptr(), operands.len());
            LLVMMetadataAsValue(context, node)
        })))
    }

    /// The nodes of a named list, such as `llvm.ident`.
    pub fn named_metadata(&self, name: &str) -> Vec<MetadataNode<'_>> {
        let name = c_string(name.as_bytes());
        // SAFETY: the module is live, and the vector has room for what LLVM writes.
        let nodes = unsafe {
            let count = LLVMGetNamedMetadataNumOperands(self.raw, name.as_ptr());
            let mut nodes = vec![std::ptr::null_mut(); count as usize];
            LLVMGetNamedMetadataOperands(self.raw, name.as_ptr(), nodes.as_mut_ptr());
            nodes
        };
        Vec::from_iter(nodes.into_iter().map(|raw| MetadataNode(self.value(raw))))
    }

    /// Appends a node to a named list, which is added if there is none.
    pub fn add_named_metadata(&self, name: &str, node: MetadataNode<'_>) -> Result<()> {
        // LLVM reads its own lists without checking what they hold.
        ensure!(
            !matches!(name, "" | "llvm.dbg.cu" | "llvm.module.flags"),
            "cannot add to the metadata list `{name}`"
        );
        let (name, node) = (c_string(name.as_bytes()), self.usable(node.0)?);
        // SAFETY: the node is live, and the name is copied.
        unsafe { LLVMAddNamedMetadataOperand(self.edit(), name.as_ptr(), node) };
        Ok(())
    }

    /// LLVM's number for a kind of attached metadata.
    pub(crate) fn attachment_kind(&self, kind: &str) -> u32 {
        self.safe_context().get_kind_id(kind)
    }

    /// As [`attachment_kind`](Self::attachment_kind), but fails for the kinds whose nodes LLVM
    /// reads without checking them.
    fn settable_kind(&self, kind: &str) -> Result<u32> {
        ensure!(
            !matches!(kind, "" | "dbg" | "DIAssignID"),
            "cannot change metadata of kind `{kind}`"
        );
        Ok(self.attachment_kind(kind))
    }
}

impl<'m> Instruction<'m> {
    /// The instruction's metadata of this kind, such as `llvm.loop` or `tbaa`.
    pub fn metadata(self, kind: &str) -> Option<MetadataNode<'m>> {
        let kind = self.module.attachment_kind(kind);
        // SAFETY: it is a live instruction.
        let node = unsafe { LLVMGetMetadata(self.raw, kind) };
        self.module.optional(node).map(MetadataNode)
    }

    /// Whether the instruction has metadata of this kind.
    pub fn has_metadata(self, kind: &str) -> bool {
        self.metadata(kind).is_some()
    }

    /// Attaches a node, in place of any of the same kind. Debug information cannot be set this way.
    pub fn set_metadata(self, kind: &str, node: MetadataNode<'m>) -> Result<()> {
        self.attach(
            self.module.settable_kind(kind)?,
            self.module.usable(node.0)?,
        );
        Ok(())
    }

    /// Removes its metadata of this kind, if it has any.
    pub fn remove_metadata(self, kind: &str) -> Result<()> {
        self.module.settable_kind(kind)?;
        self.detach_metadata(kind);
        Ok(())
    }

    pub(super) fn detach_metadata(self, kind: &str) {
        self.attach(self.module.attachment_kind(kind), std::ptr::null_mut());
    }

    fn attach(self, kind: u32, node: LLVMValueRef) {
        // SAFETY: it is a live instruction, and callers pass null or a node that suits the kind.
        unsafe { LLVMSetMetadata(self.edit(), kind, node) };
    }

    /// Tells the code generator how often each edge of a terminator is taken, in the order of
    /// [`successors`](Self::successors). The code generator then moves rare blocks out of the way.
    pub fn set_branch_weights(self, weights: &[u32]) -> Result<()> {
        let (module, edges) = (self.module, self.successor_count());
        ensure!(
            edges > 0 && weights.len() == edges,
            "this {} has {edges} edges, and {} weights were given",
            self.opcode(),
            weights.len()
        );
        let mut operands = vec![Metadata::String(b"branch_weights")];
        let weight = |&weight: &u32| Metadata::Constant(module.const_int(32, weight.into()));
        operands.extend(weights.iter().map(weight));
        self.set_metadata("prof", module.metadata_node(&operands)?)
    }
}

impl<'m> Global<'m> {
    /// The nodes that are attached to a function or variable, each with the number of its kind.
    pub(super) fn attachments(self) -> Vec<(u32, LLVMMetadataRef)> {
        if !self.is_a(LLVMIsAGlobalObject) {
            return Vec::new();
        }
        let mut count = 0;
        // SAFETY: it is a live global object, and the copied list is read before it is freed.
        unsafe {
            let entries = LLVMGlobalCopyAllMetadata(self.raw, &mut count);
            let entry = |index| {
                let kind = LLVMValueMetadataEntriesGetKind(entries, index);
                (kind, LLVMValueMetadataEntriesGetMetadata(entries, index))
            };
            let all = (0..count as u32).map(entry).collect();
            LLVMDisposeValueMetadataEntries(entries);
            all
        }
    }

    /// The metadata of this kind on a function or variable. Of several, it gives the first.
    pub fn metadata(self, kind: &str) -> Option<MetadataNode<'m>> {
        let (module, wanted) = (self.module, self.module.attachment_kind(kind));
        let (_, node) = (self.attachments().into_iter()).find(|&(kind, _)| kind == wanted)?;
        // SAFETY: it is live metadata of this context.
        let node = unsafe { LLVMMetadataAsValue(module.context.raw, node) };
        Some(MetadataNode(module.value(node)))
    }

    /// Attaches a node to a function or variable, in place of any of the same kind.
    pub fn set_metadata(self, kind: &str, node: MetadataNode<'m>) -> Result<()> {
        ensure!(self.is_a(LLVMIsAGlobalObject), "an alias has no metadata");
        let (kind, node) = (self.module.settable_kind(kind)?, node.raw_in(self.module)?);
        // SAFETY: it is a live global object, and the kind may hold any node.
        unsafe { LLVMGlobalSetMetadata(self.edit(), kind, node) };
        Ok(())
    }

    /// Removes its metadata of this kind, if it has any.
    pub fn remove_metadata(self, kind: &str) -> Result<()> {
        let number = self.module.settable_kind(kind)?;
        if self.metadata(kind).is_some() {
            // SAFETY: only a global object has metadata, and this one is live.
            unsafe { LLVMGlobalEraseMetadata(self.edit(), number) };
        }
        Ok(())
    }
}
