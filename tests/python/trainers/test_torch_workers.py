"""A loader under DataLoader and StatefulDataLoader."""

import copy
import gc
import itertools
import os
import pickle

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader
from torchdata.stateful_dataloader import StatefulDataLoader

import rowfeed as rf
from rowfeed.torch import IterableDataset

pytestmark = pytest.mark.filterwarnings(
    "ignore:This DataLoader will create", "ignore:'set_vital' is deprecated"
)
ROWS = 230


@pytest.fixture
def make(numbered):
    ds = rf.Dataset(numbered(100, 7, 123))

    def make(batch_size=10, **options):
        defaults = {"shuffle": True, "seed": 3, "window": 40, "spread": 2, "format": "torch"}
        return rf.Loader(ds, batch_size, **defaults | options)

    return make


@pytest.fixture
def failing_workers(monkeypatch):
    """After an error, torch waits for each worker in vain when the collector finds the iterator."""
    monkeypatch.setattr(torch.utils.data._utils, "MP_STATUS_CHECK_INTERVAL", 0.1)
    yield
    gc.collect()


def ids(batches):
    return [batch["id"].tolist() for batch in batches]


def epoch_of(loader, epoch):
    loader.set_epoch(epoch)
    return sorted(ids(loader))


def wrap(loader, workers, kind=DataLoader, **options):
    return kind(IterableDataset(loader), batch_size=None, num_workers=workers, **options)


@pytest.mark.parametrize(
    ("workers", "persistent", "context"),
    [
        (0, False, None),
        (1, False, "fork"),
        (3, False, "fork"),
        (3, True, "fork"),
        (2, True, "spawn"),
    ],
)
def test_passes_have_the_batches_of_the_loaders_epochs(make, workers, persistent, context):
    loader = make()
    batches = wrap(loader, workers, persistent_workers=persistent, multiprocessing_context=context)
    assert len(batches) == 23
    next(iter(batches))  # A peek moves nothing.
    for epoch in (0, 1):
        assert sorted(ids(batches)) == epoch_of(make(), epoch)
    for epoch, target in [(5, batches.dataset), (5, batches.dataset), (0, loader), (2, loader)]:
        target.set_epoch(epoch)
        assert sorted(ids(batches)) == epoch_of(make(), epoch)
    assert sorted(ids(loader)) == epoch_of(make(), 3)


def test_valid_and_seed_come_through_on_every_rank(make):
    seen, seeds = [], set()
    for rank in range(3):
        batches = list(wrap(make(16, remainder="pad", rank=rank, world_size=3), 2))
        assert [batch.num_rows for batch in batches] == [16] * 5
        seen += [row for batch in batches for row in batch.id[batch.valid].tolist()]
        seeds |= {batch.seed for batch in batches}
    assert sorted(seen) == list(range(ROWS))
    assert len(seeds) == 15


def test_more_workers_than_steps(make):
    batches = wrap(make(200), 3)
    for epoch in (0, 1):
        assert sorted(ids(batches)) == epoch_of(make(200), epoch)


def test_several_epochs_and_endless_loaders(make):
    assert sorted(ids(wrap(make(epochs=2), 2))) == sorted(ids(make(epochs=2)))
    endless = ids(itertools.islice(wrap(make(23, epochs=None), 2), 30))
    assert sorted(endless) == sorted(ids(make(23, epochs=3)))


def test_workers_split_the_decoding_and_the_transform(write):
    path = write({"id": np.arange(80_000)}, row_group_size=2000, compression="none")

    def note(batch):
        part = torch.utils.data.get_worker_info().dataset._part
        return os.getpid(), part.stats()["bytes_read"]

    ds = rf.Dataset(path)
    whole = rf.Loader(ds, 1000, window=4000)
    list(whole)
    read = dict(wrap(rf.Loader(ds, 1000, window=4000, transform=note), 4))
    assert len(read) == 4
    assert 0 < max(read.values()) < 0.4 * whole.stats()["bytes_read"]


def test_lists_strings_and_structs_come_through(write):
    rows = {"a": [[1], [], [2, 3]], "s": ["x", None, "z"], "p": [{"q": 1}, {"q": 2}, {"q": 3}]}
    (batch,) = wrap(rf.Loader(rf.Dataset(write(rows)), 3, format="torch"), 1)
    assert (batch.a.tolist(), batch.s, batch.p["q"].tolist()) == (rows["a"], rows["s"], [1, 2, 3])


