"""Wrote tests/golden/tables. Other versions of the writers give other bytes, so the files are kept.

Three tables decode to more than a default window, but repeat themselves and so are small on disk.
"""

import sys
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq


def write(table, path, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table, path, compression="zstd", compression_level=9, **options)


def lists(lengths, values):
    return pa.ListArray.from_arrays(np.append(0, np.cumsum(lengths)), values)


def write_large(columns_of, sizes, name_of, row_group_size):
    for index, (first, size) in enumerate(zip(np.cumsum([0, *sizes]), sizes, strict=False)):
        ids = np.arange(first, first + size)
        write(
            pa.table({"id": ids} | columns_of(ids)),
            name_of(index),
            row_group_size=row_group_size,
            use_dictionary=False,
            column_encoding={"id": "DELTA_BINARY_PACKED"},
            write_statistics=["id"],
            write_batch_size=16,
        )


def numbers(ids):
    vectors = pa.FixedSizeListArray.from_arrays(np.zeros(len(ids) * 512), 512)
    return {"vector": vectors, "score": pa.array(ids % 4, pa.float32(), mask=ids % 8 == 0)}


def strings(ids):
    return {"text": ["a" * (24_000 if i % 4 == 0 else 4_000) for i in ids]}


def tokens(ids):
    lengths = 1000 + ids % 4 * 500
    return {"tokens": lists(lengths, np.zeros(lengths.sum(), np.int64))}


def events(ids):
    """Small, with a column of each kind that is estimated in its own way."""
    lengths = ids % 5
    return pa.table(
        {
            "id": ids,
            "clicked": ids % 3 == 0,
            "age": pa.array(ids % 50, pa.int16(), mask=ids % 7 == 0),
            "time": pa.array(ids // 100, pa.timestamp("ms")),
            "url": [f"/{i % 4}" * (1 + i // 500 * 9) for i in ids],
            "items": lists(lengths, np.arange(lengths.sum(), dtype=np.int32) % 10),
            "tags": [[["new", "sale"][: i % 3]] * (i % 2) for i in ids],
            "user": [{"level": i % 4, "name": "n" * (i % 6)} if i % 5 else None for i in ids],
        }
    )


def pages(ids):
    """Pages and dictionaries so large that they, and not its limit, decide the spread."""
    keys = [f"{i:0{400 + i // 1000 * 100}}" for i in ids]
    return pa.table({"id": ids, "key": keys, "keys": [[key, key] for key in keys]})


def irregular(path):
    """Strings whose lengths the footer hides, so that the estimate depends on every sample."""
    rng = np.random.default_rng(0)
    scales = np.repeat(rng.choice([3, 30, 300], 16), 2048)
    words = ["w" * size for size in scales * rng.choice([1, 2, 40], len(scales))]
    path.parent.mkdir()
    duckdb.from_arrow(pa.table({"word": words})).write_parquet(
        str(path), compression="zstd", row_group_size=2048
    )


def main(out):
    for name, options in {
        "dictionaries": {"use_dictionary": ["key", "keys.list.element"]},
        "pages": {"use_dictionary": False, "data_page_size": 300_000},
        "indexed": {"use_dictionary": False, "data_page_size": 300_000, "write_page_index": True},
    }.items():
        options |= {"write_statistics": ["id"], "write_batch_size": 64, "row_group_size": 1000}
        write(pages(np.arange(2000)), out / f"{name}/0.parquet", **options)
    irregular(out / "irregular/0.parquet")
    write_large(numbers, [30_000, 2_000, 38_000], lambda i: out / f"numbers/{i}.parquet", 9_000)
    days = [3_000 + 100 * day for day in range(12)]
    write_large(strings, days, lambda i: out / f"strings/day={i + 1}/0.parquet", 2_000)
    write_large(tokens, [12_000, 8_000], lambda i: out / f"tokens/{i}.parquet", 1_500)
    for index, country in enumerate(["de", "new zealand", "us"]):
        table = events(np.arange(index * 1000, (index + 1) * 1000))
        paths = [out / f"{w}/country={country}/0.parquet" for w in ("pyarrow", "duckdb", "polars")]
        for path in paths:
            write(table, path, row_group_size=250)
        duckdb.from_arrow(table).write_parquet(str(paths[1]), compression="zstd")
        pl.from_arrow(table).write_parquet(paths[2], row_group_size=500)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
