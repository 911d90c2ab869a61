//! Global variables, and what they have in common with functions and aliases.

use std::ffi::CStr;

use anyhow::{Result, ensure};
use inkwell::llvm_sys::{LLVMLinkage, LLVMVisibility};

use super::ffi::*;
use super::{
    Function, Global, GlobalVariable, Linkage, Module, ThreadLocal, Type, Value, Visibility,
};

impl Module {
    /// The global variables.
    pub fn global_variables(&self) -> impl DoubleEndedIterator<Item = GlobalVariable<'_>> {
        // SAFETY: the module is live, and the list is read at once.
        let list = unsafe { linked(LLVMGetFirstGlobal(self.raw), |raw| LLVMGetNextGlobal(raw)) };
        self.snapshot(list)
            .map(|value| GlobalVariable(Global(value)))
    }

    /// The aliases.
    pub fn aliases(&self) -> impl DoubleEndedIterator<Item = Global<'_>> {
        // SAFETY: the module is live, and the list is read at once.
        let list = unsafe {
            linked(LLVMGetFirstGlobalAlias(self.raw), |raw| {
                LLVMGetNextGlobalAlias(raw)
            })
        };
        self.snapshot(list).map(Global)
    }

    /// The function, variable, alias or ifunc with this name.
    pub fn global(&self, name: impl AsRef<[u8]>) -> Option<Global<'_>> {
        let name = name.as_ref();
        let lookups = [
            LLVMGetNamedFunctionWithLength,
            LLVMGetNamedGlobalWithLength,
            LLVMGetNamedGlobalAlias,
            LLVMGetNamedGlobalIFunc,
        ];
        // SAFETY: the module is live, and the name is only read.
        let find = |lookup: unsafe extern "C" fn(_, _, _) -> _| unsafe {
            lookup(self.raw, name.as_ptr().cast(), name.len())
        };
        lookups
            .into_iter()
            .find_map(|lookup| self.optional(find(lookup)))
            .map(Global)
    }

    /// The global variable with this name.
    pub fn global_variable(&self, name: impl AsRef<[u8]>) -> Option<GlobalVariable<'_>> {
        self.global(name)?.as_global_variable()
    }

    /// Adds an external variable with no initializer. LLVM adds a number to a name that is taken.
    pub fn add_global_variable(
        &self,
        name: impl AsRef<[u8]>,
        ty: Type<'_>,
    ) -> Result<GlobalVariable<'_>> {
        let (name, ty) = (c_string(name.as_ref()), self.sized(ty)?);
        // SAFETY: the type is of this context, and the name is copied.
        let raw = unsafe { LLVMAddGlobal(self.edit(), ty, name.as_ptr()) };
        Ok(GlobalVariable(Global(self.value(raw))))
    }

    /// The variable with this name, which is added if there is none.
    pub fn declare_global_variable(
        &self,
        name: impl AsRef<[u8]>,
        ty: Type<'_>,
    ) -> Result<GlobalVariable<'_>> {
        match self.global(&name) {
            Some(global) => global
                .as_global_variable()
                .ok_or_else(|| global.name_is_taken()),
            None => self.add_global_variable(name, ty),
        }
    }

    /// Makes `function`, which takes and returns nothing, run before `main`. Lower priorities run
    /// first, and 65535 is the usual one.
    pub fn add_constructor(&self, function: Function<'_>, priority: u16) -> Result<()> {
        self.register("llvm.global_ctors", function, priority)
    }

    /// Makes `function`, which takes and returns nothing, run at exit. Lower priorities run last.
    pub fn add_destructor(&self, function: Function<'_>, priority: u16) -> Result<()> {
        self.register("llvm.global_dtors", function, priority)
    }

    fn register(&self, list: &str, function: Function<'_>, priority: u16) -> Result<()> {
        let (int, pointer) = (self.int_type(32), self.pointer_type());
        let entry = self.struct_type(&[int, pointer, pointer])?;
        ensure!(
            function.value_type() == self.function_type(self.void_type(), &[])?,
            "`{}` must take and return nothing",
            function.display_name()
        );
        let mut fields = [
            self.const_int(32, priority.into()).raw,
            self.usable(function)?,
            pointer.zero()?.raw,
        ];
        let list = self.declare_global_variable(list, self.array_type(entry, 0)?)?;
        let old = list.initializer().into_iter().flat_map(Value::operands);
        let old = old.filter(|old| old.ty() == entry).map(|old| old.raw);
        // SAFETY: all are live constants, and each entry has the entry type.
        unsafe {
            let new = LLVMConstNamedStruct(entry.raw, fields.as_mut_ptr(), 3);
            let mut entries = Vec::from_iter(old.chain([new]));
            let array = LLVMConstArray2(entry.raw, entries.as_mut_ptr(), entries.len() as u64);
            replace_initializer_and_type(list.edit(), array);
        }
        list.set_linkage(Linkage::Appending);
        Ok(())
    }

    /// Adds a private constant that holds `text` and a NUL.
    pub fn add_c_string(&self, text: impl AsRef<[u8]>) -> Result<GlobalVariable<'_>> {
        let bytes = self.const_bytes(&[text.as_ref(), b"\0"].concat());
        let variable = self.add_global_variable(".str", bytes.ty())?;
        variable.set_initializer(bytes)?;
        variable.set_linkage(Linkage::Private);
        variable.set_read_only(true);
        Ok(variable)
    }
}

