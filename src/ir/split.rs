//! Writes a module with some of its definitions left out, and answers the questions that decide
//! whether that is safe. Each such piece is a part, and `codegen/` chooses the part of each
//! definition.

use std::ptr;

use inkwell::llvm_sys::comdat::{LLVMGetComdat, LLVMSetComdat};
use inkwell::llvm_sys::debuginfo::{LLVMGetSubprogram, LLVMSetSubprogram};

use super::ffi::*;
use super::{Function, Global, GlobalVariable, Linkage, Module, TypeKind, UseListOrder, ValueKind};

/// The back end turns copies and comparisons of short constants into immediate operands, so each
/// part sees the values of arrays of up to this many elements.
const LONGEST_KNOWN_ARRAY: u64 = 128;

/// Puts back what was taken out of the module.
type Undo<'m> = Box<dyn FnOnce() + 'm>;

/// A definition that another part holds.
pub(crate) struct Elsewhere<'m> {
    pub global: Global<'m>,
    /// The name to declare it with, if not its own.
    pub name: Option<Vec<u8>>,
}

impl Module {
    /// The module as bitcode, without the definitions in `elsewhere`, and with `asm` as its
    /// file-scope assembly. The module is the same afterwards.
    pub(crate) fn bitcode_of_part(
        &self,
        elsewhere: &[Elsewhere<'_>],
        asm: &[u8],
        order: UseListOrder,
    ) -> Vec<u8> {
        let mut undo = vec![self.replace_asm(asm)];
        // LLVM's verifier lets no alias stand for a function that is only declared.
        let mut stand_in = None;
        for Elsewhere { global, name } in elsewhere {
            if global.aliasee().is_some() && global.value_type().kind() == TypeKind::Function {
                undo.push(redirect(
                    *global,
                    *stand_in.get_or_insert_with(|| self.add_phantom(&[])),
                ));
            }
            undo.extend(name.as_deref().map(|name| rename(*global, name)));
            undo.push(match (global.as_function(), global.as_global_variable()) {
                (Some(function), _) => hide_body(function),
                (_, Some(variable)) => hide_value(variable),
                _ => relink(*global, Linkage::AvailableExternally),
            });
        }
        let bitcode = self.to_bitcode(order);
        undo.into_iter().rev().for_each(|step| step());
        bitcode
    }

    /// Adds a phantom: a variable that holds the addresses of `globals`, and that is never emitted.
    /// The module stays valid.
    pub(crate) fn add_phantom(&self, globals: &[Global<'_>]) -> Global<'_> {
        let mut addresses: Vec<_> = globals.iter().map(|global| global.raw).collect();
        // SAFETY: all are live constants of this context, and the name is copied.
        unsafe {
            let (start, count) = (addresses.as_mut_ptr(), addresses.len() as u32);
            let value = LLVMConstStructInContext(self.context.raw, start, count, 0);
            let raw = LLVMAddGlobal(self.raw, LLVMTypeOf(value), c"pimcc.phantom".as_ptr());
            LLVMSetInitializer(raw, value);
            LLVMSetLinkage(raw, Linkage::AvailableExternally.into());
            LLVMSetAlignment(raw, 1);
            Global(self.value(raw))
        }
    }

    fn replace_asm(&self, text: &[u8]) -> Undo<'_> {
        // SAFETY: the module is live, and the text is copied.
        let set = |text: &[u8]| unsafe {
            LLVMSetModuleInlineAsm2(self.raw, text.as_ptr().cast(), text.len())
        };
        let own = self.asm();
        set(text);
        Box::new(move || set(&own))
    }

    pub(crate) fn has_ifuncs(&self) -> bool {
        // SAFETY: the module is live.
        unsafe { !LLVMGetFirstGlobalIFunc(self.raw).is_null() }
    }

    /// The keys of the module flags.
    pub(crate) fn flag_names(&self) -> Vec<Vec<u8>> {
        let mut count = 0;
        // SAFETY: the module is live, and each key is copied before the list is freed.
        unsafe {
            let flags = LLVMCopyModuleFlagsMetadata(self.raw, &mut count);
            let key =
                |index| counted(|len| LLVMModuleFlagEntriesGetKey(flags, index, len)).to_vec();
            let names = (0..count as u32).map(key).collect();
            LLVMDisposeModuleFlagsMetadata(flags);
            names
        }
    }

    /// The names of the module's lists of named metadata.
    pub(crate) fn metadata_names(&self) -> Vec<Vec<u8>> {
        // SAFETY: the module is live, and each name is copied at once.
        unsafe {
            let first = LLVMGetFirstNamedMetadata(self.raw);
            linked(first, |node| LLVMGetNextNamedMetadata(node))
                .map(|node| counted(|len| LLVMGetNamedMetadataName(node, len)).to_vec())
                .collect()
        }
    }
}

impl Global<'_> {
    /// A number that the members of one COMDAT group share.
    pub(crate) fn comdat_group(self) -> Option<usize> {
        // SAFETY: it is a live function or variable.
        let group = (self.is_a(LLVMIsAGlobalObject)).then(|| unsafe { LLVMGetComdat(self.raw) })?;
        (!group.is_null()).then_some(group.addr())
    }

    /// The kinds of metadata that are attached to the global.
    pub(crate) fn attachment_kinds(self) -> Vec<u32> {
        Vec::from_iter(self.attachments().into_iter().map(|(kind, _)| kind))
    }

    /// Names a global that has no name, as the back end would. The module stays valid.
    pub(crate) fn ensure_name(self) {
        if self.name().is_empty() {
            drop(rename(self, b"__unnamed_"));
        }
    }
}

impl Function<'_> {
    /// Whether the function has prefix data, prologue data or a garbage collector.
    pub(crate) fn has_side_data(self) -> bool {
        // SAFETY: it is a live function.
        unsafe {
            LLVMHasPrefixData(self.raw) != 0
                || LLVMHasPrologueData(self.raw) != 0
                || !LLVMGetGC(self.raw).is_null()
        }
    }
}

