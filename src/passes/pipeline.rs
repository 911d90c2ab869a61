//! Running passes in order.

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, ensure};

use super::changed::Changed;
use super::context::Context;
use super::options::{name_and_options, split_passes};
use super::pass::{Body, ExtensionPoint, Origin, Pass};
use super::registry::Registry;
use super::suggestion::suggest_or_list;
use super::survey::{self, Notes};
use crate::ir::Module;

/// What the user asked for.
#[derive(Clone, Debug, Default)]
pub struct PipelineOptions {
    /// The passes to run, in order. Each is a name, with any options as in `trace<line=64>`.
    pub passes: Vec<String>,
    /// The plugins to load.
    pub plugins: Vec<PathBuf>,
    /// The passes after which the IR is printed to stderr, or `all`.
    pub print_after: Vec<String>,
    /// Whether each pass's time is printed to stderr.
    pub time_passes: bool,
}

/// Passes in the order in which they run. One pipeline can serve many modules and threads.
#[derive(Clone, Debug)]
pub struct Pipeline {
    passes: Vec<Pass>,
    survey: Option<Pass>,
    print_after: Vec<String>,
    time_passes: bool,
}

impl Pipeline {
    /// Loads the plugins and looks up the names. The named passes come first, then the others that
    /// run [`always`](Pass::always), and last pimcc's own such passes, like the markers.
    pub fn new(mut registry: Registry, options: &PipelineOptions) -> Result<Self> {
        registry.check_names()?;
        for path in &options.plugins {
            registry.load(path)?;
        }
        let mut passes = (split_passes(&options.passes).iter())
            .map(|request| requested(&registry, request))
            .collect::<Result<Vec<_>>>()?;
        let mut unasked = registry.passes;
        unasked.retain(|pass| pass.always && passes.iter().all(|it| it.name != pass.name));
        passes.append(&mut unasked);
        passes.sort_by_key(|pass| pass.always && pass.origin == Origin::BuiltIn);

        let running = passes.iter().map(Pass::name);
        for name in &options.print_after {
            ensure!(
                name == "all" || running.clone().any(|pass| pass == name),
                "cannot print after `{name}`, which does not run: {}",
                suggest_or_list(name, "passes", running)
            );
        }
        Ok(Self {
            passes,
            survey: registry.survey,
            print_after: options.print_after.clone(),
            time_passes: options.time_passes,
        })
    }

    /// The passes, in order.
    pub fn passes(&self) -> &[Pass] {
        &self.passes
    }

    /// Whether any pass runs at `point`.
    pub fn has_passes(&self, point: ExtensionPoint) -> bool {
        self.passes.iter().any(|pass| pass.point == point)
    }

    /// Runs the passes of one extension point. Their reports go to stderr.
    pub fn run(&self, point: ExtensionPoint, module: &mut Module) -> Result<Changed> {
        let passes = Vec::from_iter(self.passes.iter().filter(|pass| pass.point == point));
        let with_ids = point == ExtensionPoint::Late;
        self.run_with_notes(&passes, with_ids, module, &mut io::stderr())
    }

    /// Runs every pass in order, whatever its extension point. Their reports go to `report`.
    pub fn run_all(&self, module: &mut Module, report: &mut dyn Write) -> Result<Changed> {
        self.run_with_notes(&Vec::from_iter(&self.passes), true, module, report)
    }

    /// Runs `passes`, with the survey's notes in the module from the first user's pass to the last.
    fn run_with_notes(
        &self,
        passes: &[&Pass],
        with_ids: bool,
        module: &mut Module,
        report: &mut dyn Write,
    ) -> Result<Changed> {
        let is_users = |pass: &&Pass| matches!(pass.origin, Origin::Program | Origin::Plugin(_));
        let (Some(Body::Survey(survey)), Some(first), Some(last)) = (
            self.survey.as_ref().map(|survey| &survey.body),
            passes.iter().position(is_users),
            passes.iter().rposition(is_users),
        ) else {
            return self.run_passes(passes, module, report);
        };
        let before = self.run_passes(&passes[..first], module, report)?;
        survey::note(module, &survey(&Context::new(module))?, with_ids)?;
        module.trust_edits();
        let during = self.run_passes(&passes[first..=last], module, report)?;
        Notes::take(module)?;
        module.trust_edits();
        let after = self.run_passes(&passes[last + 1..], module, report)?;
        Ok(before.max(during).max(after))
    }

