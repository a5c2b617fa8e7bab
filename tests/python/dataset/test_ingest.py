"""Named datasets: roles, the one fit, splitting, and what is refused."""

import json
import pickle

import numpy as np
import pyarrow as pa
import pytest

import rowfeed as rf


def counting(start, stop):
    return rf.Dataset.from_arrow(pa.table({"id": np.arange(start, stop)}))


@pytest.fixture
def data():
    return {"train": counting(0, 41), "val": counting(100, 110), "test": counting(200, 205)}


@pytest.fixture
def prep():
    return rf.Preprocessor({"x": "min_max(id)"})


def ids(loader):
    return [int(row) for batch in loader for row in batch["id"]]


def by_remainder(ds, world_size):
    return [ds.where(f"id % {world_size} = {rank}") for rank in range(world_size)]


def test_defaults(data, prep):
    ingest = rf.Ingest(data, preprocessor=prep)
    train = [ids(ingest.loader("train", 8, rank=rank, world_size=2)) for rank in range(2)]
    assert sorted(train[0] + train[1]) == list(range(41))
    assert train[0] != sorted(train[0])
    for rank in range(2):
        (batch,) = ingest.loader("val", batch_size=16, rank=rank, world_size=2)
        assert batch["id"].tolist() == list(range(100, 110))
        assert batch["x"].tolist() == [row / 40 for row in range(100, 110)]
    assert repr(ingest) == "<rowfeed.Ingest of train (41 rows), val (10 rows), test (5 rows)>"


def test_the_launcher_s_rank_splits_only_what_is_to_be_split(data, monkeypatch):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    ingest = rf.Ingest(data)
    assert ids(ingest.loader("train", 8, shuffle=False)) == list(range(21, 41))
    assert ids(ingest.loader("test", 8)) == list(range(200, 205))
    custom = rf.Ingest(data, split_fn=by_remainder).loader("train", 8, shuffle=False)
    assert ids(custom) == list(range(1, 41, 2))


def test_roles(data, prep):
    config = {
        "train": rf.Role(required=True, batch_size=4, seed=5),
        "test": rf.Role(preprocess=False, batch_size=2),
        "absent": rf.Role(shuffle=True),
        "*": rf.Role(split=True, batch_size=3),
    }
    ingest = rf.Ingest(data, preprocessor=prep, config=config)
    train = ingest.loader("train", rank=0, world_size=2)
    assert (train.shuffle, train.seed, train.batch_size, train.world_size) == (True, 5, 4, 2)
    assert ids(ingest.loader("val", rank=1, world_size=2)) == list(range(105, 110))
    assert ids(ingest.loader("test", rank=1, world_size=2)) == list(range(200, 205))
    assert ingest.datasets["val"].schema.names == ["id", "x"]
    assert ingest.datasets["test"].schema.names == ["id"]
    overridden = ingest.loader("train", 7, shuffle=False)
    assert (overridden.shuffle, overridden.seed, overridden.batch_size) == (False, 5, 7)
    assert repr(config["test"]) == "Role(preprocess=False, batch_size=2)"


def test_another_dataset_is_fitted_on(data, prep):
    config = {"train": rf.Role(fit=False), "test": rf.Role(fit=True)}
    ingest = rf.Ingest(data, preprocessor=prep, config=config)
    assert ingest.datasets["test"].column("x").tolist() == [0, 0.25, 0.5, 0.75, 1]
    assert ingest.datasets["train"][0]["x"] == -50


def test_one_fit_serves_every_loader_and_pickle(data, prep, monkeypatch):
    fits, fit = [], rf.Preprocessor.fit
    monkeypatch.setattr(rf.Preprocessor, "fit", lambda p, ds: fits.append(ds) or fit(p, ds))
    ingest = rf.Ingest(data, preprocessor=prep, split_fn=by_remainder)
    again = rf.Ingest({"train": data["val"]}, preprocessor=ingest.preprocessor)
    restored = pickle.loads(pickle.dumps(ingest))
    (batch,) = restored.loader("train", 64, rank=1, world_size=2)
    assert np.array_equal(batch["x"], batch["id"] / 40)
    assert again.datasets["train"][0]["x"] == 2.5
    assert fits == [data["train"]]
    assert prep.to_json() == ingest.preprocessor.to_json()


def test_a_fitted_preprocessor_is_used_as_it_is(data, prep):
    prep.fit(data["test"])
    for given in (prep, rf.Preprocessor.from_json(prep.to_json())):
        assert rf.Ingest(data, preprocessor=given).datasets["train"][0]["x"] == -50


def test_one_fold_s_fit_does_not_leak_into_the_next(data, prep):
    folds = [rf.Ingest({"train": ds}, preprocessor=prep) for ds in data.values()]
    for fold in folds:
        x = pickle.loads(pickle.dumps(fold)).datasets["train"].column("x")
        assert (x[0], x[-1]) == (0, 1)


def test_paths_and_mixes(data, prep, numbered):
    mix = rf.Mix({"a": data["val"], "b": data["test"]}, {"a": 1, "b": 1}, rows=8)
    ingest = rf.Ingest({"train": numbered(11), "both": mix}, preprocessor=prep)
    (batch,) = ingest.loader("both", 8)
    assert sorted(batch["id"]) == [100, 101, 102, 103, 200, 201, 202, 203]
    assert np.array_equal(batch["x"], batch["id"] / 10)
    with pytest.raises(rf.Error, match='"train" is a Mix'):
        rf.Ingest({"train": mix}, preprocessor=prep)


