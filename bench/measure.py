"""What the benchmarks share: timing in fresh processes, and results with their targets."""

import functools
import importlib
import json
import os
import statistics
import subprocess
import sys
import sysconfig
import time
from dataclasses import dataclass, field
from pathlib import Path

CORES = len(os.sched_getaffinity(0))


@dataclass(frozen=True)
class Bench:
    """What every benchmark is given."""

    data: Path  # Workloads are written here once, and kept.
    repeat: int
    programs: Path  # Where the C benchmarks were built.
    other_build: Path | None = None  # A folder with another commit's `rowfeed` package.

    def race(self, **contenders):
        """Runs each `call` in turn, `repeat` times over, and gives the medians of its figures.

        Each round starts with another, since a run may gain from memory that the last one freed.
        """
        turns = list(contenders.items())
        starts = [k % len(turns) for k in range(self.repeat)]
        rounds = [{name: run() for name, run in turns[k:] + turns[:k]} for k in starts]
        return {
            name: {key: statistics.median(r[name][key] for r in rounds) for key in figures}
            for name, figures in rounds[0].items()
        }


@dataclass(frozen=True)
class Result:
    """One figure, its target if it has one, and the measurements behind it."""

    what: str
    value: float
    unit: str = "x"
    at_least: float | None = None
    at_most: float | None = None
    runs: dict = field(default_factory=dict)

    @property
    def met(self):
        high_enough = self.at_least is None or self.value >= self.at_least
        return bool(high_enough and (self.at_most is None or self.value <= self.at_most))


def versus(what, runs, at_least, key="wall_s"):
    """How many times less `key` rowfeed takes than the peer that takes least."""
    peer = min(runs.keys() - {"rowfeed"}, key=lambda name: runs[name][key])
    ours, theirs = runs["rowfeed"], runs[peer]
    rows = {name: run["rows"] for name, run in runs.items()}
    assert len(set(rows.values())) == 1, f"{what}: unequal rows, {rows}"
    return Result(f"{what}, against {peer}", theirs[key] / ours[key], at_least=at_least, runs=runs)


def call(function, *arguments, launcher=(), build=None, python=sys.executable, **options):
    """A callable that runs `function` in a fresh process, and gives its result through JSON.

    With `build`, that process imports rowfeed from there.
    """
    python = [python]
    if build:  # Without -S, an editable install would take precedence.
        python = ["env", f"PYTHONPATH={build}:{sysconfig.get_path('platlib')}", *python, "-S"]
    request = json.dumps([function.__module__, function.__name__, arguments, options], default=str)
    return functools.partial(last_line_of, [*launcher, *python, __file__, request])


def last_line_of(command):
    return json.loads(subprocess.check_output(command).splitlines()[-1])


def memory_mib(kind):
    """This process's own VmRSS or VmHWM; getrusage would count its parent's peak too."""
    return int(Path("/proc/self/status").read_text().split(f"{kind}:")[1].split()[0]) / 1024


def consume(open_batches, count=lambda batch: len(batch["row"]), step_seconds=0):
    """What it costs to open a loader and take all its batches. Imports come before.

    `step_seconds` stands in for a model, which lets the loader fill all that it may.
    """
    imports, first, rows = memory_mib("VmRSS"), None, 0
    start, cpu, own_cpu = time.perf_counter(), time.process_time(), time.thread_time()
    for batch in open_batches():
        first = first or time.perf_counter() - start
        rows += count(batch)
        if step_seconds:
            time.sleep(step_seconds)
    return {
        "rows": rows,
        "wall_s": time.perf_counter() - start,
        "cpu_s": time.process_time() - cpu,
        "consumer_cpu_s": time.thread_time() - own_cpu,
        "first_batch_s": first,
        "peak_mib": memory_mib("VmHWM"),
        "added_mib": memory_mib("VmHWM") - imports,
    }


if __name__ == "__main__":
    module, name, arguments, options = json.loads(sys.argv[1])
    print(json.dumps(getattr(importlib.import_module(module), name)(*arguments, **options)))
