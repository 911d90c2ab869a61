//! Whether a linked program has taken every decision of its decision file.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use anyhow::{Result, ensure};

use crate::binary::Binary;
use crate::format::decisions::Decisions;
use crate::format::ids::RegionId;
use crate::marking;

const MAX_NAMED: usize = 10;

/// Checks `output` and its shared libraries, which are `binaries`, against the decisions in `file`.
pub fn check(file: &Path, output: &Path, binaries: &[Binary<'_>]) -> Result<()> {
    let misfit = Misfit::find(&Decisions::read(file)?, binaries);
    ensure!(
        misfit.unfit == 0,
        "{} {}\n  Profile this build again, with the same flags, and solve anew. If the file is for \
         another program of the build, name that one with --pim-program=NAME.",
        file.display(),
        misfit.describe(output)
    );
    Ok(())
}

#[derive(Default)]
struct Misfit {
    fit: usize,
    unfit: usize,
    /// Functions that have other code, or other regions, than when they were profiled.
    changed: BTreeSet<String>,
    /// Functions that were compiled without this version of the file.
    stale: BTreeSet<String>,
    missing: BTreeSet<String>,
}

impl Misfit {
    fn find(decisions: &Decisions, binaries: &[Binary<'_>]) -> Self {
        let digest = marking::decisions_setting(decisions);
        let by_name: HashMap<_, _> = binaries
            .iter()
            .flat_map(Binary::functions)
            .map(|function| (function.id.name_bits(), &function.name))
            .collect();
        let mut misfit = Self::default();
        for row in decisions.rows() {
            if [RegionId::OUTSIDE, RegionId::MAIN].contains(&row.region) {
                continue;
            }
            let found = (binaries.iter()).find_map(|binary| {
                Some(&binary.functions()[binary.position(row.region)?.function])
            });
            let id = row.region.function;
            match (found, by_name.get(&id.name_bits())) {
                (Some(function), _) if function.settings().contains(&digest) => {
                    misfit.fit += 1;
                    continue;
                }
                (Some(function), _) => misfit.stale.insert(function.name.clone()),
                (None, Some(&name)) => misfit.changed.insert(name.clone()),
                (None, None) => misfit.missing.insert(id.to_string()),
            };
            misfit.unfit += 1;
        }
        misfit
    }

    fn describe(&self, output: &Path) -> String {
        let (output, unfit, all) = (output.display(), self.unfit, self.fit + self.unfit);
        let mut text = match self.fit {
            0 => {
                format!("does not fit {output} at all: none of its {all} regions got its decision")
            }
            _ => format!(
                "fits {output} only in part: {unfit} of its {all} regions did not get their decision"
            ),
        };
        for (reason, names) in [
            (
                "changed since the profile, or marked at another granularity",
                &self.changed,
            ),
            (
                "compiled without these decisions, so rebuild them",
                &self.stale,
            ),
            ("not in the program, or not marked", &self.missing),
        ] {
            let mut shown: Vec<_> = names.iter().take(MAX_NAMED).cloned().collect();
            shown.extend(
                (names.len() > MAX_NAMED).then(|| format!("and {} more", names.len() - MAX_NAMED)),
            );
            if !shown.is_empty() {
                text += &format!("\n  {reason}: {}", shown.join(", "));
            }
        }
        text
    }
}
