"""Delta Lake tables, against deltalake's own reader."""

import datetime as dt
import decimal
import json
import os
import pickle
import shutil
import sys
import time
from pathlib import Path

import fsspec
import numpy as np
import pyarrow as pa
import pytest
from deltalake import DeltaTable, QueryBuilder, write_deltalake

import rowfeed as rf
import table_formats as formats
from rowfeed._errors import (
    DeniedError,
    InvalidError,
    MissingPackageError,
    NotFoundError,
    UnsupportedError,
)
from rowfeed.cli import main
from rowfeed.flight import Server
from table_formats import delta_add, delta_commit, delta_field, delta_metadata, rows

pytestmark = pytest.mark.filterwarnings("error::rowfeed.RowfeedWarning")


def theirs(folder, version=None):
    query = QueryBuilder().register("t", DeltaTable(folder, version=version))
    return pa.table(query.execute("select * from t").read_all())


def ids(batches):
    return [int(i) for batch in batches for i in batch.id]


@pytest.fixture
def edited(tmp_path):
    """An append, an update, a delete, another append and a compaction."""
    folder = tmp_path / "events"
    for first in (0, 100):
        numbers = np.arange(first, first + 100)
        days = [dt.date(2031, 1, 1 + i % 3) for i in numbers]
        data = pa.table({"id": numbers, "day": days, "x": numbers / 2})
        write_deltalake(folder, data, mode="append", partition_by=["day"])
        if first == 0:
            DeltaTable(folder).update({"x": "-1"}, predicate="id < 10")
            DeltaTable(folder).delete("id % 7 = 0")
    DeltaTable(folder).optimize.compact()
    return folder


@pytest.fixture
def vectored(tmp_path):
    """A folder, and the actions of its three files of 300 rows."""
    folder = tmp_path / "vectored"
    adds = [
        delta_add(
            folder, f"{i}.parquet", pa.table({"id": np.arange(300) + 300 * i}), row_group_size=70
        )
        for i in range(3)
    ]
    metadata = delta_metadata([delta_field("id", "long")])
    delta_commit(folder, formats.delta_protocol("deletionVectors"), metadata, *adds)
    return folder, adds


def test_every_version_has_the_librarys_rows(edited):
    for version in range(5):
        ds = rf.Dataset(DeltaTable(edited), version=version)
        assert (ds.version, rows(ds)) == (version, rows(theirs(edited, version)))
    ds = rf.Dataset(edited)
    assert (ds.version, ds.schema.types) == (4, ["int64", "float64", "string"])
    assert rf.Dataset(DeltaTable(edited, version=1)).version == 1
    with pytest.raises(NotFoundError, match=r"no version 5\. .* versions 0 to 4"):
        rf.Dataset(edited, version=5)
    with pytest.raises(InvalidError, match="version is for a Delta Lake or Iceberg table"):
        rf.Dataset(edited / "day=2031-01-01", version=1)


@pytest.mark.skipif("DELTA_TABLES" not in os.environ, reason="needs delta-rs's test tables")
def test_tables_of_other_writers():
    folders = [log.parent for log in Path(os.environ["DELTA_TABLES"]).glob("*/_delta_log")]
    assert folders
    for folder in folders:
        ours = pa.table(rf.Dataset(DeltaTable(folder))).to_pylist()
        assert sorted(map(repr, ours)) == sorted(map(repr, theirs(folder).to_pylist())), folder
        assert len(rf.Dataset(folder)) == len(ours)


def test_a_time_chooses_the_version(tmp_path):
    before = dt.datetime.now(dt.UTC) - dt.timedelta(seconds=1)
    write_deltalake(tmp_path, pa.table({"id": [1]}))
    time.sleep(0.02)
    between = dt.datetime.now(dt.UTC)
    time.sleep(0.02)
    write_deltalake(tmp_path, pa.table({"id": [2]}), mode="overwrite")
    for version in (between, between.isoformat(), np.datetime64(between.replace(tzinfo=None))):
        assert rows(rf.Dataset(tmp_path, version=version)) == [{"id": 1}]
    assert rf.Dataset(tmp_path, version="2999-01-01").version == 1
    with pytest.raises(NotFoundError, match="no version as old as"):
        rf.Dataset(tmp_path, version=before)


