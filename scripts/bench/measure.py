"""Timing commands, and printing ratios."""

import os
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

Command = Sequence[str | Path]


@dataclass
class Cost:
    wall: float
    cpu: float


def run(command: Command) -> str:
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stderr}")
    return done.stdout + done.stderr


def run_quietly(command: Command) -> None:
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)


def children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def cost(commands: Iterable[Command], jobs: int = 1) -> Cost:
    wall, cpu = time.perf_counter(), children_cpu()
    with ThreadPoolExecutor(jobs) as pool:
        list(pool.map(run_quietly, commands))
    return Cost(time.perf_counter() - wall, children_cpu() - cpu)


def interleaved(contenders: Mapping[str, Callable[[], Cost]], rounds: int) -> dict[str, Cost]:
    """The median cost of each contender, with every round running each of them once."""
    costs: dict[str, list[Cost]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, contender in contenders.items():
            costs[name].append(contender())
    return {
        name: Cost(statistics.median(c.wall for c in all), statistics.median(c.cpu for c in all))
        for name, all in costs.items()
    }


def memory_of_tree(pid: int) -> int:
    """Proportional set size in KiB, which counts a page that processes share once."""
    try:
        lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
        children = [
            int(child)
            for task in os.listdir(f"/proc/{pid}/task")
            for child in Path(f"/proc/{pid}/task/{task}/children").read_text().split()
        ]
    except OSError:
        return 0
    own = sum(int(line.split()[1]) for line in lines if line.startswith("Pss:"))
    return own + sum(map(memory_of_tree, children))


def peak_memory(command: Command) -> float:
    """MiB of all the command's processes together. Sampling disturbs, so this run is not timed."""
    peak = 0
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, memory_of_tree(process.pid))
            time.sleep(0.004)
    return peak / 1024


def instructions(command: Command) -> int:
    report = run(["valgrind", "--tool=callgrind", "--callgrind-out-file=/dev/null", *command])
    return int(report.split("refs:")[1].split()[0].replace(",", ""))


def heading(*columns: str) -> None:
    print()
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells: str | float) -> None:
    """A Markdown row, in which a number is a ratio."""
    texts = [cell if isinstance(cell, str) else f"{cell:.2f}x" for cell in cells]
    print("|", " | ".join(texts), "|", flush=True)
