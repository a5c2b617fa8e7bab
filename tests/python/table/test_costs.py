"""A window given in bytes holds about that many, also where footers mislead."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rowfeed as rf

Write = Callable[..., Path]

WINDOW = 1 << 20


def bytes_a_row(path: Path) -> float:
    return WINDOW / rf.Loader(rf.Dataset(path), 1, shuffle=True, window="1MiB").window_rows


def repeated_strings(rows: int, size: int) -> pa.Table:
    words = pa.array([f"{word:02}".rjust(size, "x") for word in range(50)])
    return pa.table({"s": words.take(np.random.default_rng(0).integers(0, 50, rows))})


def write_without_sizes(rows: pa.Table, path: Path) -> None:
    duckdb.connect().from_arrow(rows).write_parquet(str(path))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"write_statistics": False},
        {"use_dictionary": False},
        {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY", "write_statistics": False},
    ],
    ids=str,
)
def test_long_strings(write: Write, options: dict[str, Any]) -> None:
    assert 1900 < bytes_a_row(write(repeated_strings(5000, 2000), **options)) < 2200


@pytest.mark.parametrize("heavy", [0, 13, 29])
def test_one_file_of_long_strings_among_many(tmp_path: Path, heavy: int) -> None:
    write_without_sizes(repeated_strings(2000, 4), tmp_path / "_light")
    for index in range(30):
        shutil.copy(tmp_path / "_light", tmp_path / f"{index:02}.parquet")
    write_without_sizes(repeated_strings(2000, 3000), tmp_path / f"{heavy:02}.parquet")
    assert 100 < bytes_a_row(tmp_path) < 400


def test_long_strings_at_the_end_of_a_row_group(tmp_path: Path) -> None:
    rows = pa.concat_tables([repeated_strings(5000, 4), repeated_strings(5000, 2000)])
    write_without_sizes(rows, tmp_path / "0.parquet")
    assert 900 < bytes_a_row(tmp_path) < 1500


def test_lists_count_their_items_whatever_the_codec(write: Write) -> None:
    lengths = np.random.default_rng(0).integers(1, 200, 3000)
    items = np.zeros(lengths.sum(), np.int64)
    table = pa.table({"x": pa.LargeListArray.from_arrays(np.r_[0, lengths.cumsum()], items)})
    sizes = {bytes_a_row(write(table, compression=codec)) for codec in ("none", "snappy", "zstd")}
    assert len(sizes) == 1
    assert sizes.pop() == pytest.approx(table.nbytes / len(table), rel=0.15)


def test_heavy_rows_that_could_fill_a_window_count_for_more(write: Write, tmp_path: Path) -> None:
    words = pa.array(["x" * 10_000, "y"])
    for name, word, rows in (("heavy", 0, 20_000), ("light", 1, 2_000_000)):
        coded = pa.DictionaryArray.from_arrays(np.full(rows, word, np.int8), words)
        pq.write_table(pa.table({"s": coded}), tmp_path / f"{name}.parquet", store_schema=False)
    assert 4500 < bytes_a_row(tmp_path) < 11_000


@pytest.mark.parametrize("statistics", [True, False])
def test_gigabytes_behind_a_small_dictionary(write, statistics):
    words = repeated_strings(1000, 10_000)["s"].unique()
    codes = np.random.default_rng(0).integers(0, len(words), 400_000, np.int8)
    coded = {"s": pa.DictionaryArray.from_arrays(codes, words)}
    path = write(coded, store_schema=False, write_statistics=statistics)
    assert bytes_a_row(path) == pytest.approx(10_000, rel=0.05)


@pytest.mark.parametrize(("where", "expected"), [("s is not null", 50_000), ("id % 3 = 0", 1000)])
def test_a_filter_may_keep_only_the_long_rows(write, where, expected):
    ids = np.arange(100_000)
    codes = pa.array(np.zeros(len(ids), np.int8), mask=ids % 50 != 49)
    sparse = pa.DictionaryArray.from_arrays(codes, ["x" * 50_000])
    path = write({"id": ids, "s": sparse}, store_schema=False, row_group_size=30_000)
    loader = rf.Loader(rf.Dataset(path, where=where), 1, shuffle=True, window="64MiB")
    assert 64 * WINDOW / loader.window_rows == pytest.approx(expected, rel=0.05)
