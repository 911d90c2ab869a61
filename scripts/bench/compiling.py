"""Compile time and memory on real projects, beside clang and the classic plugin."""

from functools import partial
from pathlib import Path
from statistics import geometric_mean

from .interfaces import branches
from .measure import Command, Cost, cost, heading, interleaved, peak_memory, row
from .setup import CLANG, LLVM, PIMCC, compilers, sources

KERNEL = """subroutine kernel{n}(a, b)
  real(8) :: a(:, :), b(:, :)
  do j = 2, size(a, 2) - 1
    do i = 2, size(a, 1) - 1
      b(i, j) = (a(i - 1, j) + a(i + 1, j) + a(i, j - 1) + a(i, j + 1)) / {n}.5
    end do
  end do
  if (maxval(b) > {n}) print *, sum(b)
end subroutine
"""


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


def file_by_file(lines: dict[str, list[Command]], rounds: int) -> dict[str, Cost]:
    """Each contender's total. They take turns at every file, so a slow spell of the machine hits all."""
    files = [
        interleaved({who: partial(cost, [line]) for who, line in zip(lines, turn)}, rounds)
        for turn in zip(*lines.values())
    ]
    return {who: Cost(sum(it[who].wall for it in files), sum(it[who].cpu for it in files)) for who in lines}


def one_at_a_time(rounds: int) -> None:
    heading("workload", "clang", "classic", "pimcc", "classic / pimcc", "pimcc CPU", "pimcc memory")
    table = []
    for name, flags, files in workloads():
        lines = {who: commands(compiler, flags, files) for who, compiler in compilers().items()}
        costs = file_by_file(lines, rounds)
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


def slow_corners(rounds: int) -> None:
    """Flags and inputs that lie outside the suite, one file at a time."""
    Path("branches.c").write_text(branches(10_000))
    gtest = [sources() / "googletest/src/gtest-all.cc"]
    zlib = sorted(sources().glob("zlib/*.c"))
    corners = [
        ("gtest-all.cc", "-O3 -march=native -ffast-math", gtest),
        ("zlib", "-O2 -g -mavx2 -fcf-protection -ffile-prefix-map=/=/x/", zlib),
        ("a function of 10,000 blocks", "-O0", [Path("branches.c")]),
    ]
    heading("workload", "clang", "pimcc", "pimcc CPU")
    for name, flags, files in corners:
        lines = [commands([compiler], flags, files) for compiler in (CLANG, PIMCC)]
        beside_plain(f"{name}, `{flags}`", lines[0], lines[1], rounds)


def fortran(rounds: int) -> None:
    heading("Fortran", "flang", "pimflang", "pimflang CPU")
    for count, flags in ((1, "-O2"), (100, "-O0 -g"), (100, "-O2 -g"), (100, "-O3 -march=native")):
        kernels = "".join(KERNEL.format(n=n) for n in range(count))
        Path("kernels.f90").write_text(f"module kernels\ncontains\n{kernels}end module\n")
        args = [*flags.split(), "-c", "kernels.f90"]
        theirs, ours = LLVM / "flang", PIMCC.with_name("pimflang")
        beside_plain(f"{count} x a stencil, `{flags}`", [[theirs, *args]], [[ours, *args]], rounds)


def beside_plain(name: str, theirs: list[Command], ours: list[Command], rounds: int) -> None:
    plain, marked = file_by_file({"plain": theirs, "marked": ours}, rounds).values()
    row(name, f"{plain.wall:.2f} s", marked.wall / plain.wall, marked.cpu / plain.cpu)
