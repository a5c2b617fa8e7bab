"""Datasets, mixes and loaders in another process's hands."""

import copy
import pickle

import numpy as np
import pyarrow as pa
import pytest

import rowfeed as rf


def again(value):
    return pickle.loads(pickle.dumps(value))


def ids(loader):
    return [batch["id"].tolist() for batch in loader]


def test_a_dataset_keeps_its_steps_and_its_files(numbered, write):
    folder = numbered(10, 10)
    table = np.arange(20) * 10
    ds = rf.Dataset(folder, {"id": "id", "v": "lookup(id, t)"}, "id > 2", tables={"t": table})
    ds = ds.where([("v", "<", 150)]).select({"w": "v + id"})
    pickled = pickle.dumps(ds)
    write({"id": [5]}, "numbered/later.parquet")
    table[:] = 0
    for other in (pickle.loads(pickled), again(ds)):
        assert other.files == ds.files
        assert other.column("w").tolist() == [11 * i for i in range(3, 15)]


def test_a_relative_path_survives_another_directory(numbered, monkeypatch):
    monkeypatch.chdir(numbered(5).parent)
    pickled = pickle.dumps(rf.Dataset("numbered").cache("cache"))
    monkeypatch.chdir("/")
    assert pickle.loads(pickled).column("id").tolist() == list(range(5))


def test_arrow_data_pickles_even_from_a_stream():
    table = pa.table({"id": [1, 2, None], "s": ["a", "b", "c"]})
    ds = rf.Dataset.from_arrow(table.to_reader()).where("s > 'a'")
    assert pa.table(again(again(ds))) == table[1:]


def test_a_cache_is_mapped_again_not_copied(numbered, tmp_path):
    ds = rf.Dataset(numbered(20_000, row_group_size=20_000)).cache(tmp_path / "cache")
    built = {path: path.stat().st_mtime_ns for path in (tmp_path / "cache").iterdir()}
    assert len(pickle.dumps(ds)) < 10_000
    assert again(ds)[-1]["id"] == 19_999
    assert {path: path.stat().st_mtime_ns for path in (tmp_path / "cache").iterdir()} == built


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy, again])
@pytest.mark.parametrize("mixed", [False, True])
def test_a_loader_keeps_its_mark_and_moves_on_its_own(numbered, clone, mixed):
    ds = rf.Dataset(numbered(40))
    source = rf.Mix({"a": ds, "b": ds.where("id < 9")}, {"a": 2, "b": 1}) if mixed else ds
    loader = rf.Loader(source, 4, shuffle=True, rank=1, world_size=2)
    loader.set_epoch(2)
    next(iter(loader))
    loader.load_state_dict(loader.state_dict())
    next(iter(loader))  # A peek moves the state, but not the mark.
    other = clone(loader)
    rest = ids(other)
    assert (other.epoch, loader.epoch) == (3, 2)
    assert len(rest) == len(loader) - 1 and rest == ids(loader)


def test_a_rank_travels_only_once_it_is_fixed(numbered, monkeypatch):
    loader = rf.Loader(rf.Dataset(numbered(8)), 4)
    loader.set_epoch(5)
    unfixed = pickle.dumps(loader)
    assert len(loader) == 2
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("RANK", "1")
    assert pickle.loads(unfixed).epoch == 5
    assert ids(pickle.loads(unfixed)) == [[4, 5, 6, 7]]
    assert ids(again(loader)) == [[0, 1, 2, 3], [4, 5, 6, 7]]
