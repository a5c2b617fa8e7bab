"""Tables of many numbers, whose columns are shuffled side by side, a cache line a row."""

import struct

import numpy as np
import pyarrow as pa
import pytest

import rowfeed as rf

ROWS = 20_000


def shuffled_and_sorted(path, **options):
    loader = rf.Loader(rf.Dataset(path), 999, shuffle=True, window=7000, format="arrow", **options)
    return pa.Table.from_batches(loader).sort_by("id")


@pytest.mark.parametrize("narrow", [6, 11, 14, 21, 29])
def test_any_mix_of_widths_keeps_its_values(write, narrow):
    rng = np.random.default_rng(narrow)
    ranges = [("i8", 0, 2**32), ("u8", 0, 2**32)] * narrow
    ranges = ranges[:narrow] + [("i8", -1, 9), ("i8", 0, 2**32 + 1), ("u8", 0, 2**64)] * 3
    ranges += [("i4", -(2**31), 2**31)] * 13
    columns = {"id": np.arange(ROWS)}
    for k in rng.permutation(len(ranges)):
        dtype, low, high = ranges[k]
        values = rng.integers(low, high, ROWS, dtype)
        values[-2:] = low, high - 1
        columns[f"c{k}"] = pa.array(values, mask=rng.random(ROWS) < 0.1 * (k % 3))
    table = pa.table(columns)
    assert shuffled_and_sorted(write(table, row_group_size=6000)).equals(table)


@pytest.mark.parametrize("ranks", [1, 3])
def test_statistics_that_promise_small_values_change_none(write, ranks):
    rng = np.random.default_rng(0)
    least, most = -(2**62) - 12345, 2**62 + 12345
    columns = {f"c{k}": rng.integers(0, 1000, ROWS) for k in range(14)}
    columns["c3"][rng.integers(ROWS, size=50)] = rng.integers(least, most, 50)
    columns["c13"] = rng.integers(least, most, ROWS)
    columns["c3"][:2] = columns["c13"][:2] = least, most
    table = pa.table({"id": np.arange(ROWS), **columns})
    path = write(table)
    data = path.read_bytes()
    start = len(data) - 8 - int.from_bytes(data[-8:-4], "little")
    footer = data[start:].replace(struct.pack("<q", least), bytes(8))
    footer = footer.replace(struct.pack("<q", most), struct.pack("<q", 999))
    assert footer != data[start:]
    path.write_bytes(data[:start] + footer)
    parts = [shuffled_and_sorted(path, rank=rank, world_size=ranks) for rank in range(ranks)]
    assert pa.concat_tables(parts).sort_by("id").equals(table)
