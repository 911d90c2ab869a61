//! Attributes of functions and call sites.

use std::ffi::c_char;
use std::ops::RangeInclusive;

use anyhow::{Result, ensure};
use inkwell::attributes::Attribute;
use inkwell::llvm_sys::LLVMAttributeFunctionIndex;

use super::ffi::*;
use super::{Call, Function, Type, Value};

/// The attributes of a function or call site, or of one of its parameters.
///
/// LLVM's own are bare words, some with a number: `noinline`, or `uwtable` with 2. String
/// attributes are the quoted ones: `"target-cpu"="x86-64"`.
#[derive(Clone, Copy)]
pub struct Attributes<'m> {
    owner: Value<'m>,
    index: u32,
    calls: &'static Calls,
}

/// The C API's accessors of attributes. It has one set for functions, and one for call sites.
struct Calls {
    get: unsafe extern "C" fn(LLVMValueRef, u32, u32) -> LLVMAttributeRef,
    get_string: unsafe extern "C" fn(LLVMValueRef, u32, *const c_char, u32) -> LLVMAttributeRef,
    add: unsafe extern "C" fn(LLVMValueRef, u32, LLVMAttributeRef),
    remove: unsafe extern "C" fn(LLVMValueRef, u32, u32),
    remove_string: unsafe extern "C" fn(LLVMValueRef, u32, *const c_char, u32),
}

static ON_FUNCTION: Calls = Calls {
    get: LLVMGetEnumAttributeAtIndex,
    get_string: LLVMGetStringAttributeAtIndex,
    add: LLVMAddAttributeAtIndex,
    remove: LLVMRemoveEnumAttributeAtIndex,
    remove_string: LLVMRemoveStringAttributeAtIndex,
};

static ON_CALL: Calls = Calls {
    get: LLVMGetCallSiteEnumAttribute,
    get_string: LLVMGetCallSiteStringAttribute,
    add: LLVMAddCallSiteAttribute,
    remove: LLVMRemoveCallSiteEnumAttribute,
    remove_string: LLVMRemoveCallSiteStringAttribute,
};

impl<'m> Function<'m> {
    /// The attributes of the function as a whole.
    pub fn attributes(self) -> Attributes<'m> {
        Attributes {
            owner: self.into(),
            index: LLVMAttributeFunctionIndex,
            calls: &ON_FUNCTION,
        }
    }

    /// How many attributes the function itself has, of any kind.
    pub fn attribute_count(self) -> usize {
        // SAFETY: the function is live.
        unsafe { LLVMGetAttributeCountAtIndex(self.raw, self.attributes().index) as usize }
    }

    /// The attributes of a parameter, if it exists.
    pub fn parameter_attributes(self, index: usize) -> Option<Attributes<'m>> {
        self.attributes()
            .of_parameter(index, self.parameters().len())
    }
}

impl<'m> Call<'m> {
    /// The attributes of the call site, without those of its callee.
    pub fn attributes(self) -> Attributes<'m> {
        Attributes {
            owner: self.into(),
            index: LLVMAttributeFunctionIndex,
            calls: &ON_CALL,
        }
    }

    /// The attributes of an argument, if it exists.
    pub fn argument_attributes(self, index: usize) -> Option<Attributes<'m>> {
        self.attributes()
            .of_parameter(index, self.arguments().len())
    }

    /// Whether the call site or the function that it calls has this attribute.
    pub fn has_attribute(self, name: &str) -> bool {
        self.attributes().has(name)
            || self
                .called_function()
                .is_some_and(|callee| callee.attributes().has(name))
    }
}

/// LLVM's number for one of its own attributes, or 0 for any other name.
fn kind_of(name: &str) -> u32 {
    Attribute::get_named_enum_kind_id(name)
}

/// The numbers of the plain flags. LLVM numbers its attributes by group, each in alphabetical
/// order: flags, those with a type, those with a number, and those with ranges.
fn flag_kinds() -> RangeInclusive<u32> {
    1..=kind_of("zeroext")
}

fn number_kinds() -> RangeInclusive<u32> {
    kind_of("align")..=kind_of("vscale_range")
}

