"""Shuffling on disk: data of ten times the memory, against DuckDB's ORDER BY random()."""

import shutil
import time
from pathlib import Path

import duckdb
import numpy as np

import rowfeed as rf
from measure import CORES, Result, call, memory_mib, versus
from workloads import write


def rewrite(engine, folder, out, memory):
    shutil.rmtree(out, ignore_errors=True)
    Path(out, "scratch").mkdir(parents=True)
    imports, start, cpu = memory_mib("VmRSS"), time.perf_counter(), time.process_time()
    if engine == "rowfeed":
        rf.Dataset(folder).write(f"{out}/rows", True, memory=memory, scratch=f"{out}/scratch")
    else:
        limits = {"memory_limit": f"{memory}B", "temp_directory": f"{out}/scratch"}
        try:
            with duckdb.connect(config=limits | {"threads": CORES}) as connection:
                connection.execute(
                    f"COPY (FROM '{folder}/*.parquet' ORDER BY random()) TO '{out}/rows' "
                    "(FORMAT parquet, COMPRESSION zstd)"
                )
        except duckdb.OutOfMemoryException:  # It then races with more, so that there is a time.
            return rewrite(engine, folder, out, 2 * memory)
    figures = {
        "wall_s": time.perf_counter() - start,
        "cpu_s": time.process_time() - cpu,
        "limit_mib": memory / 2**20,
        "added_mib": memory_mib("VmHWM") - imports,
    }
    rows = rf.Dataset(f"{out}/rows").column("row")
    shutil.rmtree(out)
    assert np.array_equal(np.sort(rows), np.sort(rf.Dataset(folder).column("row")))
    return figures | {"rows": len(rows), "unevenness": unevenness(rows)}


def unevenness(rows, bins=100):
    """How many standard deviations the chi-square of old against new places is from its mean."""
    old = np.argsort(np.argsort(rows)) * bins // len(rows)
    seen = np.bincount(old * bins + np.arange(len(rows)) * bins // len(rows), minlength=bins**2)
    freedom = (bins - 1) ** 2
    chi_square = ((seen - seen.mean()) ** 2 / seen.mean()).sum()
    return float(abs(chi_square - freedom) / np.sqrt(2 * freedom))


def shuffle_on_disk(bench):
    out = bench.data / "rewritten"
    for name in ["clicks", "text"]:
        folder = write(name, bench.data)
        ds = rf.Dataset(folder)
        memory = len(ds) * ds._handle.row_bytes() // 10
        what = f"{name} shuffled on disk in {memory / 2**20:.0f} MiB"
        engines = ["rowfeed", "duckdb"]
        runs = bench.race(
            **{engine: call(rewrite, engine, folder, out, memory) for engine in engines}
        )
        yield versus(what, runs, 1)
        yield Result(f"{what}, the limit that duckdb needed", runs["duckdb"]["limit_mib"], "MiB")
        yield Result(f"{what}, memory", runs["rowfeed"]["added_mib"], "MiB", at_most=memory / 2**20)
        yield Result(f"{what}, unevenness", runs["rowfeed"]["unevenness"], "sd", at_most=4)


BENCHMARKS = {"rewrite": shuffle_on_disk}
