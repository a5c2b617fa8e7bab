"""Dictionaries of values that hardly repeat, which are read a part at a time."""

import numpy as np
import pyarrow as pa
import pytest

import rowfeed as rf


@pytest.mark.parametrize("compression", ["snappy", "none", "zstd"])
@pytest.mark.parametrize("repeats", [0, 0.0005, 0.01, 0.6])
def test_values_are_right_however_often_they_repeat(write, compression, repeats):
    rng = np.random.default_rng(0)
    columns = {"id": np.arange(70_000)}
    # The dictionaries end on, just after and well after a block of snappy's, or overflow.
    for i, (dtype, distinct) in enumerate(
        [("u4", 16_384), ("u4", 16_385), ("u4", 32_800), ("u8", 30_000), ("u8", 70_000)]
    ):
        values = rng.integers(np.iinfo(dtype).max, size=70_000, dtype=dtype)
        again = np.flatnonzero(rng.random(70_000) < repeats)
        values[again] = values[rng.integers(again + 1)]
        columns[f"c{i}"] = pa.array(values, mask=rng.permutation(70_000) >= distinct)
    table = pa.table(columns)
    path = write(table, compression=compression, dictionary_pagesize_limit=400_000)
    ds = rf.Dataset(path)
    assert pa.table(ds).equals(table)
    shuffled = rf.Loader(ds, 999, shuffle=True, window=9000, spread=3, format="arrow")
    assert pa.Table.from_batches(shuffled).sort_by("id").equals(table)
    rows = rng.integers(70_000, size=50)
    assert pa.table(ds.take(rows, format="arrow")).equals(table.take(rows))


def test_a_short_run_of_rows_reads_little_of_the_dictionary(write):
    values = np.random.default_rng(0).integers(1 << 63, size=100_000)
    path = write({"x": values}, data_page_size=4096)
    loader = rf.Loader(rf.Dataset(path), 1000, rank=60, world_size=100)
    (batch,) = loader
    assert np.array_equal(batch.x, values[60_000:61_000])
    assert loader.stats()["bytes_read"] < values.nbytes / 10
