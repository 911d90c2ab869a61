//! Pairing the functions, loops or blocks of two builds.

use std::collections::BTreeMap;

use super::file::Binary;
use super::function::{BinaryFunction, Scope, ScopeKind};
use super::names::plain_name;

/// What showed that two scopes are the same code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PairedBy {
    /// Their ids, so their optimised code is the same.
    Id,
    /// Their function's name and their line.
    Line,
    /// Their function's name and their order in it, where there are no lines to go by.
    Name,
}

/// A scope of the function with this index.
pub type Member = (usize, Scope);

/// The same code in two builds. A side has several members where the optimiser copied a loop, and
/// none where it lacks the code.
pub struct Pair {
    /// The scopes of each build.
    pub sides: [Vec<Member>; 2],
    /// Absent if one side is empty.
    pub by: Option<PairedBy>,
}

/// What paired scopes have in common: a function's name, a file's name, and a line or a rank.
type Key = (String, String, u64);

/// A way to pair, and the key that it gives to a scope of this kind.
type Rule = (
    PairedBy,
    fn(&BinaryFunction, ScopeKind, &Scope) -> Option<Key>,
);

/// Each rule pairs what those before it have left. The later ones ignore template arguments,
/// since those may be sizes that differ between the builds.
const RULES: [Rule; 5] = [
    (PairedBy::Line, |function, kind, scope| {
        relative(function, kind, scope, function.name.clone())
    }),
    (PairedBy::Line, |function, kind, scope| {
        let source = function.scope_source(kind, scope)?;
        let symbol = function
            .written_in(kind, scope)
            .unwrap_or(function.symbol());
        Some((
            plain_name(symbol),
            file_name(source.file),
            source.line.into(),
        ))
    }),
    (PairedBy::Line, |function, kind, scope| {
        relative(function, kind, scope, plain_name(function.symbol()))
    }),
    (PairedBy::Name, |function, kind, scope| {
        ordinal(function, kind, scope, function.name.clone())
    }),
    (PairedBy::Name, |function, kind, scope| {
        ordinal(function, kind, scope, plain_name(function.symbol()))
    }),
];

/// Pairs all scopes of `kind`.
pub fn pair(binaries: [&Binary; 2], kind: ScopeKind) -> Vec<Pair> {
    let [first, second] = binaries.map(|binary| {
        let functions = binary.functions().iter().enumerate();
        functions
            .flat_map(move |(index, it)| it.scopes(kind).into_iter().map(move |it| (index, it)))
    });
    let mut unpaired: BTreeMap<_, _> = second.map(|it| ((it.0, it.1.head), it)).collect();
    let (mut pairs, mut left) = (Vec::new(), [Vec::new(), Vec::new()]);
    for member in first {
        let function = &binaries[0].functions()[member.0];
        let mut ids = function.region_ids(member.1.head);
        let found = ids.find_map(|id| binaries[1].position(id));
        match found.and_then(|at| unpaired.remove(&(at.function, at.region))) {
            Some(other) => pairs.push(Pair {
                sides: [vec![member], vec![other]],
                by: Some(PairedBy::Id),
            }),
            None => left[0].push(member),
        }
    }
    left[1].extend(unpaired.into_values());

    let has_lines = |it: &&Binary| it.functions().iter().any(|it| it.source().is_some());
    let goes_by_order = kind == ScopeKind::Function || !binaries.iter().all(has_lines);
    for (by, key) in RULES
        .into_iter()
        .filter(|it| it.0 != PairedBy::Name || goes_by_order)
    {
        let mut groups: BTreeMap<Option<Key>, [Vec<Member>; 2]> = BTreeMap::new();
        for (side, members) in std::mem::take(&mut left).into_iter().enumerate() {
            for member in members {
                let key = key(&binaries[side].functions()[member.0], kind, &member.1);
                groups.entry(key).or_default()[side].push(member);
            }
        }
        for (key, sides) in groups {
            if key.is_some() && sides.iter().all(|it| !it.is_empty()) {
                let by = Some(by);
                pairs.push(Pair { sides, by });
            } else {
                (left.iter_mut().zip(sides)).for_each(|(left, side)| left.extend(side));
            }
        }
    }
    for (side, members) in left.into_iter().enumerate() {
        pairs.extend(members.into_iter().map(|member| {
            let mut sides = [Vec::new(), Vec::new()];
            sides[side].push(member);
            Pair { sides, by: None }
        }));
    }
    pairs
}

/// A key that counts lines from the function's first, so that edits above the function do not change it.
fn relative(
    function: &BinaryFunction,
    kind: ScopeKind,
    scope: &Scope,
    name: String,
) -> Option<Key> {
    let (start, source) = (function.source()?, function.scope_source(kind, scope)?);
    let is_own = source.file == start.file && function.written_in(kind, scope).is_none();
    let offset = source.line.checked_sub(start.line).filter(|_| is_own)?;
    Some((name, file_name(source.file), offset.into()))
}

/// A key from a loop's rank among those of its function, or from a block's number.
fn ordinal(function: &BinaryFunction, kind: ScopeKind, scope: &Scope, name: String) -> Option<Key> {
    let regions = function.regions();
    let rank = match kind {
        ScopeKind::Function => 0,
        ScopeKind::Block => regions[scope.head].number as usize,
        ScopeKind::Loop => regions[..scope.head]
            .iter()
            .filter(|it| it.in_loop == Some(it.number))
            .count(),
    };
    Some((name, String::new(), rank as u64))
}

fn file_name(path: &str) -> String {
    path.rsplit('/').next().unwrap_or_default().into()
}
