//! The kinds of pass, the analysis cache and the pipeline, from Rust.

use std::cell::Cell;

use pimcc::passes::{ExtensionPoint, Pipeline, PipelineOptions};
use pimcc::prelude::*;

const PROGRAM: &str = "
    declare void @outside()
    define void @main(i1 %c) {
    entry:  call void @even()  br label %outer
    outer:  br label %inner
    inner:  br i1 %c, label %inner, label %latch
    latch:  br i1 %c, label %outer, label %after
    after:  br i1 %c, label %after, label %done
    done:   ret void
    }
    define void @even() { call void @odd()  ret void }
    define void @odd() { call void @even()  call void @leaf()  ret void }
    define void @leaf() { call void @outside()  ret void }";

fn pipeline(passes: Vec<Pass>, names: &str) -> Result<Pipeline> {
    let mut registry = Registry::new();
    for pass in passes {
        registry.add(pass);
    }
    let passes = names.split(',').map(str::to_owned).collect();
    Pipeline::new(
        registry,
        &PipelineOptions {
            passes,
            ..Default::default()
        },
    )
}

fn report(passes: Vec<Pass>, names: &str) -> Result<String> {
    let mut report = Vec::new();
    pipeline(passes, names)?.run_all(
        &mut Module::parse(PROGRAM.as_bytes(), "test.ll")?,
        &mut report,
    )?;
    Ok(String::from_utf8(report)?)
}

fn error(pass: Pass) -> String {
    let name = pass.name().to_owned();
    format!("{:#}", report(vec![pass], &name).unwrap_err())
}

#[test]
fn inner_loops_come_first_and_see_earlier_edits() {
    fn grow<'m>(current: &Loop<'m>, cx: &Context<'m>) -> Result<Changed> {
        write!(
            cx,
            "{}:{} ",
            current.header().display_name(),
            current.blocks().len()
        );
        current.latches()[0].split_edge(0)?;
        Ok(Changed::Yes)
    }
    assert_eq!(
        report(vec![Pass::loops("grow", grow)], "grow").unwrap(),
        "inner:1 outer:4 after:1 "
    );
}

#[test]
fn callees_come_first() {
    fn show<'m>(functions: &[Function<'m>], cx: &Context<'m>) -> Result<Changed> {
        let names = Vec::from_iter(functions.iter().map(|function| function.display_name()));
        write!(
            cx,
            "{}<{} ",
            names.join("+"),
            cx.call_graph().callers(functions[0]).len()
        );
        Ok(Changed::No)
    }
    assert_eq!(
        report(vec![Pass::scc("show", show)], "show").unwrap(),
        "leaf<1 even+odd<2 main<0 "
    );
}

#[test]
fn inner_regions_come_first_and_the_function_last() {
    fn show<'m>(region: &Region<'m>, cx: &Context<'m>) -> Result<Changed> {
        if region.entry().function().has_name("main") {
            write!(
                cx,
                "{}:{} ",
                region.entry().display_name(),
                region.blocks().len()
            );
        }
        Ok(Changed::No)
    }
    assert_eq!(
        report(vec![Pass::region("show", show)], "show").unwrap(),
        "inner:1 outer:3 after:1 entry:6 "
    );
}

#[test]
fn each_module_gets_a_fresh_pass_which_skips_its_own_new_blocks() {
    #[derive(Clone)]
    struct Split(usize);
    impl BlockPass for Split {
        fn run<'m>(&mut self, block: Block<'m>, _: &Context<'m>) -> Result<Changed> {
            self.0 += 1;
            block.terminator().unwrap().split_block_before("")?;
            Ok(Changed::Yes)
        }

        fn finish(&mut self, cx: &Context<'_>) -> Result<Changed> {
            write!(cx, "{} ", self.0);
            Ok(Changed::No)
        }
    }
    assert_eq!(
        report(vec![Pass::block("split", Split(0))], "split,split").unwrap(),
        "9 18 "
    );
}

#[test]
fn analyses_are_kept_until_a_change() {
    thread_local!(static RUNS: Cell<usize> = const { Cell::new(0) });
    struct Serial;
    impl FunctionAnalysis for Serial {
        type Output<'m> = (usize, Option<Block<'m>>);

        fn compute<'m>(function: Function<'m>, _: &Context<'m>) -> Self::Output<'m> {
            (RUNS.replace(RUNS.get() + 1), function.entry())
        }
    }
    fn ask<'m>(module: &'m Module, cx: &Context<'m>) -> Result<Changed> {
        write!(
            cx,
            "{}",
            cx.analysis::<Serial>(module.function("main").unwrap()).0
        );
        Ok(Changed::No)
    }
    fn admit<'m>(_: &'m Module, _: &Context<'m>) -> Result<Changed> {
        Ok(Changed::Instructions)
    }
    fn fib<'m>(module: &'m Module, _: &Context<'m>) -> Result<Changed> {
        module.add_c_string("edited").map(|_| Changed::No)
    }
    let passes = vec![
        Pass::module("ask", ask),
        Pass::module("admit", admit),
        Pass::module("fib", fib),
    ];
    assert_eq!(
        report(passes, "ask,verify,ask,admit,ask,ask,fib,ask").unwrap(),
        "00112"
    );
}

