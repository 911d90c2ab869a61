//! Types.

use std::fmt;
use std::hash::{Hash, Hasher};

use anyhow::{Result, ensure};
use inkwell::AddressSpace;
use inkwell::llvm_sys::target::{LLVMABISizeOfType, LLVMGetModuleDataLayout, LLVMStoreSizeOfType};
use inkwell::types::AsTypeRef;

use super::ffi::*;
use super::{Module, Type, TypeKind};

/// LLVM's limit on the width of an integer.
const MAX_INT_WIDTH: u32 = 1 << 23;

impl Module {
    pub(super) fn ty(&self, raw: LLVMTypeRef) -> Type<'_> {
        Type { raw, module: self }
    }

    /// LLVM's raw pointer to `ty`, if this module can hold such a value in memory.
    pub(super) fn sized(&self, ty: Type<'_>) -> Result<LLVMTypeRef> {
        self.check_owns(ty.module)?;
        ensure!(ty.is_sized(), "type {ty} has no size");
        Ok(ty.raw)
    }

    /// `void`.
    pub fn void_type(&self) -> Type<'_> {
        self.ty(self.safe_context().void_type().as_type_ref())
    }

    /// `float`.
    pub fn float_type(&self) -> Type<'_> {
        self.ty(self.safe_context().f32_type().as_type_ref())
    }

    /// `double`.
    pub fn double_type(&self) -> Type<'_> {
        self.ty(self.safe_context().f64_type().as_type_ref())
    }

    /// `ptr`.
    pub fn pointer_type(&self) -> Type<'_> {
        self.ty(self
            .safe_context()
            .ptr_type(AddressSpace::default())
            .as_type_ref())
    }

    /// The integer type of this many bits, clamped to LLVM's range of 1 to 2²³.
    pub fn int_type(&self, bits: u32) -> Type<'_> {
        // SAFETY: the context is live, and the width is valid.
        self.ty(unsafe { LLVMIntTypeInContext(self.context.raw, bits.clamp(1, MAX_INT_WIDTH)) })
    }

    /// The anonymous, unpacked struct of these fields.
    pub fn struct_type(&self, fields: &[Type<'_>]) -> Result<Type<'_>> {
        let mut fields = fields
            .iter()
            .map(|&field| self.sized(field))
            .collect::<Result<Vec<_>>>()?;
        let (start, len) = (fields.as_mut_ptr(), fields.len() as u32);
        // SAFETY: the fields are sized types of this context.
        Ok(self.ty(unsafe { LLVMStructTypeInContext(self.context.raw, start, len, 0) }))
    }

    /// `[len x element]`.
    pub fn array_type(&self, element: Type<'_>, len: u64) -> Result<Type<'_>> {
        let element = self.sized(element)?;
        // SAFETY: the element is a sized type of this context.
        Ok(self.ty(unsafe { LLVMArrayType2(element, len) }))
    }

    /// `<lanes x element>`, for numbers or pointers.
    pub fn vector_type(&self, element: Type<'_>, lanes: u32) -> Result<Type<'_>> {
        let is_scalar = element.scalar_width().is_some() || element.kind() == TypeKind::Pointer;
        ensure!(
            is_scalar && lanes > 0,
            "there is no vector of {lanes} lanes of type {element}"
        );
        let element = self.sized(element)?;
        // SAFETY: the element is a scalar type of this context.
        Ok(self.ty(unsafe { LLVMVectorType(element, lanes) }))
    }

    /// The type of a function with exactly these parameters.
    pub fn function_type(&self, result: Type<'_>, parameters: &[Type<'_>]) -> Result<Type<'_>> {
        self.signature(result, parameters, false)
    }

    /// The type of a function that takes more arguments after these, as `printf` does.
    pub fn variadic_function_type(
        &self,
        result: Type<'_>,
        parameters: &[Type<'_>],
    ) -> Result<Type<'_>> {
        self.signature(result, parameters, true)
    }

    fn signature(
        &self,
        result: Type<'_>,
        parameters: &[Type<'_>],
        variadic: bool,
    ) -> Result<Type<'_>> {
        let passable = |ty: Type<'_>| {
            self.check_owns(ty.module)?;
            ensure!(
                !matches!(
                    ty.kind(),
                    TypeKind::Void | TypeKind::Function | TypeKind::Label
                ),
                "a function cannot take or return type {ty}"
            );
            Ok(ty.raw)
        };
        let result = if result == self.void_type() {
            result.raw
        } else {
            passable(result)?
        };
        let mut parameters = parameters
            .iter()
            .map(|&ty| passable(ty))
            .collect::<Result<Vec<_>>>()?;
        let (start, len) = (parameters.as_mut_ptr(), parameters.len() as u32);
        // SAFETY: all are valid types of this context.
        Ok(self.ty(unsafe { LLVMFunctionType(result, start, len, variadic.into()) }))
    }
}

impl<'m> Type<'m> {
    /// Which family the type belongs to.
    pub fn kind(self) -> TypeKind {
        // SAFETY: the type is live.
        unsafe { LLVMGetTypeKind(self.raw).into() }
    }

