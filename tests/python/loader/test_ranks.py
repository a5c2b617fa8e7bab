"""A rank that is missing or out of date is never taken in silence."""

import copy
import warnings

import pytest
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.testing._internal.distributed.fake_pg import FakeStore

import rowfeed as rf
from rowfeed import _ranks


@pytest.fixture
def ds(numbered):
    return rf.Dataset(numbered(40))


@pytest.fixture
def join_group():
    """Makes this process rank 3 of 4, in a group whose other ranks do not exist."""
    yield lambda: dist.init_process_group("fake", rank=3, world_size=4, store=FakeStore())
    dist.destroy_process_group()


def rows(loader):
    return [row for batch in loader for row in batch.id.tolist()]


def test_a_rank_found_before_the_group_is_refused(ds, join_group):
    early, late = rf.Loader(ds, 5, format="arrow"), rf.Loader(ds, 5)
    given = rf.Loader(ds, 5, rank=0, world_size=1)
    assert len(early) == len(given) == 8
    join_group()
    for use in (list, rf.Loader.__arrow_c_stream__, lambda loader: list(copy.copy(loader))):
        with pytest.raises(rf.Error, match="rank 0 of 1 .* now rank 3 of 4"):
            use(early)
    assert rows(late) == list(range(30, 40)) and rows(given) == list(range(40))


def test_a_group_gives_the_data_parallel_rank(ds, join_group):
    join_group()
    mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("dp", "tp"))
    for group in (mesh["dp"], dist.new_group([1, 3])):
        assert rows(rf.Loader(ds, 5, group=group)) == list(range(20, 40))
    for options, cause in [
        ({"group": mesh}, "2 dimensions"),
        ({"group": dist.new_group([0, 2])}, "not in the group"),
        ({"group": "dp"}, "must be a process group"),
        ({"group": mesh["dp"], "rank": 0, "world_size": 1}, "not both"),
    ]:
        with pytest.raises(rf.Error, match=cause):
            rf.Loader(ds, 5, **options)


@pytest.mark.parametrize(
    ("variables", "warns"),
    [
        ("SLURM_PROCID=0 SLURM_NTASKS=4 SLURM_STEP_NUM_TASKS=4", True),
        ("SLURM_PROCID=3 SLURM_NTASKS=4", True),
        ("OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=4", True),
        ("PMI_RANK=1 PMI_SIZE=4", True),
        ("SLURM_PROCID=0 SLURM_NTASKS=4", True),
        ("SLURM_PROCID=0 SLURM_NTASKS=4 SLURM_STEP_NUM_TASKS=1 SLURM_STEP_ID=0", False),
        ("PMI_RANK=1 PMI_SIZE=4 RANK=0 WORLD_SIZE=1", False),
    ],
)
def test_tasks_without_a_rank_get_one_warning(ds, monkeypatch, variables, warns):
    monkeypatch.setattr(_ranks, "_warned", set())
    for variable in variables.split():
        monkeypatch.setenv(*variable.split("="))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        loader = rf.Loader(ds, 5)
        assert len(rows(rf.Loader(ds, 5, rank=0, world_size=1))) == 40 and not caught
        assert rows(loader) == rows(loader) == rows(rf.Loader(ds, 5)) == list(range(40))
    assert ["4 tasks" in str(warning.message) for warning in caught] == [True] * warns
