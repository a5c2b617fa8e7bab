"""States, and the rules by which a loader's mark moves."""

import io
import itertools
import json
import math
import random
import shutil
import warnings

import numpy as np
import pytest

import rowfeed as rf

pytestmark = pytest.mark.filterwarnings("ignore:The epoch repeats", "ignore:Epoch .* abandoned")


def show(batch):
    valid = None if batch.valid is None else batch.valid.tolist()
    return batch.id.tolist(), valid, batch.seed


def shown(batches, count=None):
    return [show(batch) for batch in itertools.islice(batches, count)]


def valid_ids(batch):
    return (batch.id if batch.valid is None else batch.id[batch.valid]).tolist()


def saved(loader):
    return json.loads(json.dumps(loader.state_dict()))


def resumed(state, *arguments, **options):
    loader = rf.Loader(*arguments, **options)
    loader.load_state_dict(state)
    return loader


def random_dataset(rng, numbered):
    files = [rng.choice([0, rng.randint(1, 90)]) for _ in range(rng.randint(0, 3))]
    return rf.Dataset(numbered(*files, rng.randint(40, 99), row_group_size=rng.randint(3, 50)))


def random_order(rng):
    shuffle = rng.choice([False, True, True, True, "global"])
    window = "1MiB" if shuffle == "global" else rng.choice([rng.randint(1, 70), "1MiB"])
    return {"shuffle": shuffle, "window": window, "spread": rng.randint(1, 9), "threads": 2}


@pytest.fixture
def ds(numbered):
    return rf.Dataset(numbered(60, 40))


@pytest.mark.parametrize("seed", range(30))
def test_resuming_at_any_step_gives_the_same_batches(numbered, seed):
    rng = random.Random(seed)
    ds, world_size, batch_size = random_dataset(rng, numbered), rng.randint(1, 4), rng.randint(3, 9)
    options = random_order(rng) | {
        "rank": rng.randrange(world_size),
        "world_size": world_size,
        "remainder": rng.choice(["keep", "drop", "pad"]),
        "min_batch_size": rng.randint(1, 3),
        "epochs": rng.randint(1, 3),
        "transform": rng.choice([None, lambda batch: batch]),
    }
    if seed % 5 == 0:
        options |= {"sample_weights": "id", "window": "1MiB"}
    elif seed % 5 == 1:
        ds = rf.Mix({"a": ds, "b": ds.where("id < 7")}, weights={"a": 2, "b": 1})
    loader = rf.Loader(ds, batch_size, **options)
    states, batches = [saved(loader)], []
    for batch in loader:
        batches.append(show(batch))
        states.append(saved(loader))
    assert len(batches) == len(loader)
    for step, state in enumerate(states[:-1]):
        again = resumed(state, ds, batch_size, **options)
        assert saved(again) == state
        assert len(again) == len(batches)
        assert shown(again) == batches[step:]
    assert shown(resumed(states[-1], ds, batch_size, **options)) == shown(loader)


@pytest.mark.parametrize("seed", range(60))
def test_chains_of_resumes_in_other_shapes_give_each_row_once(numbered, seed):
    rng = random.Random(seed)
    ds, options = random_dataset(rng, numbered), random_order(rng)
    state, seen, epoch = None, [], 0
    while epoch == 0:
        world_size, batch_size = rng.randint(1, 5), rng.randint(1, 8)
        remainder = rng.choice(["keep", "keep", "pad", "drop"])
        shape = {"world_size": world_size, "remainder": remainder}
        shape["min_batch_size"] = rng.randint(1, batch_size)
        loaders = [rf.Loader(ds, batch_size, rank=r, **shape, **options) for r in range(world_size)]
        for loader in loaders if state else []:
            loader.load_state_dict(state)
        share = (len(ds) - len(seen)) / (world_size * batch_size)
        steps = math.floor(share) if remainder == "drop" else math.ceil(share)
        assert [loader.steps_left for loader in loaders] == [steps] * world_size
        stop = rng.randint(0, 4)
        for loader in loaders:
            batches = list(loader if stop >= steps else itertools.islice(loader, stop))
            assert len(batches) == min(stop, steps)
            seen += [row for batch in batches for row in valid_ids(batch)]
        state, epoch = saved(rng.choice(loaders)), loaders[0].epoch
        assert all(saved(loader) == state for loader in loaders)
    assert len(set(seen)) == len(seen)
    assert len(ds) - len(seen) < (world_size * batch_size if remainder == "drop" else 1)
    whole = rf.Loader(ds, 7, **options)
    whole.set_epoch(1)
    assert shown(resumed(state, ds, 7, **options)) == shown(whole)


