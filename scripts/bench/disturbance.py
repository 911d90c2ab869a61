"""What markers add to a program: code, instructions and run time."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from .measure import Command, cost, heading, instructions, interleaved, row, run
from .setup import CLANG, PIMCC, PIMTOOL, REAL, STENCIL, build, compilers, pagerank

# The instructions of one start or end of a chosen region.
MARKER_LENGTH = 10
# OpenMP's library has markers of its own, which clang's build runs too.
REGION_COMMANDS = "1024", "1025"


def code_bytes(program: Path) -> int:
    sections = (line.split() for line in run(["size", "-A", program]).splitlines())
    return sum(int(fields[1]) for fields in sections if fields[:1] == [".text"])


def read_only_bytes(program: Path) -> int:
    return int(run(["size", program]).splitlines()[1].split()[0])


def stencil(name: str, compiler: Command, *flags: str) -> Path:
    run([*compiler, "-O2", *flags, STENCIL, "-o", name])
    return Path(name).resolve()


def added(_rounds: int) -> None:
    def compare(name: str, clang: int, classic: int, pimcc: int) -> None:
        extra = [f"+{(total - clang) / clang:.2%}" for total in (classic, pimcc)]
        row(name, f"{clang:,}", *extra, (classic - clang) / max(pimcc - clang, 1))

    heading("added by markers", "clang", "classic", "pimcc", "classic's / pimcc's")
    luas = [build("lua", f"lua-{who}", compiler) for who, compiler in compilers().items()]
    compare("Lua, bytes of code", *map(code_bytes, luas))
    compare("Lua, bytes of code, constants and unwind tables", *map(read_only_bytes, luas))
    compare("Lua, instructions", *(instructions([lua, REAL / "work.lua"]) for lua in luas))
    kernels = [stencil(who, compiler) for who, compiler in compilers().items()]
    clang, classic, pimcc = (instructions([kernel, "100"]) for kernel in kernels)
    compare("stencil, instructions", clang, classic, pimcc)
    by_loop = instructions([stencil("by-loop", [PIMCC, "--pim-granularity=loop"]), "100"])
    row("stencil, instructions, loop granularity", f"{clang:,}", "", f"{by_loop / clang - 1:+.2%}", "")


def counting(rounds: int) -> None:
    counters: dict[str, Command] = {
        "plain": [CLANG],
        "profile": [CLANG, "-fprofile-generate", "-fprofile-update=atomic"],
        "count": [PIMCC, "--pim-marker=count"],
    }
    programs: dict[str, dict[str, Command]] = {
        "Lua": {
            who: [build("lua", f"lua-{who}", compiler), REAL / "work.lua", "40"]
            for who, compiler in counters.items()
        },
        "OpenMP stencil": {
            who: [stencil(f"omp-{who}", compiler, "-fopenmp"), "20000"]
            for who, compiler in counters.items()
        },
    }
    heading("run time", "plain", "clang's atomic profile", "--pim-marker=count")
    for name, lines in programs.items():
        costs = interleaved({who: partial(cost, [line]) for who, line in lines.items()}, rounds + 2)
        plain, *others = (found.wall for found in costs.values())
        row(name, f"{plain:.2f} s", *(f"{wall / plain - 1:+.0%}" for wall in others))


def chosen(_rounds: int) -> None:
    """What the regions of `pimtool choose` add, beside its prediction."""
    # Lua seeds its hashes and pivots from the clock, which moves the count by more than the markers do.
    flags = "-O2 '-Dluai_makeseed(L)=0' '-Dl_randomizePivot()=0'"

    def project(name: str, folder: str, compiler: Command) -> Path:
        return build(name, f"{name}-{folder}", compiler, flags)

    workloads: dict[str, tuple[Callable[[str, Command], Path], Command]] = {
        "Lua": (partial(project, "lua"), [REAL / "work.lua"]),
        "SQLite": (partial(project, "sqlite"), []),
        "zstd": (partial(project, "zstd"), []),
        "PageRank": (pagerank, ["65536"]),
    }
    # Threads that spin while they wait would add instructions at random.
    os.environ.update(OMP_NUM_THREADS="2", OMP_WAIT_POLICY="passive")
    columns = "regions that ran", "clang's instructions", "predicted", "in markers", "added in all"
    heading("chosen regions", *columns, "overhead")
    for name, (make, arguments) in workloads.items():
        counting_build, regions = make("counting", [PIMCC, "--pim-marker=count"]), Path(name).resolve()
        run([counting_build, *arguments])
        summary = run([PIMTOOL, "choose", counting_build, "pimcc.counts", "-o", regions])
        count, predicted = (int(summary.split(word)[1].split()[0]) for word in ("Regions:", "overhead:"))
        programs = make("normal", [CLANG]), make("chosen", [PIMCC, f"--pim-regions={regions}"])
        normal, marked = (instructions([program, *arguments]) for program in programs)
        run([PIMTOOL, "trace", "-o", "events", programs[1], *arguments])
        events = sum(line.split()[1] in REGION_COMMANDS for line in Path("events").read_text().splitlines())
        numbers = (f"{it:,}" for it in (count, normal, predicted, MARKER_LENGTH * events, marked - normal))
        row(name, *numbers, f"{marked / normal - 1:+.2%}")
    del os.environ["OMP_NUM_THREADS"], os.environ["OMP_WAIT_POLICY"]