    fn run_passes(
        &self,
        mut passes: &[&Pass],
        module: &mut Module,
        report: &mut dyn Write,
    ) -> Result<Changed> {
        let mut overall = Changed::No;
        while !passes.is_empty() {
            let (done, elapsed, outcome) = self.run_to_first_change(passes, module, report)?;
            let pass = passes[done - 1];
            passes = &passes[done..];
            let failed = || format!("pass `{}` failed", pass.name);
            let changed = outcome.with_context(failed)?;
            module.sweep();
            self.show(&pass.name, elapsed, module)?;
            // Plugins and opt verify on their own side, before they write bitcode.
            match pass.origin {
                _ if changed == Changed::No => {}
                Origin::Program => module.verify().with_context(failed)?,
                _ => module.trust_edits(),
            }
            overall = overall.max(changed);
        }
        Ok(overall)
    }

    /// Runs one or more of `passes`, which share analyses until one changes the module. It gives how
    /// many ran, and the time and the outcome of the last.
    fn run_to_first_change(
        &self,
        passes: &[&Pass],
        module: &mut Module,
        report: &mut dyn Write,
    ) -> Result<(usize, Duration, Result<Changed>)> {
        if let Body::OnModule(run) = &passes[0].body {
            let (start, mut text) = (Instant::now(), Vec::new());
            let outcome = run(module, &passes[0].options, &mut text);
            let elapsed = start.elapsed();
            report.write_all(&text)?;
            return Ok((1, elapsed, outcome));
        }
        let cx = Context::new(module);
        let mut last = (0, Duration::ZERO, Ok(Changed::No));
        for (index, pass) in passes.iter().enumerate() {
            let (Body::OnHandles(run), Ok(Changed::No)) = (&pass.body, &last.2) else {
                break;
            };
            if index > 0 {
                self.show(&passes[index - 1].name, last.1, module)?;
            }
            cx.options.replace(pass.options.clone());
            let start = Instant::now();
            let outcome = run(&cx).map(|()| cx.changed());
            last = (index + 1, start.elapsed(), outcome);
            cx.flush_report(report)?;
        }
        Ok(last)
    }

    /// Prints what the options ask for after a pass.
    fn show(&self, name: &str, elapsed: Duration, module: &Module) -> Result<()> {
        let mut text = Vec::new();
        if self
            .print_after
            .iter()
            .any(|wanted| wanted == "all" || wanted == name)
        {
            writeln!(text, "; *** IR Dump After {name} ***")?;
            let notes = Notes::take(module)?;
            text.extend(module.to_text());
            notes.put_back()?;
        }
        if self.time_passes {
            let file = module.source_file_name();
            writeln!(
                text,
                "{:10.3} ms  {name}  {}",
                elapsed.as_secs_f64() * 1e3,
                String::from_utf8_lossy(&file)
            )?;
        }
        Ok(io::stderr().write_all(&text)?)
    }
}

impl Pass {
    /// Runs only this pass, as a test would, and gives its report. `options` is what a user writes
    /// between `<` and `>`. Every function counts as selected, and none has an id.
    pub fn run_alone(mut self, module: &mut Module, options: &str) -> Result<String> {
        self.options.set(options)?;
        let mut report = Vec::new();
        let nothing_else = Pipeline::new(Registry::new(), &PipelineOptions::default())?;
        nothing_else.run_passes(&[&self], module, &mut report)?;
        Ok(String::from_utf8_lossy(&report).into_owned())
    }
}

/// The pass that `request` names, with the options that it gives.
fn requested(registry: &Registry, request: &str) -> Result<Pass> {
    // One of LLVM's passes is known by its whole text, options included.
    if let Ok(pass) = registry.find(request) {
        return Ok(pass.clone());
    }
    let (name, options) = name_and_options(request)?;
    let mut pass = registry.find(name)?.clone();
    (pass.options.set(options)).with_context(|| format!("in `{request}`"))?;
    Ok(pass)
}
