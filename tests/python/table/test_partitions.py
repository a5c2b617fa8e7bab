"""Pruning by folders, `root`, splits, and cutting a dataset by a key."""

import datetime as dt
import json
import pickle
import random
import shutil

import pyarrow as pa
import pytest

import rowfeed as rf
from rowfeed._errors import ColumnError, DeniedError, InvalidError, NotFoundError
from rowfeed.cli import main
from rowfeed.flight import Server

pytestmark = pytest.mark.filterwarnings("error::rowfeed.RowfeedWarning")


@pytest.fixture
def days(write, tmp_path):
    for day in (1, 2, 10):
        for kind in ("a", "b"):
            first = day * 100 + 10 * (kind == "b")
            write(
                {"id": range(first, first + 4), "x": [0, 1, None, 3]},
                f"logs/day={day}/kind={kind}/f.parquet",
            )
    return tmp_path / "logs"


def random_condition(rng, depth):
    if depth == 0:
        return rng.choice(
            [
                *("day = 2", "(day) + (1) > (2)", "day not in (1, 2)", "day is not null", "x < 2"),
                *("day not between 2 and 5", "kind in ('a')", "kind != 'b'", "x is null"),
                *(
                    "x not in (1)",
                    "x + day > 3",
                    "(day = 1) = (x = 1)",
                    "(kind = 'a')",
                    "-day < -1",
                ),
            ]
        )
    a, b = random_condition(rng, depth - 1), random_condition(rng, rng.randrange(depth))
    return rng.choice([f"not {a}", f"not ({a})", f"({a}) and {b}", f"{a} or ({b})", f"{a} AND {b}"])


def test_pruning_never_changes_the_rows(days):
    rng, pruned = random.Random(0), 0
    for _ in range(300):
        where = random_condition(rng, rng.randrange(4))
        ds = rf.Dataset(days, ["id"], where=where, prune=True)
        assert ds.column("id").tolist() == rf.Dataset(days).where(where).column("id").tolist(), (
            where
        )
        pruned += len(ds.files) < 6
    assert pruned > 75


def test_pruned_files_cost_nothing(days, tmp_path):
    ds = rf.Dataset(days, where="day = 2 and x < 9", prune=True)
    alone = rf.Dataset(days / "day=2", where="day = 2 and x < 9", root=days)
    assert (ds.files, ds.bytes_read, ds.schema) == (alone.files, alone.bytes_read, alone.schema)
    assert pickle.loads(pickle.dumps(ds)).files == ds.files
    nothing = rf.Dataset(days, where="day = 7", prune=True)
    assert (len(nothing), nothing.schema) == (0, ds.schema)
    for read in (ds.bytes_read, 0):
        indexed = rf.Dataset(days, where="day = 2 and x < 9", prune=True, index=tmp_path / "index")
        assert indexed.bytes_read == read


@pytest.mark.parametrize("prune", [False, True])
@pytest.mark.parametrize(
    "harm", [{"id": ["text"], "x": [1]}, {"y": [1]}, {"id": [0.5], "x": [1]}, None]
)
def test_files_that_are_ruled_out_do_no_harm(days, write, harm, prune):
    def make():
        return rf.Loader(
            rf.Dataset(days, where="day <= 2", prune=prune), 4, shuffle=True, format="arrow"
        )

    loader = make()
    first, state = next(iter(loader)), loader.state_dict()
    path = write(harm or {"id": [1]}, "logs/day=3/kind=a/f.parquet")
    if not harm:
        path.write_bytes(b"PAR1 half written")
    loader = make()
    loader.load_state_dict(state)
    assert pa.Table.from_batches([first, *loader]).equals(pa.Table.from_batches(list(make())))
    assert first.schema.field("id").type == pa.int64()
    assert len(pickle.loads(pickle.dumps(rf.Dataset(days, where="day <= 2", prune=prune)))) == 16


def test_a_stored_key_is_pruned_in_its_own_type(write, tmp_path):
    for day in (1, 2):
        write({"t": [dt.datetime(2031, 1, day)]}, f"t=2031-01-0{day}/f.parquet")
    ds = rf.Dataset(tmp_path, where="t >= '2031-01-01T00:00'", prune=True)
    assert len(ds) == 2


def test_a_slow_opening_suggests_pruning(write, tmp_path):
    path = write(pa.table({"x": [1]}).replace_schema_metadata({"k": "x" * 2**20}), "h=0/f.parquet")
    for hour in range(1, 130):
        (tmp_path / f"h={hour}").mkdir()
        (tmp_path / f"h={hour}/f.parquet").hardlink_to(path)
    with pytest.warns(rf.RowfeedWarning, match="129 files .* Pass prune=True"):
        rf.Dataset(tmp_path, where="h = 3")
    assert len(rf.Dataset(tmp_path, where="h = 3", prune=True)) == 1


