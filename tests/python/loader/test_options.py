"""Arguments of Dataset, Mix and Loader, and the errors that bad ones give."""

import datetime as dt
import errno
import os
import pickle
import warnings
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rowfeed as rf


@pytest.fixture
def ds(numbered):
    return rf.Dataset(numbered(40))


def ids(loader):
    return [row for batch in loader for row in batch["id"].tolist()]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("batch_size", value) for value in (0, -1, 2.0, "8", None, True, 2**70)],
        *[("window", value) for value in (0, "big", "0MiB", "-1GiB", "1000", 1.5, None)],
        *[("timeout", value) for value in (0, -1, float("nan"), "1")],
        *[("sample_weights", value) for value in (3, [["a"]], [[1], [1, 2]])],
        ("shuffle", "yes"),
        ("shuffle", np.ones(2)),
        ("seed", -1),
        ("seed", 0.5),
        ("rank", 0),
        ("world_size", 2),
        ("remainder", "wrap"),
        ("min_batch_size", 0),
        ("min_batch_size", 5),
        ("epochs", 0),
        ("epochs", -1),
        ("format", "jax"),
        ("transform", "f"),
        ("workers", -1),
        ("spread", 0),
        ("threads", 0),
    ],
)
def test_a_bad_loader_option_is_named_at_once(ds, name, value):
    with pytest.raises(rf.Error, match=name) as caught:
        rf.Loader(ds, **{"batch_size": 4, name: value})
    assert isinstance(caught.value, ValueError)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("columns", value) for value in (3, [1], {"a": 1})],
        *[("where", value) for value in (3, [], [("id", 1)], [("id", "~", 1)], [[]])],
        ("where", [("id", "=", object())]),
        ("tables", [1]),
        ("limit_files", -1),
        ("missing", "skip"),
        ("storage_options", "key"),
        ("retries", -1),
        ("index", 3),
    ],
)
def test_a_bad_dataset_option_is_named(numbered, name, value):
    with pytest.raises(rf.Error, match=name) as caught:
        rf.Dataset(numbered(4), **{name: value})
    assert isinstance(caught.value, ValueError)


@pytest.mark.parametrize("paths", [None, 3, "", [], [None], "a\0b"])
def test_what_is_no_path_is_refused(paths):
    with pytest.raises(rf.Error):
        rf.Dataset(paths)


def test_numpy_scalars_serve_as_options(ds):
    loader = rf.Loader(ds, np.int64(8), shuffle=np.True_, seed=np.uint64(2**63), window=np.int8(16))
    assert sorted(ids(loader)) == list(range(40))
    assert (loader.batch_size, loader.window_rows) == (8, 16)


def test_window_sizes(write):
    ds = rf.Dataset(write({"id": np.arange(400_000)}))

    def rows(window):
        return rf.Loader(ds, 8, shuffle=True, window=window).window_rows

    assert rows("1MiB") == rows("1024 kib") == rows("1048576B") > rows("0.5MB")


def test_errors_are_also_the_builtins(ds, tmp_path):
    (tmp_path / "cut.parquet").write_bytes(b"PAR1" + bytes(40))
    cases = [
        (lambda: rf.Dataset(tmp_path / "absent"), [FileNotFoundError], "absent"),
        (lambda: rf.Dataset(tmp_path / "cut.parquet"), [ValueError, OSError], "cut.parquet"),
        (lambda: ds.select(["idd"]), [KeyError, ValueError], "idd"),
        (lambda: ds.where("id >"), [ValueError], "id >"),
        (lambda: ds.find("id", [99]), [KeyError], "99"),
        (lambda: ds[40], [IndexError], "40"),
        (lambda: ds[2**64], [IndexError], str(2**64)),
        (lambda: ds.take(np.array([2**64 - 1])), [IndexError], str(2**64 - 1)),
        (lambda: ds.take([0.5]), [TypeError], "integers"),
        (lambda: len(rf.Loader(ds, 4, epochs=None)), [TypeError], "endless"),
    ]
    for call, builtins, word in cases:
        with pytest.raises(rf.Error, match=word) as caught:
            call()
        for error in (caught.value, pickle.loads(pickle.dumps(caught.value))):
            assert all(isinstance(error, builtin) for builtin in builtins)
            assert str(error) == caught.value.args[0]


