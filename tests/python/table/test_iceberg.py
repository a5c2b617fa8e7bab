"""Iceberg tables, against pyiceberg's own reader."""

import datetime as dt
import json
import pickle
import shutil
from pathlib import Path

import fsspec
import numpy as np
import pyarrow as pa
import pytest
from pyiceberg import transforms, types

import rowfeed as rf
from rowfeed._errors import DeniedError, InvalidError, NotFoundError, UnsupportedError
from rowfeed.flight import Server
from table_formats import iceberg_catalog, iceberg_delete, rows

pytestmark = pytest.mark.filterwarnings("error::rowfeed.RowfeedWarning")


@pytest.fixture
def make(tmp_path):
    catalog = iceberg_catalog(tmp_path)

    def make(*parts):
        table = catalog.create_table("db.t", parts[0].schema)
        for part in parts:
            if len(part):
                table.append(part)
        return table

    return make


def folder_of(table):
    return Path(table.location().removeprefix("file://"))


def numbers(first, stop):
    return pa.table({"id": np.arange(first, stop)})


def data_files(table):
    tasks = table.scan().plan_files()
    return [task.file.file_path for task in sorted(tasks, key=lambda t: t.file.lower_bounds[1])]


def test_every_snapshot_has_the_librarys_rows(make):
    table = make(numbers(0, 50), numbers(50, 100))
    table.delete("id >= 90")
    table.overwrite(numbers(200, 210), "id < 5")
    table.manage_snapshots().create_tag(table.snapshots()[0].snapshot_id, "first").commit()
    for snapshot in table.snapshots():
        ds = rf.Dataset(folder_of(table), version=snapshot.snapshot_id)
        assert ds.version == snapshot.snapshot_id
        assert rows(ds) == rows(table.scan(snapshot_id=ds.version).to_arrow())
    for path in (table, folder_of(table), table.location(), table.metadata_location):
        assert rows(rf.Dataset(path)) == rows(table.scan().to_arrow())
    written = dt.datetime.fromtimestamp(table.snapshots()[0].timestamp_ms / 1000, dt.UTC)
    assert len(rf.Dataset(table, version=written)) == len(rf.Dataset(table, version="first")) == 50
    with pytest.raises(NotFoundError, match="no snapshot 7"):
        rf.Dataset(table, version=7)


def test_an_empty_table_has_its_columns(make):
    ds = rf.Dataset(make(numbers(0, 0)))
    assert (len(ds), ds.schema.names, ds.version) == (0, ["id"], None)


def test_field_ids_follow_renames_drops_widening_and_defaults(make):
    item = pa.struct({"a": pa.int32(), "b": pa.string()})
    old = {
        "n": pa.array([1, 2], pa.int32()),
        "gone": ["x", "y"],
        "items": pa.array([[{"a": 1, "b": "p"}, None], []], pa.list_(item)),
        "pairs": pa.array([[("k", {"a": 3, "b": "q"})], []], pa.map_(pa.string(), item)),
    }
    table = make(pa.table(old))
    with table.update_schema() as change:
        change.rename_column("n", "id").update_column("n", types.LongType()).delete_column("gone")
        change.rename_column("items.element.a", "c").delete_column("pairs.value.a")
    with table.update_schema() as change:
        change.add_column("gone", types.LongType()).add_column(("items", "a"), types.DoubleType())
        change.add_column("since", types.DateType(), default_value=dt.date(2031, 1, 2))
    schema = table.schema().as_arrow()
    table.append(pa.Table.from_pylist([{"id": 2**40, "gone": 4, "items": [{"a": 0.5}]}], schema))
    since = dt.date(2031, 1, 2)
    assert rows(rf.Dataset(table)) == [
        {
            "id": 1,
            "items": [{"c": 1, "b": "p", "a": None}, None],
            "pairs": [("k", {"b": "q"})],
            "gone": None,
            "since": since,
        },
        {"id": 2, "items": [], "pairs": [], "gone": None, "since": since},
        {
            "id": 2**40,
            "items": [{"c": None, "b": None, "a": 0.5}],
            "pairs": [],
            "gone": 4,
            "since": None,
        },
    ]
    ds = rf.Dataset(table, {"id": "id", "c": "items.c"}, where="id = 1")
    assert (rows(ds), len(ds.files)) == ([{"id": 1, "c": [1, None]}], 1)
    assert rf.Dataset(table, version=table.snapshots()[0].snapshot_id).schema.names == list(old)


