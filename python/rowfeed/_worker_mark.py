"""A loader's mark, shared with the worker processes that iterate over copies of the loader.

Workers are copied from their parent once, or once a pass, and tell it nothing. So the moves of the
mark are kept in a nameless file that all of them have open, and each worker repeats those moves on
its copy when a pass begins. The first worker to begin fixes them for the whole pass, and the last
to finish adds the move to the next epoch.
"""

from __future__ import annotations

import contextlib
import fcntl
import json
import multiprocessing.context
import multiprocessing.reduction
import os
import tempfile
import weakref
from collections.abc import Iterator
from typing import Any

from rowfeed._errors import InvalidError

Move = int | str  # An epoch that was set, or the JSON of a state that was loaded.

_PASSES_KEPT = 8  # Older ones have been abandoned.


class WorkerMark:
    """Each parent process has a record of its own, since ranks too may have been forked."""

    def __init__(self, inherited: Any = None) -> None:
        if inherited is None:
            with tempfile.TemporaryFile() as file:
                self._file = os.dup(file.fileno())
        else:
            self._file = inherited.detach()
        weakref.finalize(self, os.close, self._file)

    def __reduce__(self) -> tuple[Any, ...]:
        """A process that is being spawned shares the file. Any other copy gets a new one."""
        if multiprocessing.context.get_spawning_popen() is None:
            return WorkerMark, ()
        return WorkerMark, (multiprocessing.reduction.DupFd(self._file),)

    # In the parent

    def move(self, move: Move) -> None:
        with self._record(os.getpid()) as record:
            _add_move(record, move)
            record["lent"] &= isinstance(move, int)
            record["running"] = False
            if isinstance(move, int):
                record["set_epoch"] = move

    def take_set_epoch(self) -> int | None:
        """The epoch that was set since the last pass began, for a pass without workers."""
        with self._record(os.getpid()) as record:
            epoch: int | None = record.pop("set_epoch", None)
            return epoch

    def refuse_if_running(self) -> None:
        with self._record(os.getpid()) as record:
            if record["running"]:
                raise InvalidError(
                    "DataLoader workers are iterating over copies of this loader, and cannot "
                    "follow it in mid-pass. Do this between passes, or use rf.Loader(workers=n) "
                    "in place of the DataLoader."
                )

    def refuse_if_lent(self) -> None:
        with self._record(os.getpid()) as record:
            if record["lent"]:
                raise InvalidError(
                    "DataLoader workers are iterating over copies of this loader, so it does not "
                    "know the position. Use torchdata's StatefulDataLoader and save its "
                    "state_dict(), or use num_workers=0."
                )

    def take_back(self) -> list[Move]:
        """The moves by which the parent's loader catches up, if workers had the mark."""
        with self._record(os.getpid()) as record:
            lent, record["lent"], record["running"] = record["lent"], False, False
            return list(record["moves"]) if lent else []

    # In a worker. All workers of a pass have the same `name` for it.

    def begin(self, name: str, worker: int) -> tuple[list[Move], int | None]:
        """The moves that lead to where this pass starts, and any epoch that was set for it."""
        with self._record(_parent()) as record:
            passes = record["passes"]
            if name not in passes or worker in passes[name]["begun"]:
                passes[name] = {key: record[key] for key in ("moves", "version")}
                passes[name] |= {"begun": [], "finished": []}
                passes[name]["set_epoch"] = record.pop("set_epoch", None)
            passes[name]["begun"].append(worker)
            record["passes"] = dict(list(passes.items())[-_PASSES_KEPT:])
            record["lent"] = record["running"] = True
            return list(passes[name]["moves"]), passes[name]["set_epoch"]

    def finish(self, name: str, worker: int, workers: int, next_epoch: int) -> None:
        with self._record(_parent()) as record:
            if (this := record["passes"].get(name)) is None:
                return
            this["finished"].append(worker)
            if len(set(this["finished"])) == workers and this["version"] == record["version"]:
                _add_move(record, next_epoch)
                record["running"] = False

    @contextlib.contextmanager
    def _record(self, parent: int) -> Iterator[dict[str, Any]]:
        fcntl.lockf(self._file, fcntl.LOCK_EX)
        try:
            # One write replaces the text, and what is left of a longer one is ignored.
            text = os.pread(self._file, os.fstat(self._file).st_size, 0).decode()
            records = json.JSONDecoder().raw_decode(text or "{}")[0]
            fresh = {"moves": [], "version": 0, "lent": False, "running": False, "passes": {}}
            yield records.setdefault(str(parent), fresh)
            os.pwrite(self._file, json.dumps(records).encode(), 0)
        finally:
            fcntl.lockf(self._file, fcntl.LOCK_UN)


def _parent() -> int:
    """Under forkserver it is not `os.getppid()`."""
    parent = multiprocessing.parent_process()
    return parent.pid if parent is not None and parent.pid else os.getppid()


def _add_move(record: dict[str, Any], move: Move) -> None:
    """Keeps only what matters: the last state, for its weights too, and the last two epochs."""
    states = [one for one in record["moves"] if isinstance(one, str)]
    last = record["moves"][len(states) :][-1:]
    if isinstance(move, str):
        record["moves"] = [move]
    elif last != [move]:
        record["moves"] = [*states, *last, move]
    record["version"] += 1
