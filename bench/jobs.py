"""A job is one shuffled epoch, from Parquet files to NumPy batches that a model can take.

Each is given twice: as rowfeed's expressions, and as the NumPy that an expert would write.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

import rowfeed as rf
from measure import consume
from workloads import DENSE, SPARSE, WIDE

LENGTH, BINS, SHIFT = 200, 2000, 0.5
KEPT = (pc.field("set") == "train") & (pc.field("nce") > 20)


@dataclass(frozen=True)
class Job:
    batch_size: int
    collate: Callable  # From a pyarrow table to a dict of arrays.
    columns: dict | None = None
    where: str | None = None  # If set, it is KEPT.


def jagged(column):
    array = column.combine_chunks()
    offsets = array.offsets.to_numpy()
    return array.flatten().to_numpy(), offsets - offsets[0]


def matrix(table, names):
    batch = table.select(names).combine_chunks().to_batches()[0]
    return batch.to_tensor(null_to_nan=True).to_numpy()


def plain(table):
    return {name: table[name].to_numpy() for name in table.column_names}


def clicks(table):
    dense = np.log1p(np.fmax(matrix(table, DENSE), 0))
    return {"dense": dense, **plain(table.select(["row", "label", *SPARSE]))}


def sessions(table):
    values, offsets = jagged(table["items"])
    lengths = np.diff(offsets)
    mask = np.arange(LENGTH) < lengths[:, None]
    items = np.zeros(mask.shape, np.int64)
    items[mask] = values[np.arange(len(values)) >= np.repeat(offsets[1:] - LENGTH, lengths)]
    return {"row": table["row"].to_numpy(), "items": items, "mask": mask}


def spectra(table):
    (mz, offsets), (intensity, _) = jagged(table["mz"]), jagged(table["intensity"])
    lengths = np.diff(offsets)
    scaled = intensity / np.repeat(np.maximum.reduceat(intensity, offsets[:-1]), lengths)
    cells = np.repeat(np.arange(len(table)) * BINS, lengths) + (mz - SHIFT).astype(np.int64)
    binned = np.zeros((len(table), BINS), np.float32)
    np.add.at(binned.reshape(-1), cells, scaled.astype(np.float32))
    return {"row": table["row"].to_numpy(), "spectrum": binned}


def wide(table):
    return {"row": table["row"].to_numpy(), "x": matrix(table, WIDE)}


def embeddings(table):
    values = table["embedding"].combine_chunks().flatten().to_numpy()
    return {"row": table["row"].to_numpy(), "embedding": values.reshape(len(table), -1)}


JOBS = {
    "clicks": Job(8192, clicks, {
        "dense": f"log1p(fill_null(stack({', '.join(DENSE)}), 0))",
        **{name: name for name in ["row", "label", *SPARSE]},
    }),
    "sessions": Job(256, sessions, {
        "row": "row",
        "items": f"pad(last(items, {LENGTH}), {LENGTH})",
        "mask": f"mask(items, {LENGTH})",
    }),
    "spectra": Job(256, spectra, {
        "row": "row",
        "spectrum": f"bin(mz, intensity / max(intensity), {BINS}, 1, shift={SHIFT})",
    }, where="set = 'train' and nce > 20"),
    "wide": Job(1024, wide, {"row": "row", "x": f"stack({', '.join(WIDE)})"}),
    "embeddings": Job(256, embeddings),
    "plain": Job(256, plain),
}  # fmt: skip


def loader(job, paths, batch_size=None, global_batch=False, **options):
    """rowfeed on a job, with its default settings but for `options`."""
    job = JOBS[job]
    options["global_batch_size" if global_batch else "batch_size"] = batch_size or job.batch_size
    return rf.Loader(rf.Dataset(paths, job.columns, job.where), shuffle=True, **options)


def epoch(job, paths, step_seconds=0, **options):
    opened = functools.cache(lambda: loader(job, paths, **options))
    figures = consume(opened, step_seconds=step_seconds)
    assert figures["rows"] == len(opened().dataset), f"{job}: {figures['rows']} rows came"
    return figures


def check_shuffled(job, batches):
    """Passes batches on, and fails at the end if many rows followed their neighbours."""
    neighbours = rows = 0
    for batch in batches:
        neighbours += np.count_nonzero(np.abs(np.diff(batch["row"])) == 1)
        rows += len(batch["row"])
        yield batch
    assert neighbours < 0.01 * rows, f"{job}: not shuffled"
