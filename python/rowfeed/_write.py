"""`Dataset.write`, and the dataset that it returns."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping
from typing import Any

from rowfeed._dataset import Dataset
from rowfeed._errors import InvalidError, TimedOutError, warn
from rowfeed._options import (
    INT32_MAX,
    byte_size,
    check_names,
    choice,
    integer,
    local_folder,
    to_files,
    to_path,
)
from rowfeed._progress import Progress
from rowfeed._ranks import find_rank, live_rank
from rowfeed._recipe import Files
from rowfeed._store import store_for
from rowfeed._writer import engine_options

_WRITER_OPTIONS = ("compression", "overwrite", "run_id", "storage_options")
_OTHER_OPTIONS = ("shuffle", "seed", "memory", "scratch", "threads", "rank", "world_size")
_PATIENT_SECONDS = 30 * 60  # As long as torch.distributed waits for a rank.
_QUIET_SECONDS = 60


def write(
    dataset: Dataset, folder: Any, shuffle: Any, seed: Any, memory: Any, options: Mapping[str, Any]
) -> Dataset:
    check_names("write", options, _WRITER_OPTIONS + _OTHER_OPTIONS)
    path = to_path("folder", folder)
    rank = find_rank(options.get("rank"), options.get("world_size"))
    for_writer = {name: options[name] for name in _WRITER_OPTIONS if name in options}
    arguments = engine_options(path, *rank, **for_writer)
    arguments |= {
        "shuffle": bool(choice("shuffle", shuffle, (False, True, "global"))),
        "seed": integer("seed", seed, 0, 2**64 - 1),
        "memory": byte_size("memory", memory)
        if isinstance(memory, str)
        else integer("memory", memory, 1),
        "scratch": _scratch_folder(options.get("scratch")),
        "threads": integer("threads", options.get("threads") or 0, 0, INT32_MAX),
    }

    def write_share() -> None:
        with Progress() as progress:
            dataset._handle.write(path, progress=progress, **arguments)

    if rank[1] > 1 and live_rank() == rank:
        from rowfeed.torch._together import on_every_rank

        on_every_rank(write_share)
    else:
        write_share()
    place = path if arguments["store"] else os.path.abspath(local_folder(path))
    files = to_files(place, storage_options=options.get("storage_options"))
    if not _has_succeeded(files):
        return _Unfinished(files, len(dataset))
    written = Dataset._from_files(files)
    _check_rows(written, len(dataset))
    return written


def _scratch_folder(scratch: Any) -> str | None:
    path = None if scratch is None else local_folder(to_path("scratch", scratch))
    if path is not None and "://" in path:
        raise InvalidError("scratch must be a local folder, not a URL.")
    return path


def _has_succeeded(files: Files) -> bool:
    flag = f"{files.paths[0].rstrip('/')}/_SUCCESS"
    store = store_for([flag], files.storage_options)
    return bool(store.list(flag)) if store else os.path.exists(flag)


def _wait_for_success(files: Files) -> None:
    start, warned = time.monotonic(), False
    while not _has_succeeded(files):
        waited = time.monotonic() - start
        lack = "The written folder has no _SUCCESS, since some rank has not finished ds.write."
        if waited > _PATIENT_SECONDS:
            raise TimedOutError(f"{lack} Every rank must call it, with the same run_id.")
        if waited > _QUIET_SECONDS and not warned:
            warn(f"{lack} Waiting for it. To write from one rank, pass rank=0, world_size=1.")
            warned = True
        time.sleep(min(0.01 + waited / 10, 2))


def _check_rows(written: Dataset, rows: int) -> None:
    if len(written) != rows:
        warn(
            f"{rows:,} rows were written, but the folder holds {len(written):,}. It has other "
            "Parquet files too, or the ranks wrote different datasets."
        )


class _Unfinished(Dataset):
    """A folder that other ranks are still writing. Its first use waits for them.

    So ranks that have no process group may also run one after another.
    """

    _source: Files

    def __init__(self, source: Files, rows: int) -> None:
        self._source, self._rows = source, rows

    def __getattr__(self, name: str) -> Any:
        if name not in ("_handle", "_root"):
            raise AttributeError(f"'Dataset' object has no attribute {name!r}")
        _wait_for_success(self._source)
        self._open(self._source)
        _check_rows(self, self._rows)
        return getattr(self, name)

    def __repr__(self) -> str:
        is_open = "_handle" in vars(self)
        return super().__repr__() if is_open else "<rowfeed.Dataset that other ranks are writing>"
