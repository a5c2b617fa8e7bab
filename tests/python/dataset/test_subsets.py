"""Splits, samples, the places of rows, and the format of single rows."""

import decimal
import pickle
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rowfeed as rf
from rowfeed.flight import Server

SHARES = {"train": 0.7, "val": 0.2, "test": 0.1}


@pytest.fixture
def logs(write):
    for day in range(3):
        ids = np.arange(2000) + 2000 * day
        table = {"id": ids, "user": (ids * 7 % 1000).astype("int32")}
        path = write(table, f"logs/{day}.parquet", row_group_size=500)
    return path.parent


def ids(ds, column="id"):
    return pa.table(ds)[column].to_pylist()


@pytest.mark.parametrize("by", [None, "user", "user % 500", "[user, 1]"])
def test_parts_are_disjoint_ordered_and_hold_every_row(logs, by):
    ds = rf.Dataset(logs, where="id % 10 != 3")
    parts = {name: ids(part) for name, part in ds.split(SHARES, by=by).items()}
    assert sorted(row for rows in parts.values() for row in rows) == ids(ds)
    for name, rows in parts.items():
        assert rows == sorted(rows)
        assert len(rows) / len(ds) == pytest.approx(SHARES[name], abs=0.06 if by else 1e-9)
    assert ids(ds.split(SHARES, by=by, seed=1)["val"]) != parts["val"]


@pytest.mark.parametrize("by", [None, "user"])
def test_rows_keep_their_side_as_data_is_added_and_moved(logs, write, tmp_path, by):
    before = ids(rf.Dataset(logs).split(SHARES, by=by)["val"])
    write({"id": np.arange(6000, 7000), "user": np.arange(1000)}, "logs/00.parquet")  # int64
    parts = rf.Dataset(shutil.move(logs, tmp_path / "moved")).split(SHARES, by=by)
    assert [row for row in ids(parts["val"]) if row < 6000] == before
    assert bool(set(ids(parts["val"], "user")) & set(ids(parts["train"], "user"))) == (not by)


@pytest.mark.parametrize(
    ("values", "narrow", "wide"),
    [
        ([*range(100), None], pa.uint8(), pa.int64()),
        ([*range(-50, 50), 2**40, None], pa.int64(), pa.float64()),
        (range(-50, 50), pa.int32(), pa.decimal128(20, 2)),
        ([*np.arange(100) / 4, float("nan")], pa.float32(), pa.float64()),
        (
            [decimal.Decimal(i) / 2 for i in range(-50, 50)],
            pa.decimal128(5, 1),
            pa.decimal256(50, 9),
        ),
        (range(100), pa.timestamp("ms"), pa.timestamp("ns")),
        (["", *map(str, range(100))], pa.string(), pa.large_binary()),
        ([[i, 1] for i in range(100)], pa.list_(pa.int8(), 2), pa.list_(pa.int64())),
    ],
)
def test_a_key_counts_by_value(values, narrow, wide):
    keys = pa.array(values, narrow)
    tables = [pa.table({"id": range(len(keys)), "key": keys.cast(t)}) for t in (narrow, wide)]
    first, second = (ids(rf.Dataset.from_arrow(t).sample(0.5, by="key")) for t in tables)
    assert first == second
    assert 30 < len(first) < 70


def test_held_out_keys_never_change():
    ds = rf.Dataset.from_arrow(pa.table({"id": range(30), "name": list(map(str, range(30)))}))
    assert [ids(ds.split(SHARES, by=by)["val"]) for by in ("id", "name")] == [
        [4, 8, 19, 21, 28],
        [1, 10, 15, 17, 20, 23, 28],
    ]


