"""A transform in worker processes."""

import gc
import os
import random
import signal
import subprocess
import sys
import time
import traceback

import numpy as np
import pyarrow as pa
import pytest
import torch

import rowfeed as rf
from rowfeed.torch import to_device


@pytest.fixture
def ds(numbered):
    return rf.Dataset(numbered(60, 45))


def ids(batch):
    if isinstance(batch, list):
        return [row["id"] for row in batch]
    return np.asarray(batch["id"]).tolist()


def with_draws(batch):
    return ids(batch), random.random(), np.random.random(), torch.rand(1).item()


def is_running(pid):
    try:
        with open(f"/proc/{pid}/stat") as stat:
            return stat.read().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def test_order_and_draws_follow_from_the_position_alone(ds):
    def loader(workers, **options):
        options |= {"shuffle": True, "epochs": 2}
        return rf.Loader(ds, 8, transform=with_draws, workers=workers, **options)

    state = torch.get_rng_state()
    expected = list(loader(1))
    assert [one[0] for one in expected] == list(map(ids, rf.Loader(ds, 8, shuffle=True, epochs=2)))
    assert len({draw for one in expected for draw in one[1:]}) == 3 * len(expected)
    for format in ("torch", "arrow", "pandas", "python"):
        assert list(loader(3, format=format)) == expected
    first, resumed = loader(4), loader(2)
    assert [one for one, _ in zip(first, range(5), strict=False)] == expected[:5]
    resumed.load_state_dict(first.state_dict())
    assert list(to_device(resumed, "cpu")) == expected[6:]
    assert torch.equal(torch.get_rng_state(), state)
    assert resumed.stats()["stage_seconds"]["transform"] > 0


def test_skip_and_set_weights(ds):
    def run(workers):
        mix = rf.Mix({"a": ds, "b": ds}, {"a": 1, "b": 0})
        options = {"global_batch_size": 10, "shuffle": True, "workers": workers}
        loader = rf.Loader(mix, 5, transform=lambda b: (ids(b), set(b.source), b.seed), **options)
        batches = []
        for batch in loader:
            batches.append((batch, loader.state_dict()))
            if len(batches) == 3:
                loader.set_weights({"a": 0, "b": 1})
            if len(batches) in (8, 30):
                loader.skip(6)
        return batches

    expected = run(0)
    assert run(2) == expected and len(expected) == 30


def test_what_crosses_is_whole_writable_and_the_callers_own(ds):
    def values(batch):
        grid = torch.arange(12.0).reshape(3, 4) + batch.id[0]
        return batch, {
            "big": np.full((300, 1000), int(batch.id[0])),
            "strided": np.arange(10)[::2],
            "tensors": [grid.T, grid[:, 1], grid[1:2, 2], grid[0, 0], grid[:0], grid.bfloat16()],
            "others": [grid > 5, (grid * 1j).conj(), grid.to(torch.uint16), grid.to_sparse()],
            "jagged": rf.Jagged(torch.arange(3), torch.tensor([0, 1, 3])),
            "arrow": pa.array(["a", None]),
        }

    options = {"format": "torch", "remainder": "pad", "transform": values}
    theirs, ours = (list(rf.Loader(ds, 20, workers=n, **options)) for n in (2, 0))
    for (batch, got), (same, expected) in zip(theirs, ours, strict=True):
        assert (batch.seed, batch.valid.tolist()) == (same.seed, same.valid.tolist())
        assert got["arrow"] == expected["arrow"] and got["jagged"].tolist() == [[0], [1, 2]]
        for name in ("big", "strided", "tensors", "others"):
            torch.testing.assert_close(got[name], expected[name], rtol=0, atol=0)
        got["big"] += 1
        batch.id += 1


def test_kept_batches_and_ended_iterations_hold_no_descriptors(ds):
    loader = rf.Loader(ds, 1, transform=lambda b: np.zeros(20_000), workers=2)
    gc.collect()
    before = len(os.listdir("/proc/self/fd"))
    assert len(kept := list(loader)) == 105
    assert len(os.listdir("/proc/self/fd")) <= before and not kept[0].any()


class NeedsTwo(Exception):
    def __init__(self, a, b):
        super().__init__(f"{a} and {b}")


def throw(error):
    raise error


@pytest.mark.parametrize(
    ("fail", "kind", "message"),
    [
        (lambda: throw(KeyError("mine")), KeyError, "mine"),
        (lambda: throw(NeedsTwo(1, 2)), RuntimeError, "NeedsTwo: 1 and 2"),
        (lambda: throw(StopIteration()), RuntimeError, "raised StopIteration"),
        (lambda: lambda: 0, rf.Error, "must pickle"),
        (lambda: os._exit(3), rf.Error, "exited with status 3"),
        (lambda: os.kill(os.getpid(), signal.SIGKILL), rf.Error, "killed by signal 9"),
    ],
)
def test_a_failure_comes_after_the_batches_before_it(ds, fail, kind, message):
    loader = rf.Loader(ds, 10, transform=lambda b: fail() if b.id[0] == 50 else b.id[0], workers=2)
    got = []
    with pytest.raises(kind, match=message) as caught:
        got.extend(loader)
    assert got == [0, 10, 20, 30, 40] and loader.steps_left == 6
    assert kind is rf.Error or "in throw" in "".join(traceback.format_exception(caught.value))


def test_the_engines_failure_comes_after_the_batches_before_it(ds):
    loader = rf.Loader(ds.select({"id": "cast(id * 3 as int8)"}), 10, transform=len, workers=3)
    plain, got = [], []
    for results, batches in ((plain, rf.Loader(loader.dataset, 10)), (got, loader)):
        with pytest.raises(rf.Error, match="int8 cannot hold"):
            results.extend(batches)
    assert len(got) == len(plain)


def test_a_timeout_names_the_transform_and_closing_ends_a_stuck_worker(ds):
    def stuck(batch):
        time.sleep(0 if batch.id[0] == 0 else 1000)
        return os.getpid()

    batches = iter(rf.Loader(ds, 10, transform=stuck, workers=1, timeout=0.3))
    pids = []
    while True:
        try:
            pids.append(next(batches))
        except TimeoutError as error:
            if pids and "stuck to return" in str(error):
                break
    batches.close()
    assert not os.path.exists(f"/proc/{pids[0]}")


def test_workers_end_with_their_iteration(ds):
    loader = rf.Loader(ds, 10, transform=lambda _: os.getpid(), workers=3)
    pids = set(loader)
    assert len(pids - {os.getpid()}) == 3
    pids.add(next(iter(loader)))
    assert not any(os.path.exists(f"/proc/{pid}") for pid in pids)


@pytest.mark.parametrize("end", ["pass", "os.kill(os.getpid(), 9)"])
def test_workers_end_with_their_parent(ds, end):
    script = f"""if True:
        import os, sys, time, rowfeed as rf
        def transform(batch):
            time.sleep(0 if batch.id[0] < 2 else 1000)
            return os.getpid()
        print("once")
        batches = iter(rf.Loader(rf.Dataset(sys.argv[1:]), 1, transform=transform, workers=2))
        print(next(batches), next(batches), flush=True)
        {end}
    """
    command = [sys.executable, "-c", script, *ds.files]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    once, *pids = result.stdout.split()
    assert (once, len(pids), result.stderr) == ("once", 2, "")
    while any(map(is_running, pids)):
        time.sleep(0.01)
