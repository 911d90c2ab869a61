//! One job of `clang -cc1` or `flang -fc1`, and the command lines that split it around pimcc's
//! passes.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::cc1_table::{self, Effect, Shape};
use crate::toolchain::Tool;
use crate::toolchain::process::CommandLine;

/// flang cannot be told to skip the optimiser, but LLVM can be told to skip each of its passes.
const SKIP_EACH_PASS: [&str; 4] = [
    "-mllvm",
    "-opt-bisect-limit=0",
    "-mllvm",
    "-opt-bisect-verbose=false",
];

/// What a job that generates code writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Product {
    Object,
    Assembly,
    Bitcode,
    TextIr,
}

impl Product {
    const ALL: [Self; 4] = [Self::Object, Self::Assembly, Self::Bitcode, Self::TextIr];

    fn action(self) -> &'static str {
        match self {
            Self::Object => "-emit-obj",
            Self::Assembly => "-S",
            Self::Bitcode => "-emit-llvm-bc",
            Self::TextIr => "-emit-llvm",
        }
    }

    fn extension(self) -> &'static str {
        match self {
            Self::Object => "o",
            Self::Assembly => "s",
            Self::Bitcode => "bc",
            Self::TextIr => "ll",
        }
    }

    pub fn is_ir(self) -> bool {
        matches!(self, Self::Bitcode | Self::TextIr)
    }
}

/// An option with its value, or an input file, which has no effect.
#[derive(Clone, Debug)]
struct Argument {
    effect: Option<Effect>,
    name: OsString,
    value: OsString,
    words: Vec<OsString>,
}

impl Argument {
    fn written(&self) -> String {
        self.words.join(OsStr::new(" ")).display().to_string()
    }
}

#[derive(Clone, Debug)]
pub struct Cc1 {
    tool: Tool,
    program: PathBuf,
    arguments: Vec<Argument>,
}

impl Cc1 {
    /// Reads `job` if it is a run of the front end.
    pub fn parse(job: &CommandLine) -> Option<Self> {
        let mut rest = job.args.iter();
        let (tool, table) = match rest.next()?.to_str()? {
            "-cc1" => (Tool::Clang, &cc1_table::CLANG),
            "-fc1" => (Tool::Flang, &cc1_table::FLANG),
            _ => return None,
        };
        let mut arguments = Vec::new();
        while let Some(word) = rest.next() {
            let bytes = word.as_bytes();
            let mut words = vec![word.clone()];
            let option = (bytes.len() > 1 && bytes[0] == b'-').then(|| table.look_up(bytes));
            let (name, value) = match option {
                None => (&[][..], bytes),
                Some((_, Shape::Joined(at))) => bytes.split_at(at),
                Some((_, Shape::Separate)) => {
                    let value = rest.next()?;
                    words.push(value.clone());
                    (bytes, value.as_bytes())
                }
            };
            arguments.push(Argument {
                effect: option.map(|(effect, _)| effect),
                name: OsStr::from_bytes(name).into(),
                value: OsStr::from_bytes(value).into(),
                words,
            });
        }
        Some(Self {
            tool,
            program: job.program.clone(),
            arguments,
        })
    }

    /// Whether the job is clang's or flang's.
    pub fn tool(&self) -> Tool {
        self.tool
    }

    /// The value of the last option `name`, which is empty for a flag.
    pub fn value(&self, name: &str) -> Option<&OsStr> {
        let found = self
            .arguments
            .iter()
            .rfind(|argument| argument.name == name);
        found.map(|argument| &*argument.value)
    }

    pub fn has(&self, name: &str) -> bool {
        self.value(name).is_some()
    }

    pub fn remove(&mut self, name: &str) {
        self.arguments.retain(|argument| argument.name != name);
    }

    /// Whether any word of the job starts with `prefix`.
    pub fn mentions(&self, prefix: &str) -> bool {
        (self.arguments.iter().flat_map(|argument| &argument.words))
            .any(|word| word.as_bytes().starts_with(prefix.as_bytes()))
    }

