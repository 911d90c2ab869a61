//! What each option of `clang -cc1` and `flang -fc1` means for code generation. An option that is
//! not here sends its job to the front end's own back end, in one piece, so a gap drops nothing.

use Effect::{Action, Feature, InIr, Llc, Once, Optimiser, OwnBackEnd, OwnBackEndInParts, Report};

/// What pimcc does with an option.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// Its whole effect is in the IR.
    InIr,
    /// Like `InIr`, but a second run of the front end would repeat it or overwrite its file.
    Once,
    /// Like `Once`, and it belongs to the run that optimises.
    Optimiser,
    /// It reports on the whole compile, back end included, so a plain run must answer it.
    Report,
    /// llc needs this flag, followed by the option's value.
    Llc(&'static str),
    /// It turns a feature of the processor on or off. For x86-64 the IR holds its effect.
    Feature,
    /// Only the front end's own back end honours it.
    OwnBackEnd,
    /// Like `OwnBackEnd`, and it acts on one function at a time, so the module may be split.
    OwnBackEndInParts,
    /// It chooses what the job produces; the last one wins.
    Action,
}

/// Each effect, with the names of its options between spaces.
type Rows = &'static [(Effect, &'static str)];

/// The options of one front end.
pub struct OptionTable {
    /// Options whose value is the next word.
    separate: Rows,
    /// Options without a value.
    flags: Rows,
    /// Options whose value follows at once.
    joined: Rows,
}

/// Options that both front ends have, with the same meaning.
#[rustfmt::skip]
const SHARED: OptionTable = OptionTable {
    separate: &[
        (InIr, "-D -I -U -o -pic-level -record-command-line -resource-dir -triple -tune-cpu -x"),
        (Once, "-mlink-bitcode-file -mlink-builtin-bitcode"),
        (Report, "-opt-record-file -opt-record-format -opt-record-passes"),
        (Llc("-mcpu="), "-target-cpu"),
        (Llc("-relocation-model="), "-mrelocation-model"),
        (Llc("-split-dwarf-file="), "-split-dwarf-file"),
        (Llc("-split-dwarf-output="), "-split-dwarf-output"),
        (Feature, "-target-feature"),
        (OwnBackEnd, "-fopenmp-host-ir-file-path -load -mllvm"),
        (Action, "-plugin"),
    ],
    flags: &[
        (InIr, "-fapprox-func -fcolor-diagnostics -ffast-math -ffp-contract=off \
                -finstrument-functions -fno-builtin -fno-signed-zeros -fno-unroll-loops \
                -floop-interchange -fopenmp -fopenmp-simd -freciprocal-math -funroll-loops -fwrapv \
                -fwrapv-pointer -menable-no-infs -menable-no-nans -mreassociate -pedantic \
                -pic-is-pie -pthread -vectorize-loops -vectorize-slp -w"),
        (Action, "-E -S -emit-llvm -emit-llvm-bc -emit-obj -fsyntax-only -init-only"),
    ],
    joined: &[
        (InIr, "-D -I -O -U -W -complex-range= -debug-info-kind= -dwarf-version= \
                -fopenmp-version= -mframe-pointer= -mprefer-vector-width= -mrecip -std="),
        (Once, "-fembed-offload-object="),
        (Optimiser, "-ffat-lto-objects -flto"),
        (Report, "-Rpass -ftime-report"),
    ],
};

