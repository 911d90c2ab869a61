"""What markers add to a throw and to a longjmp over five frames, once their path has been seen."""

from pathlib import Path

from .measure import Command, heading, instructions, row, run
from .setup import CLANG, PIMCC, ROOT

SOURCE = ROOT / "tests/programs/runtime/unwind_loop.cc"
TIMES = 1000
WAYS = {"throw": "a throw", "jump": "a longjmp", "return": "five returns"}


def each_time(program: Path, way: str) -> int:
    """The difference between two runs leaves out the program's start and the first time."""
    few, many = (instructions([program, way, str(times)]) for times in (TIMES, 2 * TIMES))
    return round((many - few) / TIMES)


def added(_rounds: int) -> None:
    compilers: dict[str, Command] = {
        "clang": [CLANG],
        "blocks": [PIMCC],
        "loops": [PIMCC, "--pim-granularity=loop"],
    }
    for name, compiler in compilers.items():
        run([*compiler, "-O2", SOURCE, "-lstdc++", "-o", name])
    heading("instructions, five frames deep", "clang", "added by blocks", "added by loops")
    for way, title in WAYS.items():
        plain, *marked = (each_time(Path(name).resolve(), way) for name in compilers)
        row(title, f"{plain:,}", *(f"{total - plain:+,} ({total / plain - 1:+.0%})" for total in marked))