def test_a_peek_does_no_harm(ds):
    loader, fresh = rf.Loader(ds, 8, shuffle=True), rf.Loader(ds, 8, shuffle=True)
    next(iter(loader))
    assert shown(loader) == shown(fresh)
    assert loader.epoch == 1


def test_a_peek_at_the_only_batch_does_not_finish_the_epoch(ds):
    loader = rf.Loader(ds, 100, shuffle=True)
    peeked = shown(loader, 1)
    assert loader.epoch == 0
    assert shown(loader) == peeked
    assert loader.epoch == 1


def test_the_last_batch_finishes_the_epoch(ds):
    loader = rf.Loader(ds, 50, shuffle=True)
    first = shown(loader, 2)
    assert (loader.epoch, loader.steps_left) == (1, 2)
    assert shown(loader) != first


def test_a_break_leaves_the_mark_but_counts_in_the_state(ds):
    loader = rf.Loader(ds, 8, shuffle=True)
    start = shown(loader, 5)
    assert loader.steps_left == 8
    rest = shown(resumed(saved(loader), ds, 8, shuffle=True))
    assert shown(loader) == start + rest


def test_an_iteration_starts_at_its_first_next(ds):
    loader, other = rf.Loader(ds, 8, shuffle=True), rf.Loader(ds, 8, shuffle=True)
    batches = iter(loader)
    loader.sampler.set_epoch(4)
    other.set_epoch(4)
    assert shown(batches) == shown(other)


def test_set_epoch_keeps_a_loaded_state_of_that_epoch(ds):
    loader = rf.Loader(ds, 8, shuffle=True)
    loader.set_epoch(2)
    batches = iter(loader)
    shown(batches, 5)
    state, rest = saved(loader), shown(batches)
    before, after = rf.Loader(ds, 8, shuffle=True), resumed(state, ds, 8, shuffle=True)
    before.set_epoch(7)
    before.load_state_dict(state)
    after.set_epoch(2)
    assert shown(before) == shown(after) == rest
    onward = resumed(state, ds, 8, shuffle=True)
    onward.set_epoch(3)
    assert shown(onward) == shown(loader)


def test_an_endless_loader_resumes_in_a_later_epoch(ds):
    loader = rf.Loader(ds, 30, shuffle=True, epochs=None)
    with pytest.raises(TypeError):
        len(loader)
    batches = iter(loader)
    shown(batches, 10)
    assert (loader.epoch, loader.steps_left) == (2, 2)
    again = resumed(saved(loader), ds, 30, shuffle=True, epochs=None)
    assert shown(again, 20) == shown(batches, 20)


def test_abandoning_an_epoch_twice_warns(ds):
    loader = rf.Loader(ds, 8, shuffle=True)
    with warnings.catch_warnings(action="error"):
        shown(loader, 1)
        shown(loader, 1)
        shown(loader, 3)
    with pytest.warns(UserWarning, match="abandoned twice"):
        shown(loader, 3)


def test_batch_seeds_differ(ds):
    seeds = [
        batch.seed
        for seed, rank in itertools.product(range(2), range(2))
        for batch in rf.Loader(ds, 5, seed=seed, rank=rank, world_size=2, epochs=2)
    ]
    assert len(set(seeds)) == len(seeds) == 80


def test_a_state_is_small_and_passes_through_torch(ds):
    import torch

    loader = rf.Loader(ds, 8, shuffle=True, seed=2**64 - 1)
    batches = iter(loader)
    shown(batches, 3)
    assert len(json.dumps(loader.state_dict())) < 1024
    file = io.BytesIO()
    torch.save({"data": loader.state_dict()}, file)
    state = torch.load(io.BytesIO(file.getvalue()), weights_only=True)["data"]
    assert shown(resumed(state, ds, 8, shuffle=True, seed=2**64 - 1)) == shown(batches)