#[rustfmt::skip]
pub const CLANG: OptionTable = OptionTable {
    separate: &[
        (InIr, "-F -MQ -MT -c-isystem -cxx-isystem -default-function-attr -dumpdir \
                -dwarf-debug-flags -fbracket-depth -fdebug-compilation-dir -fdiagnostics-format \
                -fdiagnostics-show-category -ferror-limit -ftabstop -ftrapv-handler \
                -function-alignment -idirafter -imacros -include -include-pch \
                -internal-externc-isystem -internal-isystem -iprefix -iquote -isysroot -isystem \
                -ivfsoverlay -iwithprefix -iwithprefixbefore -iwithsysroot -main-file-name \
                -remap-file -source-date-epoch -stack-protector -stack-protector-buffer-size"),
        (Once, "-add-plugin -dependency-dot -dependency-file -header-include-file"),
        (Report, "-diagnostic-log-file -serialize-diagnostic-file"),
        (OwnBackEnd, "-aux-target-cpu -aux-target-feature -aux-triple -exception-model \
                      -fconstant-string-class -fcuda-include-gpubinary -fmodule-feature \
                      -fmodule-implementation-of -fmodules-user-build-path -mdebug-pass -meabi \
                      -mfloat-abi -mlimit-float-precision -mregparm -mthread-model \
                      -object-file-name -stack-usage-file -target-abi -target-linker-version \
                      -working-directory"),
        (OwnBackEndInParts, "-mfpmath"),
    ],
    flags: &[
        (InIr, "-MP -clear-ast-before-backend -disable-free -disable-llvm-passes \
                -disable-llvm-verifier -disable-red-zone -faligned-allocation -fblocks -fchar8_t \
                -fcommon -fcoverage-mapping -fcxx-exceptions -fdeprecated-macro -fdwarf2-cfi-asm \
                -fexceptions -ffinite-math-only -ffp-contract=fast-honor-pragmas -ffp-contract=on \
                -fgnu-keywords -fgnu89-inline -fhalf-no-semantic-interposition -fmath-errno \
                -fmerge-all-constants -fmodules-reduced-bmi -fms-extensions -fno-access-control \
                -fno-assume-sane-operator-new -fno-caret-diagnostics \
                -fno-delete-null-pointer-checks -fno-implicit-modules -fno-inline \
                -fno-inline-functions -fno-jump-tables -fno-plt -fno-rounding-math -fno-rtti \
                -fno-sanitize-memory-param-retval -fno-signed-char -fno-sized-deallocation \
                -fno-threadsafe-statics -frounding-math -fshort-enums -fsized-deallocation \
                -fskip-odr-check-in-gmf -fstack-clash-protection -ftrapv -ftrigraphs \
                -funsafe-math-optimizations -fvisibility-inlines-hidden -ggnu-pubnames \
                -gkey-instructions -gno-column-info -mconstructor-aliases -mstackrealign \
                -nobuiltininc -nostdinc++ -nostdsysteminc -pedantic-errors -relaxed-aliasing \
                -sys-header-deps"),
        (Once, "-H -v"),
        (Report, "-print-stats -verify"),
        (Llc("-addrsig"), "-faddrsig"),
        (Llc("-asm-verbose=false"), "-fno-verbose-asm"),
        (Llc("-data-sections"), "-fdata-sections"),
        (Llc("-discard-value-names"), "-discard-value-names"),
        (Llc("-fp-contract=fast"), "-ffp-contract=fast"),
        (Llc("-function-sections"), "-ffunction-sections"),
        (Llc("-use-ctors"), "-fno-use-init-array"),
        (OwnBackEndInParts, "-enable-tlsdesc -ffreestanding -fno-zero-initialized-in-bss \
                             -gstrict-dwarf -mnoexecstack -mrelax-all -mrelax-relocations=no"),
        (Action, "-Eonly -analyze -ast-dump -ast-dump-all -ast-dump-decl-types \
                  -ast-dump-lookups -ast-list -ast-print -ast-view -compiler-options-dump \
                  -dump-raw-tokens -dump-tokens -emit-cir -emit-codegen-only -emit-header-unit \
                  -emit-html -emit-interface-stubs -emit-llvm-only -emit-merged-ifs -emit-module \
                  -emit-module-interface -emit-pch -emit-reduced-module-interface -extract-api \
                  -fixit -module-file-info -print-dependency-directives-minimized-source \
                  -print-preamble -rewrite-macros -rewrite-objc -rewrite-test -templight-dump \
                  -verify-pch"),
    ],
    joined: &[
        (InIr, "-coverage-data-file= -fcf-protection= -fconstexpr- -fcoverage-compilation-dir= \
                -fcoverage-prefix-map= -fdebug-compilation-dir= -fdebug-prefix-map= \
                -fdenormal-fp-math= -ffp-exception-behavior= -fgnuc-version= -fmacro-prefix-map= \
                -fmessage-length= -fmodule-file= -fno-builtin- -fprebuilt-module-path= \
                -fprofile-instrument= -fprofile-instrument-path= -fprofile-update= \
                -fsanitize-address-use-after-scope -fsanitize-address-globals-dead-stripping \
                -fsanitize-coverage- -fsanitize-merge= -fsanitize-recover= \
                -fsanitize-system-ignorelist= -fsanitize-trap= -fsanitize= -fstrict-flex-arrays= \
                -ftemplate-backtrace-limit= -ftemplate-depth= -ftls-model= \
                -ftrivial-auto-var-init= -funwind-tables= -fvisibility="),
        (Once, "-fdepfile-entry= -fmodule-output="),
        (Optimiser, "-coverage-notes-file= -fembed-bitcode= -fthinlto-index="),
        (Report, "-ftime-trace -stats-file= -verify="),
        (Llc("-debugger-tune="), "-debugger-tuning="),
        (OwnBackEndInParts, "-falign-loops= -fbinutils-version= -fveclib="),
        (Action, "-ast-dump= -ast-dump-all= -fixit="),
    ],
};

