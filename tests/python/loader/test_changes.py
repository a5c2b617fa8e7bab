"""Runs whose files, weights or links change, and whose files are damaged."""

import itertools
from collections import Counter
from random import Random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rowfeed as rf
from jobs_in_turn import as_sets, ids, run, write_files


def ids_in(path):
    return set(pq.read_table(path)["id"].to_pylist())


def shaped(random, sharded):
    size = {"global_batch_size": 12} if sharded else {"batch_size": random.randint(2, 9)}
    return {"ranks": random.choice([1, 2, 3, 4])} | size


@pytest.mark.parametrize("seed", range(30))
def test_continuing_finishes_the_epoch_over_what_is_left(tmp_path, seed):
    random = Random(seed)
    end = write_files(tmp_path, random, files=6, name="m", query=lambda i: i // 4)
    options = {"shuffle": seed % 3 > 0, "window": 100, "on_change": "continue"}
    options["batching"] = rf.Groups("query") if seed % 4 == 3 else None
    owed, seen, state = set(range(end)), [], None
    for change in itertools.count():
        ds = rf.Dataset(tmp_path)
        steps, state = run(
            ds, state=state, steps=random.randint(1, 9), **shaped(random, seed % 2), **options
        )
        assert set(ids(steps)) <= owed
        seen += ids(steps)
        owed -= set(ids(steps))
        if state["epoch"] == 1:
            break
        if random.random() < 0.3 and len(ds.files) > 1:
            owed -= ids_in(gone := random.choice(sorted(tmp_path.iterdir())))
            gone.unlink()
        if random.random() < 0.4:
            name = f"{random.choice('az')}{change}"
            end = write_files(tmp_path, random, end, 1, name, query=lambda i: i // 4)
    assert not owed
    assert len(seen) == len(set(seen))
    steps, _ = run(ds, state=state, **shaped(random, seed % 2), **options)
    assert sorted(ids(steps)) == sorted(ds.column("id"))


def test_a_refusal_names_the_on_change_that_would_work(tmp_path):
    end = write_files(tmp_path, Random(0), files=2)
    plain = run(rf.Dataset(tmp_path), 1, steps=2, batch_size=4)[1]
    careful = run(rf.Dataset(tmp_path), 1, steps=2, batch_size=4, on_change="continue")[1]
    end = write_files(tmp_path, Random(1), end, 1, "z")
    ds = rf.Dataset(tmp_path)
    with pytest.raises(rf.Error, match=r'files differ.*2 files.*3 files.*on_change="continue"'):
        run(ds, 1, careful, batch_size=4)
    with pytest.raises(rf.Error, match=r'Or use on_change="restart"'):
        run(ds, 1, plain, batch_size=4, on_change="continue")
    steps, state = run(ds, 1, plain, batch_size=4, on_change="restart")
    assert (ids(steps), state["epoch"]) == ([*range(end)], 2)


def test_a_folder_that_the_filter_drops_is_no_change(tmp_path):
    end = write_files(tmp_path / "day=1", Random(0))
    first, state = run(rf.Dataset(tmp_path, where="day < 2"), 2, steps=2, batch_size=4)
    write_files(tmp_path / "day=2", Random(1), end)
    rest, _ = run(rf.Dataset(tmp_path, where="day < 2"), 1, state, batch_size=4)
    assert sorted(ids(first + rest)) == [*range(end)]


def assert_no_early_repeat(steps, sources):
    """After each step, no row of a source has come two times more than another."""
    counts = Counter()
    for step in steps:
        counts.update(ids([step]))
        for rows in sources:
            assert max(counts[row] for row in rows) - min(counts[row] for row in rows) <= 1


@pytest.mark.parametrize("seed", range(20))
def test_new_weights_and_sources_repeat_no_row_early(tmp_path, seed):
    random = Random(seed)
    for number, name in enumerate("abc"):
        write_files(tmp_path / name, random, 1000 * number, 1)
    sources = {name: rf.Dataset(tmp_path / name) for name in "abc"}
    names, steps, state = ["a", "b"], [], None
    options = {"shuffle": True, "window": 60, "on_change": "continue", "epochs": None}
    for turn in range(7):
        names += ["c"] * (turn == 3)
        random.shuffle(names)
        weights, later = ({name: random.randint(1, 5) for name in names} for _ in range(2))
        mix = rf.Mix({name: sources[name] for name in names}, weights)
        prepare = random.choice([None, lambda loader, later=later: loader.set_weights(later)])
        more, state = run(
            mix, state=state, steps=10, prepare=prepare, **shaped(random, seed % 2), **options
        )
        shares = later if prepare else weights
        counts = Counter(row // 1000 for row in ids(more))
        for name in names:
            expected = len(ids(more)) * shares[name] / sum(shares.values())
            assert abs(counts["abc".index(name)] - expected) <= 8
        steps += more
    assert_no_early_repeat(steps, [ds.column("id").tolist() for ds in sources.values()])


@pytest.mark.parametrize("transform", [None, lambda batch: batch])
def test_weights_change_at_the_next_step_and_the_state_carries_them(transform):
    ds = rf.Dataset.from_arrow(pa.table({"id": range(500)}))
    mix = rf.Mix({"a": ds, "b": ds}, {"a": 1, "b": 0})
    options = {"batch_size": 5, "global_batch_size": 10, "shuffle": True, "transform": transform}
    loader, batches = rf.Loader(mix, **options), []
    for batch in loader:
        batches.append(batch)
        if len(batches) == 3:
            loader.set_weights({"a": 0, "b": 1})
        if len(batches) == 4:
            state = loader.state_dict()
    assert [set(batch.source) for batch in batches] == [{0}] * 4 + [{1}] * 196
    resumed = rf.Loader(mix, **options)
    resumed.load_state_dict(state)
    assert [batch.id.tolist() for batch in resumed] == [batch.id.tolist() for batch in batches[4:]]


def test_a_mix_unifies_column_order_and_types():
    narrow = pa.table({"x": pa.array([1, 2], pa.int8()), "y": ["a", "b"]})
    wide = pa.table({"y": ["c", "d"], "x": [2**40, 4]})
    mix = rf.Mix({"narrow": rf.Dataset.from_arrow(narrow), "wide": rf.Dataset.from_arrow(wide)})
    (batch,) = rf.Loader(mix, 4)
    assert dict(zip(batch.y, batch.x, strict=True)) == {"a": 1, "b": 2, "c": 2**40, "d": 4}


@pytest.mark.parametrize("size", [{"batch_size": 5}, {"global_batch_size": 12}])
def test_a_chain_goes_on_as_links_come_and_go(tmp_path, size):
    for day in range(4):
        write_files(tmp_path / str(day), Random(day), 1000 * day, 2)
    days = {day: rf.Dataset(tmp_path / str(day)) for day in range(4)}

    def chain(*kept):
        return rf.Chain({day: days[day] for day in kept})

    options = size | {"shuffle": True}
    alone = [run(days[day], 2, **options)[0] for day in days]
    first, state = run(chain(0, 1), 2, steps=len(alone[0]) + 2, **options)
    second, state = run(chain(1, 2), 2, state, **options)
    assert run(chain(1, 2), 2, state, **options)[0] == []
    third, _ = run(chain(2, 3), 2, state, **options)
    assert as_sets(first + second + third) == as_sets(itertools.chain(*alone))
    again, _ = run(chain(1, 2), 3, state, prepare=lambda loader: loader.set_epoch(1), **options)
    assert sorted(ids(again)) == sorted(ids(alone[1] + alone[2]))
    with pytest.raises(rf.Error, match='link "3" is new, but lies before'):
        run(chain(3, 2), 2, state, **options)


def damage_row_group(path, group):
    column = pq.read_metadata(path).row_group(group).column(0)
    with path.open("r+b") as file:
        file.seek(column.dictionary_page_offset or column.data_page_offset)
        file.write(b"\xff" * 30)


@pytest.mark.parametrize("batching", [None, rf.Groups("id - id % 3"), rf.Budget("1", 10)])
@pytest.mark.parametrize("shuffle", [False, True, "global"])
def test_skipping_loses_only_what_is_damaged(tmp_path, shuffle, batching):
    path = tmp_path / "data.parquet"
    pq.write_table(pa.table({"id": range(1000)}), path, row_group_size=100)
    damage_row_group(path, 3)
    options = {"shuffle": shuffle, "batching": batching, "on_error": "skip", "max_skipped": 100}
    options["global_batch_size"] = None if isinstance(batching, rf.Budget) else 12
    first, state = run(rf.Dataset(path), 3, steps=5, **options)
    rest, _ = run(rf.Dataset(path), 2, state, **options)
    assert sorted(ids(first + rest)) == [*range(300), *range(400, 1000)]
    loader = rf.Loader(rf.Dataset(path), **options)
    with pytest.warns(rf.RowfeedWarning, match=r"data\.parquet") as caught:
        assert len(list(loader)) == len(loader)
    assert (loader.stats()["skipped_rows"], len(caught)) == (100, 1)
    with pytest.warns(rf.RowfeedWarning), pytest.raises(rf.Error, match="max_skipped is 10"):
        list(rf.Loader(rf.Dataset(path), **options | {"max_skipped": None}))


def test_a_row_that_cannot_be_computed_becomes_a_marked_repeat():
    ds = rf.Dataset.from_arrow(pa.table({"x": ["1", "2", "oops", "4"]}))
    loader = rf.Loader(ds.select({"x": "cast(x as int)"}), 4, on_error="skip", max_skipped=1)
    with pytest.warns(rf.RowfeedWarning, match="oops"):
        (batch,) = loader
    assert (batch.x.tolist(), batch.valid.tolist()) == ([1, 2, 4, 1], [True, True, True, False])


def test_a_mix_of_integers_and_floats_refuses_only_what_would_be_rounded():
    def mix_with(integer):
        tables = {"integers": pa.table({"x": [integer]}), "floats": pa.table({"x": [0.5]})}
        return rf.Mix({name: rf.Dataset.from_arrow(table) for name, table in tables.items()})

    assert [sorted(batch.x) for batch in rf.Loader(mix_with(3), 2)] == [[0.5, 3]]
    with pytest.raises(rf.Error, match=str(2**53 + 1)):
        list(rf.Loader(mix_with(2**53 + 1), 2))
