"""With shards, a step holds the same rows on any number of ranks."""

import json
from collections import Counter
from random import Random

import numpy as np
import pyarrow as pa
import pytest

import rowfeed as rf
from jobs_in_turn import as_sets, ids, run, write_files

STEP = 24


def random_shape(random):
    ranks = random.choice([1, 2, 3, 4, 6, 8, 12])
    sizes = [size for size in (1, 2, 3, 4) if STEP % (ranks * size) == 0]
    return ranks, {"batch_size": random.choice([None, *sizes])}


def random_options(random):
    shuffle = random.choice([False, True, True, "global"])
    return {
        "global_batch_size": STEP,
        "shards": random.choice([1, 3, 5, 16, 64]),
        "shuffle": shuffle,
        "seed": random.randrange(100),
        "window": "1MiB" if shuffle == "global" else random.choice([20, 100, "1MiB"]),
        "remainder": random.choice(["keep", "keep", "pad", "drop"]),
        "threads": random.choice([1, 3]),
    }


def random_data(folder, random):
    end = write_files(folder / "a", random, files=4)
    first = rf.Dataset(folder / "a", where=random.choice([None, "id % 5 != 1"]))
    if random.random() < 0.5:
        return first
    write_files(folder / "b", random, end)
    weights = {"z": random.randint(1, 4), "b": random.random() + 0.01}
    return rf.Mix({"z": first, "b": rf.Dataset(folder / "b")}, weights)


@pytest.mark.parametrize("seed", range(40))
def test_steps_are_the_same_through_any_chain_of_resumes(tmp_path, seed):
    random = Random(seed)
    data, options = random_data(tmp_path, random), random_options(random) | {"epochs": 2}
    whole, _ = run(data, 1, **options)
    if isinstance(data, rf.Dataset):
        epoch = ids(whole[: len(whole) // 2])
        kept = len(data) // STEP * STEP if options["remainder"] == "drop" else len(data)
        assert len(set(epoch)) == len(epoch) == kept
        assert set(epoch) <= set(data.column("id"))
    steps, state = [], None
    while len(steps) < len(whole):
        ranks, shape = random_shape(random)
        adopts = {"shards": "auto", "window": "2MiB"} if state else {}
        more, state = run(data, ranks, state, random.randint(1, 15), **options | shape | adopts)
        steps += more
    assert as_sets(steps) == as_sets(whole)


@pytest.mark.parametrize("seed", range(10))
def test_skip_and_rows_at_agree_with_reading(tmp_path, seed):
    random = Random(seed)
    data, options = random_data(tmp_path, random), random_options(random)
    if seed % 2:
        options |= {"global_batch_size": None, "batch_size": 5, "shards": None}
    options |= {"rank": 1, "world_size": 2, "epochs": 2, "remainder": "pad"}
    whole = [batch.id[batch.valid].tolist() for batch in rf.Loader(data, **options)]
    loader = rf.Loader(data, **options)
    sources = data.sources if isinstance(data, rf.Mix) else {"": data}
    for n in range(0, len(whole) // 2, 3):
        rows = loader.rows_at(n) if isinstance(data, rf.Mix) else {"": loader.rows_at(n)}
        found = np.concatenate([ds.column("id")[rows[name]] for name, ds in sources.items()])
        assert sorted(found) == sorted(whole[n])
    assert loader.stats()["bytes_read"] == 0
    at = random.randrange(len(whole) // 2)
    loader.skip(at)
    for batch in loader:
        assert batch.id[batch.valid].tolist() == whole[at]
        loader.skip(jump := random.randrange(4))
        at += 1 + jump
    assert at >= len(whole)


def test_a_state_within_a_step_is_that_steps_start(tmp_path):
    write_files(tmp_path, Random(0), files=3)
    loader = rf.Loader(rf.Dataset(tmp_path), 2, global_batch_size=6, shuffle=True)
    assert (loader.accumulation, loader.shards) == (3, 16)
    states = [loader.state_dict() for _, _ in zip(range(6), loader, strict=False)]
    assert [state["step"] for state in states] == [0, 0, 1, 1, 1, 2]
    assert states[2] == states[3] == states[4]


def test_sizes_that_do_not_divide_are_refused(tmp_path):
    write_files(tmp_path, Random(0))
    with pytest.raises(rf.Error, match=r"global_batch_size is 10.* multiple of batch_size times"):
        rf.Loader(rf.Dataset(tmp_path), 2, global_batch_size=10, rank=0, world_size=2)


def test_a_state_without_shards_finishes_its_epoch_and_then_takes_them_up(tmp_path):
    end = write_files(tmp_path, Random(1), files=5)
    ds, options = rf.Dataset(tmp_path), {"shuffle": True, "window": 64}
    before, state = run(ds, 3, steps=4, batch_size=5, **options)
    more, state = run(ds, 2, state, 3, global_batch_size=8, **options)
    rest, state = run(ds, 4, state, global_batch_size=8, **options)
    assert sorted(ids(before + more + rest)) == [*range(end)]
    fresh, _ = run(ds, 1, prepare=lambda x: x.set_epoch(1), global_batch_size=8, **options)
    assert as_sets(run(ds, 2, state, global_batch_size=8, **options)[0]) == as_sets(fresh)


def test_a_large_mix_has_a_small_state_and_keeps_its_shares(tmp_path):
    write_files(tmp_path, Random(2), files=2)
    ds = rf.Dataset(tmp_path)
    weights = {f"a source with a long name {i}": 1 + i for i in range(500)}
    mix = rf.Mix(dict.fromkeys(weights, ds), weights, rows=10**6)
    loader = rf.Loader(mix, global_batch_size=5010, shuffle=True, window="64MiB")
    counts = Counter()
    for _, batch in zip(range(25), loader, strict=False):
        counts.update(batch.source.tolist())
    assert all(abs(counts[i] - (1 + i)) <= 3 for i in range(500))
    state = loader.state_dict()
    assert len(json.dumps(state)) < 16000
    resumed = rf.Loader(mix, global_batch_size=5010, shuffle=True)
    resumed.load_state_dict(state)
    assert resumed.steps_left == loader.steps_left


def test_many_ranks_without_shards_are_warned_once(tmp_path):
    write_files(tmp_path, Random(3), files=5, text=lambda i: f"{i:0500}")
    loader = rf.Loader(rf.Dataset(tmp_path), 4, shuffle=True, rank=0, world_size=8)
    with pytest.warns(rf.RowfeedWarning, match="about 8 times.*global_batch_size") as caught:
        list(loader), list(loader)
    assert len(caught) == 1


@pytest.mark.parametrize("batching", [None, rf.Groups("id")])
def test_a_dataset_with_few_rows_for_each_shard_is_still_shuffled(batching):
    ds = rf.Dataset.from_arrow(pa.table({"id": range(20)}))
    loader = rf.Loader(ds, global_batch_size=4, shuffle=True, batching=batching)
    epochs = [list(loader) for _ in range(40)]
    firsts = {tuple(sorted(batches[0].id)) for batches in epochs}
    assert len(firsts) > 35
    assert set().union(*firsts) == set(range(20))