def test_pinning_keeps_a_batch_whole(write, monkeypatch):
    """Pinning needs an accelerator, so here it only marks the tensors that it reached."""
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor: tensor.to("meta"))
    loader = rf.Loader(rf.Dataset(write({"a": [[1], [2]]})), 3, format="torch", remainder="pad")
    (batch,) = wrap(loader, 1)
    pinned = torch.utils.data._utils.pin_memory.pin_memory(batch)
    assert pinned.a.values.is_meta and pinned.a.offsets.is_meta and pinned.valid.is_meta
    assert (pinned.num_rows, pinned.seed) == (3, batch.seed)


@pytest.mark.filterwarnings("ignore:'pin_memory' argument is set")
@pytest.mark.parametrize("workers", [0, 2])
def test_pin_memory(make, workers):
    batches = list(wrap(make(), workers, pin_memory=True))
    assert sorted(ids(batches)) == epoch_of(make(), 0)
    assert batches[0].id.is_pinned() == torch.cuda.is_available()


def test_forking_while_the_parents_threads_run(make):
    loader = make(epochs=None, threads=4, transform=lambda batch: batch)
    running, taken = iter(loader), []
    for _ in range(4):
        taken += ids(itertools.islice(running, 5))
        assert sorted(ids(wrap(make(), 2))) == epoch_of(make(), 0)
        assert len(ids(itertools.islice(wrap(loader, 2), 4))) == 4
    assert taken == ids(make())[:20]


def test_a_workers_error_reaches_the_parent(make, tmp_path, failing_workers):
    loader = make(shuffle=False)
    (tmp_path / "numbered" / "002.parquet").unlink()
    with pytest.raises(rf.Error, match="002.parquet"):
        list(wrap(loader, 2))


def test_the_parent_of_workers_has_no_state(make):
    batches = wrap(make(), 2)
    state = batches.dataset.state_dict()
    list(itertools.islice(batches, 3))
    for parent in (batches.dataset, batches.dataset.loader):
        with pytest.raises(rf.Error, match="StatefulDataLoader"):
            parent.state_dict()
    batches.dataset.load_state_dict(state)
    assert batches.dataset.state_dict() == state


def test_workers_share_what_a_loaders_state_leaves(make):
    first = make()
    done = ids(itertools.islice(first, 9))
    batches = wrap(make(7), 3, persistent_workers=True)
    next(iter(batches))
    batches.dataset.load_state_dict(first.state_dict())
    assert sorted(itertools.chain(*done, *ids(batches))) == list(range(ROWS))
    assert sorted(ids(batches)) == epoch_of(make(7), 1)


