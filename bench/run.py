"""Runs benchmarks, prints each figure beside its target, and fails if one is missed.

Contenders take turns, each run in a fresh process, and medians count. Values are compared before
they are timed. The data takes about 30 GB, and is written on first use.

A benchmark is a generator of `Result`s. Any module in this folder offers some by name: in
`BENCHMARKS`, which run by default, or in `ON_REQUEST`.
"""

import argparse
import dataclasses
import importlib
import json
import platform
import subprocess
import sys
import tempfile
import traceback
from importlib import metadata
from pathlib import Path

from measure import CORES, Bench

HERE = Path(__file__).resolve().parent


def offered(kind):
    modules = [importlib.import_module(path.stem) for path in sorted(HERE.glob("*.py"))]
    pairs = [pair for module in modules for pair in getattr(module, kind, {}).items()]
    assert len(dict(pairs)) == len(pairs), "two benchmarks have one name"
    return dict(pairs)


def build_of(commit, builds):
    """A folder that holds the `rowfeed` package of a commit, or `commit` if it is such a folder."""
    if Path(commit, "rowfeed").is_dir():
        return Path(commit).resolve()
    git = ["git", "-C", HERE.parent]
    name = subprocess.check_output([*git, "rev-parse", "--verify", commit], text=True).strip()
    if not (builds / name).exists():
        print(f"building {commit}", flush=True)
        with tempfile.TemporaryDirectory() as source:
            archive = subprocess.check_output([*git, "archive", name])
            subprocess.run(["tar", "-x", "-C", source], input=archive, check=True)
            pip = [sys.executable, "-m", "pip", "install", "-q", "--no-build-isolation"]
            subprocess.run([*pip, "--no-deps", "--target", builds / name, source], check=True)
    return builds / name


def machine():
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = (line.partition(": ")[2] for line in lines if line.startswith("model name"))
    return {
        "cpu": next(names, platform.machine()),
        "cores": CORES,
        "python": platform.python_version(),
        **{package: metadata.version(package) for package in ["numpy", "pyarrow", "polars"]},
    }


def show(result):
    line = f"{result.what:<72}{result.value:>10,.2f} {result.unit:<4}"
    for words, target in [("at least", result.at_least), ("at most", result.at_most)]:
        if target is not None:
            line += f"{words} {target:<7.4g}{'' if result.met else 'MISSED'}"
    print(line.rstrip(), flush=True)


def run(benchmarks, bench, json_path=None):
    """Gives what went wrong: missed targets, and benchmarks that failed or whose values differ."""
    report, faults = {"machine": machine(), "results": []}, []
    print(*(f"{key} {value}" for key, value in report["machine"].items()), sep=", ", flush=True)
    for name, benchmark in benchmarks.items():
        try:
            for result in benchmark(bench):
                show(result)
                record = {"name": name, "met": result.met} | dataclasses.asdict(result)
                report["results"].append(record)
                if not result.met:
                    faults.append(f"MISSED {name}: {result.what} is {result.value:,.2f}")
                if json_path:
                    json_path.write_text(json.dumps(report, indent=1))
        except Exception as error:
            traceback.print_exc()
            faults.append(f"FAILED {name}: {error}")
    return faults


def main():
    standard = offered("BENCHMARKS")
    known = standard | offered("ON_REQUEST")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder for the data")
    parser.add_argument("names", nargs="*", help=f"some of: {', '.join(known)}")
    parser.add_argument("--repeat", type=int, default=3)
    parser.add_argument("--json", type=Path, help="also write every measurement to this file")
    parser.add_argument("--programs", type=Path, default="build/release", help="the C build")
    parser.add_argument(
        "--beside", metavar="COMMIT", help="race the epochs against that commit, not the peers"
    )
    args = parser.parse_intermixed_args()
    if args.beside:
        standard = known = offered("BESIDE")
    if unknown := set(args.names) - known.keys():
        parser.error(f"no benchmark is called {', '.join(sorted(unknown))}")

    data = args.data.resolve()
    other_build = build_of(args.beside, data / "builds") if args.beside else None
    bench = Bench(data, args.repeat, args.programs, other_build)
    if faults := run({name: known[name] for name in args.names or standard}, bench, args.json):
        sys.exit("\n".join(["", *faults]))
    print("\nEvery target is met.")


if __name__ == "__main__":
    main()
