//! What each option of `clang -cc1` means for code generation. An option that is not here sends
//! its job to clang's own back end, so a gap in these tables drops nothing.

use Role::{Action, ClangOnly, InIr, Llc, Once, Optimiser, Report};

/// What pimcc does with an option.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Its whole effect is in the IR.
    InIr,
    /// Like `InIr`, but a second clang run would repeat it or overwrite its file.
    Once,
    /// Like `Once`, and it belongs to the run that optimises.
    Optimiser,
    /// It reports on the whole compile, back end included, so plain clang must answer it.
    Report,
    /// llc needs this flag, followed by the option's value.
    Llc(&'static str),
    /// Only clang's back end honours it.
    ClangOnly,
    /// It chooses what the job produces; the last one wins.
    Action,
}

/// Options whose value is the next word.
#[rustfmt::skip]
const SEPARATE: &[(Role, &str)] = &[
    (InIr, "-D -F -I -MQ -MT -U -c-isystem -cxx-isystem -default-function-attr -dumpdir \
            -dwarf-debug-flags -fbracket-depth -fdebug-compilation-dir -fdiagnostics-format \
            -fdiagnostics-show-category -ferror-limit -ftabstop -ftrapv-handler \
            -function-alignment -idirafter -imacros -include -include-pch \
            -internal-externc-isystem -internal-isystem -iprefix -iquote -isysroot -isystem \
            -ivfsoverlay -iwithprefix -iwithprefixbefore -iwithsysroot -main-file-name -o \
            -pic-level -record-command-line -resource-dir -source-date-epoch -stack-protector \
            -stack-protector-buffer-size -triple -tune-cpu -x"),
    (Once, "-add-plugin -dependency-dot -dependency-file -header-include-file \
            -mlink-bitcode-file -mlink-builtin-bitcode"),
    (Report, "-diagnostic-log-file -opt-record-file -opt-record-format -opt-record-passes \
              -serialize-diagnostic-file"),
    (Llc("-mcpu="), "-target-cpu"),
    (Llc("-relocation-model="), "-mrelocation-model"),
    (Llc("-split-dwarf-file="), "-split-dwarf-file"),
    (Llc("-split-dwarf-output="), "-split-dwarf-output"),
    (ClangOnly, "-aux-target-cpu -aux-target-feature -aux-triple -exception-model \
                 -fconstant-string-class -fcuda-include-gpubinary -fmodule-feature \
                 -fmodule-implementation-of -fmodules-user-build-path -fopenmp-host-ir-file-path \
                 -load -mdebug-pass -meabi -mfloat-abi -mfpmath -mlimit-float-precision -mllvm \
                 -mregparm -mthread-model -object-file-name -stack-usage-file -target-abi \
                 -target-feature -target-linker-version -working-directory"),
    (Action, "-plugin"),
];