@pytest.mark.parametrize("by", [None, "user"])
def test_later_subsets_are_independent(logs, tmp_path, by):
    ds = rf.Dataset(logs)
    train = ds.split(SHARES, by=by)["train"]
    again = train.split(SHARES, by=by)["test"]
    assert len(again) / len(train) == pytest.approx(0.1, abs=0.04)
    assert ids(train.cache(tmp_path / "cache").split(SHARES, by=by)["test"]) == ids(again)
    half = ds.sample(0.5, by=by)
    assert len(half.sample(0.5, by=by)) == pytest.approx(1500, rel=0.15)
    assert len(set(ids(half)) & set(ids(train))) == pytest.approx(2100, rel=0.15)
    assert set(ids(ds.sample(0.2, by=by))) < set(ids(half))
    assert (len(ds.sample(0, by=by)), len(ds.sample(1, by=by))) == (0, 6000)


def test_a_pickle_reads_no_key_again_and_a_state_knows_its_part(logs):
    parts = rf.Dataset(logs).split(SHARES, by="user")
    copy = pickle.loads(pickle.dumps(parts["val"]))
    assert ids(copy) == ids(parts["val"])
    assert copy.bytes_read == 0 < parts["val"].bytes_read
    loader = rf.Loader(parts["val"], 100, shuffle=True)
    rf.Loader(copy, 100, shuffle=True).load_state_dict(loader.state_dict())
    with pytest.raises(rf.Error, match=r"split\(from 0.7 to 0.9,.*by=user"):
        rf.Loader(parts["train"], 100, shuffle=True).load_state_dict(loader.state_dict())


def test_readers_give_the_same(logs):
    def derive(ds):
        return ds.split(SHARES, by="user", seed=2**63)["val"].sample(0.5).with_format("python")

    with Server(logs.parent, port=0) as server:
        remote, local = derive(rf.Dataset("logs", readers=server.address)), derive(rf.Dataset(logs))
        assert list(pickle.loads(pickle.dumps(remote))) == list(local)
        assert remote.locate([-1]) == [("logs/2.parquet", local.locate(-1)[1])]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda ds: ds.split({"a": 0.5, "b": 0.4}), "add up to 1, not 0.9"),
        (lambda ds: ds.split([0.9, 0.1]), "needs a dict"),
        (lambda ds: ds.sample(100), "from 0 to 1"),
        (lambda ds: ds.sample(float("nan")), "from 0 to 1"),
        (lambda ds: ds.sample(0.1, by="usr"), "usr"),
        (lambda ds: ds.sample(0.1, by=["user"]), "expression"),
        (lambda ds: ds.locate([6000]), "out of range"),
        (lambda ds: ds.with_format("jax"), "format must be"),
    ],
)
def test_bad_arguments(logs, call, message):
    with pytest.raises(rf.Error, match=message):
        call(rf.Dataset(logs))


def test_locate_sees_through_filters_and_caches(logs, write, tmp_path):
    write(pq.read_table(logs / "0.parquet")[:0], "logs/1-empty.parquet")
    filtered = rf.Dataset(logs, where="id % 3 = 0 and id > 700")
    for ds in (filtered, filtered.cache(tmp_path / "cache").sample(0.5).cache(tmp_path / "cache")):
        expected = [(str(logs / f"{i // 2000}.parquet"), i % 2000) for i in ids(ds)]
        assert ds.locate(range(len(ds))) == expected
        assert (ds.locate(np.int64(-1)), ds.locate([])) == (expected[-1], [])
    assert rf.Dataset.from_arrow(pa.table({"x": [5, 6]})).where("x > 5").locate([0]) == [(None, 1)]


def test_python_rows_are_pyarrows(write):
    table = pa.table({"n": [1, None], "ids": [[1, 2], None], "pair": [{"a": "x"}, {"a": None}]})
    plain, rows = rf.Dataset(write(table)), table.to_pylist()
    ds = plain.with_format("python")
    assert [ds[0], ds[-1]] == list(ds) == ds[:] == ds.__getitems__([0, 1]) == rows
    assert pickle.loads(pickle.dumps(ds.where("n = 1")))[0] == rows[0]
    assert isinstance(plain[0]["ids"], np.ndarray)
    assert isinstance(ds.with_format(None)[0]["ids"], np.ndarray)
