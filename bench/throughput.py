"""Whole epochs beside the fastest peer, from opening the files to the last batch."""

import functools
import statistics

import pyarrow as pa
import pyarrow.parquet as pq

import jobs
import peers
import rowfeed as rf
from measure import Result, call, consume, last_line_of, versus
from values import check_values
from workloads import files_in, repeated, write

MAIN_JOBS = ["clicks", "sessions", "spectra", "wide"]
# workload: (job, how many times its files are read, so that rowfeed needs about two seconds)
EPOCHS = {
    "clicks": ("clicks", 2),
    "sessions": ("sessions", 3),
    "spectra": ("spectra", 8),
    "wide": ("wide", 4),
    "clicks-polars": ("clicks", 3),
    "clicks-duckdb": ("clicks", 3),
    "clicks-paged": ("clicks", 4),
    "embeddings": ("embeddings", 6),
    "text": ("plain", 2),
    "blobs": ("plain", 4),
}
# The two ways to give a batch's size, which have different orders.
SIZES = {"": {}, " by global_batch_size": {"global_batch": True}}


def long_epoch(workload, bench):
    """The job of a workload, and the folder to time it on."""
    job, times = EPOCHS[workload]
    return job, repeated(write(workload, bench.data), times)


def check(workload, bench, sizes):
    job, folder = EPOCHS[workload][0], write(workload, bench.data)
    epochs = {peer: peers.opener(peer, job, files_in(folder))() for peer in peers.NAMES}
    epochs |= {f"rowfeed{size}": jobs.loader(job, folder, **SIZES[size]) for size in sizes}
    check_values(workload, {name: jobs.check_shuffled(job, one) for name, one in epochs.items()})


@functools.cache
def race(bench, workload, **options):
    """For each way to give the size: the runs of rowfeed and of the peers."""
    sizes = list(SIZES) if workload in MAIN_JOBS and not options else [""]
    check(workload, bench, sizes)
    case = long_epoch(workload, bench)
    runs = bench.race(
        **{size: call(jobs.epoch, *case, **SIZES[size], **options) for size in sizes},
        **{peer: call(peers.epoch, peer, *case, **options) for peer in peers.NAMES},
    )
    theirs = {peer: runs[peer] for peer in peers.NAMES}
    return {size: {"rowfeed": runs[size]} | theirs for size in sizes}


def main_job(job, bench):
    """The floor is the CPU time to read, decompress, and write the batches' bytes once."""
    _, folder = long_epoch(job, bench)
    output = sum(array.nbytes for batch in jobs.loader(job, folder) for array in batch.values())
    command = [bench.programs / "bench_floor", str(output), *files_in(folder)]
    floor = bench.race(floor=functools.partial(last_line_of, command))
    for size, runs in race(bench, job).items():
        yield versus(f"{job}{size}: epoch", runs, 2.8)
        yield versus(f"{job}{size}: first batch", runs, 1.5, key="first_batch_s")
        ratio = runs["rowfeed"]["cpu_s"] / floor["floor"]["cpu_s"]
        yield Result(f"{job}{size}: CPU time over the floor's", ratio, at_most=2, runs=floor)


def mean(bench):
    for size in SIZES:
        ratios = [versus(job, race(bench, job)[size], None).value for job in MAIN_JOBS]
        what = f"geometric mean of the four jobs{size}"
        yield Result(what, statistics.geometric_mean(ratios), at_least=3.5)


def layout(workload, bench):
    yield versus(f"{workload}: epoch", race(bench, workload)[""], 1.5)


def small_batches(bench):
    yield versus("sessions: batches of 32", race(bench, "sessions", batch_size=32)[""], 1)


def beside(workload, bench):
    """This build's time over that of the one which `--beside` names."""
    case = long_epoch(workload, bench)
    runs = bench.race(
        rowfeed=call(jobs.epoch, *case), other=call(jobs.epoch, *case, build=bench.other_build)
    )
    for key, words, at_most in [("wall_s", "time", 1.05), ("cpu_s", "CPU time", None)]:
        ratio = runs["rowfeed"][key] / runs["other"][key]
        yield Result(
            f"{workload}: {words} over the other build's", ratio, at_most=at_most, runs=runs
        )


def plain_read(reader, folder, columns=None):
    """Decodes files to Arrow in order. The peers read all at once, by file, or by batch."""
    import polars as pl
    import pyarrow.dataset

    def one_thread(path):
        return pq.ParquetFile(path, memory_map=True).read(columns, use_threads=False)

    files = files_in(folder)
    readers = {
        "rowfeed": lambda: rf.Loader(rf.Dataset(folder, columns), 65_536, format="arrow"),
        "pyarrow": lambda: [pq.read_table(folder, columns=columns)],
        "pyarrow by file": lambda: peers.on_all_cores(one_thread, files),
        "pyarrow by batch": lambda: pyarrow.dataset.dataset(files).to_batches(columns=columns),
        "polars": lambda: [pl.read_parquet(files, columns=columns)],
        "polars by file": lambda: (pl.read_parquet(path, columns=columns) for path in files),
    }
    return consume(readers[reader])


def race_reads(bench, workload, times, columns=None):
    folder = repeated(write(workload, bench.data), times)
    first = files_in(folder)[0]
    assert pa.table(rf.Dataset(first, columns)).equals(pq.read_table(first, columns=columns))
    readers = ["rowfeed", "pyarrow by batch", *peers.NAMES]
    readers += [f"{library} by file" for library in peers.NAMES]
    return bench.race(**{reader: call(plain_read, reader, folder, columns) for reader in readers})


def scan(bench):
    for workload in ["clicks", "sessions"]:
        yield versus(f"{workload}: scan to Arrow", race_reads(bench, workload, 2), 1)


def few_columns(bench):
    runs = race_reads(bench, "many-columns", 10, ["row", "f7", "f2500", "f5000", "f9998"])
    yield versus("5 of 10,000 columns", runs, 2)


BENCHMARKS = {
    **{job: functools.partial(main_job, job) for job in MAIN_JOBS},
    "mean": mean,
    **{name: functools.partial(layout, name) for name in EPOCHS if name not in MAIN_JOBS},
    "small-batches": small_batches,
    "scan": scan,
    "few-columns": few_columns,
}
BESIDE = {workload: functools.partial(beside, workload) for workload in EPOCHS}
