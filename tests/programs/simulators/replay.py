"""Stands in for Sniper: gives the script in argv[1] the events of `pimtool trace` in argv[2].

All threads share one core, which does 100 instructions and is busy for 100 ns before each event.
"""

import runpy
import sys
from types import ModuleType, SimpleNamespace
from typing import Any, Callable, List

steps = 0
listeners: List[Any] = []


def getter(part: str, _core: int, metric: str) -> Callable[[], int]:
    if part != "performance_model":
        raise ValueError(metric)
    rate = {"elapsed_time": 3_000_000, "idle_elapsed_time": 2_000_000, "instruction_count": 1}[metric]
    return lambda: rate * steps


sys.modules["sim"] = ModuleType("sim")
vars(sys.modules["sim"]).update(
    config=SimpleNamespace(ncores=1, output_dir="."),
    stats=SimpleNamespace(getter=getter),
    util=SimpleNamespace(register=listeners.append),
)
runpy.run_path(sys.argv[1])
[script] = listeners
running = -1
with open(sys.argv[2], encoding="ascii") as events:
    for line in events:
        thread, command, first, second = line.split()
        if int(thread) != running:
            script.hook_thread_migrate(max(running, 0), -1, 0)
            running = int(thread)
            script.hook_thread_migrate(running, 0, 0)
        steps += 100
        if command == "1":
            script.hook_roi_begin()
        elif command == "2":
            script.hook_roi_end()
        else:
            script.hook_magic_marker(running, 0, int(first, 16), int(second, 16), None)
script.hook_sim_end()
