"""`transform`, which runs on a thread ahead of the consumer."""

import threading

import pytest

import rowfeed as rf
from rowfeed._stages import END


@pytest.fixture
def ds(numbered):
    return rf.Dataset(numbered(40))


def ids(batch):
    return batch.id.tolist()


def test_results_come_in_order_from_one_other_thread(ds):
    threads = set()

    def transform(batch):
        threads.add(threading.get_ident())
        return ids(batch), batch.seed

    options = {"shuffle": True, "epochs": 2}
    loader = rf.Loader(ds, 4, transform=transform, **options)
    assert list(loader) == [(ids(batch), batch.seed) for batch in rf.Loader(ds, 4, **options)]
    assert len(threads) == 1 and threading.get_ident() not in threads
    assert loader.epoch == 2 and loader.stats()["stage_seconds"]["transform"] > 0


def test_none_is_a_result_like_any_other(ds):
    assert list(rf.Loader(ds, 10, transform=lambda batch: None)) == [None] * 4


@pytest.mark.parametrize("steps", [1, 9])
def test_batches_held_ahead_do_not_count(ds, steps):
    calls = threading.Semaphore(0)
    loader = rf.Loader(ds, 4, shuffle=True, transform=lambda batch: calls.release())
    plain = rf.Loader(ds, 4, shuffle=True)
    batches, plain_batches = iter(loader), iter(plain)
    for _ in range(steps):
        next(batches), next(plain_batches)
    for _ in range(steps + 1):
        assert calls.acquire(timeout=60)
    assert loader.state_dict() == plain.state_dict()
    assert (loader.epoch, loader.steps_left) == (0, 10 - steps)


@pytest.mark.parametrize("error", [ZeroDivisionError("mine"), TimeoutError(), SystemExit(3)])
def test_an_error_arrives_unchanged_after_the_batches_before_it(ds, error):
    def transform(batch):
        if batch.id[0] == 8:
            raise error
        return ids(batch)

    loader = rf.Loader(ds, 4, transform=transform)
    batches = iter(loader)
    assert next(batches) + next(batches) == list(range(8))
    for _ in range(2):
        with pytest.raises(type(error)) as caught:
            next(batches)
        assert caught.value is error
    assert loader.steps_left == 8


def test_stop_iteration_does_not_pass_for_the_end(ds):
    with pytest.raises(RuntimeError, match="StopIteration"):
        list(rf.Loader(ds, 4, transform=lambda batch: next(iter(()))))


def test_a_timeout_names_a_stuck_transform_and_loses_nothing(ds):
    entered, release = threading.Event(), threading.Event()

    def stuck(batch):
        entered.set()
        release.wait(60)
        return ids(batch)

    def patiently(batches):
        while True:
            try:
                return next(batches)
            except TimeoutError:
                pass

    batches = iter(rf.Loader(ds, 20, transform=stuck, timeout=0.05))
    with pytest.raises(TimeoutError):
        next(batches)
    assert entered.wait(60)
    with pytest.raises(rf.Error, match=r"0\.05 s.*transform.*stuck"):
        next(batches)
    release.set()
    assert patiently(batches) + patiently(batches) == list(range(40))


@pytest.mark.parametrize("transform", [None, lambda batch: batch])
def test_an_adapter_may_fetch_ahead_and_commit_later(ds, transform):
    loader = rf.Loader(ds, 10, transform=transform)
    iteration = iter(loader)
    fetched = [iteration._fetch() for _ in range(5)]
    assert fetched[-1] is END and loader.steps_left == 4
    iteration._commit(1)
    assert loader.steps_left == 3
    iteration._commit(5)
    assert loader.epoch == 1
