"""Seeded, synthetic Parquet data. Every workload has a column `row` that numbers its rows."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

DENSE = [f"i{k}" for k in range(13)]
SPARSE = [f"c{k}" for k in range(26)]
WIDE = [f"f{k}" for k in range(512)]
# Of the same orders of magnitude as the 26 categorical features of Criteo's click logs.
CARDINALITIES = [
    1500, 600, 10_000_000, 2_200_000, 300, 24, 12_500, 630, 3, 93_000, 5700, 8_300_000, 3200,
    27, 15_000, 5_400_000, 10, 5600, 2200, 4, 7_000_000, 18, 15, 286_000, 105, 142_000,
]  # fmt: skip


def popular(rng, n, cardinality):
    """Ids below `cardinality` with a long-tailed popularity, scattered over their range."""
    ranks = np.exp(rng.random(n) ** 1.5 * np.log(cardinality + 1)).astype(np.int64) - 1
    return ranks * 2_654_435_761 % cardinality


def offsets_of(rng, n, median, longest):
    lengths = np.clip(rng.lognormal(np.log(median), 0.9, n), 2, longest).astype(np.int32)
    return np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32)


def clicks(rng, n):
    """Click logs: a label, 13 counters with nulls, 26 categorical ids."""
    columns = {"label": (rng.random(n) < 0.25).astype(np.int32)}
    for k, name in enumerate(DENSE):
        counts = np.floor(rng.lognormal(1 + k % 5, 1.5, n)).astype(np.float32)
        columns[name] = pa.array(counts, mask=rng.random(n) < 0.1 * (k % 4))
    for name, cardinality in zip(SPARSE, CARDINALITIES, strict=True):
        columns[name] = popular(rng, n, cardinality)
    return columns


def sessions(rng, n):
    """A user's history of item ids, of varying length."""
    offsets = offsets_of(rng, n, median=50, longest=1000)
    return {"items": pa.ListArray.from_arrays(offsets, 1 + popular(rng, offsets[-1], 1_000_000))}


def spectra(rng, n):
    """Mass spectra: two lists of equal length, and columns to filter by."""
    offsets = offsets_of(rng, n, median=60, longest=800)
    row_of_peak = np.repeat(np.arange(n), np.diff(offsets))
    mz = np.round(rng.uniform(50, 2000, offsets[-1]), 4)
    return {
        "set": pa.array(rng.choice(["train", "valid", "test"], n, p=[0.8, 0.1, 0.1])),
        "nce": rng.integers(15, 50, n).astype(np.float32),
        "mz": pa.ListArray.from_arrays(offsets, mz[np.lexsort((mz, row_of_peak))]),
        "intensity": pa.ListArray.from_arrays(offsets, np.round(rng.lognormal(3, 1.5, len(mz)), 1)),
    }


def features(count):
    """Makes `count` continuous features."""
    return lambda rng, n: {f"f{k}": rng.standard_normal(n, dtype=np.float32) for k in range(count)}


def embeddings(rng, n):
    values = rng.standard_normal(n * 768, dtype=np.float32)
    return {"embedding": pa.FixedSizeListArray.from_arrays(values, 768)}


def text(rng, n):
    """Paragraphs of made-up words, as unevenly frequent as real ones."""
    letters = rng.integers(ord("a"), ord("z") + 1, (50_000, 10), np.uint8)
    words = pa.array([bytes(word[: 2 + k % 9]).decode() for k, word in enumerate(letters)])
    offsets = offsets_of(rng, n, median=80, longest=2000)
    paragraphs = pa.ListArray.from_arrays(offsets, words.take(popular(rng, offsets[-1], 50_000)))
    return {"text": pc.binary_join(paragraphs, " ")}


def blobs(rng, n):
    """Bytes with the sizes of small JPEGs, which compress no further."""
    return {"image": pa.array([rng.bytes(size) for size in rng.integers(10_000, 70_000, n)])}


