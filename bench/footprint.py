"""Peak memory under a consumer that takes time, so that the loader is as far ahead as it may be."""

import functools

import jobs
import peers
from measure import Result, call
from throughput import MAIN_JOBS
from workloads import repeated, write

EPOCH_SECONDS = 6  # What the consumer's steps add up to: several times the loader's own need.
WINDOW, LIMIT_MIB = "64MiB", 300


def step_seconds(job, folder, **options):
    return EPOCH_SECONDS / len(jobs.loader(job, folder, **options))


def beside_polars(job, bench):
    folder = write(job, bench.data)
    slowly = {"step_seconds": step_seconds(job, folder)}
    runs = {
        "rowfeed": call(jobs.epoch, job, folder, **slowly)(),
        "polars": call(peers.epoch, "polars", job, folder, **slowly)(),
    }
    yield Result(f"{job}: peak memory", runs["rowfeed"]["peak_mib"], "MiB", at_most=1024, runs=runs)
    yield Result(f"{job}: peak memory of polars", runs["polars"]["peak_mib"], "MiB")


def small_window(bench):
    """Memory above the imports with a window of 64 MiB, on data that tempts it to grow."""
    spectra = write("spectra", bench.data)
    cases = {
        "spectra": ("spectra", spectra),
        "ten times the spectra": ("spectra", repeated(spectra, 10)),
        "one row group of 1.5 GB": ("plain", write("one-row-group", bench.data)),
        "4 GB of strings in a dictionary": ("plain", write("repeated-strings", bench.data)),
        "one row group, sorted by length": ("plain", write("sorted-by-length", bench.data)),
        "2,000 columns in small row groups": ("plain", write("small-groups", bench.data)),
    }
    for what, case in cases.items():
        options = {"window": WINDOW, "batch_size": 16 if "sorted" in what else None}
        run = call(jobs.epoch, *case, step_seconds=step_seconds(*case, **options), **options)
        yield Result(f"memory: {what}", run()["added_mib"], "MiB", at_most=LIMIT_MIB)


BENCHMARKS = {
    **{f"{job}-memory": functools.partial(beside_polars, job) for job in MAIN_JOBS},
    "memory": small_window,
}
