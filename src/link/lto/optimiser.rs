//! Runs lld for its link-time optimiser alone. One run resolves symbols, optimises every module
//! exactly as a link would, saves each as bitcode, and stops before it generates code.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs;
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::process::Output;

use anyhow::{Context, Result};
use memchr::memmem;

use super::inputs::{Bitcode, Inputs};
use super::options::joined;
use crate::link::line::Line;
use crate::link::linkers::LIKE_GNU_LD;
use crate::toolchain::Tool;
use crate::toolchain::process::CommandLine;
use crate::toolchain::session::Session;

/// The name under which lld sees the folder of modules when it writes indexes; the folder is its
/// standard input. An index holds the paths of modules, so a fixed name keeps it the same in every
/// link.
const STABLE_FOLDER: &str = "/dev/stdin";
/// What lld appends to a name when it saves a module after optimisation.
const OPTIMISED: &str = ".4.opt.bc";
/// The name of the first run's output. lld names the merged module after it.
const FIRST_OUTPUT: &str = "merged";

/// A module that the link needs.
pub struct Task<'a> {
    /// Its file in the folder of modules, unless it is the merged module of full LTO.
    pub thin: Option<&'a Bitcode>,
    /// Where lld puts it once it is optimised.
    pub optimised: PathBuf,
}

impl Task<'_> {
    /// What messages call it.
    pub fn shown(&self) -> &str {
        self.thin
            .map_or("the merged module", |module| &module.shown)
    }

    /// Its object, which is an empty file if it has no code or data.
    pub fn object(&self) -> PathBuf {
        self.optimised.with_extension("o")
    }
}

pub struct Optimiser<'a> {
    pub inputs: &'a Inputs,
    pub line: &'a Line,
    pub job_limit: Option<NonZero<usize>>,
    pub session: &'a Session,
}

impl<'a> Optimiser<'a> {
    /// Optimises every module. The tasks are in the order of the link.
    pub fn optimise_all(&self) -> Result<(Output, Vec<Task<'a>>)> {
        let folder = &self.inputs.folder;
        let output = self.run(folder, FIRST_OUTPUT, vec!["--trace".into()])?;
        let mut tasks = self.tasks(&output.stdout, folder);
        tasks.retain(|task| task.optimised.exists());
        Ok((output, tasks))
    }

    /// Optimises only the merged module, and writes an index for each thin one.
    pub fn write_indexes(&self) -> Result<(Output, Vec<Task<'a>>)> {
        let list = self.inputs.folder.join("needed");
        let option = joined("--thinlto-index-only=", list.as_ref());
        let output = self.run(STABLE_FOLDER.as_ref(), FIRST_OUTPUT, vec![option])?;
        if !output.status.success() {
            return Ok((output, Vec::new()));
        }
        let needed = fs::read(list).context("lld listed no modules")?;
        Ok((output, self.tasks(&needed, STABLE_FOLDER.as_ref())))
    }

    /// The index of `module`, in which lld says what the module imports, exports and drops.
    pub fn index(&self, module: &Bitcode) -> Result<Vec<u8>> {
        let path = self
            .inputs
            .folder
            .join(format!("{}.thinlto.bc", module.name));
        fs::read(path).context("lld wrote no index")
    }

    /// Optimises the thin modules among `tasks`, at `level` or else the link's.
    pub fn optimise_some(&self, tasks: &[&Task<'_>], level: Option<&str>) -> Result<Output> {
        let modules = tasks.iter().filter_map(|task| task.thin);
        let mut options: Vec<_> = modules
            .map(|it| format!("--thinlto-single-module={}", it.name).into())
            .collect();
        options.extend(level.map(|level| format!("--lto-O{level}").into()));
        self.run(&self.inputs.folder, "unused", options)
    }

    /// The merged module if there is one, and the modules in `folder` that `list` names.
    fn tasks(&self, list: &[u8], folder: &Path) -> Vec<Task<'a>> {
        let task = |thin, name: &str| Task {
            thin,
            optimised: self.inputs.folder.join(format!("{name}{OPTIMISED}")),
        };
        let by_path: HashMap<_, _> = (self.inputs.modules.iter())
            .map(|module| {
                (
                    folder
                        .join(&module.name)
                        .into_os_string()
                        .into_encoded_bytes(),
                    module,
                )
            })
            .collect();
        let thin = (list.split(|&byte| byte == b'\n'))
            .filter_map(|path| by_path.get(path))
            .map(|&module| task(Some(module), &module.name));
        let merged = Some(task(None, &format!("{FIRST_OUTPUT}.0")));
        merged
            .filter(|task| task.optimised.exists())
            .into_iter()
            .chain(thin)
            .collect()
    }

    /// Runs lld, which sees the modules in `folder`. Its messages get the user's names of files.
    fn run(&self, folder: &Path, output: &str, options: Vec<OsString>) -> Result<Output> {
        let Self {
            inputs,
            line,
            session,
            ..
        } = self;
        let (threads, _tokens) = session.workers.reserve(self.job_limit);
        let mut job = CommandLine::new(session.llvm.tool(Tool::Lld)?, LIKE_GNU_LD)
            .with(inputs.with_modules(line, folder))
            .with(line.folders_for_lld())
            .with([
                "--no-fat-lto-objects",
                "--thinlto-cache-dir=",
                "--save-temps=opt",
            ])
            .with([format!("--thinlto-jobs={threads}")])
            .with(options)
            .with(["--lto-emit-llvm", "-o"])
            .with([inputs.folder.join(output)]);
        let mut output = loop {
            let output = session.capture(&job, true, |it| it.stdin_path(&inputs.folder))?;
            // lld runs again without the options that it does not know. The final link still gets
            // them, and reports any that are wrong.
            let is_unknown = |arg: &OsString| {
                let complaint = [b"unknown argument '", arg.as_encoded_bytes(), b"'"].concat();
                memmem::find(&output.stderr, &complaint).is_some()
            };
            let count = job.args.len();
            job.args.retain(|arg| !is_unknown(arg));
            if job.args.len() == count {
                break output;
            }
        };
        if !output.stderr.is_empty() {
            let mut text = String::from_utf8_lossy(&output.stderr).into_owned();
            for module in &inputs.modules {
                text = text.replace(&*folder.join(&module.name).to_string_lossy(), &module.shown);
            }
            output.stderr = text.into_bytes();
        }
        Ok(output)
    }
}
