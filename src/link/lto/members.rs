//! Settles which archive members a link takes, before its bitcode is optimised.
//!
//! lld runs the optimiser, and chooses members by other rules than GNU ld. Optimisation may also
//! remove the only reference to a member, whose constructors still run under clang. So the linker
//! is asked which members it takes, and all later steps get those outright.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::format::mapped_file::map;
use crate::ir::Module;
use crate::link::archive::{self, ArchiveMember};
use crate::link::line::{Input, Line};
use crate::link::linkers::{LIKE_GNU_LD, Linkers, STOP_AT_BITCODE};
use crate::toolchain::Tool;
use crate::toolchain::process::CommandLine;
use crate::toolchain::session::Session;

/// The system's archives hold no bitcode, and asking about them alone is not worth a run.
const SYSTEM_FOLDERS: [&str; 2] = ["/lib", "/usr/lib"];

/// A copy of `line` in which the members that it takes are in new archives, under
/// `--whole-archive`.
pub fn fix(line: &Line, linkers: &Linkers, session: &Session) -> Result<Line> {
    let is_own = |input: &Input| {
        let is_systems = SYSTEM_FOLDERS.iter().any(|it| input.path.starts_with(it));
        // rustc itself names the members of an rlib that must stay.
        let is_rlib = input.path.extension().is_some_and(|it| it == "rlib");
        !input.is_whole && !is_systems && !is_rlib
    };
    let opened: Vec<_> = (line.inputs().into_iter().filter(is_own))
        .filter_map(|input| {
            Some((
                map(&input.path).ok().filter(|it| archive::is_archive(it))?,
                input,
            ))
        })
        .collect();
    if opened.is_empty() {
        return Ok(line.clone());
    }
    let folder = tempfile::tempdir_in(session.scratch())?.keep();
    let trace = trace(line, linkers, &folder, session)?;
    let archives: Vec<_> = (opened.iter())
        .map(|(content, input)| (input, archive::members(&input.path, content)))
        .collect();

    // The members that are taken at each mention of an archive, each with its own archive.
    let mut taken = vec![Vec::new(); archives.len()];
    let mut place = 0;
    for (path, member) in traced_members(&trace, &archives) {
        // A group's second pass, or lld's search backwards, takes from an earlier mention.
        place += (archives[place..]
            .iter()
            .position(|(input, _)| input.path == path))
        .unwrap_or(0);
        taken[place].push((path, member));
    }

    // The original archives go after the last taken member, since code generation may add calls
    // that need other members.
    let (mut args, mut next, mut deferred) = (Vec::<OsString>::new(), 0, Vec::new());
    for ((input, _), taken) in archives[..=place].iter().zip(&taken) {
        args.extend_from_slice(&line.args[next..input.words.start]);
        // Later steps put an archive's bitcode before its machine code. The first weak definition
        // wins, so the two get archives of their own.
        let is_bitcode = |member: &ArchiveMember<'_>| Module::is_bitcode(member.bytes());
        for run in taken
            .chunk_by(|left, right| left.0 == right.0 && is_bitcode(left.1) == is_bitcode(right.1))
        {
            // The old name keeps `--exclude-libs` and linker scripts working.
            let copy = folder.join(args.len().to_string());
            fs::create_dir(&copy)?;
            let copy = copy.join(run[0].0.file_name().unwrap_or_default());
            let members = run
                .iter()
                .map(|(_, it)| (it.name.unwrap_or_default(), it.bytes()));
            archive::write(&copy, members)?;
            args.extend(archive::as_whole(&copy));
        }
        deferred.push(input.path.clone().into());
        next = input.words.end;
    }
    args.append(&mut deferred);
    args.extend_from_slice(&line.args[next..]);
    Ok(line.with_args(args))
}

/// Runs a linker that lists the files that it loads, and stops before it optimises. Its errors are
/// ignored, since a later step meets them again.
fn trace(line: &Line, linkers: &Linkers, folder: &Path, session: &Session) -> Result<Vec<u8>> {
    let command = match linkers.own_is_gnu_ld && line.has("plugin") {
        true => (linkers.as_clang_would(&line.without_llds_lto_options())).with([
            "-t",
            "-t",
            "-plugin-opt=disable-output",
        ]),
        false => CommandLine::new(session.llvm.tool(Tool::Lld)?, LIKE_GNU_LD)
            .with(&line.args)
            .with(line.folders_for_lld())
            .with(["-t", STOP_AT_BITCODE]),
    };
    let command = command.with(["-o"]).with([folder.join("unwritten")]);
    Ok(session.capture(&command, true, |it| it)?.stdout)
}

/// The members that `trace` names beyond doubt, in its order.
fn traced_members<'a>(
    trace: &[u8],
    archives: &'a [(&Input, Vec<ArchiveMember<'a>>)],
) -> Vec<(&'a Path, &'a ArchiveMember<'a>)> {
    let mut by_name: HashMap<PathBuf, Vec<(&Path, &ArchiveMember<'_>)>> = HashMap::new();
    for (position, (input, members)) in archives.iter().enumerate() {
        if archives[..position]
            .iter()
            .any(|(earlier, _)| earlier.path == input.path)
        {
            continue;
        }
        for member in members.iter().rev() {
            let (path, name) = (
                input.path.as_os_str(),
                OsStr::from_bytes(member.name.unwrap_or_default()),
            );
            let joined = |parts: [&OsStr; 4]| parts.into_iter().collect::<OsString>().into();
            let as_lld = joined([path, "(".as_ref(), name, ")".as_ref()]);
            let as_gnu_ld = match member.is_outside() {
                true => input.path.with_file_name(name),
                false => joined(["(".as_ref(), path, ")".as_ref(), name]),
            };
            for spelling in [as_lld, as_gnu_ld] {
                by_name
                    .entry(spelling)
                    .or_default()
                    .push((&input.path, member));
            }
        }
    }
    let lines = || (trace.split(|&byte| byte == b'\n')).map(|it| Path::new(OsStr::from_bytes(it)));
    let mut counts: HashMap<&Path, usize> = HashMap::new();
    lines().for_each(|line| *counts.entry(line).or_default() += 1);
    // If only some of the members that share a name are taken, the trace does not tell which.
    by_name.retain(|name, members| counts.get(&**name) == Some(&members.len()));
    lines()
        .filter_map(|line| by_name.get_mut(line)?.pop())
        .collect()
}
