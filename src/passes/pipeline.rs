//! Running passes in order.

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, ensure};

use super::pass::Body;
use super::registry::suggest_or_list;
use super::{Changed, Context, ExtensionPoint, Origin, Pass, Registry};
use crate::ir::Module;

/// What the user asked for.
#[derive(Clone, Debug, Default)]
pub struct PipelineOptions {
    /// The names of the passes to run, in order.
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
    print_after: Vec<String>,
    time_passes: bool,
}

impl Pipeline {
    /// Loads the plugins and looks up the names. Passes marked [`always`](Pass::always) that were not
    /// named come last, and among them pimcc's own.
    pub fn new(mut registry: Registry, options: &PipelineOptions) -> Result<Self> {
        registry.check_names()?;
        for path in &options.plugins {
            registry.load(path)?;
        }
        let names = || {
            options
                .passes
                .iter()
                .map(|name| name.trim())
                .filter(|name| !name.is_empty())
        };
        let mut passes = names()
            .map(|name| registry.find(name).cloned())
            .collect::<Result<Vec<_>>>()?;
        passes.extend(
            registry
                .passes
                .into_iter()
                .filter(|pass| pass.always && names().all(|name| name != pass.name)),
        );
        passes.sort_by_key(|pass| pass.always && pass.origin == Origin::BuiltIn);

        let running = passes.iter().map(Pass::name);
        for name in &options.print_after {
            ensure!(
                name == "all" || running.clone().any(|pass| pass == name),
                "cannot print after `{name}`, which does not run: {}",
                suggest_or_list(name, running)
            );
        }
        Ok(Self {
            passes,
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
        self.run_passes(
            self.passes.iter().filter(|pass| pass.point == point),
            module,
            &mut io::stderr(),
        )
    }

    /// Runs every pass in order, whatever its extension point. Their reports go to `report`.
    pub fn run_all(&self, module: &mut Module, report: &mut dyn Write) -> Result<Changed> {
        self.run_passes(self.passes.iter(), module, report)
    }

    fn run_passes<'p>(
        &self,
        passes: impl Iterator<Item = &'p Pass>,
        module: &mut Module,
        report: &mut dyn Write,
    ) -> Result<Changed> {
        let mut passes = passes.peekable();
        let mut overall = Changed::No;
        while passes.peek().is_some() {
            // Passes share analyses until one changes the module.
            let cx = Context::new(module);
            for pass in passes.by_ref() {
                let start = Instant::now();
                let outcome = run_body(pass, &cx);
                let elapsed = start.elapsed();
                cx.flush_report(report)?;
                let replacement =
                    outcome.with_context(|| format!("pass `{}` failed", pass.name))?;
                let changed = if replacement.is_some() {
                    Changed::Yes
                } else {
                    cx.changed()
                };
                if changed == Changed::No {
                    self.show(&pass.name, elapsed, cx.module())?;
                    continue;
                }
                drop(cx);
                overall = overall.max(changed);
                match replacement {
                    Some(replacement) => *module = replacement,
                    None => module.sweep(),
                }
                self.show(&pass.name, elapsed, module)?;
                // Plugins and opt verify on their own side, before they write bitcode.
                if pass.origin == Origin::Program {
                    module
                        .verify()
                        .with_context(|| format!("pass `{}` failed", pass.name))?;
                } else {
                    module.trust_edits();
                }
                break;
            }
        }
        Ok(overall)
    }

    /// Prints what the options ask for after a pass.
    fn show(&self, name: &str, elapsed: Duration, module: &Module) -> io::Result<()> {
        let mut text = Vec::new();
        if self
            .print_after
            .iter()
            .any(|wanted| wanted == "all" || wanted == name)
        {
            writeln!(text, "; *** IR Dump After {name} ***")?;
            text.extend(module.to_text());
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
        io::stderr().write_all(&text)
    }
}

/// Gives the module that replaces this one, if the pass changed a copy.
fn run_body(pass: &Pass, cx: &Context<'_>) -> Result<Option<Module>> {
    match &pass.body {
        Body::Local(run) => run(cx).map(|()| None),
        Body::Elsewhere(run) => run(cx),
    }
}