@pytest.mark.parametrize(
    ("workers", "persistent", "batch_size"),
    [(0, False, 50), (0, False, 300), (1, False, 100), (3, False, 50), (3, True, 120)],
)
def test_stateful_data_loader_resumes_at_every_step(make, workers, persistent, batch_size):
    def fresh():
        return wrap(make(batch_size), workers, StatefulDataLoader, persistent_workers=persistent)

    def train(batches, first_epoch):
        """Each batch with the checkpoint after it, and None with the one after each epoch."""
        for epoch in range(first_epoch, 2):
            batches.dataset.set_epoch(epoch)
            for batch in batches:
                yield batch.id.tolist(), pickle.dumps((epoch, batches.state_dict()))
            yield None, pickle.dumps((epoch + 1, batches.state_dict()))

    unbroken = list(train(fresh(), 0))
    for index, (_, checkpoint) in enumerate(unbroken[: len(unbroken) // 2 + 1]):
        epoch, state = pickle.loads(checkpoint)
        resumed = fresh()
        resumed.load_state_dict(state)
        rest = [batch for batch, _ in train(resumed, epoch)]
        assert rest == [batch for batch, _ in unbroken[index + 1 :]], index


@pytest.mark.parametrize(("workers", "shards"), [(0, None), (2, None), (3, 2)])
def test_a_state_from_the_last_step_then_set_epoch_gives_that_epoch(make, workers, shards):
    saved = wrap(make(8, shards=shards), workers, StatefulDataLoader)
    *_, state = (saved.state_dict() for _ in saved)
    batches = wrap(make(8, shards=shards), workers, StatefulDataLoader)
    batches.load_state_dict(state)
    batches.dataset.set_epoch(1)
    for epoch in (1, 2):
        assert sorted(ids(batches)) == epoch_of(make(8, shards=shards), epoch)


@pytest.mark.parametrize("kind", ["accumulation", "chain", "pack", "budget", "groups"])
def test_with_shards_workers_keep_the_loaders_order(write, kind):
    rows = range(90)
    ds = rf.Dataset(write({"id": rows, "tokens": [[i] * (1 + i % 7) for i in rows]}))
    options = {
        "accumulation": {"batch_size": 2, "global_batch_size": 8, "epochs": 2},
        "chain": {"global_batch_size": 8},
        "pack": {"global_batch_size": 4, "batching": rf.Pack("tokens", 9)},
        "budget": {"batching": rf.Budget("len(tokens)", 20)},
        "groups": {"global_batch_size": 4, "batching": rf.Groups("len(tokens) > 2")},
    }[kind]
    if kind == "chain":
        ds = rf.Chain({"a": ds.where("id < 29"), "b": ds.where("id >= 29")})

    def fresh():
        return rf.Loader(ds, shuffle=True, rank=1, world_size=2, format="torch", **options)

    alone, resumed = fresh(), fresh()
    alone.skip(2)
    resumed.load_state_dict(alone.state_dict())
    batches = wrap(resumed, 3, persistent_workers=True)
    for _ in range(2):
        assert ids(batches) == ids(alone)

    first, second = (wrap(fresh(), 3, StatefulDataLoader) for _ in range(2))
    before = ids(itertools.islice(first, 5))
    second.load_state_dict(first.state_dict())
    assert before + ids(second) == ids(fresh())


def test_workers_follow_weights_that_are_set_between_passes(make):
    ds = make().dataset
    mix = rf.Mix({"a": ds.where("id < 100"), "b": ds.where("id >= 100")}, rows=96)
    alone, loader = (rf.Loader(mix, global_batch_size=4, shuffle=True) for _ in range(2))
    batches = wrap(loader, 2, persistent_workers=True)
    assert ids(batches) == ids(alone)
    for one in (alone, loader):
        one.set_weights({"a": 5, "b": 1})
    for _ in range(3):
        assert ids(batches) == ids(alone)
    next(iter(batches))
    with pytest.raises(rf.Error, match="between passes"):
        loader.set_weights({"a": 1, "b": 1})


def test_workers_finish_an_epoch_whose_data_has_grown(numbered):
    def fresh(*sizes):
        ds = rf.Dataset(numbered(*sizes))
        return rf.Loader(ds, global_batch_size=8, shuffle=True, on_change="continue")

    first = fresh(50)
    before = ids(itertools.islice(first, 2))
    batches = wrap(fresh(50, 30), 2)
    batches.dataset.load_state_dict(first.state_dict())
    assert sorted(itertools.chain(*before, *ids(batches))) == list(range(50))
    assert sorted(itertools.chain(*ids(batches))) == list(range(80))


def test_a_workers_state_fits_only_the_same_shape(make, failing_workers):
    batches = wrap(make(), 2, StatefulDataLoader)
    next(iter(batches))
    other = wrap(make(11), 2, StatefulDataLoader)
    other.load_state_dict(batches.state_dict())
    with pytest.raises(rf.Error, match="same worker of the same shape"):
        list(other)


def test_copies_move_on_their_own(make):
    dataset = IterableDataset(make())
    dataset.set_epoch(4)
    for other in (copy.deepcopy(dataset), pickle.loads(pickle.dumps(dataset))):
        assert sorted(ids(DataLoader(other, None, num_workers=2))) == epoch_of(make(), 4)
    assert sorted(ids(dataset)) == epoch_of(make(), 4)


def test_it_needs_a_loader(make):
    with pytest.raises(TypeError, match="needs a Loader, not Dataset"):
        IterableDataset(make().dataset)


def test_a_missing_framework_names_its_extra(run_python):
    run_python("""
        import importlib, sys
        import rowfeed as rf
        assert not {"torch", "lightning", "ray"} & set(sys.modules)
        for name in ("torch", "lightning", "ray"):
            sys.modules[name] = None
            try:
                importlib.import_module(f"rowfeed.{name}")
            except ImportError as error:
                assert isinstance(error, rf.Error) and f"'rowfeed[{name}]'" in str(error)
            else:
                sys.exit(name)
    """)