def test_a_loader_adopts_the_window_of_a_state_for_moved_data(numbered, tmp_path):
    folder = numbered(60, 40)
    loader = rf.Loader(rf.Dataset(folder), 8, shuffle=True, window=20, spread=3)
    batches = iter(loader)
    shown(batches, 3)
    state, rest = saved(loader), shown(batches)
    again = resumed(state, rf.Dataset(shutil.copytree(folder, tmp_path / "new")), 8, shuffle=True)
    assert (again.window_rows, again.spread) == (20, 3)
    assert shown(again) == rest


def test_resuming_reads_only_what_is_left(write):
    ids = np.random.default_rng(0).integers(1 << 60, size=200_000)
    path = write({"id": ids}, use_dictionary=False, row_group_size=1000)
    options = {"shuffle": True, "window": 10_000, "spread": 4}
    loader = rf.Loader(rf.Dataset(path), 1000, **options)
    shown(loader, 180)
    again = resumed(saved(loader), rf.Dataset(path), 1000, **options)
    assert len(shown(again)) == 20
    assert again.stats()["bytes_read"] < 0.15 * path.stat().st_size


@pytest.mark.parametrize("threads", [1, 4])
def test_the_rows_before_a_damaged_file_come_and_it_can_be_resumed_there(numbered, threads):
    folder = numbered(*[100] * 8, row_group_size=100)
    whole = {path: path.read_bytes() for path in sorted(folder.iterdir())[5:]}
    for path, data in whole.items():
        path.write_bytes(data[:4] + b"\xff" * 20 + data[24:])
    loader, seen = rf.Loader(rf.Dataset(folder), 30, threads=threads), []
    with pytest.raises(rf.Error, match="005.parquet"):
        seen.extend(row for batch in loader for row in batch.id)
    assert len(seen) == 480
    for path, data in whole.items():
        path.write_bytes(data)
    seen += [row for batch in resumed(saved(loader), rf.Dataset(folder), 30) for row in batch.id]
    assert seen == list(range(800))


def test_a_state_that_does_not_fit_is_refused_with_what_differs(ds, numbered):
    state = saved(rf.Loader(ds, 8, shuffle=True, seed=5))
    cases = [
        (ds, {"seed": 6}, "seed was 5 and is now 6"),
        (ds, {"shuffle": False}, "shuffle was True and is now False"),
        (ds, {"sample_weights": "id"}, "sample_weights differ"),
        (ds.where("id > 3"), {}, "where was None and is now .*id.* > 3"),
        (rf.Dataset(numbered(40, 60, folder="other")), {}, "files differ.*saved: 2 files"),
        (rf.Mix({"a": ds}), {}, 'was one dataset and is now a mix of "a"'),
    ]
    for data, changes, message in cases:
        loader = rf.Loader(data, 8, **{"shuffle": True, "seed": 5} | changes)
        loader.set_epoch(3)
        before = saved(loader)
        with pytest.raises(rf.Error, match=message):
            loader.load_state_dict(state)
        assert saved(loader) == before


def test_a_weights_column_with_other_values_is_refused(ds):
    def weighted(expression):
        return rf.Loader(ds.select({"id": "id", "w": expression}), 8, sample_weights="w")

    state = saved(weighted("id % 5"))
    weighted("2 * (id % 5)").load_state_dict(state)
    with pytest.raises(rf.Error, match="values of the sample_weights column differ.*saved: hash"):
        weighted("id % 7").load_state_dict(state)


def damaged(value):
    """Copies of a JSON value, each with one thing changed or missing."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield {other: value[other] for other in value if other != key}
            yield from (value | {key: changed} for changed in damaged(item))
    elif isinstance(value, list):
        for i, item in enumerate(value):
            yield from ([*value[:i], changed, *value[i + 1 :]] for changed in damaged(item))
    else:
        yield from (other for other in (None, -1, 1 << 70, 0.5, "x", [], {}) if other != value)
        if type(value) is int:
            yield value + 1


def test_a_damaged_state_is_refused(ds):
    first = rf.Loader(ds, 8, shuffle=True)
    shown(first, 3)
    loader = resumed(saved(first), ds, 5, shuffle=True)
    state = saved(loader)
    for broken in [{}, *damaged(state)]:
        with pytest.raises(rf.Error, match="state"):
            loader.load_state_dict(broken)
    assert saved(loader) == state


def test_a_state_from_a_newer_version_says_so(ds):
    loader = rf.Loader(ds, 8)
    with pytest.raises(rf.Error, match="is 99.*Upgrade"):
        loader.load_state_dict(saved(loader) | {"version": 99})
