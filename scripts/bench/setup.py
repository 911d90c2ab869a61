"""The compilers and sources that the benchmarks share."""

import functools
from pathlib import Path

from .measure import Command, run

ROOT = Path(__file__).resolve().parents[2]
LLVM = Path(run(["llvm-config-22", "--bindir"]).strip())
CLANG = LLVM / "clang"
PIMCC = ROOT / "target/release/pimcc"
PIMTOOL = ROOT / "target/release/pimtool"
REAL = ROOT / "tests/programs/real"
STENCIL = ROOT / "examples/stencil/stencil.c"


@functools.cache
def sources() -> Path:
    return Path(run([ROOT / "scripts/fetch-sources"]).splitlines()[0])


@functools.cache
def compilers() -> dict[str, Command]:
    plugin = Path("classic.so").resolve()
    flags = run(["llvm-config-22", "--cxxflags"]).split()
    source = ROOT / "scripts/bench/classic_plugin.cc"
    run([LLVM / "clang++", *flags, "-O2", "-shared", "-fPIC", source, "-o", plugin])
    return {"clang": [CLANG], "classic": [CLANG, f"-fpass-plugin={plugin}"], "pimcc": [PIMCC]}


def build(project: str, folder: str, compiler: Command, flags: str = "-O2") -> Path:
    """Builds one of the real projects, unless that folder has it, and returns the program."""
    Path(folder).mkdir(exist_ok=True)
    settings = [f"SOURCES={sources()}", f"CC={' '.join(map(str, compiler))}", f"CFLAGS={flags}"]
    run(["make", "-j2", "-C", folder, "-f", REAL / "Makefile", *settings, project])
    return Path(folder, project).resolve()


def pagerank(name: str, compiler: Command) -> Path:
    run([*compiler, "-O2", "-fopenmp", ROOT / "tests/programs/marking/pagerank.c", "-o", name])
    return Path(name).resolve()
