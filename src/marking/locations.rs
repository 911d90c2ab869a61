//! Constants that tell where code was written. They change with `-g` and with the folder,
//! so ids hash a plain form of them: the one that a build without `-g` has, in the file's own folder.

use crate::ir::{Linkage, Value, ValueKind};

/// What OpenMP's `ident_t` says without debug information.
const NOWHERE: &[u8] = b";unknown;unknown;0;0;;";

const SOURCES: [&str; 7] = ["c", "cc", "cp", "cpp", "cxx", "c++", "C"];
const HEADERS: [&str; 12] = [
    "h", "hh", "hpp", "hxx", "h++", "H", "inc", "inl", "ipp", "tcc", "tpp", "def",
];

/// The plain form of the C string `text`, in a file compiled as `source`, if it has another.
pub fn plain_text(text: &[u8], source: &str) -> Option<Vec<u8>> {
    let text = text.strip_suffix(b"\0")?;
    let mut plain = if is_openmp_location(text) {
        NOWHERE.to_vec()
    } else {
        plain_paths(str::from_utf8(text).ok()?, source)?.into_bytes()
    };
    (plain != text).then(|| {
        plain.push(0);
        plain
    })
}

/// The plain fields of `constant`, if it is an `ident_t` with a location, whose length it holds.
pub fn plain_fields(constant: Value<'_>) -> Option<Vec<Value<'_>>> {
    if constant.kind() != ValueKind::ConstantStruct {
        return None;
    }
    let mut fields: Vec<_> = constant.operands().take(6).collect();
    let [_, _, _, length, location] = &mut fields[..] else {
        return None;
    };
    let variable = (location.as_global_variable()).filter(|it| it.linkage() == Linkage::Private)?;
    let text = variable
        .initializer()?
        .constant_data()?
        .strip_suffix(b"\0")?;
    let is_located =
        is_openmp_location(text) && text != NOWHERE && length.as_u64() == Some(text.len() as u64);
    is_located.then(|| *length = constant.module().const_int(32, NOWHERE.len() as u64))?;
    Some(fields)
}

/// Whether `text` reads `;FILE;FUNCTION;LINE;COLUMN;;`.
fn is_openmp_location(text: &[u8]) -> bool {
    let is_number = |field: &[u8]| !field.is_empty() && field.iter().all(u8::is_ascii_digit);
    let Some(fields) = text
        .strip_prefix(b";")
        .and_then(|it| it.strip_suffix(b";;"))
    else {
        return false;
    };
    let fields: Vec<_> = fields.rsplitn(4, |&byte| byte == b';').collect();
    matches!(fields[..], [column, line, _, _] if is_number(column) && is_number(line))
}

/// `__FILE__` is a string of its own, as in `assert`, or part of a message.
fn plain_paths(text: &str, source: &str) -> Option<String> {
    let (folder, name) = source.split_at(source.rfind('/').map_or(0, |slash| slash + 1));
    if !folder.is_empty() && text.contains(source) {
        return Some(text.replace(source, name));
    }
    let (_, base) = text.rsplit_once('/')?;
    let (_, suffix) = base.rsplit_once('.')?;
    let is_header = HEADERS.contains(&suffix);
    if !is_header && !SOURCES.contains(&suffix) {
        return None;
    }
    let rest = match text.strip_prefix(folder) {
        _ if folder.is_empty() && !text.starts_with('/') => return None,
        Some(rest) if !folder.is_empty() => rest,
        // The system's headers are in the same place for every build.
        _ if text.starts_with("/usr/") && is_header => return None,
        _ if text.contains([' ', '%']) && !text.starts_with('/') => return None,
        _ => base,
    };
    // clang names a header beside a file without a folder as `./NAME`.
    Some(format!("{}{rest}", if is_header { "./" } else { "" }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_read_as_from_the_files_own_folder() {
        for (source, text, plain) in [
            ("a.c", "a.c", None),
            ("a.c", "./util.h", None),
            ("a.c", "../include/util.h", None),
            ("a.c", "/work/include/util.h", Some("./util.h")),
            ("src/a.c", "src/a.c", Some("a.c")),
            ("src/a.c", "src/a.c:12: failed", Some("a.c:12: failed")),
            ("src/a.c", "src/b.c", Some("b.c")),
            ("/w/a.c", "/w/sub/util.h", Some("./sub/util.h")),
            ("../w/a.c", "../include/util.h", Some("./util.h")),
            ("/w/a.c", "/usr/include/c++/14/bits/stl_vector.h", None),
            ("src/a.c", "cannot read %s/main.c", None),
            ("src/a.c", "/etc/passwd", None),
            ("a.c", ";a.c;f;3;1;;", Some(";unknown;unknown;0;0;;")),
        ] {
            let found = plain_text(format!("{text}\0").as_bytes(), source);
            assert_eq!(
                found,
                plain.map(|it| format!("{it}\0").into_bytes()),
                "{text}"
            );
        }
    }
}
