//! A module as two that a linker can join again, so that two cores can generate its code.
//!
//! The first half has the data and the leading functions, and the second the other functions.
//! Each half sees the other's definitions as declarations.

use std::collections::{HashMap, HashSet};
use std::ptr;

use inkwell::llvm_sys::comdat::{LLVMGetComdat, LLVMSetComdat};
use inkwell::llvm_sys::debuginfo::{LLVMGetSubprogram, LLVMSetSubprogram};
use inkwell::llvm_sys::{LLVMUnnamedAddr, LLVMVisibility};

use super::ffi::*;
use super::{Block, Function, Global, GlobalVariable, Linkage, Module, UseListOrder, ValueKind};

/// The smaller half must have at least this share of the instructions.
const LEAST_SHARE: f64 = 0.25;

/// The two halves of a module.
pub(crate) struct Halves {
    pub bitcode: [Vec<u8>; 2],
    /// Symbols that were local, and are now hidden globals so that both halves can reach them.
    pub promoted: Vec<Vec<u8>>,
}

/// Puts back what was taken out of the module.
type Undo<'m> = Box<dyn FnOnce() + 'm>;

impl Module {
    /// Writes the module as two, if it has `least_size` instructions and divides evenly enough.
    /// `second_prelude` goes before the second half's copy of the file-scope assembly.
    pub(crate) fn halves(&self, least_size: usize, second_prelude: &str) -> Option<Halves> {
        let moved = self.choose_second_half(least_size)?;
        let is_moved: HashSet<_> = moved.iter().copied().collect();
        let variables: Vec<_> = self
            .global_variables()
            .filter(|&it| !is_in_both(it))
            .collect();
        let globals: Vec<Global<'_>> = (self.definitions().map(|function| *function))
            .chain(variables.iter().map(|variable| **variable))
            .chain(self.aliases())
            .filter(|global| matches!(global.linkage(), Linkage::Internal | Linkage::Private))
            .collect();
        let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"_.$".contains(byte);
        if !globals
            .iter()
            .all(|global| global.name().iter().all(is_plain))
        {
            return None;
        }
        let promoted = globals.into_iter().map(promote).collect();

        let first = self.bitcode_without(moved.into_iter().map(hide_body).collect());
        let mut hidden: Vec<_> = self
            .definitions()
            .filter(|it| !is_moved.contains(it))
            .map(hide_body)
            .collect();
        hidden.extend(
            variables
                .into_iter()
                .filter(|it| !it.is_declaration())
                .map(hide_value),
        );
        hidden.extend(
            self.aliases()
                .map(|alias| relink(alias, Linkage::AvailableExternally)),
        );
        hidden.push(self.prefix_asm(second_prelude));
        Some(Halves {
            bitcode: [first, self.bitcode_without(hidden)],
            promoted,
        })
    }

    /// The last functions that are free to move, up to about half of all instructions.
    fn choose_second_half(&self, least_size: usize) -> Option<Vec<Function<'_>>> {
        // SAFETY: the module is live.
        let has_ifuncs = unsafe { !LLVMGetFirstGlobalIFunc(self.raw).is_null() };
        let sized: Vec<_> = (self.definitions())
            .filter(|function| function.linkage() != Linkage::AvailableExternally)
            .map(|function| (function, function.instructions().count()))
            .collect();
        let total: usize = sized.iter().map(|(_, size)| size).sum();
        // Instrumentation, for one, ties the data in such sections to functions.
        let has_special_data = (self.global_variables()).any(|variable| {
            variable
                .section()
                .is_some_and(|name| name != b"llvm.metadata")
        });
        if total < least_size || has_ifuncs || has_special_data {
            return None;
        }
        let is_pinned = self.pinned();
        let (mut moved, mut moved_size) = (Vec::new(), 0);
        for &(function, size) in sized
            .iter()
            .rev()
            .filter(|(function, _)| !is_pinned(*function))
        {
            if 2 * moved_size + size > total {
                break;
            }
            moved.push(function);
            moved_size += size;
        }
        let smaller = moved_size.min(total - moved_size);
        (smaller as f64 >= LEAST_SHARE * total as f64).then_some(moved)
    }

    /// Tells which functions must stay with the data: those that an alias, a constructor list, a
    /// block address or another member of their COMDAT group is tied to.
    fn pinned<'m>(&'m self) -> impl Fn(Function<'m>) -> bool {
        let mut members: HashMap<usize, usize> = HashMap::new();
        let variables = self.global_variables().map(|variable| *variable);
        for global in self.functions().map(|function| *function).chain(variables) {
            *members.entry(comdat(global).addr()).or_default() += 1;
        }
        let lists =
            ["llvm.global_ctors", "llvm.global_dtors"].map(|name| self.global_variable(name));
        let entries = lists
            .into_iter()
            .filter_map(|list| list?.initializer())
            .flat_map(|it| it.operands());
        let mut pending: Vec<_> = entries
            .chain(self.aliases().filter_map(Global::aliasee))
            .collect();
        let mut named = HashSet::new();
        while let Some(value) = pending.pop() {
            match value.as_global() {
                Some(global) => _ = named.insert(global),
                None => pending.extend(value.operands()),
            }
        }
        move |function| {
            let group = comdat(*function);
            named.contains(&*function)
                || (!group.is_null() && members.get(&group.addr()) != Some(&1))
                || function.blocks().any(Block::has_address_taken)
        }
    }

    fn bitcode_without(&self, hidden: Vec<Undo<'_>>) -> Vec<u8> {
        let bitcode = self.to_bitcode(UseListOrder::Drop);
        hidden.into_iter().for_each(|undo| undo());
        bitcode
    }

    fn prefix_asm(&self, prefix: &str) -> Undo<'_> {
        // SAFETY: the module is live, and the text is copied.
        let set = |text: &[u8]| unsafe {
            LLVMSetModuleInlineAsm2(self.raw, text.as_ptr().cast(), text.len())
        };
        let own = self.asm();
        set(&[prefix.as_bytes(), &own].concat());
        Box::new(move || set(&own))
    }
}

