"""Which rank this process is: as given, from torch.distributed, or from the environment."""

from __future__ import annotations

import os
import sys
from typing import Any

from rowfeed._errors import InvalidError, InvalidTypeError, warn
from rowfeed._options import INT64_MAX, integer

Rank = tuple[int, int]  # With the world size.

# Launchers' variables for a task's number and the count of tasks. They are no rank: such tasks may
# be independent jobs.
_LAUNCHERS = (
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
    ("SLURM_PROCID", "SLURM_NTASKS"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"),
    ("FLUX_TASK_RANK", "FLUX_JOB_SIZE"),
)

_warned: set[str] = set()


def given_rank(rank: Any, world_size: Any, group: Any = None) -> Rank | None:
    """What the arguments say, if they say anything."""
    if group is not None:
        if rank is not None or world_size is not None:
            raise InvalidError("Give group, or rank and world_size, but not both.")
        return _rank_in(process_group(group))
    if rank is None and world_size is None:
        return None
    if rank is None or world_size is None:
        raise InvalidError("Give both rank and world_size, or neither.")
    rank, world_size = integer("rank", rank, 0), integer("world_size", world_size, 1)
    if rank >= world_size:
        raise InvalidError(f"rank must be below world_size, but is {rank} of {world_size}.")
    return rank, world_size


def find_rank(rank: Any = None, world_size: Any = None) -> Rank:
    """The rank to work as. It warns if that is 0 of 1 although a launcher started several tasks."""
    found = given_rank(rank, world_size) or live_rank() or _environment_rank()
    if found is None:
        _warn_of_launcher()
    return found or (0, 1)


def likely_rank() -> Rank:
    """What `find_rank` would give now. A process group may still come, so it does not warn."""
    return live_rank() or _environment_rank() or (0, 1)


def live_rank() -> Rank | None:
    """torch.distributed's, if it is initialised."""
    distributed = sys.modules.get("torch.distributed")
    if distributed is not None and distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return None


def check_found_rank(found: Rank, live: Rank | None) -> None:
    """Refuses a rank that was found before the process group, and is not the group's."""
    if live not in (None, found):
        raise InvalidError(
            "This loader became rank {} of {} at its first len() or next(), but the process is now "
            "rank {} of {} in torch.distributed, so ranks would take the same rows. Initialise the "
            "process group before using the loader, or pass rank and world_size (0 and 1 give "
            "every process all rows).".format(*found, *(live or ()))
        )


def process_group(group: Any) -> Any:
    """The process group that a `group` argument stands for."""
    distributed = sys.modules.get("torch.distributed")
    if distributed is not None and distributed.is_available():
        if hasattr(group, "mesh_dim_names"):
            if group.ndim != 1:
                raise InvalidError(
                    f"group is a DeviceMesh of {group.ndim} dimensions. Pass its data-parallel "
                    'one, as in mesh["dp"].'
                )
            return group.get_group()
        if isinstance(group, distributed.ProcessGroup):
            return group
        if group is distributed.GroupMember.NON_GROUP_MEMBER:
            raise InvalidError("This process is not in the group that was given.")
    raise InvalidTypeError(
        f"group must be a process group or a DeviceMesh of torch.distributed, not {group!r:.200}."
    )


def _rank_in(group: Any) -> Rank:
    distributed = sys.modules["torch.distributed"]
    return distributed.get_rank(group), distributed.get_world_size(group)


def _environment_rank() -> Rank | None:
    rank, world_size = _variable("RANK"), _variable("WORLD_SIZE")
    if world_size is None:
        return None
    if rank is None and world_size == 1:
        return 0, 1
    if rank is None:
        raise InvalidError(
            f"WORLD_SIZE is {world_size}, but RANK is not set, so every process would take the "
            "same rows. Pass rank and world_size, or initialise torch.distributed first."
        )
    if not 0 <= rank < world_size <= INT64_MAX:
        raise InvalidError(f"RANK is {rank}, which does not fit a WORLD_SIZE of {world_size}.")
    return rank, world_size


def _variable(name: str) -> int | None:
    text = os.environ.get(name)
    try:
        return int(text) if text else None
    except ValueError:
        raise InvalidError(f"{name} is {text!r} in the environment, not an integer.") from None


def _warn_of_launcher() -> None:
    for number, count in _LAUNCHERS:
        task, tasks = os.environ.get(number, ""), os.environ.get(count, "")
        if not (task.isdecimal() and tasks.isdecimal() and int(tasks) > 1):
            continue
        # SLURM_NTASKS is the job's, which a step of one task has too.
        if count == "SLURM_NTASKS" and "SLURM_STEP_NUM_TASKS" in os.environ:
            continue
        message = (
            f"{count} shows {tasks} tasks, but nothing gives this one a rank, so it works as rank "
            "0 of 1 and takes every row. To share the rows, initialise torch.distributed first, or "
            f"set RANK=${number} and WORLD_SIZE=${count}, or pass rank and world_size. For "
            "independent tasks, pass rank=0, world_size=1."
        )
        if message not in _warned:
            warn(message)
            _warned.add(message)
        return
