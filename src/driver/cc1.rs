//! One `clang -cc1` job, and the command lines that split it around pimcc's passes.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::cc1_table::{self, Role, Shape};
use crate::toolchain::process::CommandLine;

/// Like clang's own back end, llc need not verify the IR. It would do so twice with debug information.
pub const LLC_TRUSTS_INPUT: [&str; 2] = ["-disable-verify", "-disable-auto-upgrade-debug-info"];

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

/// An option with its value, or an input file, which has no role.
#[derive(Clone, Debug)]
struct Argument {
    role: Option<Role>,
    name: OsString,
    value: OsString,
    words: Vec<OsString>,
}

#[derive(Clone, Debug)]
pub struct Cc1 {
    program: PathBuf,
    arguments: Vec<Argument>,
}

impl Cc1 {
    /// Reads `job` if it is a run of the front end.
    pub fn parse(job: &CommandLine) -> Option<Self> {
        let mut rest = job.args.iter();
        rest.next().filter(|first| *first == "-cc1")?;
        let mut arguments = Vec::new();
        while let Some(word) = rest.next() {
            let bytes = word.as_bytes();
            let mut words = vec![word.clone()];
            let option = (bytes.len() > 1 && bytes[0] == b'-').then(|| cc1_table::look_up(bytes));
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
                role: option.map(|(role, _)| role),
                name: OsStr::from_bytes(name).into(),
                value: OsStr::from_bytes(value).into(),
                words,
            });
        }
        Some(Self {
            program: job.program.clone(),
            arguments,
        })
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

    fn last_with(&self, role: Role) -> Option<&OsStr> {
        let found = self
            .arguments
            .iter()
            .rfind(|argument| argument.role == Some(role));
        found.map(|argument| &*argument.name)
    }

    pub fn action(&self) -> Option<&OsStr> {
        self.last_with(Role::Action)
    }

    /// What the job writes, unless it generates no code.
    pub fn product(&self) -> Option<Product> {
        let action = self.action()?;
        (Product::ALL.into_iter()).find(|product| product.action() == action)
    }

    fn input_position(&self) -> Option<usize> {
        (self.arguments.iter()).rposition(|argument| argument.role.is_none())
    }

    pub fn input(&self) -> Option<&OsStr> {
        Some(&self.arguments[self.input_position()?].value)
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

    /// Whether only plain clang can give all that the job asks to be told.
    pub fn wants_reports(&self) -> bool {
        self.last_with(Role::Report).is_some()
    }

    /// llc's flags for this job, or the option that llc cannot be told about.
    pub fn llc_flags(&self) -> Result<Vec<OsString>, String> {
        let level = match self.value("-O").map(OsStr::as_bytes) {
            None | Some(b"0") => "-O0",
            Some(b"" | b"1" | b"g") => "-O1",
            Some(b"2" | b"s" | b"z") => "-O2",
            Some(_) => "-O3",
        };
        let mut flags: Vec<OsString> = vec![level.into()];
        flags.extend(LLC_TRUSTS_INPUT.map(Into::into));
        if !self.has("-mrelocation-model") {
            flags.push("-relocation-model=pic".into());
        }
        let debug_info = self.value("-debug-info-kind=");
        if level != "-O0" && debug_info.is_some_and(|kind| !kind.as_bytes().starts_with(b"line")) {
            flags.push("-emit-call-site-info".into());
        }
        let input = self.input_position();
        for (position, argument) in self.arguments.iter().enumerate() {
            match argument.role {
                Some(Role::Llc(flag)) => {
                    let mut flag = OsString::from(flag);
                    flag.push(&argument.value);
                    flags.push(flag);
                }
                None if Some(position) == input => {}
                Some(Role::ClangOnly) | None => {
                    return Err(argument.words.join(OsStr::new(" ")).display().to_string());
                }
                Some(_) => {}
            }
        }
        Ok(flags)
    }

    /// The whole job as plain clang runs it, but for the place of its output.
    pub fn redirected(&self, output: &Path) -> CommandLine {
        self.line(|_| true, None).with(["-o"]).with([output])
    }

    /// The job, made to write `product` to `output`.
    pub fn producing(&self, product: Product, output: &Path) -> CommandLine {
        let line = self.line(|role| !matches!(role, Role::Action | Role::Report), None);
        line.with([product.action(), "-o"]).with([output])
    }

    /// The job's optimiser, run on the IR in `input`.
    pub fn optimising(&self, input: &Path, product: Product, output: &Path) -> CommandLine {
        let keep = |role| !matches!(role, Role::Action | Role::Report | Role::Once);
        let line = self.line(keep, Some(input));
        line.with([product.action(), "-o"]).with([output])
    }

    /// The job's back end, run on the optimised IR in `input`.
    pub fn generating(&self, input: &Path, product: Product, output: &Path) -> CommandLine {
        let keep = |role| matches!(role, Role::InIr | Role::Llc(_) | Role::ClangOnly);
        let line = self.line(keep, Some(input));
        (line.with(["-disable-llvm-passes", product.action(), "-o"])).with([output])
    }

    /// The options that `keep` accepts, without the output, and the input or its stand-in.
    fn line(&self, keep: impl Fn(Role) -> bool, ir_input: Option<&Path>) -> CommandLine {
        let replaced = self.input_position().filter(|_| ir_input.is_some());
        let kept = (self.arguments.iter().enumerate())
            .filter(|&(position, argument)| Some(position) != replaced && argument.name != "-o")
            .filter(|(_, argument)| argument.role.is_none_or(&keep))
            .flat_map(|(_, argument)| &argument.words);
        let line = CommandLine::new(&self.program, ["-cc1"]).with(kept);
        match ir_input {
            Some(input) => line.with(["-x", "ir"]).with([input]),
            None => line,
        }
    }
}