def test_root_makes_columns_of_the_folders_above_the_paths(days, tmp_path):
    ds = rf.Dataset(days / "day=10/kind=b/f.parquet", root=days)
    assert (ds[0]["day"], ds[0]["kind"]) == (10, "b")
    with pytest.raises(InvalidError, match="is not below root"):
        rf.Dataset(days, root=days / "day=1")
    with Server(tmp_path, port=0) as server:
        options = {"root": "logs", "prune": True, "readers": server.address}
        ds = rf.Dataset("logs/day=2", ["day", "id"], where="kind = 'b'", **options)
        assert (ds.column("day").tolist(), len(ds.files)) == ([2] * 4, 1)
        with pytest.raises(DeniedError):
            rf.Dataset("logs", root="..", readers=server.address)


def test_keys_with_an_underscore_and_keys_that_would_collide(write, tmp_path):
    write({"x": [1]}, "a/_day=1/f.parquet")
    assert pa.table(rf.Dataset(tmp_path / "a")).to_pydict() == {"x": [1], "_day": [1]}
    write({"x": [2]}, "a/f.parquet")
    with pytest.warns(rf.RowfeedWarning, match="_day=1 looks like a partition"):
        assert len(rf.Dataset(tmp_path / "a")) == 1
    for key in ("007", "8"):
        write({"x": [1]}, f"b/k={key}/f.parquet")
    assert rf.Dataset(tmp_path / "b").column("k").tolist() == [7, 8]
    write({"x": [1]}, "b/k=07/f.parquet")
    assert list(rf.Dataset(tmp_path / "b").column("k")) == ["007", "07", "8"]


def test_partitions_ascend_and_chain(days, write):
    write({"id": [9], "x": [0]}, "logs/day=__HIVE_DEFAULT_PARTITION__/kind=a/f.parquet")
    ds = rf.Dataset(days, ["id"], where="id % 100 < 12").where("id != 100")
    parts = pickle.loads(pickle.dumps(ds.partitions("day")))
    assert {day: len(part) for day, part in parts.items()} == {1: 5, 2: 6, 10: 6, None: 1}
    assert list(parts) == [1, 2, 10, None]
    assert parts[2].partitions("kind")["b"].column("id").tolist() == [210, 211]
    seen = [i // 100 for batch in rf.Loader(rf.Chain(parts), 4, shuffle=True) for i in batch.id]
    assert seen == [1] * 5 + [2] * 6 + [10] * 6 + [0]
    with pytest.raises(ColumnError, match='"id" is not a partition key.*"day", "kind"'):
        ds.partitions("id")


def test_a_chain_of_days_goes_on_when_one_is_added(days):
    def make():
        return rf.Loader(
            rf.Chain(rf.Dataset(days, ["id", "day"]).partitions("day")), 4, shuffle=True
        )

    loader = make()
    assert sum(batch.num_rows for batch in loader) == 24
    state = loader.state_dict()
    shutil.copytree(days / "day=1", days / "day=11")
    loader = make()
    loader.load_state_dict(state)
    assert [day for batch in loader for day in batch.day] == [11] * 8


@pytest.mark.parametrize(
    "layout",
    [
        "data/{}-00000-of-00001.parquet",
        "{}/0000.parquet",
        "en/{}/data-00000-of-00001.parquet",
        "my_{}.parquet",
    ],
)
def test_splits(write, tmp_path, layout, capsys):
    for number, split in enumerate(["train", "validation", "test"]):
        write({"id": [number]}, layout.format(split))
    for split, number in {"train": 0, "validation": 1, "val": 1, "test": 2}.items():
        assert rf.Dataset(tmp_path, split=split, limit_files=1).column("id").tolist() == [number]
    with pytest.warns(rf.RowfeedWarning, match='several splits .*"test".*split="train"'):
        assert len(rf.Dataset(tmp_path)) == 3
    with pytest.raises(NotFoundError, match='no split "trian". The files have "test", "train"'):
        rf.Dataset(tmp_path, split="trian")
    main(["inspect", str(tmp_path), "--json"])
    report = json.loads(capsys.readouterr().out)
    assert {"name": "test", "files": 1, "rows": 1} in report["splits"]
    assert any("several splits" in finding["message"] for finding in report["findings"])


def test_splits_of_other_names_and_data_without_any(write, tmp_path):
    for layout in ("a/{}-00000-of-00001.parquet", "b/{}/0.parquet"):
        for number, split in enumerate(["train_sft", "train_gen", "train", "unsupervised"]):
            write({"id": [number]}, layout.format(split))
        for number, split in enumerate(["train_sft", "train_gen", "train", "unsupervised"]):
            assert rf.Dataset(tmp_path / layout[0], split=split).column("id").tolist() == [number]
    plain = write({"id": [1]}, "c/contest.parquet").parent
    assert len(rf.Dataset(plain, split="train")) == 1
    for folder, split in [(plain, "test"), (write({"id": [1]}, "test/0.parquet").parent, "train")]:
        with pytest.raises(NotFoundError):
            rf.Dataset(folder, split=split)
    assert len(rf.Dataset(tmp_path / "test", split="test")) == 1