def test_deletion_vectors_hold_for_every_way_of_reading(vectored, tmp_path):
    folder, adds = vectored
    formats.delta_delete(folder, adds[0], [0, 63, 64, *range(70, 140), 299])
    formats.delta_delete(folder, adds[2], range(300))
    expected = sorted(theirs(folder)["id"].to_pylist())
    assert len(expected) == 600 - 74
    ds = rf.Dataset(folder)
    for same in (ds, pickle.loads(pickle.dumps(ds)), ds.cache(tmp_path / "cache")):
        assert (same.column("id").tolist(), same.version) == (expected, 2)
        assert sorted(ids(rf.Loader(same, 32, shuffle=True))) == expected
    for _ in range(2):
        even = rf.Dataset(folder, where="id % 2 = 0", index=tmp_path / "index")
        assert even.column("id").tolist() == [i for i in expected if i % 2 == 0]
    assert len(rf.Dataset(folder, where="id % 2 = 0", index=tmp_path / "index", version=0)) == 450
    assert ds.locate([0]) == [(str(folder / "0.parquet"), 1)]
    assert sum(map(len, ds.split({"a": 0.5, "b": 0.5}).values())) == len(expected)


@pytest.mark.parametrize("mode", ["name", "id"])
def test_columns_that_were_renamed_dropped_added_again_and_widened(tmp_path, mode):
    def stored(id, type):
        return pa.field(f"col-{id}", type, metadata={"PARQUET:field_id": str(id)})

    def schema(*fields):
        return delta_metadata(fields, ["p"], **{"delta.columnMapping.mode": mode})

    def struct(*fields):
        return {"type": "struct", "fields": fields}

    inner = pa.struct([stored(4, pa.int32()), stored(5, pa.string())])
    fields = [stored(1, pa.int32()), stored(2, pa.string()), stored(3, inner)]
    old = pa.table([[1, 2], ["a", "b"], [{"col-4": 7, "col-5": "x"}, None]], pa.schema(fields))
    parts = struct(delta_field("u", "integer", 4), delta_field("v", "string", 5))
    key = delta_field("p", "integer", 6)
    delta_commit(
        tmp_path,
        formats.delta_protocol("columnMapping"),
        schema(
            delta_field("n", "integer", 1),
            delta_field("name", "string", 2),
            delta_field("s", parts, 3),
            key,
        ),
        delta_add(tmp_path, "p=9/a.parquet", old, {"col-6": "5"}),
    )
    parts = struct(delta_field("v", "long", 4), delta_field("u", "string", 8))
    now = [
        delta_field("id", "long", 1),
        delta_field("name", "string", 7),
        delta_field("t", parts, 3),
    ]
    new = pa.table([[2**40], ["c"]], pa.schema([stored(1, pa.int64()), stored(7, pa.string())]))
    delta_commit(
        tmp_path,
        formats.delta_protocol("columnMapping", "typeWidening"),
        schema(*now, key),
        delta_add(tmp_path, "b.parquet", new, {"col-6": None}),
    )
    assert rows(rf.Dataset(tmp_path)) == [
        {"id": 1, "name": None, "t": {"v": 7, "u": None}, "p": 5},
        {"id": 2, "name": None, "t": None, "p": 5},
        {"id": 2**40, "name": "c", "t": None, "p": None},
    ]
    assert rows(rf.Dataset(tmp_path, {"id": "t.v"}, where="t.v = 7")) == [{"id": 7}]
    assert rows(rf.Dataset(tmp_path, version=0), "n") == rows(theirs(tmp_path, 0), "n")