    /// Whether the type is `void`.
    pub fn is_void(self) -> bool {
        self.kind() == TypeKind::Void
    }

    /// Whether values of this type can be in memory.
    pub fn is_sized(self) -> bool {
        // SAFETY: the type is live.
        unsafe { LLVMTypeIsSized(self.raw) != 0 }
    }

    /// The size in bytes on the module's target, if that is fixed. It includes the padding that
    /// such a value has in an array.
    pub fn size(self) -> Option<u64> {
        let mut pending = vec![self];
        while let Some(inner) = pending.pop() {
            if matches!(inner.kind(), TypeKind::ScalableVector | TypeKind::TargetExt) {
                return None;
            }
            pending.extend(inner.elements());
        }
        // SAFETY: the module is live, and the type has a fixed size.
        self.is_sized().then(|| unsafe {
            LLVMABISizeOfType(LLVMGetModuleDataLayout(self.module.raw), self.raw)
        })
    }

    /// The bytes that a load or store of this type touches, if fixed: 10 for `x86_fp80`, whose size
    /// is 16.
    pub fn store_size(self) -> Option<u64> {
        // SAFETY: the module is live, and the type has a fixed size.
        self.size().map(|_| unsafe {
            LLVMStoreSizeOfType(LLVMGetModuleDataLayout(self.module.raw), self.raw)
        })
    }

    /// The width of an integer type.
    pub fn int_width(self) -> Option<u32> {
        // SAFETY: it is a live integer type.
        (self.kind() == TypeKind::Integer).then(|| unsafe { LLVMGetIntTypeWidth(self.raw) })
    }

    /// The width of an integer or floating-point type.
    pub fn scalar_width(self) -> Option<u32> {
        match self.kind() {
            TypeKind::Half | TypeKind::BFloat => Some(16),
            TypeKind::Float => Some(32),
            TypeKind::Double => Some(64),
            TypeKind::X86Fp80 => Some(80),
            TypeKind::Fp128 | TypeKind::PpcFp128 => Some(128),
            _ => self.int_width(),
        }
    }

    /// The address space of a pointer type.
    pub fn address_space(self) -> Option<u32> {
        // SAFETY: it is a live pointer type.
        (self.kind() == TypeKind::Pointer).then(|| unsafe { LLVMGetPointerAddressSpace(self.raw) })
    }

    /// The length of an array or vector type; for a scalable vector, its least length.
    pub fn element_count(self) -> Option<u64> {
        // SAFETY: each call gets a live type of its kind.
        unsafe {
            match self.kind() {
                TypeKind::Array => Some(LLVMGetArrayLength2(self.raw)),
                TypeKind::Vector | TypeKind::ScalableVector => {
                    Some(LLVMGetVectorSize(self.raw).into())
                }
                _ => None,
            }
        }
    }

    /// The length of a vector type, unless that is scalable.
    pub(super) fn lane_count(self) -> Option<u64> {
        (self.element_count()).filter(|_| self.kind() == TypeKind::Vector)
    }

    /// The types directly inside: a struct's fields, the element of an array or vector, or a
    /// function's result and then its parameters.
    pub fn elements(self) -> impl DoubleEndedIterator<Item = Type<'m>> + ExactSizeIterator {
        // SAFETY: the type is live, and the vector has room for what LLVM writes.
        let raw = unsafe {
            let mut raw = vec![std::ptr::null_mut(); LLVMGetNumContainedTypes(self.raw) as usize];
            LLVMGetSubtypes(self.raw, raw.as_mut_ptr());
            raw
        };
        raw.into_iter().map(|raw| self.module.ty(raw))
    }

    /// The element of a vector type, or else the type itself.
    pub fn scalar(self) -> Self {
        match self.kind() {
            TypeKind::Vector | TypeKind::ScalableVector => self.elements().next().unwrap_or(self),
            _ => self,
        }
    }

    /// The type of field or element `index` of a struct or array type.
    pub fn field(self, index: u64) -> Option<Self> {
        match self.kind() {
            TypeKind::Struct => self.elements().nth(index.try_into().ok()?),
            TypeKind::Array if Some(index) < self.element_count() => self.elements().next(),
            _ => None,
        }
    }

    /// Whether the type is a packed struct, which has no padding.
    pub fn is_packed(self) -> bool {
        // SAFETY: it is a live struct type.
        self.kind() == TypeKind::Struct && unsafe { LLVMIsPackedStruct(self.raw) != 0 }
    }

    /// Whether this is the type of a function that takes extra arguments.
    pub fn is_variadic(self) -> bool {
        // SAFETY: it is a live function type.
        self.kind() == TypeKind::Function && unsafe { LLVMIsFunctionVarArg(self.raw) != 0 }
    }
}

impl PartialEq for Type<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.raw == other.raw
    }
}

impl Eq for Type<'_> {}

impl Hash for Type<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.raw.hash(state);
    }
}

impl fmt::Display for Type<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        // SAFETY: the type is live, and the string is ours to free.
        let text = unsafe { take_message(LLVMPrintTypeToString(self.raw)) };
        out.pad(&String::from_utf8_lossy(&text))
    }
}

impl fmt::Debug for Type<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}
