//! Advice for a misspelt name.

/// Asks whether the closest of `known` was meant, if any is close.
pub(crate) fn suggest<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> Option<String> {
    let name = name.to_lowercase();
    let (_, closest) = known
        .map(|candidate| {
            (
                strsim::normalized_damerau_levenshtein(&name, candidate),
                candidate,
            )
        })
        .filter(|&(similarity, _)| similarity >= 0.6)
        .min_by(|left, right| right.0.total_cmp(&left.0))?;
    Some(format!("did you mean `{closest}`?"))
}

/// Suggests the closest of `known`, or else lists them all. `plural` says what they are.
pub(super) fn suggest_or_list<'a>(
    name: &str,
    plural: &str,
    known: impl Iterator<Item = &'a str> + Clone,
) -> String {
    suggest(name, known.clone()).unwrap_or_else(|| match Vec::from_iter(known) {
        names if names.is_empty() => format!("there are no {plural}"),
        names => format!("the {plural} are {}", names.join(", ")),
    })
}
