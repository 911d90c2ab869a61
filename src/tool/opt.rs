//! `pimtool opt`: runs passes on one IR file.

use std::io::{self, IsTerminal, Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};

use super::output_file::OutputFile;
use super::progress::warn;
use crate::ir::{Module, UseListOrder};
use crate::marking::{Settings, survey_pass};
use crate::passes::options::split_passes;
use crate::passes::suggestion::suggest;
use crate::passes::{ExtensionPoint, Origin, Pass, Pipeline, PipelineOptions, Registry, llvm};

/// The arguments of `pimtool opt`.
#[derive(clap::Args)]
pub struct Args {
    /// Text IR or bitcode; `-` reads stdin
    #[arg(required_unless_present = "list")]
    file: Option<PathBuf>,
    /// The passes to run, in order: built-in ones, a plugin's, or LLVM's own. Options go in
    /// angle brackets, as in 'trace<line=64;no-stores>'
    #[arg(short, long, value_name = "A,B")]
    passes: Vec<String>,
    /// Load the passes of a plugin
    #[arg(long, value_name = "PLUGIN")]
    load: Vec<PathBuf>,
    /// Write the resulting IR here; `-` is stdout
    #[arg(short, value_name = "OUT")]
    output: Option<PathBuf>,
    /// Write text IR instead of bitcode, as for an OUT that ends in .ll
    #[arg(short = 'S')]
    text: bool,
    /// List the built-in and loaded passes, with their options
    #[arg(long, conflicts_with = "file")]
    list: bool,
    /// Print the IR to stderr after these passes
    #[arg(long, value_name = "NAME|all")]
    print_after: Vec<String>,
    /// Print each pass's time to stderr
    #[arg(long)]
    time_passes: bool,
}

impl Args {
    /// Runs the command.
    pub fn run(self) -> Result<ExitCode> {
        let mut registry = Registry::new();
        registry.add(survey_pass(Settings::default()));
        for plugin in &self.load {
            registry.load(plugin)?;
        }
        match &self.file {
            Some(file) => self.transform(file, &self.pipeline(registry)?)?,
            None => list(&registry)?,
        }
        Ok(ExitCode::SUCCESS)
    }

    fn pipeline(&self, mut registry: Registry) -> Result<Pipeline> {
        let passes = split_passes(&self.passes);
        let mut llvm_names = Vec::new();
        for name in &passes {
            // The built-in passes have no options, so `verify<loops>` is LLVM's.
            let takes_options = |pass: &Pass| *pass.origin() != Origin::BuiltIn;
            let bare_name = name.split('<').next().unwrap_or(name).trim();
            if registry.find(name).is_ok() || registry.find(bare_name).is_ok_and(takes_options) {
                continue;
            }
            // A name with parameters or nested passes is left for LLVM's opt to check.
            if !name.contains(['<', '(']) {
                if llvm_names.is_empty() {
                    llvm_names = llvm::pass_names().with_context(|| {
                        format!("`{name}` is not a pass of pimcc, and LLVM's cannot be listed")
                    })?;
                }
                let known = registry
                    .passes()
                    .iter()
                    .map(Pass::name)
                    .chain(llvm_names.iter().map(String::as_str));
                ensure!(
                    llvm_names.contains(name),
                    "unknown pass `{name}`: {}",
                    suggest(name, known).unwrap_or("see `pimtool opt --list`".to_owned())
                );
            }
            registry.add(Pass::llvm(name));
        }
        let options = PipelineOptions {
            passes,
            plugins: Vec::new(),
            print_after: split_passes(&self.print_after),
            time_passes: self.time_passes,
        };
        Pipeline::new(registry, &options)
    }

    fn transform(&self, file: &Path, pipeline: &Pipeline) -> Result<()> {
        let destination = self.output.as_deref().map(|path| {
            if is_standard(path) {
                Path::new("/dev/stdout")
            } else {
                path
            }
        });
        let to_stdout = destination == Some(Path::new("/dev/stdout"));
        let as_text = self.text
            || destination
                .and_then(Path::extension)
                .is_some_and(|end| end.eq_ignore_ascii_case("ll"));
        ensure!(
            as_text || !to_stdout || !io::stdout().is_terminal(),
            "bitcode is not for a terminal: add -S for text"
        );
        if self.text && destination.is_none() {
            warn(["no IR is written without -o; `-o -` prints it"]);
        }
        let inputs = Vec::from_iter(self.load.iter().map(PathBuf::as_path).chain([file]));
        let output = destination
            .map(|path| OutputFile::create(path, &inputs))
            .transpose()?;

        let mut module = read_module(file)?;
        // The passes print to a buffer. A closed pipe ends pimtool with success, and that must not
        // happen before the output file is written.
        let mut report = Vec::new();
        let outcome = pipeline.run_all(&mut module, &mut report);
        let printed = if to_stdout {
            io::stderr().write_all(&report)
        } else {
            io::stdout().write_all(&report)
        };
        outcome?;
        if let Some(mut output) = output {
            output.write_all(&if as_text {
                module.to_text()
            } else {
                module.to_bitcode(UseListOrder::Keep)
            })?;
            output.finish()?;
        }
        // The process is about to end, and freeing a large module takes as long as analysing it.
        std::mem::forget(module);
        Ok(printed?)
    }
}

fn is_standard(path: &Path) -> bool {
    path == Path::new("-")
}

fn read_module(file: &Path) -> Result<Module> {
    let (name, bytes) = if is_standard(file) {
        let mut bytes = Vec::new();
        (
            "<stdin>".to_owned(),
            io::stdin().read_to_end(&mut bytes).map(|_| bytes),
        )
    } else {
        (file.display().to_string(), std::fs::read(file))
    };
    let bytes = bytes.with_context(|| format!("cannot read {name}"))?;
    // LLVM would take an empty file for a module, but it is more likely left by a failed step.
    ensure!(!bytes.is_empty(), "{name} is empty");
    let module = Module::parse(&bytes, &name)?;
    module.verify().context(name)?;
    Ok(module)
}

fn list(registry: &Registry) -> Result<()> {
    let mut out = io::stdout().lock();
    let width = registry
        .passes()
        .iter()
        .map(|pass| pass.name().len())
        .max()
        .unwrap_or(0);
    for pass in registry.passes() {
        let point = match pass.extension_point() {
            ExtensionPoint::Early => "early",
            ExtensionPoint::Late => "late",
        };
        write!(
            out,
            "{:width$}  {point:5}  {}",
            pass.name(),
            pass.description()
        )?;
        if let Origin::Plugin(path) = pass.origin() {
            write!(out, " ({})", path.file_name().unwrap_or_default().display())?;
        }
        writeln!(out)?;
        for option in &pass.options.declared {
            let (name, default) = (&option.name, &option.default);
            writeln!(
                out,
                "{:width$}         <{name}={default}>  {}",
                "", option.description
            )?;
        }
    }
    Ok(writeln!(
        out,
        "\nLLVM's passes work too: `opt --print-passes` lists them."
    )?)
}
