//! Leaving out the parts of a demangled name that make it long.

/// `name` with only `depth` levels of template arguments. Deeper ones become `<…>`, and at depth 0
/// they go altogether. Rust's `<Type as Trait>::f` becomes `Type::f`.
pub fn with_template_depth(name: &str, depth: usize) -> String {
    /// A bracket that is open. Rust also uses them to put a type or an `impl` into a path.
    #[derive(PartialEq)]
    enum Bracket {
        Arguments,
        Type,
        Trait,
    }

    let mut short = String::new();
    let mut open = Vec::new();
    let (mut levels, mut traits, mut at) = (0, 0, 0);
    while let Some(c) = name[at..].chars().next() {
        let (before, rest) = name.split_at(at);
        let is_shown = levels <= depth && traits == 0;
        let starts_path = before.is_empty() || (before.ends_with('<') && !open.is_empty());
        let operator = operator_length(before, rest);
        let token = &rest[..operator.unwrap_or(c.len_utf8())];
        at += token.len();
        match token {
            _ if operator.is_some() => short.extend(is_shown.then_some(token)),
            "<" if starts_path || rest.starts_with("<impl ") => {
                open.push(Bracket::Type);
                if let Some(inside) = rest.strip_prefix("<impl ") {
                    let end = inside.find(">::").unwrap_or(0);
                    at += "impl ".len() + inside[..end].find(" for ").map_or(0, |it| it + 5);
                }
            }
            "<" => {
                open.push(Bracket::Arguments);
                levels += 1;
                if is_shown {
                    short.truncate(short.trim_end_matches("::").len());
                    short += match (levels <= depth, depth) {
                        (true, _) => "<",
                        (false, 0) => "",
                        (false, _) => "<…>",
                    };
                }
            }
            ">" if !open.is_empty() => match open.pop() {
                Some(Bracket::Arguments) => {
                    levels -= 1;
                    short.extend(is_shown.then_some(token));
                }
                Some(Bracket::Trait) => traits -= 1,
                _ => {}
            },
            " " if rest.starts_with(" as ") && open.pop_if(|it| *it == Bracket::Type).is_some() => {
                open.push(Bracket::Trait);
                traits += 1;
            }
            _ => short.extend(is_shown.then_some(token)),
        }
    }
    short
}

/// The length of the arrow or the C++ operator at the start of `rest`. Its `<` and `>` are not
/// brackets.
fn operator_length(before: &str, rest: &str) -> Option<usize> {
    const OPERATORS: [&str; 9] = ["<=>", "<<=", ">>=", "<<", ">>", "<=", ">=", "<", ">"];
    if rest.starts_with("->") {
        return Some(2);
    }
    let word = before.strip_suffix("operator")?;
    if word.ends_with(|c: char| c.is_alphanumeric() || c == '_') {
        return None;
    }
    let operator = OPERATORS.iter().find(|it| rest.starts_with(*it))?;
    // `operator<<int>` is `operator<` with an argument.
    let opens_arguments = *operator == "<<" && rest[2..].starts_with(char::is_alphanumeric);
    Some(operator.len() - usize::from(opens_arguments))
}

/// `name` without C++'s ABI tags, `f[abi:cxx11]`, and its modules, `f@geometry.shapes`.
pub(super) fn without_attachments(name: &str) -> String {
    let mut plain = String::new();
    let mut rest = name;
    while let Some(at) = rest.find(['@', '[']) {
        plain += &rest[..at];
        rest = &rest[at..];
        let length = if rest.starts_with("[abi:") {
            rest.find(']').map_or(rest.len(), |end| end + 1)
        } else if let Some(module) = rest.strip_prefix('@') {
            let module = module.split("::").next().unwrap_or_default();
            let ends = |c: char| !c.is_alphanumeric() && !"_.:".contains(c);
            1 + module.find(ends).unwrap_or(module.len())
        } else {
            plain.push('[');
            1
        };
        rest = &rest[length..];
    }
    plain + rest
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn arguments_go_and_operators_stay() {
        for (name, depth, short) in [
            ("a<b<c>, d>::f<int>", 0, "a::f"),
            ("a<b<c>, d>::f<int>", 1, "a<b<…>, d>::f<int>"),
            ("a<b>::operator<<", 0, "a::operator<<"),
            ("operator<<<char>", 0, "operator<<"),
            ("operator<<int>", 0, "operator<"),
            ("a<b>::operator->", 0, "a::operator->"),
            ("my_operator<int>", 0, "my_operator"),
            (
                "<a::Map<I, F> as b::Iterator<X>>::fold::<fn() -> u8>",
                0,
                "a::Map::fold",
            ),
            ("<<a::B as c::D>::E as f::G>::h", 0, "a::B::E::h"),
            (
                "core::ops::<impl a::Add<u8> for b::C>::add",
                0,
                "core::ops::b::C::add",
            ),
            ("core::slice::<impl [T]>::sort", 0, "core::slice::[T]::sort"),
        ] {
            assert_eq!(with_template_depth(name, depth), short);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_text_gets_no_longer(name in "(<|>|::| as |<impl | for |operator|é|@|\\[abi:|\\]|-){0,12}") {
            prop_assert!(with_template_depth(&name, 0).len() <= name.len());
            prop_assert!(without_attachments(&name).len() <= name.len());
        }
    }
}