def test_types_are_the_tables(tmp_path):
    when = dt.datetime(2031, 2, 3, 4, 5, 6, 7, dt.UTC)
    keys = {"b": [True], "t": [when], "d": [decimal.Decimal("1.50")], "f": [0.1], "s": ["a/b %ü"]}
    nested = {"l": [[{"a": 1}]], "m": pa.array([[("k", 1)]], pa.map_(pa.string(), pa.int8()))}
    data = pa.table({"id": pa.array([1], pa.int16()), **keys, **nested})
    write_deltalake(tmp_path / "t", data, partition_by=list(keys))
    ds = rf.Dataset(DeltaTable(tmp_path / "t"))
    assert (rows(ds), pa.schema(ds.schema).types) == (rows(data), data.schema.types)
    assert [list(ds.partitions(key)) for key in keys] == list(keys.values())
    with pytest.warns(rf.RowfeedWarning, match="old and deleted rows"):
        plain = rf.Dataset(f"{tmp_path}/t/**")
    assert rows(rf.Dataset(tmp_path / "t")) == rows(plain)


def test_sparks_int96_reaches_the_year_9999(tmp_path):
    data = pa.table({"id": [1], "until": [dt.datetime(9999, 12, 31, tzinfo=dt.UTC)]})
    add = delta_add(
        tmp_path, "a.parquet", data, use_deprecated_int96_timestamps=True, store_schema=False
    )
    fields = [delta_field("id", "long"), delta_field("until", "timestamp")]
    delta_commit(tmp_path, formats.delta_protocol(), delta_metadata(fields), add)
    assert rows(rf.Dataset(tmp_path)) == rows(data)


def test_the_log_prunes(tmp_path):
    start = dt.datetime(2031, 1, 1, microsecond=500, tzinfo=dt.UTC)
    for i in range(4):
        data = {
            "id": [i],
            "p": [i % 2],
            "t": [start + dt.timedelta(days=i)],
            "s": ["x" * 99 + str(i)],
        }
        write_deltalake(tmp_path, pa.table(data), mode="append", partition_by=["p"])
    for where, kept, opened in [
        ("p = 1", [1, 3], 2),
        ("id >= 2 and p = 0", [2], 1),
        ("t > '2031-01-04 00:00:00.0004'", [3], 1),
        (f"s = '{'x' * 99}2'", [2], None),
        ("id > 9", [], 0),
    ]:
        ds = rf.Dataset(tmp_path, ["id"], where=where)
        assert sorted(pickle.loads(pickle.dumps(ds)).column("id")) == kept
        assert sorted(ids(rf.Loader(ds, 2))) == kept if kept else len(ds) == 0
        assert opened in (None, len(ds.files))


def test_appends_keep_the_order_and_the_states_of_plain_files(tmp_path):
    for first in (0, 500):
        data = pa.table({"id": np.arange(first, first + 500), "p": np.arange(500) % 3})
        write_deltalake(tmp_path, data, mode="append", partition_by=["p"])
    for where in (None, "p > 0"):
        with pytest.warns(rf.RowfeedWarning):
            plain = rf.Loader(rf.Dataset(f"{tmp_path}/**", where=where), 10, shuffle=True)
        table = rf.Loader(rf.Dataset(tmp_path, where=where), 10, shuffle=True)
        first = ids([next(iter(plain))])
        state = plain.state_dict()
        order = ids(table)
        released = json.loads(json.dumps(state))
        del released["sources"][0]["rows_hash"]  # Which leaves a state of 0.1, but for its sum.
        with pytest.raises(InvalidError, match="contents give") as refusal:
            table.load_state_dict(released)
        released["checksum"] = str(refusal.value).partition("contents give ")[2][:16]
        for saved in (state, released):
            table.load_state_dict(saved)
            assert first + ids(table) == order


