"""Times the regions of a program built with `pimcc --pim-marker=sniper`, in stock Sniper 8.

Save this as regions.py, and run `run-sniper --roi -s regions ...`. It writes pimprofstats.out and
pimprofreuse.out to the output folder, as PIMProf's Sniper does. No script sees single memory
accesses, so the second file has the switches between regions but no reuse of data.
"""

import os
import sys
from collections import Counter
from typing import Callable, Dict, List, Optional, Tuple

import sim  # type: ignore

# A function's id, and a block's number.
Region = Tuple[int, int]
# Busy femtoseconds, instructions and DRAM accesses.
Counts = Tuple[int, int, int]

OUTSIDE: Region = (0, 0)
RULE = "=" * 60
# A marker's second argument is this tag, plus twice the block's number, plus 1 for an end.
TAG = 0xB5 << 24
TAG_MASK = ~0xFFFFFF


class Thread:
    def __init__(self) -> None:
        self.stack = [OUTSIDE]
        self.totals: Dict[Region, Counts] = {OUTSIDE: (0, 0, 0)}
        self.switches: "Counter[Tuple[Region, Region]]" = Counter()

    def charge(self, counts: Counts) -> None:
        time, instructions, accesses = self.totals.get(self.stack[-1], (0, 0, 0))
        self.totals[self.stack[-1]] = (time + counts[0], instructions + counts[1], accesses + counts[2])

    def end(self, region: Region) -> bool:
        """Closes the region and any inside it. Returns whether it was on top, as it should be."""
        was_on_top = self.stack[-1] == region
        if was_on_top or region in self.stack:
            while self.stack.pop() != region:
                pass
        return was_on_top


class Core:
    """One core's counters. Sniper's statistics of a thread are stale at a marker, so these are used."""

    def __init__(self, number: int) -> None:
        self.time, self.idle, self.instructions = (
            sim.stats.getter("performance_model", number, name)
            for name in ("elapsed_time", "idle_elapsed_time", "instruction_count")
        )
        self.dram: List[Callable[[], int]] = []
        for access in ("loads", "stores"):
            for place in ("dram", "dram-local", "dram-remote"):
                try:
                    self.dram.append(sim.stats.getter("L1-D", number, f"{access}-where-{place}"))
                except ValueError:
                    # Not every model of memory has these.
                    pass
        self.thread: Optional[Thread] = None
        self.last: Counts = (0, 0, 0)

    def take(self) -> Counts:
        """What the core has done since the last call."""
        before = self.last
        now = (self.time() - self.idle(), self.instructions(), sum(count() for count in self.dram))
        self.last = (max(now[0], before[0]), now[1], now[2])
        return (self.last[0] - before[0], now[1] - before[1], now[2] - before[2])


class Profiler:
    def __init__(self) -> None:
        self.cores = [Core(number) for number in range(sim.config.ncores)]
        self.threads: Dict[int, Thread] = {}
        self.in_roi = False
        self.has_seen_roi = False
        self.markers = 0
        self.mismatches = 0

    def settle(self, core: Core) -> None:
        """Charges the core's latest work to the innermost region of its thread."""
        if self.in_roi:
            counts = core.take()
            if core.thread:
                core.thread.charge(counts)

    def place(self, number: int, core: int) -> Thread:
        """Notes that a thread is on this core, or on none if that is negative."""
        thread = self.threads.get(number) or self.threads.setdefault(number, Thread())
        if core < 0 or self.cores[core].thread is not thread:
            for former in self.cores:
                if former.thread is thread:
                    self.settle(former)
                    former.thread = None
        if core >= 0:
            self.settle(self.cores[core])
            self.cores[core].thread = thread
        return thread

    def hook_thread_migrate(self, thread: int, core: int, _time: int) -> None:
        self.place(thread, core)

    def hook_magic_marker(self, number: int, core: int, function: int, word: int, _: Optional[str]) -> None:
        if word & TAG_MASK != TAG:
            return
        self.markers += 1
        thread = self.place(number, core)
        left, region = thread.stack[-1], (function, (word - TAG) >> 1)
        if not word & 1:
            thread.stack.append(region)
        elif not thread.end(region):
            self.mismatches += 1
            if self.mismatches == 1:
                warn(f"thread {number} ended {name(region)} inside {name(left)}. Run `pimtool trace`.")
        if self.in_roi:
            thread.switches[left, thread.stack[-1]] += 1
            thread.totals.setdefault(left, (0, 0, 0))
            thread.totals.setdefault(thread.stack[-1], (0, 0, 0))

    def hook_roi_begin(self) -> None:
        for core in self.cores:
            core.take()
        self.in_roi = self.has_seen_roi = True

    def hook_roi_end(self) -> None:
        for core in self.cores:
            self.settle(core)
        self.in_roi = False
        self.write()

    def hook_sim_end(self) -> None:
        if self.in_roi:
            self.hook_roi_end()
        elif not self.has_seen_roi:
            warn("the region of interest never started, so no profile was written.")

    def write(self) -> None:
        if not self.markers:
            warn("no region ran, so no profile was written. Build with --pim-marker=sniper.")
            return
        threads = sorted(self.threads.items())
        regions = sorted({region for _, thread in threads for region in thread.totals})
        ranks = {region: rank for rank, region in enumerate(regions)}
        stats: List[str] = []
        segments: List[str] = []
        switches: List[str] = []
        for number, thread in threads:
            stats += [RULE, f"Thread {number}", *stats_rows(thread, ranks)]
            segments += [RULE, f"ReuseSegment - Thread {number}"]
            switches += [RULE, f"BBLSwitchCount - Thread {number}", *switch_rows(thread, ranks)]
        # Another name keeps a profile that cannot be trusted from being used by mistake.
        suffix = ".unbalanced" if self.mismatches else ""
        for file, lines in ("pimprofstats.out", stats), ("pimprofreuse.out", segments + switches):
            with open(os.path.join(sim.config.output_dir, file + suffix), "w", encoding="ascii") as out:
                out.writelines(line + "\n" for line in lines)


def stats_rows(thread: Thread, ranks: Dict[Region, int]) -> List[str]:
    layout = "{:>7} {:>18} {:>14} {:>14}  {:>16}  {:>16}"
    rows = [layout.format("BBLID", "Time(ns)", "Instruction", "Memory Access", "Hash(hi)", "Hash(lo)")]
    for region, (time, instructions, accesses) in sorted(thread.totals.items()):
        ids = (f"{half:016x}" for half in region)
        rows.append(layout.format(ranks[region], f"{time / 1e6:.3f}", instructions, accesses, *ids))
    return rows


def switch_rows(thread: Thread, ranks: Dict[Region, int]) -> List[str]:
    targets: Dict[int, List[str]] = {}
    for (left, entered), count in sorted(thread.switches.items()):
        targets.setdefault(ranks[left], []).append(f"{ranks[entered]}:{count}")
    return [f"from = {left} | {' '.join(counts)}" for left, counts in targets.items()]


def name(region: Region) -> str:
    return f"{region[0]:016x}:{region[1]}"


def warn(text: str) -> None:
    print(f"[PIMCC] warning: {text}", file=sys.stderr, flush=True)


sim.util.register(Profiler())
