//! Lists of passes and their options, written as for opt: `first,trace<line=64;no-stores>`.

use std::fmt::Display;
use std::str::FromStr;

use anyhow::{Context as _, Result, anyhow, bail, ensure};

use super::suggestion::suggest_or_list;

/// Splits lists of passes at the commas that are outside brackets.
pub(crate) fn split_passes(lists: &[String]) -> Vec<String> {
    // The caller may have split a list at every comma already.
    let (all, mut depth) = (lists.join(","), 0);
    let parts = all.split(|letter| {
        depth += i32::from("(<".contains(letter)) - i32::from(")>".contains(letter));
        letter == ',' && depth <= 0
    });
    let names = parts.map(str::trim).filter(|name| !name.is_empty());
    names.map(str::to_owned).collect()
}

/// The name of a pass, and the text between its `<` and `>`.
pub(super) fn name_and_options(request: &str) -> Result<(&str, &str)> {
    let Some((name, rest)) = request.split_once('<') else {
        return Ok((request, ""));
    };
    let options = (rest.strip_suffix('>'))
        .with_context(|| format!("`{request}` must end in `>`; in a shell, put it in quotes"))?;
    Ok((name.trim(), options))
}

/// One option that a pass has declared.
#[derive(Clone, Debug)]
pub(crate) struct Declared {
    pub name: String,
    pub default: String,
    pub description: String,
    /// Fails unless the text is a value of the option's type.
    pub check: fn(&str) -> Result<()>,
}

/// The options of one run of a pass. [`Pass::option`](super::Pass::option) declares them.
#[derive(Clone, Debug, Default)]
pub struct PassOptions {
    pub(crate) declared: Vec<Declared>,
    /// What the user wrote between `<` and `>`.
    pub(super) text: String,
}

pub(super) fn parse<T: FromStr<Err: Display>>(text: &str) -> Result<T> {
    text.parse().map_err(|error| anyhow!("{error}"))
}

impl PassOptions {
    /// The value that the user gave the option `name`, or else its default.
    pub fn get<T: FromStr<Err: Display>>(&self, name: &str) -> Result<T> {
        let option = self.find(name)?;
        let mut value = option.default.as_str();
        for word in self.words() {
            let (given, text) = self.read(word)?;
            if given.name == name {
                value = text;
            }
        }
        parse(value).with_context(|| format!("option `{name}` cannot be `{value}`"))
    }

    /// Takes what the user wrote, and fails unless every name and value in it is right.
    pub(super) fn set(&mut self, text: &str) -> Result<()> {
        ensure!(
            !text.contains(','),
            "options are separated by `;`, as in opt, and cannot hold a comma"
        );
        text.clone_into(&mut self.text);
        self.words().try_for_each(|word| {
            let (option, value) = self.read(word)?;
            (option.check)(value)
                .with_context(|| format!("option `{}` cannot be `{value}`", option.name))
        })
    }

    fn words(&self) -> impl Iterator<Item = &str> {
        (self.text.split(';').map(str::trim)).filter(|word| !word.is_empty())
    }

    /// The option and the value in `name=value`, or for a switch in `name` or `no-name`.
    fn read<'t>(&self, word: &'t str) -> Result<(&Declared, &'t str)> {
        if let Some((name, value)) = word.split_once('=') {
            return Ok((self.find(name.trim())?, value.trim()));
        }
        let (option, value) = match word.strip_prefix("no-") {
            Some(name) if self.find(word).is_err() => (self.find(name)?, "false"),
            _ => (self.find(word)?, "true"),
        };
        let Declared { name, default, .. } = option;
        if default.parse::<bool>().is_err() {
            bail!("option `{name}` needs a value, as in `{name}={default}`");
        }
        Ok((option, value))
    }

    fn find(&self, name: &str) -> Result<&Declared> {
        (self.declared.iter().find(|option| option.name == name)).with_context(|| {
            let known = self.declared.iter().map(|option| option.name.as_str());
            let advice = suggest_or_list(name, "options", known);
            format!("unknown option `{name}`: {advice}")
        })
    }
}
