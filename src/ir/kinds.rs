//! LLVM's enumerations, with Rust's names.

use std::fmt;

use inkwell::llvm_sys::{
    LLVMAtomicOrdering, LLVMIntPredicate, LLVMLinkage, LLVMOpcode, LLVMRealPredicate,
    LLVMTailCallKind, LLVMThreadLocalMode, LLVMTypeKind, LLVMValueKind, LLVMVisibility,
};

/// Declares an enum that mirrors one of LLVM's. After `|` come LLVM's obsolete synonyms.
macro_rules! mirror {
    ($(#[$doc:meta])* $name:ident: $raw:ident {
        $($variant:ident = $value:ident $(| $synonym:ident)* $text:literal,)*
    }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum $name {
            $(#[doc = concat!("`", $text, "`")] $variant,)*
        }

        impl $name {
            /// The name, as text IR spells it if it appears there.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $text,)* }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
                out.pad(self.name())
            }
        }

        impl From<$raw> for $name {
            fn from(raw: $raw) -> Self {
                match raw { $($raw::$value $(| $raw::$synonym)* => Self::$variant,)* }
            }
        }

        impl From<$name> for $raw {
            fn from(value: $name) -> Self {
                match value { $($name::$variant => Self::$value,)* }
            }
        }
    };
}

mirror! {
    /// What an instruction or constant expression does.
    Opcode: LLVMOpcode {
        Ret = LLVMRet "ret",
        Br = LLVMBr "br",
        Switch = LLVMSwitch "switch",
        IndirectBr = LLVMIndirectBr "indirectbr",
        Invoke = LLVMInvoke "invoke",
        Unreachable = LLVMUnreachable "unreachable",
        CallBr = LLVMCallBr "callbr",
        Resume = LLVMResume "resume",
        CleanupRet = LLVMCleanupRet "cleanupret",
        CatchRet = LLVMCatchRet "catchret",
        CatchSwitch = LLVMCatchSwitch "catchswitch",
        FNeg = LLVMFNeg "fneg",
        Add = LLVMAdd "add",
        FAdd = LLVMFAdd "fadd",
        Sub = LLVMSub "sub",
        FSub = LLVMFSub "fsub",
        Mul = LLVMMul "mul",
        FMul = LLVMFMul "fmul",
        UDiv = LLVMUDiv "udiv",
        SDiv = LLVMSDiv "sdiv",
        FDiv = LLVMFDiv "fdiv",
        URem = LLVMURem "urem",
        SRem = LLVMSRem "srem",
        FRem = LLVMFRem "frem",
        Shl = LLVMShl "shl",
        LShr = LLVMLShr "lshr",
        AShr = LLVMAShr "ashr",
        And = LLVMAnd "and",
        Or = LLVMOr "or",
        Xor = LLVMXor "xor",
        Alloca = LLVMAlloca "alloca",
        Load = LLVMLoad "load",
        Store = LLVMStore "store",
        GetElementPtr = LLVMGetElementPtr "getelementptr",
        Trunc = LLVMTrunc "trunc",
        ZExt = LLVMZExt "zext",
        SExt = LLVMSExt "sext",
        FPToUI = LLVMFPToUI "fptoui",
        FPToSI = LLVMFPToSI "fptosi",
        UIToFP = LLVMUIToFP "uitofp",
        SIToFP = LLVMSIToFP "sitofp",
        FPTrunc = LLVMFPTrunc "fptrunc",
        FPExt = LLVMFPExt "fpext",
        PtrToInt = LLVMPtrToInt "ptrtoint",
        PtrToAddr = LLVMPtrToAddr "ptrtoaddr",
        IntToPtr = LLVMIntToPtr "inttoptr",
        BitCast = LLVMBitCast "bitcast",
        AddrSpaceCast = LLVMAddrSpaceCast "addrspacecast",
        ICmp = LLVMICmp "icmp",
        FCmp = LLVMFCmp "fcmp",
        Phi = LLVMPHI "phi",
        Call = LLVMCall "call",
        Select = LLVMSelect "select",
        UserOp1 = LLVMUserOp1 "userop1",
        UserOp2 = LLVMUserOp2 "userop2",
        VAArg = LLVMVAArg "va_arg",
        ExtractElement = LLVMExtractElement "extractelement",
        InsertElement = LLVMInsertElement "insertelement",
        ShuffleVector = LLVMShuffleVector "shufflevector",
        ExtractValue = LLVMExtractValue "extractvalue",
        InsertValue = LLVMInsertValue "insertvalue",
        Freeze = LLVMFreeze "freeze",
        Fence = LLVMFence "fence",
        AtomicCmpXchg = LLVMAtomicCmpXchg "cmpxchg",
        AtomicRMW = LLVMAtomicRMW "atomicrmw",
        LandingPad = LLVMLandingPad "landingpad",
        CatchPad = LLVMCatchPad "catchpad",
        CleanupPad = LLVMCleanupPad "cleanuppad",
    }
}

