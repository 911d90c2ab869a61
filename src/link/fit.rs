//! Checks that every row of a region file or a decision file took effect in the linked program.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;

use anyhow::{Result, ensure};

use crate::format::chosen::{Choice, ChosenRegions};
use crate::format::decisions::Decisions;
use crate::format::elf::MarkedFunction;
use crate::format::ids::{FunctionId, RegionId};
use crate::format::symbol::demangle;
use crate::marking;
use crate::toolchain::report;

const MAX_NAMED: usize = 10;
const OTHER_PROGRAM: &str =
    "If the file is for another program of the build, name that one with --pim-program=NAME.";

/// Checks the `functions` of `output` and its shared libraries against the decisions in `file`.
pub fn check_decisions(
    file: &Path,
    output: &Path,
    functions: &[&MarkedFunction<'_>],
) -> Result<()> {
    let decisions = Decisions::read(file)?;
    if let Some(caveat) = decisions.origin.caveat() {
        report(format!(
            "pimcc: note: {} comes from {caveat}\n",
            file.display()
        ));
    }
    let digest = marking::decisions_setting(&decisions);
    let index = Index::new(functions);
    let mut misfit = Misfit::default();
    for region in decisions.rows().iter().map(|row| row.region) {
        if [RegionId::OUTSIDE, RegionId::MAIN].contains(&region) {
            continue;
        }
        let has_region = |function: &&&MarkedFunction<'_>| {
            (region.block.try_into().ok()).is_some_and(|it| function.region_index(it).is_some())
        };
        match index.by_id.get(&region.function).filter(has_region) {
            Some(function) if function.settings().contains(&digest) => misfit.fit += 1,
            Some(function) => misfit.add(Reason::Stale, name_of(function), 1),
            None => match index.by_name.get(&region.function.name_bits()) {
                Some(function) => misfit.add(Reason::Changed, name_of(function), 1),
                None => misfit.add(Reason::Missing, region.function.to_string(), 1),
            },
        }
    }
    ensure!(
        misfit.names.is_empty(),
        "{} {}\n  Profile this build again, with the same flags, and solve anew. {OTHER_PROGRAM}",
        file.display(),
        misfit.describe(
            output,
            "did not get their decision",
            "got its decision",
            |it| match it {
                Reason::Changed => "changed since the profile, or marked at another granularity",
                Reason::Stale => "compiled without these decisions, so rebuild them",
                Reason::Missing => "not in the program, or not marked",
            }
        )
    );
    Ok(())
}

/// Checks that `functions` have the regions in `file`, and that `own` have no others. `own` are the
/// functions of `output` without those of its shared libraries.
pub fn check_regions(
    file: &Path,
    output: &Path,
    functions: &[&MarkedFunction<'_>],
    own: &[MarkedFunction<'_>],
) -> Result<()> {
    let chosen = ChosenRegions::read(file)?;
    let index = Index::new(functions);
    let mut misfit = Misfit::default();
    for choice in chosen.choices() {
        let regions = choice.loops.len() + usize::from(choice.whole.is_some());
        if index.by_id.contains_key(&choice.marked_id()) {
            misfit.fit += regions;
            continue;
        }
        // The compiler lists a function without regions if the file has its name but not its id.
        match index.by_name.get(&choice.function.name_bits()) {
            Some(it) if it.regions().is_empty() => {
                misfit.add(Reason::Changed, name_of(it), regions)
            }
            Some(it) => misfit.add(Reason::Stale, name_of(it), regions),
            None => misfit.add(Reason::Missing, choice.function.to_string(), regions),
        }
    }
    let expected: HashSet<_> = chosen.choices().map(Choice::marked_id).collect();
    for function in (own.iter()).filter(|it| !it.regions().is_empty() && !expected.contains(&it.id))
    {
        misfit.add(Reason::Stale, name_of(function), 0);
    }
    ensure!(
        misfit.names.is_empty(),
        "{} {}\n  Count this build again, with the same flags, and choose anew. {OTHER_PROGRAM}",
        file.display(),
        misfit.describe(output, "are not marked", "is marked", |it| match it {
            Reason::Changed => "changed since the counting run",
            Reason::Stale => "compiled without this version of the file, so rebuild them",
            Reason::Missing => "not in the program, skipped, or compiled with another version",
        })
    );
    Ok(())
}

/// The marked functions by id, former ids included, and by the part of an id that comes from the
/// function's name.
struct Index<'a> {
    by_id: HashMap<FunctionId, &'a MarkedFunction<'a>>,
    by_name: HashMap<u64, &'a MarkedFunction<'a>>,
}

impl<'a> Index<'a> {
    fn new(functions: &[&'a MarkedFunction<'a>]) -> Self {
        let former =
            (functions.iter()).filter_map(|&it| Some((FunctionId(it.record.former?.function), it)));
        let all = || {
            former
                .clone()
                .chain(functions.iter().map(|&it| (it.id, it)))
        };
        // If several functions share a name, one without regions wins, as it is inserted last.
        let without_regions = all().filter(|(_, function)| function.regions().is_empty());
        Self {
            by_id: all().collect(),
            by_name: (all()
                .chain(without_regions)
                .map(|(id, it)| (id.name_bits(), it)))
            .collect(),
        }
    }
}

fn name_of(function: &MarkedFunction<'_>) -> String {
    demangle(function.symbol())
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Reason {
    /// The function has other code, or other regions, than when the file was made.
    Changed,
    /// It was compiled without this version of the file.
    Stale,
    Missing,
}

/// How well a file fits a program, and the functions that do not fit it.
#[derive(Default)]
struct Misfit {
    /// How many of the file's regions fit, and how many do not.
    fit: usize,
    unfit: usize,
    names: BTreeSet<(Reason, String)>,
}

impl Misfit {
    fn add(&mut self, reason: Reason, name: String, regions: usize) {
        self.unfit += regions;
        self.names.insert((reason, name));
    }

    /// `some_fail` ends a sentence about the regions that do not fit, and `one_fits` one about a
    /// region that does.
    fn describe(
        &self,
        output: &Path,
        some_fail: &str,
        one_fits: &str,
        explain: fn(Reason) -> &'static str,
    ) -> String {
        let (output, unfit, all) = (output.display(), self.unfit, self.fit + self.unfit);
        let mut text = match (self.fit, unfit) {
            (_, 0) => format!("does not fit {output}, which has other regions besides"),
            (0, _) => format!("does not fit {output} at all: none of its {all} regions {one_fits}"),
            _ => format!("fits {output} only in part: {unfit} of its {all} regions {some_fail}"),
        };
        for group in Vec::from_iter(&self.names).chunk_by(|a, b| a.0 == b.0) {
            let mut shown: Vec<_> = group
                .iter()
                .take(MAX_NAMED)
                .map(|it| it.1.clone())
                .collect();
            shown.extend(
                (group.len() > MAX_NAMED).then(|| format!("and {} more", group.len() - MAX_NAMED)),
            );
            text += &format!("\n  {}: {}", explain(group[0].0), shown.join(", "));
        }
        text
    }
}