    fn last_with(&self, effect: Effect) -> Option<&OsStr> {
        let found = self
            .arguments
            .iter()
            .rfind(|argument| argument.effect == Some(effect));
        found.map(|argument| &*argument.name)
    }

    /// The first option with `effect`, as it is written.
    pub fn first_with(&self, effect: Effect) -> Option<String> {
        let found = self.arguments.iter().find(|it| it.effect == Some(effect));
        found.map(Argument::written)
    }

    pub fn action(&self) -> Option<&OsStr> {
        self.last_with(Effect::Action)
    }

    /// What the job writes, unless it generates no code.
    pub fn product(&self) -> Option<Product> {
        let action = self.action()?;
        (Product::ALL.into_iter()).find(|product| product.action() == action)
    }

    fn input_position(&self) -> Option<usize> {
        (self.arguments.iter()).rposition(|argument| argument.effect.is_none())
    }

    pub fn input(&self) -> Option<&OsStr> {
        Some(&self.arguments[self.input_position()?].value)
    }

    pub fn reads_ir(&self) -> bool {
        self.value("-x").is_some_and(|language| language == "ir")
    }

    /// The input, and the headers that options put before it.
    pub fn named_inputs(&self) -> impl Iterator<Item = &OsStr> {
        let headers =
            (self.arguments.iter()).filter(|it| it.name == "-include" || it.name == "-imacros");
        self.input().into_iter().chain(headers.map(|it| &*it.value))
    }

    /// Makes the job read `copy` in place of the file `name`.
    pub fn read_from(&mut self, name: &OsStr, copy: &Path) {
        // clang's preprocessor can keep the name for messages and debug information.
        if self.tool == Tool::Clang && !self.reads_ir() && !name.as_bytes().contains(&b';') {
            let value = [name, copy.as_os_str()].join(OsStr::new(";"));
            self.arguments.insert(
                0,
                Argument {
                    effect: Some(Effect::InIr),
                    name: "-remap-file".into(),
                    words: vec!["-remap-file".into(), value.clone()],
                    value,
                },
            );
            return;
        }
        for argument in self.arguments.iter_mut().filter(|it| it.value == name) {
            argument.words.pop();
            argument.words.push(copy.into());
        }
    }

    /// The features of the processor that the job turns on and off, as IR lists them.
    pub fn features(&self) -> OsString {
        let features = self
            .arguments
            .iter()
            .filter(|it| it.effect == Some(Effect::Feature));
        (features.map(|it| &*it.value).collect::<Vec<_>>()).join(OsStr::new(","))
    }

    /// The output, as seen from pimcc's own folder.
    pub fn output(&self) -> Option<PathBuf> {
        let value = match self.value("-o").filter(|name| !name.is_empty()) {
            Some(name) => PathBuf::from(name),
            None if self.input()? == "-" => PathBuf::from("-"),
            None => Path::new(self.input()?).with_extension(self.product()?.extension()),
        };
        let folder = self
            .value("-working-directory")
            .filter(|_| value != Path::new("-"));
        Some(Path::new(folder.unwrap_or_default()).join(value))
    }

    /// Whether only a plain run can give all that the job asks to be told.
    pub fn wants_reports(&self) -> bool {
        self.last_with(Effect::Report).is_some()
    }

    pub fn is_at_level_0(&self) -> bool {
        self.machine_level() == "-O0"
    }