/// Options without a value.
#[rustfmt::skip]
const FLAGS: &[(Role, &str)] = &[
    (InIr, "-MP -clear-ast-before-backend -disable-free -disable-llvm-passes \
            -disable-llvm-verifier -disable-red-zone -fblocks \
            -fcolor-diagnostics -fcommon -fcoverage-mapping -fcxx-exceptions -fdeprecated-macro \
            -fdwarf2-cfi-asm -fexceptions -ffp-contract=off -ffp-contract=on -fgnu-keywords \
            -fgnu89-inline -fhalf-no-semantic-interposition -finstrument-functions -fmath-errno \
            -fmodules-reduced-bmi -fno-access-control -fno-assume-sane-operator-new \
            -fno-delete-null-pointer-checks -fno-implicit-modules -fno-inline \
            -fno-inline-functions -fno-rounding-math -fno-rtti -fno-sanitize-memory-param-retval \
            -fno-signed-char -fno-threadsafe-statics -fno-unroll-loops -fopenmp -fopenmp-simd \
            -fskip-odr-check-in-gmf -ftrapv -ftrigraphs -funroll-loops \
            -fvisibility-inlines-hidden -fwrapv -fwrapv-pointer -ggnu-pubnames \
            -gkey-instructions -mconstructor-aliases -nobuiltininc -nostdinc++ \
            -nostdsysteminc -pedantic -pedantic-errors -pic-is-pie -pthread -relaxed-aliasing \
            -sys-header-deps -vectorize-loops -vectorize-slp -w"),
    (Once, "-H -v"),
    (Report, "-ftime-report -print-stats -verify"),
    (Llc("-addrsig"), "-faddrsig"),
    (Llc("-asm-verbose=false"), "-fno-verbose-asm"),
    (Llc("-data-sections"), "-fdata-sections"),
    (Llc("-discard-value-names"), "-discard-value-names"),
    (Llc("-function-sections"), "-ffunction-sections"),
    (Llc("-use-ctors"), "-fno-use-init-array"),
    (Action, "-E -Eonly -S -analyze -ast-dump -ast-dump-all -ast-dump-decl-types \
              -ast-dump-lookups -ast-list -ast-print -ast-view -compiler-options-dump \
              -dump-raw-tokens -dump-tokens -emit-cir -emit-codegen-only -emit-header-unit \
              -emit-html -emit-interface-stubs -emit-llvm -emit-llvm-bc -emit-llvm-only \
              -emit-merged-ifs -emit-module -emit-module-interface -emit-obj -emit-pch \
              -emit-reduced-module-interface -extract-api -fixit -fsyntax-only -init-only \
              -module-file-info -print-dependency-directives-minimized-source -print-preamble \
              -rewrite-macros -rewrite-objc -rewrite-test -templight-dump -verify-pch"),
];

/// Options whose value follows at once.
#[rustfmt::skip]
const JOINED: &[(Role, &str)] = &[
    (InIr, "-D -I -O -U -W -coverage-data-file= -debug-info-kind= -dwarf-version= \
            -fcoverage-compilation-dir= -fcoverage-prefix-map= -fdebug-compilation-dir= \
            -fgnuc-version= -fmacro-prefix-map= -fmessage-length= -fmodule-file= \
            -fopenmp-version= -fprebuilt-module-path= -fprofile-instrument= \
            -fprofile-instrument-path= -fprofile-update= -fsanitize-address-use-after-scope \
            -fsanitize-address-globals-dead-stripping -fsanitize-coverage- -fsanitize-merge= \
            -fsanitize-recover= -fsanitize-system-ignorelist= -fsanitize-trap= -fsanitize= \
            -ftemplate-depth= -funwind-tables= -fvisibility= -mframe-pointer= -std="),
    (Once, "-fdepfile-entry= -fembed-offload-object= -fmodule-output="),
    (Optimiser, "-coverage-notes-file= -fembed-bitcode= -ffat-lto-objects -flto -fpass-plugin= \
                 -fthinlto-index="),
    (Report, "-Rpass -ftime-report= -ftime-trace -stats-file= -verify="),
    (Llc("-debugger-tune="), "-debugger-tuning="),
    (Action, "-ast-dump= -ast-dump-all= -fixit="),
];

/// How an option is written.
pub enum Shape {
    /// Its value is the next word.
    Separate,
    /// Its value, if any, follows this many bytes of name.
    Joined(usize),
}

/// The role and shape of the option `word`.
pub fn look_up(word: &[u8]) -> (Role, Shape) {
    let find = |table: &[(Role, &'static str)], matches: &dyn Fn(&[u8]) -> bool| {
        table.iter().find_map(|&(role, names)| {
            let name = names.split(' ').find(|name| matches(name.as_bytes()))?;
            Some((role, name.len()))
        })
    };
    if let Some((role, _)) = find(SEPARATE, &|name| word == name) {
        return (role, Shape::Separate);
    }
    let (role, length) = find(FLAGS, &|name| word == name)
        .or_else(|| find(JOINED, &|name| word.starts_with(name)))
        .unwrap_or((ClangOnly, word.len()));
    (role, Shape::Joined(length))
}
