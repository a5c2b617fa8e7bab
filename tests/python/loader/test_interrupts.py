"""A batch counts only once the caller has it, whatever interrupts `next()`."""

import gc
import itertools
import signal
import sys
import threading
import weakref

import numpy as np
import pyarrow as pa
import pytest

import rowfeed as rf
from rowfeed.flight import Server
from rowfeed.torch import to_device

ROWS, BATCH = 3000, 10


class Preempted(Exception):
    """What a handler of SIGTERM might raise."""


@pytest.fixture(params=["numpy", "arrow", "pandas", "transform", "workers", "to_device", "readers"])
def make(request, numbered):
    folder = numbered(ROWS, row_group_size=500)
    options = {"shuffle": True, "window": 600, "spread": 3}
    if request.param == "readers":
        with Server(folder, port=0) as server:
            ds = rf.Dataset("000.parquet", readers=[server.address])
            yield lambda size: rf.Loader(ds, size, **options)
        return
    ds = rf.Dataset(folder)
    if request.param == "transform":
        yield lambda size: rf.Loader(ds, size, transform=dict, **options)
    elif request.param == "workers":
        yield lambda size: rf.Loader(ds, size, transform=dict, workers=2, **options)
    elif request.param == "to_device":
        options |= {"format": "torch", "transform": dict}
        yield lambda size: to_device(rf.Loader(ds, size, **options), "cpu")
    else:
        yield lambda size: rf.Loader(ds, size, format=request.param, **options)


def ids(batches):
    return [np.asarray(batch["id"]).tolist() for batch in batches]


def counted(loader):
    return loader.epoch * len(loader) + loader.state_dict()["step"]


@pytest.mark.timeout(method="thread")
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_storm_of_signals_loses_no_batch(make):
    expected, loader, got, armed = ids(make(BATCH)), make(BATCH), [], []
    errors = itertools.cycle([KeyboardInterrupt, Preempted, TimeoutError])

    def handler(*_):
        if armed:
            armed.clear()
            raise next(errors)

    batches, interrupts = iter(loader), 0
    before = signal.signal(signal.SIGALRM, handler)
    try:
        for delay in itertools.cycle(np.geomspace(1e-5, 5e-3, 37)):
            signal.setitimer(signal.ITIMER_REAL, delay, max(delay, 2e-4))  # Time to handle one.
            try:
                armed.append(True)
                got.extend(batches)  # In C, so that this side drops nothing.
                armed.clear()
                break
            except (KeyboardInterrupt, Preempted, TimeoutError):
                interrupts += 1
                assert counted(loader) == len(got)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
    assert interrupts and ids(got) == expected and loader.epoch == 1


def test_an_interrupt_at_any_line_loses_no_batch(make):
    """Each `next()` is cut short at its first line of rowfeed's, then its second, and so on."""
    expected, loader, got = ids(make(ROWS // 3)), make(ROWS // 3), []

    def trace(frame, event, _):
        nonlocal lines_left
        if not frame.f_globals["__name__"].startswith("rowfeed."):
            return None
        if frame.f_code.co_name == "__del__":
            return None
        lines_left -= 1
        if lines_left == 0:
            raise Preempted
        return trace

    batches, line = iter(loader), 0
    while True:
        lines_left = line = line + 1
        sys.settrace(trace)
        try:
            got.append(next(batches))
            line = 0
        except Preempted:
            assert counted(loader) == len(got)
        except StopIteration:
            break
        finally:
            sys.settrace(None)
    assert ids(got) == expected and loader.epoch == 1


def test_threads_that_share_an_iterator_get_each_row_once(make):
    batches, got, errors = iter(make(BATCH)), [], set()
    gate = threading.Barrier(4)

    def consume():
        gate.wait()
        try:
            got.extend(batches)
        except rf.Error as error:
            errors.add(str(error)[:14])

    threads = [threading.Thread(target=consume) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(itertools.chain(*ids(got))) == list(range(ROWS))
    assert errors <= {"Another thread"}


@pytest.mark.parametrize("wrap", [iter, lambda loader: iter(to_device(loader, "cpu"))])
def test_an_object_whose_method_is_the_transform_is_collected(wrap):
    ds = rf.Dataset.from_arrow(pa.table({"id": range(100)}))

    class Trainer:
        def __init__(self):
            self.batches = wrap(rf.Loader(ds, 5, epochs=None, transform=self.augment))

        def augment(self, batch):
            return self, batch

    earlier, trainer = set(threading.enumerate()), Trainer()
    next(trainer.batches)
    threads, dropped = set(threading.enumerate()) - earlier, weakref.ref(trainer)
    del trainer
    for _ in range(100):
        threads_end = [thread.join(0.1) or not thread.is_alive() for thread in threads]
        if all(threads_end):
            break
        gc.collect()
    assert threads and all(threads_end) and dropped() is None
