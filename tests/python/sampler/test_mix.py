"""Mixes: each source's share, its own epochs, and resuming in other shapes."""

import itertools
import random

import numpy as np
import pyarrow as pa
import pytest

import rowfeed as rf

pytestmark = pytest.mark.filterwarnings("ignore:The epoch repeats", "ignore:Epoch .* abandoned")


@pytest.fixture
def sources(write):
    def sources(*sizes):
        return {
            f"s{i}": rf.Dataset(
                write(
                    {"source": np.full(size, i), "id": np.arange(size)},
                    f"{i}.parquet",
                    row_group_size=max(16, size // 5),
                )
            )
            for i, size in enumerate(sizes)
        }

    return sources


def rows_of(batches):
    """The source and id of each valid row."""
    rows = [np.empty((0, 2), int)]
    for batch in batches:
        pairs = np.stack([batch.source, batch.id], axis=1)
        rows.append(pairs if batch.valid is None else pairs[batch.valid])
    return np.concatenate(rows)


@pytest.mark.parametrize("seed", range(10))
def test_each_source_stays_within_a_row_of_its_share(sources, seed):
    rng = random.Random(seed)
    parts = sources(*(rng.randint(1, 300) for _ in range(rng.randint(1, 6))))
    weights = {name: rng.choice([0, 1, 7, rng.random()]) for name in parts} | {"s0": 0.3}
    shares = np.array(list(weights.values())) / sum(weights.values())
    world_size, batch_size = rng.randint(1, 4), rng.randint(1, 20)
    mix = rf.Mix(parts, weights, rows=500)
    total = 0
    for rank in range(world_size):
        batches = list(rf.Loader(mix, batch_size, shuffle=True, rank=rank, world_size=world_size))
        assert len(batches) == -(-500 // (world_size * batch_size))
        counts = np.zeros(len(parts))
        for batch in batches:
            counts += np.bincount(rows_of([batch])[:, 0], minlength=len(parts))
            assert np.all(np.abs(counts - shares * counts.sum()) < 1 + 1e-6)
        total += counts.sum()
    assert total == 500


@pytest.mark.parametrize("sizes", [(50, 333), (20_000, 17_000)])
def test_a_source_is_used_up_before_it_repeats(sources, sizes):
    mix = rf.Mix(sources(*sizes), {"s0": 3, "s1": 1})
    loader = rf.Loader(mix, sizes[0] // 7, shuffle=True, window=sizes[0] // 2, epochs=6)
    rows = rows_of(loader)
    assert len(rows) == 6 * sum(sizes)
    for source, size in enumerate(sizes):
        ids = rows[rows[:, 0] == source, 1]
        cycles = ids[: len(ids) // size * size].reshape(-1, size)
        assert np.all(np.sort(cycles) == np.arange(size))
        assert len({tuple(cycle) for cycle in cycles}) == len(cycles) > 0


@pytest.mark.parametrize("seed", range(15))
def test_no_row_gets_ahead_over_resumes_in_other_shapes(sources, seed):
    rng = random.Random(seed)
    sizes = [rng.randint(30, 200) for _ in range(3)]
    mix = rf.Mix(sources(*sizes), {"s0": 5, "s1": 2, "s2": 1}, rows=240)
    state, counts = None, [np.zeros(size, int) for size in sizes]
    for _ in range(12):
        world_size, batch_size, steps = (
            rng.choice([1, 2, 3, 4]),
            rng.randint(1, 9),
            rng.randint(1, 9),
        )
        states = []
        for rank in range(world_size):
            loader = rf.Loader(
                mix, batch_size, shuffle=True, epochs=None, rank=rank, world_size=world_size
            )
            if state:
                loader.load_state_dict(state)
            for source, row in rows_of(itertools.islice(loader, steps)):
                counts[source][row] += 1
            states.append(loader.state_dict())
        state = states[0]
        assert states == [state] * world_size
        assert all(count.max() - count.min() <= 1 for count in counts)


@pytest.mark.parametrize("remainder", ["keep", "pad", "drop"])
@pytest.mark.parametrize("window", [30, "1MiB"])
def test_filtered_and_nested_rows_stay_whole(write, remainder, window):
    ids = range(900)
    columns = {
        "id": ids,
        "text": [None if i % 5 == 0 else "x" * (i % 90) for i in ids],
        "lists": [None if i % 7 == 0 else [[i] * (i % 3), None, []][: i % 4] for i in ids],
        "pair": [None if i % 11 == 0 else {"a": i / 2, "b": [str(i)] * (i % 2)} for i in ids],
    }
    table = pa.table(columns)
    ds = rf.Dataset(write(table, row_group_size=70))
    parts = {"a": ds.where("id % 3 = 0"), "b": ds.where("id = 1"), "c": ds.where("id % 3 = 2")}
    mix = rf.Mix(parts, {"a": 5e300, "b": 1e300, "c": 2e300})
    options = {"shuffle": True, "window": window, "remainder": remainder, "format": "arrow"}
    found = pa.Table.from_batches(rf.Loader(mix, 64, rank=1, world_size=2, **options))
    assert len(found) == {"keep": 300, "pad": 320, "drop": 256}[remainder]
    assert found.select(list(columns)).to_pylist() == table.take(found["id"]).to_pylist()
    assert np.bincount(found["id"][:256].to_numpy() % 3).tolist() == [160, 32, 64]


def test_the_sources_share_the_window(sources):
    loader = rf.Loader(rf.Mix(sources(500, 500), {"s0": 3, "s1": 1}), 8, shuffle=True, window=400)
    assert loader.window_rows == {"s0": 250, "s1": 150}  # Half by weight, half evenly.


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ({"s0": -1, "s1": 2}, "s0"),
        ({"s0": 1, "s1": float("nan")}, "s1"),
        ({"s0": 0, "s1": 0}, "zero"),
        ({"s0": 1, "s1": 1, "s2": 1}, "s2"),
        ({"s0": 1}, "s1"),
        ({"s0": 1, "s1": 10**400}, "too large"),
        ({"s0": 1, "s1": 1e-9}, "s1.*limit"),
    ],
)
def test_bad_weights_are_refused(sources, weights, message):
    with pytest.raises(rf.Error, match=message):
        rf.Mix(sources(5, 5), weights)


def test_schemas_must_agree(sources):
    parts = sources(5, 5)
    with pytest.raises(rf.Error, match=r"s1.*id|id.*s1"):
        rf.Mix(parts | {"s1": parts["s1"].select({"source": "source", "id": "cast(id as string)"})})


def test_a_state_with_other_weights_is_refused(sources):
    parts = sources(20, 20)
    state = rf.Loader(rf.Mix(parts, {"s0": 3, "s1": 1}), 4).state_dict()
    rf.Loader(rf.Mix(parts, {"s0": 0.75, "s1": 0.25}), 4).load_state_dict(state)
    with pytest.raises(rf.Error, match=r'"s0" was 0.75 and is now 0.5'):
        rf.Loader(rf.Mix(parts), 4).load_state_dict(state)