@pytest.mark.parametrize("options", [{"batch_size": 20}, {"global_batch_size": 20, "shards": 2}])
@pytest.mark.parametrize("change", ["vector", "compaction"])
def test_an_epoch_goes_on_over_its_own_version(vectored, tmp_path, change, options):
    folder, adds = vectored
    if change == "compaction":
        folder = tmp_path / "compacted"
        for part in np.split(np.arange(900), 3):
            write_deltalake(folder, pa.table({"id": part}), mode="append")

    def make(**more):
        return rf.Loader(rf.Dataset(folder).where("id != 5"), shuffle=True, **options, **more)

    whole, loader = ids(make()), make()
    seen = ids([next(iter(loader))])
    state = json.loads(json.dumps(loader.state_dict()))
    assert state["table_versions"] == [str(rf.Dataset(folder).version)]
    if change == "vector":
        formats.delta_delete(folder, adds[0], range(100))
    else:
        DeltaTable(folder).delete("id < 100")
        DeltaTable(folder).optimize.compact()
    with pytest.raises(InvalidError, match=r"table's version was \d and is now \d"):
        make().load_state_dict(state)
    resumed = make(on_change="continue")
    resumed.load_state_dict(state)
    seen += ids([next(iter(resumed))])
    again = make(on_change="continue")
    again.load_state_dict(resumed.state_dict())
    assert seen + ids(again) == whole
    assert sorted(ids(again)) == list(range(100, 900))
    if change == "compaction":
        DeltaTable(folder).vacuum(0, dry_run=False, enforce_retention_duration=False)
        with pytest.raises(InvalidError, match="restart"):
            make(on_change="continue").load_state_dict(state)


def test_a_state_sees_that_other_rows_of_a_block_are_deleted(vectored):
    folder, adds = vectored
    add = formats.delta_delete(folder, adds[0], [1])
    state = rf.Loader(rf.Dataset(folder), 10).state_dict()
    formats.delta_delete(folder, add, [2])
    with pytest.raises(InvalidError, match="version was 1 and is now 2"):
        rf.Loader(rf.Dataset(folder), 10).load_state_dict(state)


def test_a_moved_table_and_one_in_a_store(edited, vectored, tmp_path):
    formats.delta_delete(vectored[0], vectored[1][1], [3, 4])
    DeltaTable(edited).create_checkpoint()
    store = fsspec.filesystem("memory")
    for folder in (edited, vectored[0]):
        expected = rows(rf.Dataset(folder)), rows(rf.Dataset(folder, version=0))
        url = f"memory://{tmp_path.name}/{folder.name}"
        store.put(str(folder), url, recursive=True)
        for place in (url, shutil.move(folder, tmp_path / f"{folder.name} moved%20ü")):
            ds = pickle.loads(pickle.dumps(rf.Dataset(place)))
            assert (rows(ds), rows(rf.Dataset(place, version=0))) == expected
    with pytest.warns(rf.RowfeedWarning, match="events is a Delta Lake table"):
        rf.Dataset(f"memory://{tmp_path.name}/events/day=2031-01-01")


def test_a_table_in_a_store_may_be_named_like_a_file(edited, tmp_path):
    url = f"memory://{tmp_path.name}/events.parquet"
    fsspec.filesystem("memory").put(str(edited), url, recursive=True)
    assert rows(rf.Dataset(url)) == rows(rf.Dataset(edited))
    assert rows(rf.Dataset(url, version=0)) == rows(rf.Dataset(edited, version=0))


def test_readers_keep_the_trainers_version(edited):
    with Server(edited.parent, port=0) as server:
        ds = rf.Dataset("events", where="id > 3", version=3, readers=server.address)
        latest = rf.Dataset("events", readers=server.address, schema={"day": "date"})
        assert rows(ds) == rows(rf.Dataset(edited, where="id > 3", version=3))
        assert (ds.version, latest.version) == (3, 4)
        loader = rf.Loader(latest, 10)
        seen, state = ids([next(iter(loader))]), loader.state_dict()
        expected = rows(theirs(edited))
        DeltaTable(edited).delete("id > 50")
        parts = latest.partitions("day")
        assert next(iter(parts)) == dt.date(2031, 1, 1)
        assert sum(map(len, parts.values())) == len(expected)
        now = rf.Dataset("events", readers=server.address, schema={"day": "date"})
        loader = rf.Loader(now, 10, on_change="continue")
        loader.load_state_dict(state)
        assert sorted(seen + ids(loader)) == [row["id"] for row in expected]
        assert sorted(ids(loader)) == [row["id"] for row in expected if row["id"] <= 50]


