//! One statement of inline assembly, built up piece by piece. Each statement costs the back end
//! a new assembly parser, so all that happens at one place shares a statement.

use std::fmt::{Display, Write};

use anyhow::Result;

use crate::format::frame_notes::Note;
use crate::ir::{Builder, Value};

pub struct Asm<'m> {
    pub builder: Builder<'m>,
    text: String,
    /// Constraints, each with its width in bits.
    outputs: Vec<(&'static str, u32)>,
    inputs: Vec<(&'static str, Value<'m>)>,
    clobbers_flags: bool,
}

impl<'m> Asm<'m> {
    pub fn new(builder: Builder<'m>) -> Self {
        Self {
            builder,
            text: String::new(),
            outputs: Vec::new(),
            inputs: Vec::new(),
            clobbers_flags: false,
        }
    }

    /// Adds lines in which `$` stands for an operand, and `$$` for itself.
    pub fn line(&mut self, text: impl Display) {
        _ = writeln!(self.text, "{text}");
    }

    pub fn note(&mut self, note: &Note) {
        self.text.push_str(".cfi_escape ");
        for byte in note.encode() {
            _ = write!(self.text, "{byte},");
        }
        self.text.pop();
        self.text.push('\n');
    }

    /// Declares an output, and returns its position.
    pub fn output(&mut self, constraint: &'static str, bits: u32) -> usize {
        (self
            .outputs
            .iter()
            .position(|&known| known == (constraint, bits)))
        .unwrap_or_else(|| {
            self.outputs.push((constraint, bits));
            self.outputs.len() - 1
        })
    }

    /// Declares that a whole register is overwritten, as `={ax}` for rax. LLVM finds a register by
    /// a linear search, which ends soonest for an unused 16-bit output.
    pub fn clobber(&mut self, constraint: &'static str) {
        self.output(constraint, 16);
    }

    pub fn clobber_flags(&mut self) {
        self.clobbers_flags = true;
    }

    pub fn input(&mut self, constraint: &'static str, value: Value<'m>) {
        if !self.inputs.contains(&(constraint, value)) {
            self.inputs.push((constraint, value));
        }
    }

    /// Inserts what there is, and starts afresh.
    pub fn flush(&mut self) -> Result<Outputs<'m>> {
        let statement = std::mem::replace(self, Self::new(self.builder));
        let (builder, module) = (self.builder, self.builder.module());
        let mut outputs = Outputs {
            builder,
            result: None,
            count: statement.outputs.len(),
        };
        if statement.text.is_empty() {
            return Ok(outputs);
        }
        let types: Vec<_> = statement
            .outputs
            .iter()
            .map(|&(_, bits)| module.int_type(bits))
            .collect();
        let result = match types[..] {
            [] => module.void_type(),
            [only] => only,
            _ => module.struct_type(&types)?,
        };
        let (inputs, arguments): (Vec<_>, Vec<_>) = statement.inputs.into_iter().unzip();
        let constraints: Vec<&str> = (statement.outputs.iter().map(|&(constraint, _)| constraint))
            .chain(inputs)
            .chain(statement.clobbers_flags.then_some("~{flags}"))
            .collect();
        let call = builder.inline_asm(
            statement.text.trim_end(),
            &constraints.join(","),
            result,
            &arguments,
        )?;
        outputs.result = Some(call.as_value());
        Ok(outputs)
    }
}

/// What a statement leaves in its outputs.
pub struct Outputs<'m> {
    builder: Builder<'m>,
    result: Option<Value<'m>>,
    count: usize,
}

impl<'m> Outputs<'m> {
    pub fn get(&self, position: usize) -> Result<Option<Value<'m>>> {
        match self.result {
            Some(all) if self.count > 1 => {
                self.builder.extract_value(all, position as u32).map(Some)
            }
            only => Ok(only),
        }
    }
}
