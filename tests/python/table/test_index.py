"""What opening learned, kept in an index or carried by a pickle."""

import os
import pickle
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rowfeed as rf

Write = Callable[..., Path]


def ids(ds: rf.Dataset) -> list[int]:
    values: list[int] = ds.column("id").tolist()
    return values


def test_an_index_spares_every_read(numbered: Write, tmp_path: Path) -> None:
    folder, index = numbered(30, 0, 45), tmp_path / "new" / "index"
    filters = {"id % 2 = 0": range(0, 75, 2), "id >= 25": range(25, 75), "id < 0": range(0)}
    for where in filters:
        assert len(rf.Dataset(folder, where=where, index=index)) == len(filters[where])
    written = index.stat()
    for where, expected in {**filters, None: range(75)}.items():
        ds = rf.Dataset(folder, ["id"], where, index=index)
        assert ds.bytes_read == 0
        assert ids(ds) == list(expected)
    assert index.stat().st_ino == written.st_ino


def test_an_index_follows_the_files(numbered: Write, tmp_path: Path) -> None:
    folder, index = numbered(4, 4), tmp_path / "index"

    def evens() -> list[int]:
        return ids(rf.Dataset(folder, where="id % 2 = 0", index=index))

    assert evens() == [0, 2, 4, 6]
    changed = folder / "000.parquet"
    before = changed.stat()
    pq.write_table(pa.table({"id": [1, 0, 3, 2]}), changed)
    os.utime(changed, ns=(before.st_atime_ns, before.st_mtime_ns + 1))
    assert evens() == [0, 2, 4, 6]
    pq.write_table(pa.table({"id": [8, 9]}), folder / "002.parquet")
    assert evens() == [0, 2, 4, 6, 8]
    changed.unlink()
    assert evens() == [4, 6, 8]
    assert rf.Dataset(folder, where="id % 2 = 0", index=index).bytes_read == 0


def test_a_saved_filter_covers_its_tables(numbered: Write, tmp_path: Path) -> None:
    folder, index = numbered(10), tmp_path / "index"
    for wanted in ([1, 2], [7]):
        ds = rf.Dataset(folder, where="index_of(id, t) > 0", tables={"t": wanted}, index=index)
        assert ids(ds) == wanted


def test_a_damaged_index_is_rebuilt(numbered: Write, tmp_path: Path) -> None:
    folder, index = numbered(20), tmp_path / "index"
    rf.Dataset(folder, where="id % 3 = 0", index=index)
    good = index.read_bytes()
    cut = [good[:size] for size in (0, 3, 8, 20, len(good) - 1)]
    flipped = [good[:at] + bytes([good[at] ^ 1]) + good[at + 1 :] for at in range(8, len(good), 41)]
    for damaged in cut + flipped:
        index.write_bytes(damaged)
        assert ids(rf.Dataset(folder, where="id % 3 = 0", index=index)) == list(range(0, 20, 3))
        assert index.read_bytes() == good


def test_another_file_is_never_overwritten(numbered: Write) -> None:
    data = numbered(5) / "000.parquet"
    before = data.read_bytes()
    with pytest.raises(rf.Error, match=r"000\.parquet.*not a rowfeed index"):
        rf.Dataset(data.parent, index=data)
    assert data.read_bytes() == before


@pytest.mark.parametrize("name", ["index", "rows.index", "_index"])
def test_an_index_may_lie_among_the_data(numbered: Write, name: str) -> None:
    folder = numbered(5, 5)
    for _ in range(2):
        assert len(rf.Dataset(folder, index=folder / name).files) == 2


def test_a_pickle_opens_the_same_files_without_reading(numbered: Write) -> None:
    folder = numbered(10, 10)
    pickled = pickle.dumps(rf.Dataset(folder, where="id % 4 = 1"))
    pq.write_table(pa.table({"id": [101]}), folder / "later.parquet")
    ds = pickle.loads(pickled)
    assert ds.bytes_read == 0
    assert ids(ds) == [1, 5, 9, 13, 17]


def test_a_pickle_carries_the_results_of_later_filters(numbered, tmp_path):
    folder = numbered(300, 0, 211, row_group_size=130)
    thirds = rf.Dataset(folder, where="id % 3 > 0").where("id % 5 > 0 or id > 400")
    halved = thirds.select({"id": "id % 256"}).where("id % 3 > 0").where("id > 9")
    longer = halved
    for step in range(20):
        longer = longer.where(f"id != {step * 7}")
    for ds in (thirds, halved, halved.cache(tmp_path / "cache").where("id < 99")):
        copy = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(ds))))
        assert copy.bytes_read == 0
        assert ids(copy) == ids(ds)
        rf.Loader(copy, 8).load_state_dict(rf.Loader(ds, 8).state_dict())
    assert ids(pickle.loads(pickle.dumps(longer))) == ids(longer)
    other = pickle.loads(pickle.dumps(thirds)).select({"id": "id + 1"}).where("id % 3 > 0")
    assert ids(other) == [i + 1 for i in ids(thirds) if (i + 1) % 3]


@pytest.mark.parametrize("kind", [list, np.array, pd.Series, pl.Series])
def test_a_pickle_has_a_table_as_it_was_given(numbered, kind):
    table = kind([10, 20])
    ds = rf.Dataset(numbered(2), {"x": "lookup(id, t)"}, tables={"t": table})
    table[0] = 99
    assert (
        ds.column("x").tolist() == pickle.loads(pickle.dumps(ds)).column("x").tolist() == [10, 20]
    )