def test_paths_need_not_be_utf8(write, tmp_path):
    path = os.fsencode(tmp_path) + b"/caf\xe9.parquet"
    with pytest.raises(FileNotFoundError, match=r"caf\\xe9"):
        rf.Dataset(path)
    os.rename(write({"id": [1, 2]}), path)
    ds = pickle.loads(pickle.dumps(rf.Dataset(path)))
    assert ds.files == [os.fsdecode(path)]
    assert ids(rf.Loader(ds, 2)) == [1, 2]


ODD = 'a "b" or'
NOON = dt.datetime(2024, 1, 2, 12)


@pytest.mark.parametrize(
    "filters",
    [
        [("id", ">", 0), ("id", "!=", np.int64(2))],
        [[("id", "<", 1)], [("id", ">=", 2), ("flag", "==", True)]],
        [("id", "in", {1, 3})],
        [("id", "not in", np.array([1, 3]))],
        [(ODD, "=", "it's")],
        [(ODD, "=", "x' or '1' = '1")],
        [(ODD, "in", ["\\", "nul\0"])],
        [("raw", "=", b"\xff")],
        [("x", "<", float("inf")), ("x", ">", -1e-300)],
        [("at", ">", NOON)],
        [("at", "<=", np.datetime64("2024-01-03T12"))],
        [("day", "=", NOON.date())],
        [("span", ">", dt.timedelta(hours=1))],
        [("price", ">=", Decimal("1.10"))],
    ],
)
def test_filters_as_tuples_agree_with_pyarrow(write, filters):
    columns = {
        "id": [0, 1, 2, 3],
        ODD: ["it's", "\\", "nul\0", None],
        "raw": [b"\xff", b"", None, b"a"],
        "flag": [True, False, None, True],
        "x": [0.0, float("inf"), -1.0, None],
        "at": [NOON + dt.timedelta(days=day) for day in range(4)],
        "day": [NOON.date(), None, dt.date.min, NOON.date()],
        "span": [dt.timedelta(hours=hours) for hours in range(4)],
        "price": [Decimal("1.09"), Decimal("1.10"), None, Decimal("2.00")],
    }
    path = write(columns)
    exact = [("at", "<=", NOON + dt.timedelta(days=1))] if filters[0][1:2] == ("<=",) else filters
    expected = pq.read_table(path, filters=exact)["id"].to_pylist()
    assert rf.Dataset(path, ["id"], filters).column("id").tolist() == expected


def test_schema_and_reprs(write):
    table = pa.table({"id": [1], "tags": [["a"]], "at": pa.array([0], pa.timestamp("us", "UTC"))})
    ds = rf.Dataset(write(table))
    assert ds.schema.names == ["id", "tags", "at"]
    assert ds.schema.types == ["int64", "list<string>", "timestamp[us, UTC]"]
    assert pa.schema(ds.schema).field("at") == table.field("at")
    assert ds.schema == rf.Dataset.from_arrow(table).schema != ds.select(["id"]).schema
    assert "1 file: id, tags, at" in repr(ds)
    assert "batch_size=4" in repr(rf.Loader(ds, 4))
    assert "a: 3" in repr(rf.Mix({"a": ds}, {"a": 3}))


def test_rows_and_slices(write):
    ds = rf.Dataset(write({"id": [0, 1, 2], "l": [[1], [], [2, 3]], "s": [{"a": "x"}] * 3}))
    assert (ds[-1]["id"], ds[-1]["l"].tolist(), ds[-1]["s"]) == (2, [2, 3], {"a": "x"})
    assert ds[::-2].id.tolist() == ds[[2, 0]].id.tolist() == [2, 0]
    assert ds[5:].num_rows == 0
    assert [row["id"] for row in ds] == [0, 1, 2]
    assert ds.find("id", 2) == 2


@pytest.mark.parametrize(
    "weights", [{"a": 1}, {"a": 1, "b": 1, "c": 1}, {"a": 1, "b": "1"}, [1, 1]]
)
def test_weights_must_match_the_sources(ds, weights):
    with pytest.raises(rf.Error, match="weight"):
        rf.Mix({"a": ds, "b": ds}, weights)


