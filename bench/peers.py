"""The loaders that an expert writes by hand over pyarrow and polars.

A file is in flight for each core, and each is shuffled whole. They neither shard nor resume.
"""

import functools
from collections import deque
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow.parquet as pq

from jobs import JOBS, KEPT
from measure import CORES, consume
from workloads import files_in

NAMES = ["pyarrow", "polars"]


def pyarrow_reader(job):
    def read_shuffled(path):
        table = pq.ParquetFile(path, memory_map=True).read(use_threads=False)
        table = table.filter(KEPT) if job.where else table
        return table.take(np.random.default_rng(0).permutation(len(table)))

    return read_shuffled


def polars_reader(job):
    import polars as pl

    def read_shuffled(path):
        frame = pl.read_parquet(path)
        if job.where:
            frame = frame.filter(pl.col("set") == "train", pl.col("nce") > 20).drop("set")
        return frame.sample(fraction=1.0, shuffle=True, seed=0).to_arrow()

    return read_shuffled


def on_all_cores(function, files):
    """`function` of each file, in order."""
    with ThreadPoolExecutor(CORES) as pool:
        waiting = deque()
        for path in files:
            waiting.append(pool.submit(function, path))
            if len(waiting) > CORES:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


def batches(read_shuffled, job, files, size):
    def load(path):
        table = read_shuffled(path)
        step = 8 * job.batch_size  # Collating a few large batches at once is the fastest.
        parts = (job.collate(table.slice(k, step)) for k in range(0, len(table), step))
        return [
            {name: array[k : k + size] for name, array in part.items()}
            for part in parts
            for k in range(0, len(part["row"]), size)
        ]

    for loaded in on_all_cores(load, files):
        yield from loaded


def opener(peer, job, files, batch_size=None):
    """Imports the peer, and gives a function that starts its epoch."""
    job = JOBS[job]
    reader = {"pyarrow": pyarrow_reader, "polars": polars_reader}[peer](job)
    return functools.partial(batches, reader, job, files, batch_size or job.batch_size)


def epoch(peer, job, folder, batch_size=None, step_seconds=0):
    return consume(opener(peer, job, files_in(folder), batch_size), step_seconds=step_seconds)
