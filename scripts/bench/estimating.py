"""`pimtool estimate` beside cachegrind, and how its memory grows."""

import json
import statistics
import time
from functools import partial
from pathlib import Path

from .measure import Command, Cost, cost, heading, interleaved, peak_memory, row, run
from .setup import CLANG, PIMCC, PIMTOOL, REAL, ROOT, build, pagerank

MARKED: Command = [PIMCC, "--pim-marker=memory", "--pim-granularity=loop"]
ESTIMATE: Command = [PIMTOOL, "estimate", "--machine", "cpu", "--format", "json"]
# The first and last levels of the machine `cpu`.
CACHEGRIND: Command = [
    "valgrind", "--tool=cachegrind", "--cache-sim=yes", "--I1=32768,8,64", "--D1=32768,8,64",
    "--LL=2097152,16,64", "--cachegrind-out-file=/dev/null",
]
SNIPER_INSTRUCTIONS_A_SECOND = 1.8e6

KERNELS = {
    "matrix product, 256 KB": ["multiply", "0x8000", "120"],
    "heap sort, 512 KB": ["sort", "0x10000", "20"],
    "stream, 32 MB": ["stream", "0x400000", "50"],
    "gather, 32 MB": ["gather", "0x400000", "20"],
    "pointer chase, 32 MB": ["chase", "0x400000", "16"],
}


def kernels(name: str, compiler: Command) -> Path:
    run([*compiler, "-O2", ROOT / "tests/programs/estimate/workloads.c", "-o", name])
    return Path(name).resolve()


def total(column: str) -> int:
    regions = json.loads(Path("estimate/cpu/estimate.json").read_text())["regions"]
    return sum(region[column] for region in regions)


def in_turns(commands: list[Command], rounds: int) -> list[Cost]:
    contenders = {str(number): partial(cost, [command]) for number, command in enumerate(commands)}
    return list(interleaved(contenders, rounds).values())


def speed(rounds: int) -> None:
    plain, marked = kernels("plain", [CLANG]), kernels("marked", MARKED)
    workloads: dict[str, tuple[Command, Command]] = {
        name: ([plain, *arguments], [marked, *arguments]) for name, arguments in KERNELS.items()
    }
    projects: dict[str, Command] = {"lua": [REAL / "work.lua", "10"], "zlib": []}
    for project, arguments in projects.items():
        workloads[project] = (
            [build(project, f"{project}-clang", [CLANG]), *arguments],
            [build(project, f"{project}-memory", MARKED), *arguments],
        )

    heading("workload", "instructions", "seconds", "cachegrind / estimate", "the same in CPU time",
            "Sniper / estimate", "cachegrind / native")
    ratios = []
    for name, (ordinary, recording) in workloads.items():
        theirs, ours, native = in_turns([[*CACHEGRIND, *ordinary], [*ESTIMATE, *recording], ordinary], rounds)
        instructions = total("instructions")
        ratios.append(theirs.wall / ours.wall)
        beside_sniper = instructions / ours.wall / SNIPER_INSTRUCTIONS_A_SECOND
        row(name, f"{instructions:,}", f"{ours.wall:.2f}", ratios[-1], theirs.cpu / ours.cpu,
            f"{beside_sniper:.0f}x", f"{theirs.wall / native.wall:.1f}x")
    row("geometric mean", "", "", statistics.geometric_mean(ratios), "", "", "")


def whole_programs(_rounds: int) -> None:
    """Each use of a memory build, on programs that the model was not tuned to."""
    def timed_build(project: str, folder: str, compiler: Command) -> tuple[Command, float]:
        start = time.perf_counter()
        if project == "PageRank":
            program: Command = [pagerank(folder, compiler), "65536"]
        else:
            program = [build(project.lower(), folder, compiler)]
        return program, time.perf_counter() - start

    heading("program", "memory build / clang", "cachegrind / estimate", "`pim` / `cpu`",
            "`addresses` / estimate")
    for name in "PageRank", "zstd", "SQLite":
        ordinary, plain_time = timed_build(name, f"{name}-ordinary", [CLANG])
        recording, memory_time = timed_build(name, f"{name}-recording", MARKED)
        theirs, cpu, pim, addresses = (found.wall for found in in_turns([
            ["env", "OMP_NUM_THREADS=1", *CACHEGRIND, *ordinary],
            [*ESTIMATE, *recording],
            [PIMTOOL, "estimate", "--machine", "pim", *recording],
            [PIMTOOL, "addresses", "--format", "ramulator-dram", *recording],
        ], 1))
        row(name, memory_time / plain_time, theirs / cpu, pim / cpu, addresses / cpu)


def memory(_rounds: int) -> None:
    """The peak of pimtool and the program together, less the program's data."""
    marked = kernels("marked", MARKED)
    heading("run", "accesses", "data, MB", "MB beyond the data", "seconds")
    for name, kernel, size, rounds in [
        ("short", "multiply", 1 << 15, 30),
        ("long", "multiply", 1 << 15, 6000),
        ("large", "stream", 1 << 29, 1),
    ]:
        start, data = time.perf_counter(), 8 * size / 2**20
        command = [*ESTIMATE, marked, kernel, str(size), str(rounds)]
        peak = peak_memory(["sh", "-c", '"$@" > /dev/null', "sh", *command])
        row(name, f"{total('loads') + total('stores'):,}", f"{data:.0f}", f"{peak - data:.0f}",
            f"{time.perf_counter() - start:.1f}")