mirror! {
    /// The family of a type.
    TypeKind: LLVMTypeKind {
        Void = LLVMVoidTypeKind "void",
        Half = LLVMHalfTypeKind "half",
        BFloat = LLVMBFloatTypeKind "bfloat",
        Float = LLVMFloatTypeKind "float",
        Double = LLVMDoubleTypeKind "double",
        X86Fp80 = LLVMX86_FP80TypeKind "x86_fp80",
        Fp128 = LLVMFP128TypeKind "fp128",
        PpcFp128 = LLVMPPC_FP128TypeKind "ppc_fp128",
        Label = LLVMLabelTypeKind "label",
        Integer = LLVMIntegerTypeKind "integer",
        Function = LLVMFunctionTypeKind "function",
        Struct = LLVMStructTypeKind "struct",
        Array = LLVMArrayTypeKind "array",
        Pointer = LLVMPointerTypeKind "ptr",
        Vector = LLVMVectorTypeKind "vector",
        ScalableVector = LLVMScalableVectorTypeKind "scalable vector",
        Metadata = LLVMMetadataTypeKind "metadata",
        Token = LLVMTokenTypeKind "token",
        X86Amx = LLVMX86_AMXTypeKind "x86_amx",
        TargetExt = LLVMTargetExtTypeKind "target",
    }
}

mirror! {
    /// The family of a value.
    ValueKind: LLVMValueKind {
        Argument = LLVMArgumentValueKind "argument",
        Block = LLVMBasicBlockValueKind "block",
        Instruction = LLVMInstructionValueKind "instruction",
        Function = LLVMFunctionValueKind "function",
        GlobalAlias = LLVMGlobalAliasValueKind "global alias",
        GlobalIFunc = LLVMGlobalIFuncValueKind "global ifunc",
        GlobalVariable = LLVMGlobalVariableValueKind "global variable",
        BlockAddress = LLVMBlockAddressValueKind "block address",
        ConstantExpr = LLVMConstantExprValueKind "constant expr",
        ConstantArray = LLVMConstantArrayValueKind "constant array",
        ConstantStruct = LLVMConstantStructValueKind "constant struct",
        ConstantVector = LLVMConstantVectorValueKind "constant vector",
        ConstantAggregateZero = LLVMConstantAggregateZeroValueKind "constant aggregate zero",
        ConstantDataArray = LLVMConstantDataArrayValueKind "constant data array",
        ConstantDataVector = LLVMConstantDataVectorValueKind "constant data vector",
        ConstantInt = LLVMConstantIntValueKind "constant int",
        ConstantFloat = LLVMConstantFPValueKind "constant float",
        ConstantPointerNull = LLVMConstantPointerNullValueKind "constant pointer null",
        ConstantTokenNone = LLVMConstantTokenNoneValueKind "constant token none",
        ConstantTargetNone = LLVMConstantTargetNoneValueKind "constant target none",
        ConstantPtrAuth = LLVMConstantPtrAuthValueKind "constant ptr auth",
        Undef = LLVMUndefValueValueKind "undef",
        Poison = LLVMPoisonValueKind "poison",
        Metadata = LLVMMetadataAsValueValueKind "metadata",
        InlineAsm = LLVMInlineAsmValueKind "inline asm",
        MemoryUse = LLVMMemoryUseValueKind "memory use",
        MemoryDef = LLVMMemoryDefValueKind "memory def",
        MemoryPhi = LLVMMemoryPhiValueKind "memory phi",
    }
}

mirror! {
    /// How a global is linked.
    Linkage: LLVMLinkage {
        External = LLVMExternalLinkage | LLVMDLLImportLinkage | LLVMDLLExportLinkage | LLVMGhostLinkage "external",
        AvailableExternally = LLVMAvailableExternallyLinkage "available_externally",
        LinkOnce = LLVMLinkOnceAnyLinkage "linkonce",
        LinkOnceOdr = LLVMLinkOnceODRLinkage | LLVMLinkOnceODRAutoHideLinkage "linkonce_odr",
        Weak = LLVMWeakAnyLinkage "weak",
        WeakOdr = LLVMWeakODRLinkage "weak_odr",
        Appending = LLVMAppendingLinkage "appending",
        Internal = LLVMInternalLinkage "internal",
        Private = LLVMPrivateLinkage | LLVMLinkerPrivateLinkage | LLVMLinkerPrivateWeakLinkage "private",
        ExternalWeak = LLVMExternalWeakLinkage "extern_weak",
        Common = LLVMCommonLinkage "common",
    }
}

