"""`ds[i]`, `take` and `find` over files, a cache and memory, with and without a filter."""

import datetime as dt
import multiprocessing
import os
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import rowfeed as rf

ROWS = 5000
TABLE = pa.table(
    {
        "id": np.arange(ROWS),
        "name": [None if i % 11 == 0 else f"name {i}" for i in range(ROWS)],
        "items": [None if i % 13 == 0 else list(range(i % 5)) for i in range(ROWS)],
        "point": [{"x": i / 2, "kept": i % 7 < 3 or 2000 < i < 2600} for i in range(ROWS)],
    }
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("rows")
    for index, (start, stop, group) in enumerate(
        [(0, 7, 3), (7, 7, 1), (7, 4000, 1500), (4000, ROWS, 90)]
    ):
        pq.write_table(
            TABLE[start:stop],
            folder / f"{index}.parquet",
            row_group_size=group,
            data_page_size=512,
            write_batch_size=50,
            use_dictionary=False,
        )
    return folder


@pytest.fixture(params=["files", "cache", "memory"])
def ds(request: pytest.FixtureRequest, folder: Path, tmp_path: Path) -> rf.Dataset:
    if request.param == "memory":
        return rf.Dataset.from_arrow(pa.Table.from_batches(TABLE.to_batches(max_chunksize=999)))
    return rf.Dataset(folder).cache(tmp_path) if request.param == "cache" else rf.Dataset(folder)


@pytest.mark.parametrize("filtered", [False, True])
def test_take_equals_pyarrow(ds: rf.Dataset, filtered: bool) -> None:
    table = TABLE.filter(pc.field("point", "kept")) if filtered else TABLE
    ds = ds.where("point.kept") if filtered else ds
    random, count = np.random.default_rng(1), len(table)
    asked = [random.integers(-count, count, size) for size in (0, 1, 2, 40, 3000)]
    for rows in [*asked, np.arange(count), np.arange(count)[::-3], np.full(5, count - 1)]:
        assert ds.take(rows, format="arrow").to_pylist() == table.take(rows % count).to_pylist()


def test_a_take_large_enough_for_threads(ds: rf.Dataset) -> None:
    rows = np.random.default_rng(2).integers(0, ROWS, 150_000)
    batch = ds.take(rows)
    np.testing.assert_array_equal(batch["id"], rows)
    np.testing.assert_array_equal(batch["point"]["x"], rows / 2)


def test_rows_as_dicts(ds):
    def plain(row):
        return row | {"items": row["items"].tolist()}

    expected = [row | {"items": row["items"] or []} for row in TABLE.to_pylist()]
    assert [plain(row) for row in ds] == expected
    assert [plain(row) for row in ds.__getitems__([13, -1])] == [expected[13], expected[-1]]
    assert ds.select([])[3] == {}


def test_rows_of_nested_lists():
    ds = rf.Dataset.from_arrow(pa.table({"l": [[[1], []], [[2, 3]]], "s": [[{"x": 1}], []]}))
    assert [row["l"].tolist() for row in ds] == [[[1], []], [[2, 3]]]
    assert [row["s"]["x"].tolist() for row in ds] == [[1], []]


@pytest.mark.parametrize("kind", [pa.bool_(), pa.int16(), pa.float32(), pa.int64()], ids=str)
def test_scattered_rows_of_chunks_with_and_without_nulls(kind):
    values = np.random.default_rng(4).integers(0, 3, 900)
    chunks = [pa.array(values), pa.array(values, mask=values == 1), pa.array(values[:5])]
    table = pa.table({"x": pa.chunked_array(chunks).cast(kind)})
    rows = np.r_[np.arange(0, 900, 2).repeat(3), np.random.default_rng(5).integers(0, 1805, 1500)]
    taken = rf.Dataset.from_arrow(table).take(rows, format="arrow")
    assert taken["x"].equals(table["x"].take(rows).combine_chunks())


def test_expressions_apply_to_taken_rows(ds: rf.Dataset) -> None:
    batch = ds.select({"padded": "pad(items, 3, -1)"}).take([4, 1])
    assert batch["padded"].tolist() == [[0, 1, 2], [0, -1, -1]]


@pytest.mark.parametrize("index", [ROWS, -ROWS - 1, 2**63 - 1, -(2**63)])
def test_out_of_range(ds: rf.Dataset, index: int) -> None:
    with pytest.raises(IndexError, match=f"{index}.*{ROWS}"):
        ds.take([0, index])


def test_single_rows_from_many_threads(ds: rf.Dataset) -> None:
    rows = [*range(200), *np.random.default_rng(3).integers(0, ROWS, 200).tolist()]
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(lambda row: ds[row]["id"], rows)) == rows


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_carries_on(ds: rf.Dataset) -> None:
    def check() -> None:
        assert [ds[row]["id"] for row in (101, 4500, 3)] == [101, 4500, 3]

    assert ds[100]["id"] == 100
    child = multiprocessing.get_context("fork").Process(target=check)
    child.start()
    check()
    child.join(60)
    assert child.exitcode == 0


@pytest.mark.skipif(not Path("/proc/self/fd").exists(), reason="needs /proc")
def test_indexing_leaves_no_file_open(folder: Path) -> None:
    ds = rf.Dataset(folder)
    assert ds[10]["id"] == 10
    opened = [os.path.realpath(link) for link in Path("/proc/self/fd").iterdir()]
    assert not [path for path in opened if path.startswith(str(folder))]


