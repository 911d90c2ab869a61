//! Connects a module to the run-time support that ends the regions of dropped frames. Code that
//! does not unwind runs none of it.

use anyhow::{Context, Result};

use super::support::{Piece, Runtime};
use crate::format::frame_notes::wrapped::{FORK_WRAPPER, WRAPPED};
use crate::ir::{Builder, Call, Function, Instruction, Linkage, Module, Opcode, Value};

const SETJMPS: [&str; 5] = [
    "setjmp",
    "_setjmp",
    "sigsetjmp",
    "__sigsetjmp",
    "llvm.eh.sjlj.setjmp",
];

/// The attribute of a call that has the support's calls beside it. Marked IR may be compiled again.
const INTERCEPTED: &str = "pimcc-intercepted";

/// Sends every `longjmp`, context switch and `fork` through the support, and restarts a frame's
/// regions where one lands.
pub fn intercept_jumps(module: &Module, runtime: &mut Runtime) -> Result<()> {
    let declared = |name: &&str| {
        let is_imported = |f: &Function<'_>| f.is_declaration() && f.linkage() == Linkage::External;
        module
            .function(name)
            .filter(|f| is_imported(f) && f.is_used())
    };
    let mut found = false;
    for wrapped in &WRAPPED {
        // A program may have a function of its own with such a name.
        let fits = |function: &Function<'_>| {
            let parameters = function.parameters();
            parameters
                .map(|it| it.ty())
                .enumerate()
                .all(|(position, ty)| {
                    position < wrapped.parameters
                        && (ty.address_space().is_some() || ty.int_width() == Some(32))
                })
        };
        if let Some(function) = declared(&wrapped.name).filter(fits) {
            let stand_in = runtime.define_wrapping(*function, wrapped.wrapper, "%r11")?;
            function
                .replace_all_uses_with(module.declare_function(stand_in, function.value_type())?)?;
            found = true;
        }
    }
    let mut calls = |names: &[&'static str]| -> Vec<Call<'_>> {
        let functions = names.iter().filter_map(declared);
        let calls: Vec<_> = functions.flat_map(plain_calls).collect();
        for call in &calls {
            call.attributes().set_string(INTERCEPTED, "");
            found = true;
        }
        calls
    };
    // These return twice on one stack, so no wrapper's frame would last.
    for (names, support) in [
        (&SETJMPS[..], "__pimcc2_after_setjmp"),
        (&["vfork"], "__pimcc2_after_vfork"),
    ] {
        for call in calls(names) {
            if call.ty().int_width() == Some(32) {
                call_support(Builder::after(*call), support, &[call.as_value()])?;
            }
        }
    }
    for call in calls(&["llvm.eh.sjlj.longjmp"]) {
        let buffer: Vec<_> = call.arguments().collect();
        call_support(
            Builder::before(*call),
            "__pimcc2_before_builtin_longjmp",
            &buffer,
        )?;
    }
    // `getcontext` returns again after a context switch, which has ended all regions. So its first
    // return must restart them too.
    for call in calls(&["getcontext"]) {
        call_support(Builder::before(*call), "__pimcc2_suspend", &[])?;
        call_support(Builder::after(*call), "__pimcc2_resume", &[])?;
    }
    if found {
        runtime.include(Piece::Frames);
        runtime.include(Piece::Jumps);
    }
    Ok(())
}

/// Whether `module` uses a function whose child runs beside its parent.
pub fn forks(module: &Module) -> bool {
    let mut forking = WRAPPED.iter().filter(|it| it.wrapper == FORK_WRAPPER);
    forking.any(|it| module.function(it.name).is_some())
}

/// The calls of `callee`, but for those that have been through this before.
fn plain_calls(callee: Function<'_>) -> impl Iterator<Item = Call<'_>> {
    (callee
        .users()
        .filter_map(|user| user.as_instruction()?.as_call()))
    .filter(move |call| call.opcode() == Opcode::Call && call.called_function() == Some(callee))
    .filter(|call| call.attributes().get_string(INTERCEPTED).is_none())
    .filter(|call| !super::roles::is_marked(call.function()))
}

/// Calls a function of the support that returns nothing and does not throw.
pub fn call_support<'m>(
    builder: Builder<'m>,
    name: &str,
    arguments: &[Value<'m>],
) -> Result<Call<'m>> {
    let module = builder.module();
    let parameters: Vec<_> = arguments.iter().map(|argument| argument.ty()).collect();
    let signature = module.function_type(module.void_type(), &parameters)?;
    builder.call_indirect(
        signature,
        module.declare_function(name, signature)?,
        arguments,
    )
}

/// The back end would send several `resume`s to one shared call, in a block with no note.
pub fn separate_resumes(function: Function<'_>) -> Result<()> {
    let resumes: Vec<Instruction<'_>> = (function.blocks().filter_map(|block| block.terminator()))
        .filter(|last| last.opcode() == Opcode::Resume)
        .collect();
    for &resume in resumes.iter().filter(|_| resumes.len() > 1) {
        let builder = Builder::before(resume);
        let exception = builder.extract_value(resume.operand(0).context("an empty resume")?, 0)?;
        call_support(builder, "_Unwind_Resume", &[exception])?
            .attributes()
            .insert("noreturn")?;
        let block = resume.block();
        resume.erase()?;
        Builder::at_end(block).unreachable()?;
    }
    Ok(())
}

/// The directive that makes the unwinder tell the support about each frame of `function`.
pub fn personality_directive(function: Function<'_>, runtime: &mut Runtime) -> Result<String> {
    const PC_RELATIVE: u8 = 0x1b;
    runtime.include(Piece::Frames);
    let has_pads = function.blocks().any(|block| block.is_exception_pad());
    let symbol = match function.personality().filter(|_| has_pads) {
        Some(own) => {
            let own = own.as_global().context("its personality has no name")?;
            runtime.define_wrapping(own, "__pimcc2_wrap_personality", "%r9")?
        }
        None => "__pimcc2_personality".to_owned(),
    };
    Ok(format!(".cfi_personality {PC_RELATIVE},{symbol}"))
}

/// Gives `function` an unwind table that is right at every instruction.
pub fn require_unwind_table(function: Function<'_>) -> Result<()> {
    const ASYNCHRONOUS: u64 = 2;
    function.attributes().set("uwtable", ASYNCHRONOUS)
}
