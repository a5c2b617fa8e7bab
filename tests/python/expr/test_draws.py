"""`random` and `random_int`: what their numbers depend on, and what they do not."""

import numpy as np
import pytest

import rowfeed as rf

COLUMNS = {"id": "id", "a": "random()", "b": "random()", "dice": "random_int(6, 3)"}


def draws(ds, batch_size, epoch=0, world_size=1, **options):
    """Each column's values in the order of the ids."""
    batches = []
    for rank in range(world_size):
        loader = rf.Loader(ds, batch_size, rank=rank, world_size=world_size, **options)
        loader.set_epoch(epoch)
        batches += loader
    order = np.argsort(np.concatenate([batch["id"] for batch in batches]))
    return {name: np.concatenate([batch[name] for batch in batches])[order] for name in COLUMNS}


def test_draws_follow_the_row_the_seed_and_the_epoch_alone(numbered):
    ds = rf.Dataset(numbered(1800, 1800, row_group_size=300), COLUMNS)
    first = draws(ds, 100)
    np.testing.assert_equal(draws(ds, 30, world_size=3, shuffle=True, threads=3), first)
    for other in first["b"], draws(ds, 100, epoch=1)["a"], draws(ds, 100, seed=1)["a"]:
        assert abs(np.corrcoef(first["a"], other)[0, 1]) < 0.06
    np.testing.assert_allclose(np.histogram(first["a"], 4, (0, 1))[0], [900] * 4, rtol=0.1)
    np.testing.assert_allclose(np.bincount(first["dice"].ravel()), [1800] * 6, rtol=0.1)


def test_what_must_stay_the_same_refuses_draws(numbered, tmp_path):
    path = numbered(10)
    ds = rf.Dataset(path, COLUMNS)
    for make in (
        lambda: rf.Dataset(path, where="random() < 0.5"),
        lambda: ds.cache(tmp_path / "cache"),
        lambda: rf.Loader(ds, batching=rf.Budget("random_int(5)", 10)),
        lambda: rf.Loader(ds, 2, batching=rf.Groups("random_int(5)")),
    ):
        with pytest.raises(rf.Error, match="random|draw"):
            make()