mirror! {
    /// Whether other shared objects can see a global, and replace it.
    Visibility: LLVMVisibility {
        Default = LLVMDefaultVisibility "default",
        Hidden = LLVMHiddenVisibility "hidden",
        Protected = LLVMProtectedVisibility "protected",
    }
}

mirror! {
    /// Whether each thread has its own copy of a variable, and how code finds it.
    /// `GeneralDynamic` is C's `thread_local`, and works everywhere.
    ThreadLocal: LLVMThreadLocalMode {
        No = LLVMNotThreadLocal "not thread-local",
        GeneralDynamic = LLVMGeneralDynamicTLSModel "generaldynamic",
        LocalDynamic = LLVMLocalDynamicTLSModel "localdynamic",
        InitialExec = LLVMInitialExecTLSModel "initialexec",
        LocalExec = LLVMLocalExecTLSModel "localexec",
    }
}

mirror! {
    /// The test of an `icmp`.
    IntPredicate: LLVMIntPredicate {
        Eq = LLVMIntEQ "eq",
        Ne = LLVMIntNE "ne",
        Ugt = LLVMIntUGT "ugt",
        Uge = LLVMIntUGE "uge",
        Ult = LLVMIntULT "ult",
        Ule = LLVMIntULE "ule",
        Sgt = LLVMIntSGT "sgt",
        Sge = LLVMIntSGE "sge",
        Slt = LLVMIntSLT "slt",
        Sle = LLVMIntSLE "sle",
    }
}

mirror! {
    /// The test of an `fcmp`.
    FloatPredicate: LLVMRealPredicate {
        False = LLVMRealPredicateFalse "false",
        Oeq = LLVMRealOEQ "oeq",
        Ogt = LLVMRealOGT "ogt",
        Oge = LLVMRealOGE "oge",
        Olt = LLVMRealOLT "olt",
        Ole = LLVMRealOLE "ole",
        One = LLVMRealONE "one",
        Ord = LLVMRealORD "ord",
        Uno = LLVMRealUNO "uno",
        Ueq = LLVMRealUEQ "ueq",
        Ugt = LLVMRealUGT "ugt",
        Uge = LLVMRealUGE "uge",
        Ult = LLVMRealULT "ult",
        Ule = LLVMRealULE "ule",
        Une = LLVMRealUNE "une",
        True = LLVMRealPredicateTrue "true",
    }
}

mirror! {
    /// Whether a call may, must or must not reuse its caller's frame.
    TailCall: LLVMTailCallKind {
        None = LLVMTailCallKindNone "none",
        Tail = LLVMTailCallKindTail "tail",
        MustTail = LLVMTailCallKindMustTail "musttail",
        NoTail = LLVMTailCallKindNoTail "notail",
    }
}

mirror! {
    /// The memory order of an access.
    AtomicOrdering: LLVMAtomicOrdering {
        NotAtomic = LLVMAtomicOrderingNotAtomic "not atomic",
        Unordered = LLVMAtomicOrderingUnordered "unordered",
        Monotonic = LLVMAtomicOrderingMonotonic "monotonic",
        Acquire = LLVMAtomicOrderingAcquire "acquire",
        Release = LLVMAtomicOrderingRelease "release",
        AcquireRelease = LLVMAtomicOrderingAcquireRelease "acq_rel",
        SequentiallyConsistent = LLVMAtomicOrderingSequentiallyConsistent "seq_cst",
    }
}

impl Opcode {
    /// Whether such an instruction ends a block.
    pub fn is_terminator(self) -> bool {
        (Self::Ret..=Self::CatchSwitch).contains(&self)
    }

    /// Whether the operation is arithmetic or logic on two operands of one type.
    pub fn is_binary(self) -> bool {
        (Self::Add..=Self::Xor).contains(&self)
    }

    /// Whether the operation converts a value to another type.
    pub fn is_cast(self) -> bool {
        (Self::Trunc..=Self::AddrSpaceCast).contains(&self)
    }

    /// Whether such an instruction starts a block that only unwinding may enter.
    pub fn is_exception_pad(self) -> bool {
        matches!(
            self,
            Self::LandingPad | Self::CatchPad | Self::CleanupPad | Self::CatchSwitch
        )
    }
}

impl TypeKind {
    /// Whether this is one of the floating-point formats.
    pub fn is_float(self) -> bool {
        (Self::Half..=Self::PpcFp128).contains(&self)
    }
}