impl<'m> Attributes<'m> {
    fn of_parameter(self, index: usize, count: usize) -> Option<Self> {
        (index < count).then(|| Self {
            index: index as u32 + 1,
            ..self
        })
    }

    fn find(self, name: &str) -> Option<LLVMAttributeRef> {
        let kind = Some(kind_of(name)).filter(|&kind| kind != 0)?;
        // SAFETY: the owner is live and of the kind that `calls` is for.
        Some(unsafe { (self.calls.get)(self.owner.raw, self.index, kind) })
            .filter(|raw| !raw.is_null())
    }

    /// Whether one of LLVM's own attributes is present.
    pub fn has(self, name: &str) -> bool {
        self.find(name).is_some()
    }

    /// The number of one of LLVM's own attributes, if present: 0 for a plain flag.
    pub fn get(self, name: &str) -> Option<u64> {
        // SAFETY: the attribute is live, and is asked only if it is a flag or has a number.
        self.find(name).map(|raw| unsafe {
            if LLVMIsEnumAttribute(raw) != 0 {
                LLVMGetEnumAttributeValue(raw)
            } else {
                0
            }
        })
    }

    /// The type of an attribute that has one, such as `byval` or `sret`, if present.
    pub fn get_type(self, name: &str) -> Option<Type<'m>> {
        let (raw, module) = (self.find(name)?, self.owner.module);
        // SAFETY: the attribute is live, and is asked only if it has a type.
        unsafe {
            (LLVMIsTypeAttribute(raw) != 0).then(|| module.ty(LLVMGetTypeAttributeValue(raw)))
        }
    }

    /// Adds one of LLVM's own flags, such as `noinline`.
    pub fn insert(self, name: &str) -> Result<()> {
        ensure!(
            flag_kinds().contains(&kind_of(name)),
            "`{name}` is not a plain LLVM attribute"
        );
        self.put(name, 0);
        Ok(())
    }

    /// Sets one of LLVM's own attributes that have a number, such as `uwtable`.
    pub fn set(self, name: &str, value: u64) -> Result<()> {
        ensure!(
            number_kinds().contains(&kind_of(name)),
            "`{name}` is not an LLVM attribute with a number"
        );
        self.put(name, value);
        Ok(())
    }

    fn put(self, name: &str, value: u64) {
        // SAFETY: callers checked that the kind takes such a value, and the owner is live.
        unsafe {
            let attribute =
                LLVMCreateEnumAttribute(self.owner.module.context.raw, kind_of(name), value);
            (self.calls.add)(self.owner.edit(), self.index, attribute);
        }
    }

    /// Removes one of LLVM's own attributes, if present. A quoted one needs
    /// [`remove_string`](Self::remove_string).
    pub fn remove(self, name: &str) {
        if self.has(name) {
            // SAFETY: the owner is live, and the kind is valid.
            unsafe { (self.calls.remove)(self.owner.edit(), self.index, kind_of(name)) }
        }
    }

    /// The value of a string attribute, if present.
    pub fn get_string(self, key: &str) -> Option<&'m [u8]> {
        // SAFETY: the owner is live, and the context keeps every attribute.
        unsafe {
            let raw = (self.calls.get_string)(
                self.owner.raw,
                self.index,
                key.as_ptr().cast(),
                key.len() as u32,
            );
            (!raw.is_null()).then(|| counted(|len| LLVMGetStringAttributeValue(raw, len)))
        }
    }

    /// Sets a string attribute.
    pub fn set_string(self, key: &str, value: impl AsRef<[u8]>) {
        let (context, value) = (self.owner.module.context.raw, value.as_ref());
        // SAFETY: the owner is live, and both strings are copied.
        unsafe {
            let attribute = LLVMCreateStringAttribute(
                context,
                key.as_ptr().cast(),
                key.len() as u32,
                value.as_ptr().cast(),
                value.len() as u32,
            );
            (self.calls.add)(self.owner.edit(), self.index, attribute);
        }
    }

    /// Removes a string attribute, if present.
    pub fn remove_string(self, key: &str) {
        // SAFETY: the owner is live, and the key is only read.
        unsafe {
            (self.calls.remove_string)(
                self.owner.edit(),
                self.index,
                key.as_ptr().cast(),
                key.len() as u32,
            )
        }
    }
}