/// flang's own back end optimises once more, so llc takes all that it can.
#[rustfmt::skip]
pub const FLANG: OptionTable = OptionTable {
    separate: &[
        (InIr, "-fintrinsic-modules-path -mmlir -module-dir -module-suffix"),
        (Llc(""), "-mllvm"),
    ],
    flags: &[
        (InIr, "-P -cpp -dM -falternative-parameter-statement -fbackslash -fcoarray \
                -fd-lines-as-code -fd-lines-as-comments -fdefault-double-8 -fdefault-integer-4 \
                -fdefault-integer-8 -fdefault-real-4 -fdefault-real-8 -ffast-real-mod -ffixed-form \
                -ffp-contract=fast -ffree-form -fhermetic-module-files -fimplicit-none \
                -fimplicit-none-ext -finit-global-zero -flarge-sizes -flogical-abbreviations \
                -fno-automatic -fno-backslash -fno-fast-real-mod -fno-implicit-none \
                -fno-init-global-zero -fno-loop-interchange -fno-realloc-lhs -fno-reformat \
                -fno-repack-arrays -fno-stack-arrays -fno-underscoring -fopenacc -frealloc-lhs \
                -frepack-arrays -fsave-main-program -fstack-arrays -funderscoring -funsigned \
                -fversion-loops-for-stride -fxor-operator -nocpp"),
        (Once, "-fprofile-generate"),
        (Action, "-emit-fir -emit-hlfir -emit-mlir -fget-symbols-sources -test-io"),
    ],
    joined: &[
        (InIr, "-fcomplex-arithmetic= -fconvert= -fdo-concurrent-to-openmp= -ffixed-line-length= \
                -finput-charset= -save-temps"),
        (Optimiser, "-fpass-plugin= -fprofile-use="),
        (Llc("-code-model="), "-mcmodel="),
        (Llc("-large-data-threshold="), "-mlarge-data-threshold="),
        (Action, "-fdebug-dump- -fdebug-measure- -fdebug-pre-fir- -fdebug-unparse"),
    ],
};

/// How an option is written.
pub enum Shape {
    /// Its value is the next word.
    Separate,
    /// Its value, if any, follows this many bytes of name.
    Joined(usize),
}

impl OptionTable {
    /// The effect and shape of the option `word`.
    pub fn look_up(&self, word: &[u8]) -> (Effect, Shape) {
        let find = |rows: [Rows; 2], matches: &dyn Fn(&[u8]) -> bool| {
            rows.into_iter().flatten().find_map(|&(effect, names)| {
                let name = names.split(' ').find(|name| matches(name.as_bytes()))?;
                Some((effect, name.len()))
            })
        };
        let is_word = |name: &[u8]| word == name;
        if let Some((effect, _)) = find([self.separate, SHARED.separate], &is_word) {
            return (effect, Shape::Separate);
        }
        let (effect, length) = find([self.flags, SHARED.flags], &is_word)
            .or_else(|| find([self.joined, SHARED.joined], &|name| word.starts_with(name)))
            .unwrap_or((OwnBackEnd, word.len()));
        (effect, Shape::Joined(length))
    }
}
