"""Compile time and memory on real projects, beside clang and the classic plugin."""

from functools import partial
from pathlib import Path
from statistics import geometric_mean

from .measure import Command, cost, heading, interleaved, peak_memory, row
from .setup import compilers, sources


def workloads() -> list[tuple[str, str, list[Path]]]:
    def files(pattern: str) -> list[Path]:
        return sorted(sources().glob(pattern))

    gtest = files("googletest/src/gtest-all.cc")
    return [
        ("Lua", "-O2", files("lua/*.c")),
        ("Lua", "-O2 -g", files("lua/*.c")),
        ("Lua", "-O0 -g", files("lua/*.c")),
        ("zlib", "-O2 -g", files("zlib/*.c")),
        ("zstd decompressor", "-O3", files("zstd/lib/decompress/*.c")),
        ("gtest-all.cc", "-O2", gtest),
        ("gtest-all.cc", "-O2 -g", gtest),
        ("sqlite3.c", "-O2", files("sqlite/sqlite3.c")),
    ]


def commands(compiler: Command, flags: str, files: list[Path]) -> list[Command]:
    gtest = sources() / "googletest"
    common = [*flags.split(), "-w", "-DHAVE_UNISTD_H", f"-I{gtest}", f"-I{gtest}/include"]
    return [[*compiler, *common, "-c", file] for file in files]


def one_at_a_time(rounds: int) -> None:
    heading("workload", "clang", "classic", "pimcc", "classic / pimcc", "pimcc CPU", "pimcc memory")
    table = []
    for name, flags, files in workloads():
        lines = {who: commands(compiler, flags, files) for who, compiler in compilers().items()}
        costs = interleaved({who: partial(cost, lines[who]) for who in lines}, rounds)
        clang, classic, pimcc = costs["clang"], costs["classic"], costs["pimcc"]
        largest = max(range(len(files)), key=lambda i: files[i].stat().st_size)
        ratios = [
            classic.wall / clang.wall,
            pimcc.wall / clang.wall,
            classic.wall / pimcc.wall,
            pimcc.cpu / clang.cpu,
            peak_memory(lines["pimcc"][largest]) / peak_memory(lines["clang"][largest]),
        ]
        row(f"{name}, {flags}", f"{clang.wall:.2f} s", *ratios)
        table.append(ratios)
    row("geometric mean", "", *map(geometric_mean, zip(*table)))


def saturated(rounds: int) -> None:
    heading("workload, two at a time", "clang", "classic", "pimcc")
    for name, flags, files in workloads():
        if len(files) > 1:
            contenders = {
                who: partial(cost, commands(compiler, flags, files), 2)
                for who, compiler in compilers().items()
            }
            clang, *others = (found.wall for found in interleaved(contenders, rounds).values())
            row(f"{name}, {flags}", f"{clang:.2f} s", *(wall / clang for wall in others))