def test_find(ds: rf.Dataset) -> None:
    assert ds.find("name", ["name 4999", "name 1", "name 1"]).tolist() == [4999, 1, 1]
    assert ds.find("id", []).tolist() == []
    assert ds.find("id", np.array(7)) == ds.find("name", "name 7") == 7
    assert ds.find("id", {5}).tolist() == ds.find("id", iter([5])).tolist() == [5]
    kept = ds.where("point.kept")
    ids = kept.column("id")[::-1]
    np.testing.assert_array_equal(kept.find("id", ids), np.arange(len(kept))[::-1])
    with pytest.raises(KeyError, match=r'"id" has no value 3\b'):
        kept.find("id", [0, 3])


def test_find_reads_its_column_once(numbered: Any) -> None:
    folder = numbered(30)
    ds = rf.Dataset(folder)
    assert ds.find("id", [4]).tolist() == [4]
    (folder / "000.parquet").unlink()
    assert ds.find("id", [29]).tolist() == [29]


@pytest.mark.parametrize(
    ("column", "present", "absent"),
    [
        (pa.array([0, 1, 1], pa.int8()), [1, 1.0, True], [1.5, 257, float("nan"), None]),
        (pa.array([0, 2**64 - 1, None], pa.uint64()), [np.uint64(2**64 - 1)], [-1]),
        (pa.array([5, 0.1, 2**24], pa.float32()), [0.1], [0.2, 2**24 + 1, 1e300]),
        (pa.array([5, -0.0]), [0.0, 0], [float("nan")]),
        (pa.array([5, float("nan")]), [-float("nan")], [float("inf")]),
        (pa.array([None, "", "a"]), ["", b""], ["\0", "a longer text"]),
        (pa.array([b"abc", b"xyz"], pa.binary(3)), [b"xyz"], [b"xy"]),
        (pa.array([Decimal("2.00"), Decimal("1.10")]), [Decimal("1.1"), 1.1], [1, 1.101]),
        (
            pa.array([None, dt.date(2020, 1, 2)]),
            [dt.date(2020, 1, 2), np.datetime64("2020-01-02T00:00:00"), "2020-01-02"],
            [np.datetime64("2020-01-02T00:00:01"), "soon"],
        ),
    ],
)
def test_find_never_bends_a_value(column: pa.Array, present: list[Any], absent: list[Any]) -> None:
    ds = rf.Dataset.from_arrow(pa.table({"x": column}))
    for value in present:
        assert ds.find("x", [value]).tolist() == [1]
    for value in absent:
        with pytest.raises(KeyError):
            ds.find("x", [value])


def test_find_refusals(folder: Path) -> None:
    ds = rf.Dataset(folder)
    with pytest.raises(rf.Error, match='"name"'):
        ds.find("nmae", ["x"])
    with pytest.raises(rf.Error, match="one value a row"):
        ds.find("items", [1])
    with pytest.raises(rf.Error, match=r"int64.*string"):
        ds.find("id", ["1"])


def test_a_torch_data_loader_takes_rows_in_workers(folder, tmp_path):
    data = pytest.importorskip("torch.utils.data")
    ds = rf.Dataset(folder, {"id": "id", "padded": "pad(items, 4)"}, "id % 9 = 0").cache(tmp_path)
    batches = list(data.DataLoader(ds, 64, shuffle=True, num_workers=2))
    assert sorted(id for batch in batches for id in batch["id"].tolist()) == list(range(0, ROWS, 9))
    assert batches[0]["padded"].shape == (64, 4)


@pytest.mark.parametrize("kind", [pa.duration("ns"), pa.timestamp("ns"), pa.timestamp("ns", "UTC")])
def test_find_keeps_the_nanoseconds_of_pandas(kind):
    column = pa.array([0, 1, 2], kind)
    ds = rf.Dataset.from_arrow(pa.table({"x": column}))
    values = list(column.to_pandas())
    assert ds.find("x", values[::-1]).tolist() == [2, 1, 0]
    assert ds.find("x", values[1]) == ds.find("x", np.array(1)) == 1
    with pytest.raises(KeyError, match="null"):
        ds.find("x", [values[0], pd.NaT])


@pytest.mark.parametrize("index", [True, 1.0, None, slice(0, 1, 0), slice("a"), [[1], [2, 3]]])
def test_what_is_no_index(folder, index):
    with pytest.raises(rf.Error):
        rf.Dataset(folder)[index]


def test_an_error_about_a_value_names_its_file(write, tmp_path):
    write({"n": [1, 2], "m": [1, 2]}, "data/a.parquet")
    write({"n": [3, None], "m": [2**62, 4]}, "data/b.parquet")
    write({"n": [5], "m": [5]}, "data/c.parquet")
    ds = rf.Dataset(tmp_path / "data")
    for source in (ds, ds.cache(tmp_path / "cache")):
        for indices in ([3], [4, 0, -2, 1]):
            with pytest.raises(rf.Error, match=r'b\.parquet: column "n" has nulls'):
                source.take(indices)
    large = ds.select({"big": "m * 4"})
    for action in (large.column, lambda name: large.find(name, 4), lambda _: large.cache(tmp_path)):
        with pytest.raises(rf.Error, match=r'b\.parquet: column "big": integer overflow'):
            action("big")
