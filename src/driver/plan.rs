//! What becomes of each of the driver's jobs. A plan is plain data, which can be shown or run.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::cc1::{Cc1, Product};
use super::options::Options;
use super::{back_end, dependencies, messages};
use crate::codegen::Backend;
use crate::ir::UseListOrder;
use crate::link::{Link, LinkRequest, pipeline_with};
use crate::marking::carried::{Luggage, Passes};
use crate::marking::{self, Marker, Marking};
use crate::passes::{ExtensionPoint, Pipeline, PipelineOptions, Registry};
use crate::toolchain::Tool;
use crate::toolchain::process::CommandLine;
use crate::toolchain::session::Session;

/// The options of a job that compiles for a GPU or another accelerator.
const FOR_DEVICE: [&str; 3] = [
    "-fcuda-is-device",
    "-fopenmp-is-target-device",
    "-fsycl-is-device",
];

/// One of clang's jobs.
pub struct Step {
    /// The job as clang would run it.
    pub job: CommandLine,
    /// The file that it writes.
    pub output: Option<PathBuf>,
    pub work: Work,
}

pub enum Work {
    /// It runs as it is, for this reason.
    Unchanged(&'static str),
    Compile(Box<Compile>),
    Link(Box<Link>),
    /// It cannot run, and fails as a job would.
    Refused(anyhow::Error),
}

/// A job that is split around pimcc's passes.
pub struct Compile {
    pub cc1: Cc1,
    pub product: Product,
    pub output: PathBuf,
    pub pipeline: Pipeline,
    /// Whether markers go in. Without them the object must be the one that clang makes.
    pub marks: bool,
    /// Keeping the order takes time. It pays where most code is left as clang makes it.
    pub use_list_order: UseListOrder,
    /// Whether the output is bitcode for `-flto`, whose late passes and markers come at link time.
    pub is_finished_by_link: bool,
    /// The back end, unless the product is IR. If it is not llc, this also has the option that is
    /// the reason.
    pub backend: Option<(Backend, Option<String>)>,
    /// Whether to report if code generation split the module into parts.
    pub tells_parts: bool,
}

/// What a call asks of pimcc.
pub struct Request<'a> {
    pub call: &'a CommandLine,
    pub options: &'a Options,
    pub registry: &'a Registry,
    pub session: &'a Session,
}

