"""Writes the samples that the C tests read. tests/c/parquet/test_cursor.c knows their values."""

from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

ROWS = range(600)
TABLE = pa.table(
    {
        "id": list(ROWS),
        "text": [None if i % 7 == 0 else f"v{i // 3}" for i in ROWS],
        "items": pa.array(
            [None if i % 11 == 0 else list(range(i, i + i % 5)) for i in ROWS], pa.list_(pa.int32())
        ),
        "pairs": pa.array(
            [None if i % 13 == 0 else [i % 3, None] for i in ROWS], pa.list_(pa.int8(), 2)
        ),
        "tree": [[{"a": Decimal(i % 4), "b": [True] * (i % 3)}, None][: i % 5] for i in ROWS],
    }
)
DELTAS = {"id": "DELTA_BINARY_PACKED", "text": "DELTA_BYTE_ARRAY"}
SAMPLES: dict[str, dict[str, Any]] = {
    "plain": {"compression": "none", "use_dictionary": False, "column_encoding": DELTAS},
    "snappy": {"compression": "snappy", "dictionary_pagesize_limit": 1000},
    "indexed": {"compression": "zstd", "data_page_version": "2.0", "write_page_index": True},
}
# New values that do not compress, and then scattered repeats.
MEASURED = [i * 0x9E3779B97F4A7C15 % 2**64 for i in [*range(4100), *range(0, 4100, 20)]]
# Two long pages of a few blocks each: a dictionary, and plain values.
LONG = [bytes([i]) * (3000 + i) for i in range(128)]

if __name__ == "__main__":
    measured = pa.table({"x": pa.array(MEASURED, pa.uint64())})
    pq.write_table(measured, Path(__file__).with_name("measured.parquet"), compression="none")
    pages = {"data_page_size": 1, "write_batch_size": 100, "write_statistics": False}
    long = pages | {"write_batch_size": 64, "dictionary_pagesize_limit": 1000}
    for codec in "snappy", "zstd":
        path = Path(__file__).with_name(f"long-{codec}.parquet")
        pq.write_table(pa.table({"x": LONG}), path, compression=codec, **long)
    for name, options in SAMPLES.items():
        path = Path(__file__).with_name(f"{name}.parquet")
        pq.write_table(TABLE, path, **pages | {"data_page_version": "1.0"} | options)