/// String literals are copied, as the linker merges them again. The lists of used symbols emit
/// nothing, but set flags on each half's sections.
fn is_in_both(variable: GlobalVariable<'_>) -> bool {
    // SAFETY: both are live, and the second is a constant array.
    let is_literal = |text: super::Value<'_>| unsafe {
        LLVMGetUnnamedAddress(variable.raw) == LLVMUnnamedAddr::LLVMGlobalUnnamedAddr
            && text.kind() == ValueKind::ConstantDataArray
            && LLVMIsConstantString(text.raw) != 0
    };
    let is_private_constant = variable.linkage() == Linkage::Private && variable.is_read_only();
    (is_private_constant
        && variable.initializer().is_some_and(is_literal)
        && variable.name_starts_with(".str"))
        || variable.has_name("llvm.used")
        || variable.has_name("llvm.compiler.used")
}

fn comdat(global: Global<'_>) -> LLVMComdatRef {
    // SAFETY: it is a live function or variable.
    unsafe { LLVMGetComdat(global.raw) }
}

fn promote(global: Global<'_>) -> Vec<u8> {
    // SAFETY: it is a live global, and the name is copied.
    unsafe {
        if global.name().is_empty() {
            LLVMSetValueName2(global.raw, c"unnamed".as_ptr(), c"unnamed".count_bytes());
        }
        LLVMSetLinkage(global.raw, Linkage::External.into());
        LLVMSetVisibility(global.raw, LLVMVisibility::LLVMHiddenVisibility);
    }
    global.name()
}

fn relink(global: Global<'_>, linkage: Linkage) -> Undo<'_> {
    // SAFETY: it is a live global.
    let set = move |linkage: Linkage| unsafe { LLVMSetLinkage(global.raw, linkage.into()) };
    let own = global.linkage();
    set(linkage);
    Box::new(move || set(own))
}

fn hide_body(function: Function<'_>) -> Undo<'_> {
    let (raw, blocks) = (function.raw, function.blocks().collect::<Vec<_>>());
    let (group, personality) = (comdat(*function), function.personality());
    let restore_linkage = relink(*function, Linkage::External);
    // SAFETY: the function is live. Its blocks are only unlinked, and go back in their order
    // before anything but the bitcode writer has seen the module.
    unsafe {
        let subprogram = LLVMGetSubprogram(raw);
        blocks
            .iter()
            .for_each(|block| LLVMRemoveBasicBlockFromParent(block.raw_block()));
        LLVMSetComdat(raw, ptr::null_mut());
        LLVMSetSubprogram(raw, ptr::null_mut());
        LLVMSetPersonalityFn(raw, ptr::null_mut());
        Box::new(move || {
            blocks
                .iter()
                .for_each(|block| LLVMAppendExistingBasicBlock(raw, block.raw_block()));
            LLVMSetComdat(raw, group);
            LLVMSetSubprogram(raw, subprogram);
            LLVMSetPersonalityFn(raw, personality.map_or(ptr::null_mut(), |it| it.raw));
            restore_linkage();
        })
    }
}

/// The variable stays a definition that is not emitted, so that debug information still locates it.
fn hide_value(variable: GlobalVariable<'_>) -> Undo<'_> {
    let (raw, group) = (variable.raw, comdat(*variable));
    let restore_linkage = relink(*variable, Linkage::AvailableExternally);
    // SAFETY: the variable is live and has an initializer, which as a constant outlives its use.
    unsafe {
        let (value, was_external) = (LLVMGetInitializer(raw), LLVMIsExternallyInitialized(raw));
        LLVMSetComdat(raw, ptr::null_mut());
        LLVMSetInitializer(raw, LLVMGetPoison(LLVMTypeOf(value)));
        LLVMSetExternallyInitialized(raw, 1);
        Box::new(move || {
            LLVMSetComdat(raw, group);
            LLVMSetInitializer(raw, value);
            LLVMSetExternallyInitialized(raw, was_external);
            restore_linkage();
        })
    }
}