impl<'m> Global<'m> {
    pub(super) fn name_is_taken(self) -> anyhow::Error {
        anyhow::anyhow!(
            "`{}` is already the name of a {}",
            self.display_name(),
            self.kind()
        )
    }

    /// The type of what is at the global's address: for a function, the signature.
    pub fn value_type(self) -> Type<'m> {
        // SAFETY: it is a live global.
        self.module.ty(unsafe { LLVMGlobalGetValueType(self.raw) })
    }

    /// Whether the global has no body or initializer in this module.
    pub fn is_declaration(self) -> bool {
        self.safe_global().is_declaration()
    }

    /// How the global is linked.
    pub fn linkage(self) -> Linkage {
        let linkage: LLVMLinkage = self.safe_global().get_linkage().into();
        linkage.into()
    }

    /// Sets how the global is linked.
    pub fn set_linkage(self, linkage: Linkage) {
        self.edit();
        self.safe_global()
            .set_linkage(LLVMLinkage::from(linkage).into());
    }

    /// Whether other shared objects can see the global.
    pub fn visibility(self) -> Visibility {
        let visibility: LLVMVisibility = self.safe_global().get_visibility().into();
        visibility.into()
    }

    /// Sets whether other shared objects can see the global.
    pub fn set_visibility(self, visibility: Visibility) {
        self.edit();
        self.safe_global()
            .set_visibility(LLVMVisibility::from(visibility).into());
    }

    /// The global's section, if it names one.
    pub fn section(self) -> Option<&'m [u8]> {
        // SAFETY: it is a live global, and the context keeps section names, with a NUL.
        unsafe {
            let section = LLVMGetSection(self.raw);
            let section = (!section.is_null()).then(|| CStr::from_ptr(section).to_bytes());
            section.filter(|name| !name.is_empty())
        }
    }

    /// Puts a function or variable in a section.
    pub fn set_section(self, section: impl AsRef<[u8]>) -> Result<()> {
        ensure!(
            self.is_a(LLVMIsAGlobalObject),
            "an alias has no section of its own"
        );
        let section = c_string(section.as_ref());
        // SAFETY: it is a live global object, and the name is copied.
        unsafe { LLVMSetSection(self.edit(), section.as_ptr()) };
        Ok(())
    }

    /// What an alias stands for.
    pub fn aliasee(self) -> Option<Value<'m>> {
        self.is_a(LLVMIsAGlobalAlias).then(|| self.operand(0))?
    }
}

impl<'m> GlobalVariable<'m> {
    /// The variable's initial value, unless it is a declaration.
    pub fn initializer(self) -> Option<Value<'m>> {
        // SAFETY: it is a live variable.
        self.module
            .optional(unsafe { LLVMGetInitializer(self.raw) })
    }

    /// Gives the variable an initial value, which makes it a definition.
    pub fn set_initializer(self, value: impl Into<Value<'m>>) -> Result<()> {
        let value = value.into();
        let (raw, ty) = (self.module.usable(value)?, self.value_type());
        ensure!(
            value.is_constant() && value.ty() == ty,
            "the initializer must be a constant of type {ty}"
        );
        // SAFETY: it is a live variable, and the constant has its type.
        unsafe { LLVMSetInitializer(self.edit(), raw) };
        Ok(())
    }

    /// Whether each thread has its own copy.
    pub fn thread_local(self) -> ThreadLocal {
        // SAFETY: it is a live variable.
        unsafe { LLVMGetThreadLocalMode(self.raw).into() }
    }

    /// Gives each thread its own copy, or not. Code reaches that copy through
    /// [`Builder::thread_local_address`](super::Builder::thread_local_address).
    pub fn set_thread_local(self, model: ThreadLocal) {
        // SAFETY: it is a live variable.
        unsafe { LLVMSetThreadLocalMode(self.edit(), model.into()) }
    }

    /// Sets the variable's alignment, in bytes.
    pub fn set_alignment(self, bytes: u32) -> Result<()> {
        ensure!(
            bytes.is_power_of_two(),
            "alignment {bytes} is not a power of two"
        );
        self.edit();
        self.safe_global().set_alignment(bytes);
        Ok(())
    }

    /// Whether the variable is marked `constant`.
    pub fn is_read_only(self) -> bool {
        self.safe_global().is_constant()
    }

    /// Marks the variable `constant`, or not.
    pub fn set_read_only(self, read_only: bool) {
        self.edit();
        self.safe_global().set_constant(read_only);
    }
}