    /// llc's flag for the job's level of optimisation.
    fn machine_level(&self) -> &'static str {
        match self.value("-O").map(OsStr::as_bytes) {
            None | Some(b"0") => "-O0",
            Some(b"" | b"1" | b"g") => "-O1",
            Some(b"2" | b"s" | b"z") => "-O2",
            Some(_) => "-O3",
        }
    }

    /// llc's flags for this job, or the option that llc cannot be told about. If `is_only_choice`, such
    /// options are left out.
    pub fn llc_flags(&self, is_only_choice: bool) -> Result<Vec<OsString>, String> {
        let level = self.machine_level();
        let mut flags: Vec<OsString> = vec![level.into()];
        if !self.has("-mrelocation-model") {
            flags.push("-relocation-model=pic".into());
        }
        let debug_info = self.value("-debug-info-kind=");
        let describes_variables =
            debug_info.is_some_and(|kind| !kind.as_bytes().starts_with(b"line"));
        if level != "-O0" && describes_variables && self.tool == Tool::Clang {
            flags.push("-emit-call-site-info".into());
        }
        let is_x86_64 =
            (self.value("-triple")).is_some_and(|it| it.as_bytes().starts_with(b"x86_64-"));
        let input = self.input_position();
        for (position, argument) in self.arguments.iter().enumerate() {
            match argument.effect {
                // x86 goes by the flags in the IR alone, and llc warns if it is told otherwise.
                Some(Effect::Llc(flag)) if is_x86_64 && flag.starts_with("-fp-contract") => {}
                Some(Effect::Llc(flag)) => {
                    let mut flag = OsString::from(flag);
                    flag.push(&argument.value);
                    flags.push(flag);
                }
                None if Some(position) == input => {}
                Some(Effect::Feature) if is_x86_64 => {}
                _ if is_only_choice && argument.name == "-fveclib=" => {
                    flags.push(vector_library(&argument.value));
                }
                _ if is_only_choice => {}
                Some(Effect::Feature | Effect::OwnBackEnd | Effect::OwnBackEndInParts) | None => {
                    return Err(argument.written());
                }
                Some(_) => {}
            }
        }
        Ok(flags)
    }

    /// The whole job as it runs without pimcc, but for the place of its output.
    pub fn redirected(&self, output: &Path) -> CommandLine {
        self.line(|_| true, true).with(["-o"]).with([output])
    }

    /// The job, made to write `product` to `output`.
    pub fn producing(&self, product: Product, output: &Path) -> CommandLine {
        let line = self.line(
            |effect| !matches!(effect, Effect::Action | Effect::Report),
            true,
        );
        line.with([product.action(), "-o"]).with([output])
    }

    /// The options that keep the job's optimiser from running.
    pub fn skipping_optimiser(&self) -> &'static [&'static str] {
        match self.tool {
            Tool::Flang => &SKIP_EACH_PASS,
            _ => &["-disable-llvm-passes"],
        }
    }

    /// The job's optimiser, run on the IR in `input`.
    pub fn optimising(&self, input: &Path, product: Product, output: &Path) -> CommandLine {
        let keep = |effect| !matches!(effect, Effect::Action | Effect::Report | Effect::Once);
        let line = self
            .line(keep, false)
            .with([product.action(), "-x", "ir", "-o"]);
        line.with([output, input])
    }

    /// The job's back end, which still lacks its output and its input of optimised IR.
    pub fn generating(&self, product: Product) -> CommandLine {
        use Effect::{Action, Once, Optimiser, Report};
        let line = self.line(
            |effect| !matches!(effect, Action | Report | Once | Optimiser),
            false,
        );
        // flang's way to skip the optimiser would skip most of the back end too.
        let line = line.with((self.tool == Tool::Clang).then_some("-disable-llvm-passes"));
        line.with([product.action(), "-x", "ir"])
    }

    /// The options that `keep` accepts, without the output.
    fn line(&self, keep: impl Fn(Effect) -> bool, with_input: bool) -> CommandLine {
        let omitted = self.input_position().filter(|_| !with_input);
        let kept = (self.arguments.iter().enumerate())
            .filter(|&(position, argument)| Some(position) != omitted && argument.name != "-o")
            .filter(|(_, argument)| argument.effect.is_none_or(&keep))
            .flat_map(|(_, argument)| &argument.words);
        let mode = if self.tool == Tool::Flang {
            "-fc1"
        } else {
            "-cc1"
        };
        CommandLine::new(&self.program, [mode]).with(kept)
    }
}

/// llc's flag for a value of `-fveclib`.
fn vector_library(name: &OsStr) -> OsString {
    let name = match name.as_bytes() {
        b"libmvec" => "LIBMVEC".as_ref(),
        b"SLEEF" => "sleefgnuabi".as_ref(),
        b"NoLibrary" => "none".as_ref(),
        _ => name,
    };
    ["-vector-library=".as_ref(), name].join(OsStr::new(""))
}
