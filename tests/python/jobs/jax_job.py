"""Run by test_jax.py: FILE PORT. It starts two copies of itself, which also get their number."""

import itertools
import subprocess
import sys

import jax
import numpy as np
import pytest
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import rowfeed as rf
from rowfeed.jax import to_device

WHOLE = rf.Dataset(sys.argv[1])
DS = WHOLE.select({"id": "id", "x": "pad(x, 2)"})
OPTIONS = {"global_batch_size": 8, "shuffle": True, "remainder": "pad"}


def sharding(*spec):
    mesh = Mesh(np.reshape(jax.devices(), (2, 2)), ("a", "b"))
    return NamedSharding(mesh, PartitionSpec(*spec))


def check_steps(loader):
    """Each step has the rows of a lone loader's, and one compilation serves them all."""
    traces = []

    @jax.jit
    def count(batch):
        traces.append(batch.num_rows)
        return jax.numpy.bincount(batch.id, batch.valid.astype(int), length=50)

    for batch, expected in zip(loader, rf.Loader(DS, **OPTIONS), strict=True):
        counts = count(batch).addressable_data(0)
        assert np.repeat(range(50), counts).tolist() == sorted(expected.id[expected.valid])
    assert traces == [8]


def alone():
    loader = to_device(rf.Loader(DS, **OPTIONS), sharding("a", "b"))
    check_steps(loader)
    *_, batch = itertools.islice(loader, 2)
    assert [shard.data.shape for shard in batch.x.addressable_shards] == [(4, 1)] * 4
    assert batch.seed is not None and (loader.epoch, loader.steps_left) == (1, 5)

    lists = WHOLE.select(["id", "x"])
    doubled = jax.jit(lambda batch: jax.tree.map(lambda x: x * 2, batch))(lists.take([1, 2]))
    assert doubled.id.tolist() == [2, 4] and doubled.x.values.tolist() == [2, 1, 4, 1]
    one = jax.sharding.SingleDeviceSharding(jax.devices()[3])
    assert next(iter(to_device(rf.Loader(lists, 2), one))).x.offsets.sharding == one

    for column, size, message in [
        ("x", 8, r"batch\['x'\] holds lists"),
        ("name", 8, "holds text"),
        ("hash", 8, "does not fit JAX's int32"),
        ("id", 7, 'remainder="pad"'),
    ]:
        with pytest.raises(rf.Error, match=message):
            list(to_device(rf.Loader(WHOLE.select([column]), size), sharding("a")))


def together(number):
    for spec, rank in [(("a", "b"), (number, 2)), (("b",), (0, 1)), ((), (0, 1))]:
        loader = to_device(rf.Loader(DS, **OPTIONS), sharding(*spec))
        assert (loader.rank, loader.world_size) == rank
        check_steps(loader)
    with pytest.raises(rf.Error, match="equal batches in all processes"):
        to_device(rf.Loader(DS, 4), sharding("a"))


if len(sys.argv) == 3:
    jax.config.update("jax_num_cpu_devices", 4)
    alone()
    copies = [subprocess.Popen([sys.executable, *sys.argv, number]) for number in "01"]
    try:
        assert [copy.wait(200) for copy in copies] == [0, 0]
    finally:
        for copy in copies:
            copy.kill()
else:
    address = f"127.0.0.1:{sys.argv[2]}"
    jax.config.update("jax_num_cpu_devices", 2)
    jax.distributed.initialize(
        address,
        2,
        int(sys.argv[3]),
        cluster_detection_method="deactivate",
        coordinator_bind_address=address,
    )
    together(int(sys.argv[3]))
