"""pimtool's commands on a large program, beside what a user would run instead."""

from pathlib import Path

from .interfaces import compare
from .measure import Command, heading, run
from .setup import CLANG, LLVM, PIMCC, PIMTOOL, build, sources


def tools(rounds: int) -> None:
    marked = build("sqlite", "sqlite-marked", [PIMCC], "-O2 -g")
    # Less optimisation gives other ids, so that `diff` has to match by name and line.
    counted = build("sqlite", "sqlite-counted", [PIMCC], "-Og -g --pim-marker=count")
    counts = Path("sqlite.counts")
    run(["env", f"PIMCC_PROFILE={counts}", counted])
    commands: dict[str, Command] = {
        "blocks": ["blocks", marked],
        "asm": ["asm", marked],
        "report": ["report", marked, "-o", "report.html"],
        "profile": ["profile", counted, counts],
        "profile --show lines": ["profile", counted, counts, "--show", "lines"],
        "choose": ["choose", counted, counts, "-o", "sqlite.regions"],
        "diff": ["diff", marked, counted],
    }
    heading("on SQLite", "other tool", "pimtool", "ratio")
    for name, args in commands.items():
        compare(f"`{name}` beside `objdump -d`", ["objdump", "-d", args[1]], [PIMTOOL, *args], rounds + 4)
    run([CLANG, "-O2", "-w", "-c", "-emit-llvm", sources() / "sqlite/sqlite3.c"])
    theirs = "-passes=print<loops>,print<domtree>,print<postdomtree>"
    passes = "--passes=print-loops,print-domtree,print-postdomtree"
    compare("`opt` with three analyses beside opt", [LLVM / "opt", "-disable-output", theirs, "sqlite3.bc"],
            [PIMTOOL, "opt", passes, "sqlite3.bc"], 1)
