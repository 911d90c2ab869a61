"""Builds that are marked at link time: LTO beside clang, and Rust beside plain cargo."""

import itertools
import os
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

from .measure import Command, Cost, cost, heading, interleaved, row, run
from .setup import CLANG, PIMCC, PIMTOOL, REAL, sources

MANIFEST = """\
[package]
name = "demo"
edition = "2021"

[workspace]

[dependencies]
serde_json = "=1.0.158"
regex-lite = "=0.1.9"
"""

PROGRAM = r"""
fn main() {
    let text = std::env::args().nth(1).unwrap_or_else(|| r#"["one", "22"]"#.into());
    let value: serde_json::Value = serde_json::from_str(&text).unwrap();
    let digits = regex_lite::Regex::new(r"\d+").unwrap();
    println!("{} EDIT", digits.replace_all(&value.to_string(), "N"));
}
"""

SIDES = {"plain": CLANG, "pimcc": PIMCC}
EDITS = itertools.count()


def compare(name: str, build: Callable[[str], Cost], rounds: int) -> None:
    plain, pimcc = interleaved({side: partial(build, side) for side in SIDES}, rounds).values()
    row(name, f"{plain.wall:.2f} s", f"{pimcc.wall:.2f} s", pimcc.wall / plain.wall, pimcc.cpu / plain.cpu)


def lua(kind: str, side: str) -> Cost:
    shutil.rmtree("lua-lto", ignore_errors=True)
    os.mkdir("lua-lto")
    settings = [f"SOURCES={sources()}", f"CC={SIDES[side]}", f"CFLAGS=-O2 -flto={kind}"]
    settings.append("LDFLAGS=-fuse-ld=lld")
    return cost([["make", "-j2", "-C", "lua-lto", "-f", REAL / "Makefile", *settings]])


def lto(rounds: int) -> None:
    heading("make -j2, with lld", "clang", "pimcc", "ratio", "ratio of CPU times")
    for kind in ["thin", "full"]:
        compare(f"Lua, -O2 -flto={kind}", partial(lua, kind), rounds)


def cargo_in(side: str, *arguments: str) -> Command:
    unset = ["RUSTFLAGS", "RUSTC_WRAPPER", "CARGO_TARGET_DIR", "CARGO_INCREMENTAL"]
    return ["env", "-C", f"cargo-{side}", *(f"--unset={name}" for name in unset), "cargo", *arguments]


def build_after_edit(profile: str, side: str) -> Cost:
    Path(f"cargo-{side}/src/main.rs").write_text(PROGRAM.replace("EDIT", str(next(EDITS))))
    return cost([cargo_in(side, "build", "-j2", "--profile", profile)])


def clean_build(profile: str, side: str) -> Cost:
    shutil.rmtree(f"cargo-{side}/target", ignore_errors=True)
    return build_after_edit(profile, side)


def cargo(rounds: int) -> None:
    for side in SIDES:
        folder = Path(f"cargo-{side}")
        (folder / "src").mkdir(parents=True, exist_ok=True)
        (folder / "Cargo.toml").write_text(MANIFEST)
        (folder / "src/main.rs").write_text(PROGRAM)
        run(cargo_in(side, "fetch"))
    Path("cargo-pimcc/.cargo").mkdir(exist_ok=True)
    Path("cargo-pimcc/.cargo/config.toml").write_text(run([PIMTOOL, "init", "cargo"]))

    heading("serde_json and regex-lite", "cargo", "with pimcc", "ratio", "ratio of CPU times")
    for profile in ["dev", "release"]:
        compare(f"clean {profile} build", partial(clean_build, profile), rounds)
        compare(f"{profile} build after a one-line edit", partial(build_after_edit, profile), rounds)
