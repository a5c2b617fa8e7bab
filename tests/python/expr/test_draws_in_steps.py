"""Draws in mixes, repeats and batchings are the same on any number of ranks."""

import pyarrow as pa
import pytest

import rowfeed as rf


@pytest.fixture
def ds(write):
    rows = {"id": range(60), "t": [[1] * (1 + i % 5) for i in range(60)]}
    path = write(rows, row_group_size=10)
    return rf.Dataset(path, {"id": "id", "g": "id // 3", "t": "t", "r": "random()"})


def steps(data, world_size, skip=0, **options):
    """For each step, its valid rows as sorted text."""
    options |= {"global_batch_size": 12, "shards": 3, "shuffle": True, "format": "python"}
    ranks = [rf.Loader(data, rank=r, world_size=world_size, **options) for r in range(world_size)]
    for loader in ranks:
        loader.skip(skip)
    return [
        sorted(str(row) for b in step for i, row in enumerate(b) if b.valid is None or b.valid[i])
        for step in zip(*ranks, strict=True)
    ]


@pytest.mark.filterwarnings("ignore::rowfeed.RowfeedWarning")
@pytest.mark.parametrize(
    ("mixes", "options"),
    [
        (True, {}),
        (False, {"sample_weights": "id"}),
        (False, {"batching": rf.Pack("t", 4)}),
        (True, {"batching": rf.Pack("t", 8, method="fit")}),
        (False, {"batching": rf.Groups("g")}),
    ],
)
def test_ranks_and_skipping_change_no_draw(ds, mixes, options):
    data = rf.Mix({"a": ds, "b": ds}, {"a": 3, "b": 1}) if mixes else ds
    expected = steps(data, 1, **options)
    assert steps(data, 4, **options) == expected
    assert steps(data, 2, skip=1, **options) == expected[1:]


def test_each_source_and_each_repeat_draws_anew(ds):
    mix = rf.Mix({"a": ds, "b": ds}, {"a": 5, "b": 1}, rows=300)
    for loader in (rf.Loader(mix, 50), rf.Loader(ds, 50, sample_weights=[1] + [0] * 59)):
        draws = [r for batch in loader for r in batch.r.tolist()]
        assert len(set(draws)) == len(draws) >= 60


def test_a_function_may_take_a_draw_but_then_nothing_keeps_it(ds, tmp_path):
    same = rf.Function(lambda x: x, pa.float64(), "numpy", key="same")
    both = ds.select({"r": "r", "y": "same(r)"}, functions={"same": same})
    assert all(batch.y.tolist() == batch.r.tolist() for batch in rf.Loader(both, 16))
    only = both.select(["y"])
    for make in (
        lambda: only.where("y < 0.5"),
        lambda: only.cache(tmp_path / "cache"),
        lambda: only.write(tmp_path / "out"),
        lambda: only.sample(0.5, by="y"),
        lambda: rf.Loader(only, batching=rf.Budget("y", 4)),
        lambda: rf.Loader(only, 4, batching=rf.Groups("y")),
    ):
        with pytest.raises(rf.Error, match="draws random numbers"):
            make()