@pytest.mark.parametrize("way", ["absolute", "climbing", "link", "log", "vector"])
def test_a_log_cannot_lead_readers_out_of_their_root(tmp_path, way):
    root, outside = tmp_path / "root", tmp_path / "outside"
    add = delta_add(outside, "a.parquet", pa.table({"id": [1, 2]}))
    head = formats.delta_protocol("deletionVectors"), delta_metadata([delta_field("id", "long")])
    delta_commit(outside, *head, add)
    (root / "t").mkdir(parents=True)
    if way == "link":
        (root / "t/a.parquet").symlink_to(outside / "a.parquet")
    else:
        shutil.copy(outside / "a.parquet", root / "t")
    paths = {"absolute": (outside / "a.parquet").as_uri(), "climbing": "../../outside/a.parquet"}
    if way == "vector":
        add = formats.delta_delete(outside, add, [0])
        place = {"storageType": "p", "pathOrInlineDv": next(outside.glob("*.bin")).as_uri()}
        add["add"]["deletionVector"] |= place
    if way == "log":
        (root / "t/_delta_log").symlink_to(outside / "_delta_log")
    else:
        delta_commit(root / "t", *head, {"add": add["add"] | {"path": paths.get(way, "a.parquet")}})
    assert len(rf.Dataset(root / "t")) == 2 - (way == "vector")
    with Server(root, port=0) as server, pytest.raises(DeniedError, match="root") as refusal:
        rf.Dataset("t", readers=server.address)
    assert str(tmp_path) not in str(refusal.value)


def test_what_cannot_be_read_is_refused_by_name(tmp_path):
    metadata = delta_metadata([delta_field("id", "long")])
    delta_commit(tmp_path / "a", formats.delta_protocol("timeMachine"), metadata)
    with pytest.raises(UnsupportedError, match="timeMachine"):
        rf.Dataset(tmp_path / "a")
    delta_commit(tmp_path / "b", formats.delta_protocol(), metadata)
    empty = rf.Dataset(tmp_path / "b")
    assert (len(empty), empty.schema.names) == (0, ["id"])
    delta_commit(tmp_path / "b", delta_add(tmp_path / "b", "x.parquet", pa.table({"id": [1]})))
    (tmp_path / "b/x.parquet").unlink()
    with pytest.raises(NotFoundError, match=r"x\.parquet: version 1 of the table has this file"):
        rf.Dataset(tmp_path / "b")


def test_plain_reading_of_a_tables_folder_warns(edited, write, monkeypatch):
    with pytest.warns(rf.RowfeedWarning, match="Delta Lake table.*old and deleted rows"):
        rf.Dataset(sorted(edited.glob("day=*/*.parquet"))[:2])
    hudi = write({"id": [1]}, "hudi/a/x.parquet").parents[1]
    (hudi / ".hoodie").mkdir()
    with pytest.warns(rf.RowfeedWarning, match="Hudi table"):
        rf.Dataset(hudi)
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.warns(rf.RowfeedWarning, match=r"rowfeed\[delta\]"):
        assert len(rf.Dataset(edited)) > 200
    with pytest.raises(MissingPackageError):
        rf.Dataset(edited, version=1)


def test_the_command_line(edited, capsys):
    main(["inspect", str(edited), "--json", "--version", "3", "--schema", "day=date,x=float32"])
    report, live = json.loads(capsys.readouterr().out), len(DeltaTable(edited, 3).file_uris())
    table = report["table"]
    assert (table["kind"], table["version"], table["live_files"]) == ("delta", 3, live)
    assert table["dead_files"] == len(list(edited.glob("day=*/*.parquet"))) - live > 0
    assert [column["type"] for column in report["columns"]] == ["int64", "float32", "date"]
    main(["inspect", str(edited)])
    assert "Delta Lake table at version 4: 3 live files" in capsys.readouterr().out
    for command in ("check", "scan", "head", "plan"):
        assert not main([command, str(edited), "--version", "0", "--prune"])
    assert "3 files, 100 rows" in capsys.readouterr().out