@pytest.mark.parametrize("remainder", ["keep", "drop", "pad"])
@pytest.mark.parametrize("mixed", [False, True])
def test_any_rank_s_state_resumes_every_shard(data, remainder, mixed):
    def split(ds, world_size):
        shards = by_remainder(ds, world_size)
        return [rf.Mix({"a": one, "b": data["val"]}) for one in shards] if mixed else shards

    ingest = rf.Ingest(data, split_fn=split)
    options = {"batch_size": 5, "epochs": 2, "remainder": remainder, "world_size": 3}

    def run(rank, state=None):
        loader = ingest.loader("train", rank=rank, **options)
        assert (loader.rank, loader.world_size) == (rank, 3)
        if state:
            loader.load_state_dict(json.loads(state))
            loader = pickle.loads(pickle.dumps(loader))
        return [(b["id"].tolist(), b.seed, json.dumps(loader.state_dict())) for b in loader]

    whole = [run(rank) for rank in range(3)]
    assert len({len(steps) for steps in whole}) == 1
    assert len({steps[0][1] for steps in whole}) == 3
    for step in range(len(whole[0]) - 1):
        for rank in range(3):
            assert run(rank, whole[0][step][2]) == whole[rank][step + 1 :]


def test_shards_resume_only_as_they_were(data):
    ingest = rf.Ingest(data, split_fn=by_remainder)
    options = {"batch_size": 8, "rank": 0, "world_size": 2}
    loader = ingest.loader("train", **options)
    next(iter(loader))
    state = loader.state_dict()
    for changed, message in [
        ({"world_size": 3}, "world_size was 2 and is now 3"),
        ({"seed": 1}, "seed was 0 and is now 1"),
        ({"batch_size": 7}, r"batch_size \(saved: 8; now: 7\)"),
        ({"shuffle": False}, "shuffle was True"),
    ]:
        with pytest.raises(rf.Error, match=message):
            ingest.loader("train", **options | changed).load_state_dict(state)
    swapped = rf.Ingest(data, split_fn=lambda ds, size: by_remainder(ds, size)[::-1])
    with pytest.raises(rf.Error, match="shards' files and filters"):
        swapped.loader("train", **options).load_state_dict(state)
    plain = rf.Ingest(data).loader("train", **options)
    with pytest.raises(rf.Error, match="without split_fn"):
        loader.load_state_dict(plain.state_dict())
    with pytest.raises(rf.Error, match="does not fit"):
        plain.load_state_dict(state)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"holdout": rf.Role(required=True)}, '"holdout" is required.*"train", "val", "test"'),
        ({"val": rf.Role(fit=True)}, '"train" and "val" are each marked'),
        ({"*": rf.Role(fit=True)}, '"train" and "val" and "test"'),
        ({"train": rf.Role(preprocess=False)}, '"train" is to be fitted on.*preprocess=False'),
        ({"train": rf.Role(fit=False)}, "no dataset is to be fitted on"),
        ({"train": {"fit": True}}, "dict from name to Role, but 'train' is dict"),
    ],
)
def test_bad_config(data, prep, config, message):
    with pytest.raises(ValueError, match=message) as caught:
        rf.Ingest(data, preprocessor=prep, config=config)
    assert isinstance(caught.value, rf.Error)


@pytest.mark.parametrize(
    ("split_fn", "message"),
    [
        (lambda ds, size: [ds] * 3, "returned 3 shards, but world_size is 2"),
        (lambda ds, size: [ds, ds.where("id < 9")], r"rank 1 has 2 steps \(9 rows\).*rank 0 has 6"),
        (lambda ds, size: [ds.where("id < 0")] * 2, "no rows|empty"),
        (lambda ds, size: ds, "must return a list of datasets"),
        (lambda ds, size: [[1], [2]], "must return a list of datasets"),
    ],
)
def test_bad_split_fn(data, split_fn, message):
    for rank in range(2):
        with pytest.raises(rf.Error, match=f'"train".*({message})'):
            rf.Ingest(data, split_fn=split_fn).loader("train", 8, rank=rank, world_size=2)


def test_bad_arguments(data, prep):
    ingest = rf.Ingest(data)
    with pytest.raises(KeyError, match="no dataset 'valid'.*\"val\""):
        ingest.loader("valid", 8)
    with pytest.raises(rf.Error, match='"val" has no batch_size'):
        ingest.loader("val")
    with pytest.raises(rf.Error, match="rank must be below"):
        ingest.loader("val", 8, rank=2, world_size=2)
    with pytest.raises(TypeError, match="no option 'shufle'. Did you mean shuffle"):
        rf.Role(shufle=True)
    with pytest.raises(rf.Error, match="fit must be True, False or None"):
        rf.Role(fit="yes")
    with pytest.raises(TypeError, match="'train' is int"):
        rf.Ingest({"train": 1})
    with pytest.raises(TypeError, match="must be a Preprocessor"):
        rf.Ingest(data, preprocessor={"x": "log(id)"})
    with pytest.raises(KeyError, match='Dataset "val".*no column "id"'):
        rf.Ingest(data | {"val": data["val"].select({"n": "id"})}, preprocessor=prep)


def test_a_dataset_may_be_a_list_of_paths(write, tmp_path):
    path = write({"id": [3, 4]})
    assert ids(rf.Ingest({"val": [path]}).loader("val", 8)) == [3, 4]
    with pytest.raises(FileNotFoundError, match=r'Dataset "val": .*absent'):
        rf.Ingest({"train": path, "val": [path, tmp_path / "absent"]})