fn rename<'m>(global: Global<'m>, name: &[u8]) -> Undo<'m> {
    // SAFETY: it is a live global, and the name is copied.
    let set = move |name: &[u8]| unsafe {
        LLVMSetValueName2(global.raw, name.as_ptr().cast(), name.len())
    };
    let own = global.name();
    set(name);
    Box::new(move || set(&own))
}

fn redirect<'m>(alias: Global<'m>, target: Global<'m>) -> Undo<'m> {
    // SAFETY: the alias is live, and gets a live constant each time.
    unsafe {
        let own = LLVMAliasGetAliasee(alias.raw);
        LLVMAliasSetAliasee(alias.raw, target.raw);
        Box::new(move || LLVMAliasSetAliasee(alias.raw, own))
    }
}

/// Gives `global` another linkage. A local symbol stays `dso_local`, so it is addressed as before.
fn relink(global: Global<'_>, linkage: Linkage) -> Undo<'_> {
    // SAFETY: it is a live global.
    let set = move |linkage: Linkage| unsafe { LLVMSetLinkage(global.raw, linkage.into()) };
    let own = global.linkage();
    set(linkage);
    Box::new(move || set(own))
}

fn hide_body(function: Function<'_>) -> Undo<'_> {
    let (raw, blocks) = (function.raw, function.blocks().collect::<Vec<_>>());
    let personality = function.personality();
    let restore_linkage = relink(*function, Linkage::External);
    // SAFETY: the function is live. Its blocks are only unlinked, and go back in their order
    // before anything but the bitcode writer has seen the module.
    unsafe {
        let (group, subprogram) = (LLVMGetComdat(raw), LLVMGetSubprogram(raw));
        for block in &blocks {
            LLVMRemoveBasicBlockFromParent(block.raw_block());
        }
        LLVMSetComdat(raw, ptr::null_mut());
        LLVMSetSubprogram(raw, ptr::null_mut());
        LLVMSetPersonalityFn(raw, ptr::null_mut());
        Box::new(move || {
            for block in &blocks {
                LLVMAppendExistingBasicBlock(raw, block.raw_block());
            }
            LLVMSetComdat(raw, group);
            LLVMSetSubprogram(raw, subprogram);
            LLVMSetPersonalityFn(raw, personality.map_or(ptr::null_mut(), |it| it.raw));
            restore_linkage();
        })
    }
}

/// Leaves `variable` to another part. Here it stays a definition that is not emitted, so that debug
/// information still locates it.
fn hide_value(variable: GlobalVariable<'_>) -> Undo<'_> {
    let raw = variable.raw;
    let is_final = matches!(
        variable.linkage(),
        Linkage::Private | Linkage::Internal | Linkage::External
    );
    let is_plain_data =
        (variable.initializer()).is_some_and(|value| value.kind() == ValueKind::ConstantDataArray);
    let restore_linkage = relink(*variable, Linkage::AvailableExternally);
    // SAFETY: the variable is live and has an initializer, which as a constant outlives its use.
    unsafe {
        let (value, was_external) = (LLVMGetInitializer(raw), LLVMIsExternallyInitialized(raw));
        let group = LLVMGetComdat(raw);
        let stays_known = is_final
            && is_plain_data
            && variable.is_read_only()
            && LLVMGetArrayLength2(LLVMTypeOf(value)) <= LONGEST_KNOWN_ARRAY;
        LLVMSetComdat(raw, ptr::null_mut());
        if !stays_known {
            LLVMSetInitializer(raw, LLVMGetPoison(LLVMTypeOf(value)));
            LLVMSetExternallyInitialized(raw, 1);
        }
        Box::new(move || {
            LLVMSetComdat(raw, group);
            LLVMSetInitializer(raw, value);
            LLVMSetExternallyInitialized(raw, was_external);
            restore_linkage();
        })
    }
}