def test_the_rank_is_found_at_the_first_use_and_then_kept(ds, monkeypatch):
    loader = rf.Loader(ds, 5, shuffle=True)
    expected = rf.Loader(ds, 5, shuffle=True, rank=1, world_size=2)
    expected.set_epoch(3)
    next(iter(expected))
    loader.set_epoch(1)
    loader.load_state_dict(expected.state_dict())
    loader.set_epoch(3)
    assert loader.epoch == 3 and loader.state_dict()
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("RANK", "1")
    assert loader.state_dict() == expected.state_dict()
    assert len(loader) == 4
    monkeypatch.setenv("RANK", "0")
    assert ids(loader) == ids(expected)[5:]


@pytest.mark.parametrize("rank", [None, "2", "one"])
def test_a_launcher_must_give_a_rank_that_fits(ds, monkeypatch, rank):
    monkeypatch.setenv("WORLD_SIZE", "2")
    if rank:
        monkeypatch.setenv("RANK", rank)
    loader = rf.Loader(ds, 5)
    with pytest.raises(rf.Error, match="RANK"):
        next(iter(loader))
    monkeypatch.setenv("RANK", "1")
    assert ids(loader) == list(range(20, 40))


def test_repeats_give_a_warning(numbered):
    loader = rf.Loader(rf.Dataset(numbered(3)), 4, rank=3, world_size=4)
    with pytest.warns(UserWarning, match="repeats 1 row,") as caught:
        (batch,) = loader
    assert caught[0].filename == __file__
    assert batch.valid is not None


def take_steps(loader, steps):
    batches = iter(loader)
    for _ in range(steps):
        next(batches)
    batches.close()


def test_only_abandoning_a_shuffled_epoch_twice_gives_a_warning(ds):
    loader, ordered = rf.Loader(ds, 4, shuffle=True), rf.Loader(ds, 4)
    with warnings.catch_warnings(action="error"):
        for steps in (1, 1, 2, 1, 10, 10, 2):
            take_steps(loader, steps)
            take_steps(ordered, 2)
        loader.load_state_dict(loader.state_dict())
        take_steps(loader, 2)
        loader.set_epoch(7)
        take_steps(loader, 2)
    with pytest.warns(UserWarning, match="Epoch 7 was abandoned twice"):
        take_steps(loader, 2)


def test_stats(ds):
    loader = rf.Loader(ds, 16, epochs=2)
    assert len(loader) == len(list(loader)) == 6
    stats = loader.stats()
    assert (stats["rows"], stats["batches"]) == (80, 6)
    assert stats["bytes_read"] > 0 and stats["stage_seconds"]["decode"] > 0


def test_a_loader_is_an_arrow_stream(ds):
    loader = rf.Loader(ds, 16, format="arrow", rank=1, world_size=2)
    assert pa.table(loader)["id"].to_pylist() == list(range(20, 40))
    assert loader.epoch == 1


def test_an_unknown_option_suggests_the_nearest(numbered, tmp_path):
    folder = numbered(5)
    for make, option, nearest in [
        (lambda **options: rf.Loader(rf.Dataset(folder), 2, **options), "shufle", "shuffle"),
        (lambda **options: rf.Loader(rf.Dataset(folder), 2, **options), "num_workers", "threads"),
        (lambda **options: rf.Dataset(folder, **options), "filters", "where"),
        (lambda **options: rf.Writer(tmp_path / "out", **options), "overwite", "overwrite"),
        (lambda **options: rf.Mix({"a": rf.Dataset(folder)}, **options), "weight", "weights"),
        (lambda **options: rf.Ingest({"train": folder}, **options), "configs", "config"),
    ]:
        with pytest.raises(rf.Error, match=f"'{option}'. Did you mean {nearest}") as raised:
            make(**{option: 1})
        assert isinstance(raised.value, TypeError)


def test_errors_about_paths_have_their_errno(tmp_path):
    with pytest.raises(OSError) as absent:
        rf.Dataset(tmp_path / "absent")
    (tmp_path / "_SUCCESS").touch()
    with pytest.raises(OSError) as present:
        rf.Writer(tmp_path)
    with pytest.raises(OSError) as blocked:
        rf.Writer(tmp_path / "_SUCCESS" / "out")
    with pytest.raises(OSError) as damaged:
        rf.Dataset(tmp_path / "_SUCCESS")
    numbers = [caught.value.errno for caught in (absent, present, blocked, damaged)]
    assert numbers == [errno.ENOENT, errno.EEXIST, errno.ENOTDIR, None]