def repeated_strings(rng, n):
    """Gigabytes once decoded, in a file of a megabyte."""
    strings = [rng.bytes(5000).hex() for _ in range(50)]
    return {"text": pa.DictionaryArray.from_arrays(rng.integers(0, 50, n, np.int32), strings)}


def sorted_by_length(rng, n):
    """Short rows, and then a hundredth that has nearly all of the bytes."""
    long = pa.array([bytes(100_000)] * 100)
    return {"bytes": pa.chunked_array([[bytes(20)] * (n // 100 * 99), *[long] * (n // 10_000)])}


def with_pyarrow(**options):
    return lambda table, path: pq.write_table(table, path, **options)


def with_polars(table, path):
    import polars as pl

    pl.from_arrow(table).write_parquet(path, compression="zstd", row_group_size=50_000)


def with_duckdb(table, path):
    import duckdb

    duckdb.from_arrow(table).write_parquet(str(path), compression="zstd")


# name: (columns, files, rows a file, writer)
WORKLOADS = {
    "clicks": (clicks, 8, 1_000_000, with_pyarrow()),
    "sessions": (sessions, 8, 125_000, with_pyarrow(compression="zstd")),
    "spectra": (spectra, 4, 50_000, with_pyarrow()),
    "wide": (features(len(WIDE)), 8, 50_000, with_pyarrow()),
    "clicks-polars": (clicks, 4, 1_000_000, with_polars),
    "clicks-duckdb": (clicks, 4, 1_000_000, with_duckdb),
    "clicks-paged": (
        clicks, 4, 1_000_000, with_pyarrow(max_rows_per_page=20_000, write_page_index=True),
    ),
    "embeddings": (embeddings, 8, 20_000, with_pyarrow()),
    "text": (text, 8, 80_000, with_pyarrow(compression="zstd")),
    "blobs": (blobs, 8, 2000, with_pyarrow()),
    "many-columns": (features(9999), 8, 1000, with_pyarrow(row_group_size=250)),
    "one-row-group": (features(30), 1, 12_000_000, with_pyarrow(row_group_size=12_000_000)),
    "one-column": (sessions, 1, 1_000_000, with_pyarrow(compression="zstd")),
    "repeated-strings": (repeated_strings, 1, 400_000, with_pyarrow(store_schema=False)),
    "sorted-by-length": (
        sorted_by_length, 1, 1_000_000,
        with_pyarrow(compression="zstd", use_dictionary=False, write_batch_size=8),
    ),
    "small-groups": (features(2000), 25, 2000, with_pyarrow(row_group_size=200)),
}  # fmt: skip


def once(folder, fill):
    """Calls `fill` on a new folder, unless an earlier run did so to the end."""
    if not (folder / "_SUCCESS").exists():
        print(f"writing {folder}", flush=True)
        folder.mkdir(parents=True, exist_ok=True)
        fill(folder)
        (folder / "_SUCCESS").touch()
    return folder


def write(name, data):
    """The folder of a workload."""
    columns, files, rows, writer = WORKLOADS[name]

    def fill(folder):
        for k in range(files):
            table = {"row": np.arange(k * rows, (k + 1) * rows)}
            table |= columns(np.random.default_rng(k), rows)
            writer(pa.table(table), folder / f"part-{k:05}.parquet")

    return once(Path(data) / name, fill)


def repeated(folder, times):
    """A folder that has each of another's files `times` over, so that an epoch lasts seconds.

    They are hard links, which take no disk and no more of the page cache.
    """

    def fill(links):
        for copy in range(times):
            for path in folder.rglob("*.parquet"):
                link = links / path.relative_to(folder).with_name(f"{copy:02}-{path.name}")
                link.parent.mkdir(parents=True, exist_ok=True)
                link.unlink(missing_ok=True)
                link.hardlink_to(path)

    return once(folder.with_name(f"{folder.name}-x{times}"), fill)


def files_in(folder):
    return sorted(Path(folder).glob("*.parquet"))