#[test]
fn failures_name_the_pass_and_the_function() {
    fn panics<'m>(function: Function<'m>, _: &Context<'m>) -> Result<Changed> {
        assert!(!function.has_name("odd"), "too odd");
        Ok(Changed::No)
    }
    fn breaks<'m>(module: &'m Module, _: &Context<'m>) -> Result<Changed> {
        module
            .function("leaf")
            .unwrap()
            .append_block("empty")
            .map(|_| Changed::No)
    }
    let message = error(Pass::function("panics", panics));
    assert!(
        message
            .starts_with("pass `panics` failed: in function `odd`: it panicked: too odd (tests/"),
        "{message}"
    );
    let message = error(Pass::module("breaks", breaks));
    assert!(
        message.starts_with("pass `breaks` failed: invalid IR in function `leaf`: "),
        "{message}"
    );
    assert!(error(Pass::module("verify", breaks)).contains("two passes are named `verify`"));
    assert!(error(Pass::module("a b", breaks)).contains("cannot name a pass"));
}

#[test]
fn passes_run_at_their_extension_points() -> Result<()> {
    fn mark<'m>(module: &'m Module, _: &Context<'m>) -> Result<Changed> {
        module.append_asm("# here");
        Ok(Changed::Yes)
    }
    let passes = || {
        vec![
            Pass::module("first", mark).early(),
            Pass::module("unasked", mark).always(),
        ]
    };
    assert!(!pipeline(passes(), "verify")?.has_passes(ExtensionPoint::Early));
    let both = pipeline(passes(), "first,verify")?;
    assert_eq!(
        Vec::from_iter(both.passes().iter().map(Pass::name)),
        ["first", "verify", "unasked"]
    );
    let mut module = Module::new("empty");
    assert_eq!(both.run(ExtensionPoint::Early, &mut module)?, Changed::Yes);
    assert_eq!(module.asm(), b"# here\n");
    let unknown = pipeline(passes(), "frist").unwrap_err().to_string();
    assert_eq!(unknown, "unknown pass `frist`: did you mean `first`?");
    Ok(())
}

#[test]
fn options_are_checked_and_each_run_has_its_own() {
    fn show<'m>(_: &'m Module, cx: &Context<'m>) -> Result<Changed> {
        write!(
            cx,
            "{}/{} ",
            cx.option::<u32>("line")?,
            cx.option::<bool>("loads")?
        );
        Ok(Changed::No)
    }
    let run = |names| {
        let pass = Pass::module("show", show)
            .option("line", 64u32, "")
            .option("loads", true, "");
        report(vec![pass], names).unwrap_or_else(|error| format!("{error:#}"))
    };
    assert_eq!(
        run("show<line=8>,show, show< no-loads ; line = 1 ;>,show<loads=false;loads>,show<>"),
        "8/true 64/true 1/false 64/true 64/true "
    );
    for (request, expected) in [
        (
            "show<lien=8>",
            "unknown option `lien`: did you mean `line`?",
        ),
        ("show<x>", "the options are line, loads"),
        (
            "show<line=big>",
            "option `line` cannot be `big`: invalid digit",
        ),
        ("show<line>", "needs a value, as in `line=64`"),
        ("show<line=8,loads>", "separated by `;`"),
        ("show<line=8", "must end in `>`"),
        ("verify<x>", "there are no options"),
        ("shwo<line=8>", "did you mean `show`?"),
    ] {
        assert!(run(request).contains(expected), "{}", run(request));
    }
}

#[test]
fn a_hook_and_what_it_calls_are_not_instrumented() -> Result<()> {
    fn show<'m>(function: Function<'m>, cx: &Context<'m>) -> Result<Changed> {
        if cx.should_instrument(function, &["odd", "absent"]) {
            write!(cx, "{} ", function.display_name());
        }
        Ok(Changed::No)
    }
    let mut module = Module::parse(PROGRAM.as_bytes(), "test.ll")?;
    assert_eq!(
        Pass::function("show", show).run_alone(&mut module, "")?,
        "main "
    );
    Ok(())
}