impl Request<'_> {
    pub fn plan(&self, mut job: CommandLine) -> Step {
        dependencies::add_to_depfile(&mut job, self.options);
        let cc1 = Cc1::parse(&job);
        let output = cc1.as_ref().map_or_else(|| output_of(&job), Cc1::output);
        let work = match cc1 {
            Some(cc1) => self.plan_front_end(cc1, &mut job),
            None if messages::is_link(&job) => Ok(Work::Link(Box::new(Link::new(LinkRequest {
                job: job.clone(),
                call: self.call.clone(),
                settings: self.options.settings.clone(),
                split: self.options.split,
                registry: self.registry.clone(),
                passes: self.pipeline_options(),
            })))),
            None => Ok(Work::Unchanged("it works on assembly or machine code")),
        };
        Step {
            job,
            output,
            work: work.unwrap_or_else(Work::Refused),
        }
    }

    fn plan_front_end(&self, mut cc1: Cc1, job: &mut CommandLine) -> Result<Work> {
        let Some(product) = cc1.product() else {
            return Ok(Work::Unchanged("it generates no code"));
        };
        if FOR_DEVICE.iter().any(|option| cc1.has(option)) {
            return Ok(Work::Unchanged("its code is for an accelerator"));
        }
        if product.is_ir() && cc1.has("-disable-llvm-passes") {
            return Ok(Work::Unchanged(
                "its IR is marked once it has been optimised",
            ));
        }
        let settings = &self.options.settings;
        let marks = settings.marker != Marker::None;
        // pimtool reads a function's replica as one piece. These options change only the layout.
        if settings.marker == Marker::Memory {
            cc1.remove("-fsplit-machine-functions");
            cc1.remove("-fbasic-block-sections=all");
        }
        let marking = marks.then(|| Marking {
            settings: settings.clone(),
            for_shared_library: cc1.has("-pic-level") && !cc1.has("-pic-is-pie"),
            emulates_tls: cc1.has("-femulated-tls"),
            stays_ir: product.is_ir(),
            is_for_reading: product != Product::Object,
            is_unoptimised: !product.is_ir() && cc1.is_at_level_0() && !cc1.has("-mllvm"),
            splits_functions: cc1.mentions("-fsplit-machine-functions")
                || cc1.mentions("-fbasic-block-sections="),
            lacks_unwind_tables: cc1.mentions("-exception-model=sjlj"),
        });
        let mut built_in = marking.map_or_else(
            || vec![marking::survey_pass(settings.clone())],
            Marking::passes,
        );
        // The link must know the settings even if they ask for no markers.
        if cc1.has("-flto") {
            let luggage = self.luggage()?;
            if cc1.reads_ir() || cc1.tool() == Tool::Flang {
                built_in.push(luggage.into_pass());
            } else {
                let source = cc1.input().unwrap_or_default().to_string_lossy();
                let triple = cc1.value("-triple").unwrap_or_default().to_string_lossy();
                let options =
                    luggage.front_end_options(&source, &triple, self.session.scratch())?;
                job.args.splice(1..1, options);
                cc1 = Cc1::parse(job).unwrap_or(cc1);
            }
        }
        let pipeline = pipeline_with(self.registry, &self.pipeline_options(), built_in)?;
        if let Some(triple) = cc1.value("-triple") {
            marking::check_target(&triple.to_string_lossy(), settings)?;
        }
        let is_finished_by_link = product.is_ir() && cc1.has("-flto");
        if is_finished_by_link && !pipeline.has_passes(ExtensionPoint::Early) {
            return Ok(Work::Unchanged(
                "the link marks bitcode, with these settings",
            ));
        }
        if pipeline.passes().is_empty() {
            return Ok(Work::Unchanged("there are no markers and no passes"));
        }
        // Markers are in AT&T syntax, which LLVM's assembler must translate for GNU's.
        if marks && cc1.mentions("-x86-asm-syntax=intel") {
            cc1.remove("-no-integrated-as");
        }
        let backend = (!product.is_ir())
            .then(|| back_end::choose(&cc1, product, self.options, &self.session.llvm));
        Ok(Work::Compile(Box::new(Compile {
            output: cc1
                .output()
                .context("-cc1 needs an input file under pimcc")?,
            backend: backend.transpose()?,
            cc1,
            product,
            pipeline,
            marks,
            use_list_order: match settings.keeps_clangs_code() {
                true => UseListOrder::Keep,
                false => UseListOrder::Drop,
            },
            is_finished_by_link,
            tells_parts: self.options.time_passes,
        })))
    }

    /// What bitcode from this call carries to its link.
    pub fn luggage(&self) -> Result<Luggage> {
        Luggage::new(
            &self.options.settings,
            &Passes::of(&self.pipeline_options())?,
        )
    }

    fn pipeline_options(&self) -> PipelineOptions {
        PipelineOptions {
            passes: self.options.passes.clone(),
            plugins: self.options.load.clone(),
            print_after: self.options.print_after.clone(),
            time_passes: self.options.time_passes,
        }
    }
}

impl Compile {
    pub fn has_early_passes(&self) -> bool {
        self.pipeline.has_passes(ExtensionPoint::Early)
    }

    /// The command that compiles the source of `job` to IR. It optimises too, unless early passes
    /// must come first.
    pub fn front_end(&self, job: &Cc1, form: Product, ir: &Path) -> CommandLine {
        let skips = self.has_early_passes().then(|| job.skipping_optimiser());
        self.keeping_order(job.producing(form, ir))
            .with(skips.unwrap_or_default())
    }

    /// The command that optimises the IR after early passes.
    pub fn optimiser(&self, input: &Path, form: Product, ir: &Path) -> CommandLine {
        if self.is_finished_by_link {
            return self.cc1.optimising(input, self.product, ir);
        }
        self.keeping_order(self.cc1.optimising(input, form, ir))
    }

    fn keeping_order(&self, line: CommandLine) -> CommandLine {
        match (self.use_list_order, self.cc1.tool()) {
            (UseListOrder::Drop, _) => line,
            (UseListOrder::Keep, Tool::Flang) => line.with(["-mllvm", "-preserve-bc-uselistorder"]),
            (UseListOrder::Keep, _) => line.with(["-emit-llvm-uselists"]),
        }
    }
}

fn output_of(job: &CommandLine) -> Option<PathBuf> {
    let option = job.args.iter().rposition(|arg| arg == "-o")?;
    job.args.get(option + 1).map(PathBuf::from)
}
