"""Each way of calling pimcc and pimtool, beside what a user would run instead."""

import shutil
from functools import partial
from pathlib import Path

from .measure import Command, Cost, cost, heading, interleaved, peak_memory, row, run
from .setup import CLANG, LLVM, PIMCC, sources

TEMPLATES = """
#include <array>
#include <map>
#include <regex>
#include <sstream>
#include <variant>
template <int N> int count(const std::string &text) {
  std::map<std::array<char, N>, std::variant<int, std::string>> seen;
  for (std::sregex_iterator at(text.begin(), text.end(), *new std::regex("[a-z]+")), end; at != end; ++at)
    seen[{at->str()[0]}] = at->str();
  if constexpr (N > 1) return seen.size() + count<N - 1>(text); else return 0;
}
int total(const std::string &text) { return count<12>(text); }
"""


def compare(name: str, theirs: Command, ours: Command, rounds: int) -> None:
    show(name, interleaved({"a": partial(cost, [theirs]), "b": partial(cost, [ours])}, rounds))


def show(name: str, costs: dict[str, Cost], *more: float) -> None:
    theirs, ours = costs.values()
    times = [f"{wall * 1000:.1f} ms" if wall < 1 else f"{wall:.2f} s" for wall in (theirs.wall, ours.wall)]
    row(name, *times, ours.wall / theirs.wall, *more)


def small_calls(rounds: int) -> None:
    Path("empty.c").write_text("")
    Path("main.c").write_text("int main(void) { return 0; }")
    Path("part.c").write_text("__attribute__((used)) static int part(int x) { return x + 1; }")
    run([PIMCC, "-O2", "-c", "main.c", "part.c"])
    parts = [shutil.copy("part.o", f"part{i}.o") for i in range(999)]
    calls = {
        "an empty file": ["-c", "empty.c"],
        "`-E`": ["-E", "main.c"],
        "`--version`": ["--version"],
        "a link of 1 object": ["main.o"],
        "a link of 1,000 objects": ["main.o", *parts],
    }
    heading("call", "clang", "pimcc", "ratio")
    for name, args in calls.items():
        compare(name, [CLANG, *args], [PIMCC, *args], 20 * rounds)


def whole_builds(rounds: int) -> None:
    lua = " ".join(file.name for file in sources().glob("lua/*.c"))
    project = Path(shutil.copytree(sources() / "lua", "autotools"))
    (project / "Makefile.am").write_text(f"lib_LTLIBRARIES = liblua.la\nliblua_la_SOURCES = {lua}\n")
    (project / "configure.ac").write_text(
        "AC_INIT([lua],[5])\nAM_INIT_AUTOMAKE([foreign])\nAC_PROG_CC\nLT_INIT([disable-static])\n"
        "AC_CHECK_FUNCS([mkstemp popen dlopen])\nAC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n"
    )
    run(["autoreconf", "-i", project])
    scripts = {
        "Lua: `./configure && make -j2`": 'cd out && ../autotools/configure CC="$0" && make -j2',
        "GoogleTest: CMake, and Ninja with 2 jobs": 'CC="$0" CXX="$0++" cmake -G Ninja -B out '
        "-DCMAKE_BUILD_TYPE=Release /usr/src/googletest && ninja -C out -j2",
    }
    heading("whole build", "clang", "pimcc", "ratio")
    for name, script in scripts.items():
        fresh = ["bash", "-c", f"rm -rf out && mkdir out && {script}"]
        compare(name, [*fresh, CLANG], [*fresh, PIMCC], rounds)


def branches(count: int) -> str:
    cases = "".join(f"if (v[{i % 97}] > {i}) sink({i});\n" for i in range(count // 2))
    return f"void sink(int);\nvoid huge(volatile int *v) {{\n{cases}}}\n"


def sqlite_copies(count: int) -> str:
    """Links copies of SQLite's unoptimised module, each with its own symbols."""
    private = ["-DSQLITE_API=__attribute__((used)) static", "-DSQLITE_EXTERN="]
    run([CLANG, "-O1", "-Xclang", "-disable-llvm-passes", "-w", "-c", "-emit-llvm", *private,
         sources() / "sqlite/sqlite3.c", "-o", "one.bc"])
    run([LLVM / "llvm-link", *["one.bc"] * count, "-o", f"sqlite{count}.bc"])
    return f"sqlite{count}.bc"


def large_inputs(_rounds: int) -> None:
    Path("templates.cc").write_text(TEMPLATES)
    for count in (10_000, 100_000):
        Path(f"blocks{count}.c").write_text(branches(count))
    inputs = {
        "template-heavy C++, -O2": ["-O2", "-std=c++20", "templates.cc"],
        "a function of 10,000 blocks, -O0": ["blocks10000.c"],
        "a function of 100,000 blocks, -O0": ["blocks100000.c"],
        "a function of 10,000 blocks, -O2": ["-O2", "blocks10000.c"],
        "a function of 100,000 blocks, -O2": ["-O2", "blocks100000.c"],
        "SQLite's IR, -O1": ["-O1", sqlite_copies(1)],
        "ten times SQLite's IR, -O1": ["-O1", sqlite_copies(10)],
    }
    heading("large input", "clang", "pimcc", "ratio", "memory")
    for name, args in inputs.items():
        lines: list[Command] = [[compiler, "-c", *args] for compiler in (CLANG, PIMCC)]
        costs = interleaved({str(line[0]): partial(cost, [line]) for line in lines}, 1)
        show(name, costs, peak_memory(lines[1]) / peak_memory(lines[0]))