def test_added_files_are_matched_by_the_name_mapping(make, write):
    table = make(pa.table({"n": [0], "s": [{"a": 1}]}).slice(0, 0))
    table.add_files([str(write({"s": [{"a": 5}], "n": [1]}, "elsewhere/a.parquet"))])
    with table.update_schema() as change:
        change.rename_column("n", "id").rename_column("s.a", "b")
    assert rows(rf.Dataset(table)) == rows(table.scan().to_arrow()) == [{"id": 1, "s": {"b": 5}}]


def test_hidden_partitions_prune_and_can_still_be_named(make):
    times = [dt.datetime(2031, 1, 1 + i % 4, i) for i in range(12)]
    data = pa.table({"id": range(12), "ts": times, "kind": ["a", "b", None] * 4})
    table = make(data.slice(0, 0))
    with table.update_spec() as change:
        change.add_field("ts", transforms.DayTransform(), "ts_day").add_identity("kind")
    table.append(data)
    ds = rf.Dataset(folder_of(table))
    assert rows(ds) == rows(data)
    assert list(ds.partitions("kind")) == ["a", "b", None]
    assert [len(day) for day in ds.partitions("ts_day").values()] == [3] * 4
    for where in ("ts >= '2031-01-04'", "ts_day = '2031-01-04'"):
        ds = rf.Dataset(folder_of(table), ["id"], where=where)
        assert (sorted(ds.column("id")), len(ds.files)) == ([3, 7, 11], 3)


@pytest.mark.parametrize("form", ["positions", "vectors"])
def test_deleted_positions_here_after_a_copy_and_in_a_store(make, tmp_path, form):
    table = make(numbers(0, 100), numbers(100, 200))
    first, second = data_files(table)
    iceberg_delete(table, {first: [0, 64, 99], second: [5]}, form)
    iceberg_delete(table, {second: [5, 6]}, form)
    expected = rows(table.scan().to_arrow())
    assert len(expected) == 195
    assert rows(rf.Dataset(table)) == expected
    copy = shutil.copytree(folder_of(table), tmp_path / "copy")
    url = f"memory://{tmp_path.name}/t"
    fsspec.filesystem("memory").put(str(copy), url, recursive=True)
    assert all(path.startswith(str(copy)) for path in rf.Dataset(copy).files)
    shutil.rmtree(folder_of(table))
    for place in (copy, url):
        assert rows(pickle.loads(pickle.dumps(rf.Dataset(place)))) == expected


def test_equality_deletes_are_refused_by_name(make):
    table = make(numbers(0, 10))
    iceberg_delete(table, {data_files(table)[0]: [1]}, "equality")
    with pytest.raises(UnsupportedError, match=r"equality deletes.*Compact"):
        rf.Dataset(folder_of(table))


def test_a_folder_whose_current_metadata_is_in_doubt_is_refused(make):
    table = make(numbers(0, 10))
    current = Path(table.metadata_location.removeprefix("file://"))
    shutil.copy(current, current.with_name("00001-failed.metadata.json"))
    with pytest.raises(InvalidError, match="only a catalog can tell"):
        rf.Dataset(folder_of(table))
    current.with_name("version-hint.text").write_text(current.name)
    assert len(rf.Dataset(folder_of(table))) == 10
    with pytest.warns(rf.RowfeedWarning, match="Iceberg table.*old and deleted rows"):
        rf.Dataset(folder_of(table) / "data")


def test_an_epoch_goes_on_across_a_delete_a_rewrite_and_a_rename(make):
    table = make(numbers(0, 100), numbers(100, 200))
    loader = rf.Loader(rf.Dataset(table), 10, shuffle=True)
    seen, state = next(iter(loader)).id.tolist(), json.loads(json.dumps(loader.state_dict()))
    iceberg_delete(table, {data_files(table)[0]: range(50)})
    table.overwrite(table.scan().to_arrow())
    table.update_schema().rename_column("id", "key").commit()
    loader = rf.Loader(rf.Dataset(table), 10, shuffle=True, on_change="continue")
    loader.load_state_dict(state)
    assert sorted(seen + [i for batch in loader for i in batch.key]) == list(range(200))
    assert sorted(i for batch in loader for i in batch.key) == list(range(50, 200))


def test_readers_find_a_moved_table_and_stay_in_their_root(make, write, tmp_path):
    table = make(numbers(0, 10))
    shutil.copytree(folder_of(table), tmp_path / "root/good")
    table.add_files([str(write(numbers(10, 12), "outside.parquet"))])
    shutil.copytree(folder_of(table), tmp_path / "root/bad")
    with Server(tmp_path / "root", port=0) as server:
        assert rows(rf.Dataset("good", readers=server.address)) == rows(numbers(0, 10))
        with pytest.raises(DeniedError, match="outside the readers' root"):
            rf.Dataset("bad", readers=server.address)
