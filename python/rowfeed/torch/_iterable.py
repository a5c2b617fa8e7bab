"""A loader under torch's DataLoader. Each worker yields a share of the rank's batches."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch.utils.data

from rowfeed._callers import Watched
from rowfeed._errors import InvalidTypeError
from rowfeed._loader import Loader
from rowfeed._ranks import Rank, check_found_rank, live_rank
from rowfeed._worker_mark import WorkerMark

# Given a state from after a pass, StatefulDataLoader starts workers only to drop them. A pass so
# short that they may finish it unasked must not move the mark.
_PREFETCHED = 8


class IterableDataset(Watched, torch.utils.data.IterableDataset[Any]):
    """A loader's batches, for `DataLoader(dataset, batch_size=None, num_workers=n)`.

    Workers are for a `transform` that needs several cores. With them, the position is saved and
    loaded through torchdata's `StatefulDataLoader`.

    With shards, workers take the loader's batches in turn and keep their order. Without, each
    decodes one run, so the order is another. Spawned workers need a `transform` that pickles. A
    state from after a pass's last batch resumes to an empty rest of that pass, or to the next epoch
    if you then call `set_epoch`.
    """

    _parent_rank: Rank | None = None  # For a spawned worker, which has no process group.

    # In a worker:
    _part: Loader | None = None  # The copy that this pass iterates over.
    _loaded: Mapping[str, Any] | None = None  # The state that the next pass starts from.
    _passes = 0

    def __init__(self, loader: Loader) -> None:
        if not isinstance(loader, Loader):
            raise InvalidTypeError(
                f"IterableDataset needs a Loader, not {type(loader).__name__}. "
                'Make one with rf.Loader(ds, batch_size, format="torch").'
            )
        self.loader = loader
        self._mark = loader._worker_mark = loader._worker_mark or WorkerMark()

    def __len__(self) -> int:
        return len(self.loader)

    def __iter__(self) -> Iterator[Any]:
        worker = torch.utils.data.get_worker_info()
        if worker is None:
            self.loader._take_back_mark()
            return _Pass(self.loader, self._mark.take_set_epoch())
        # A DataLoader draws a seed for each set of workers, and adds the worker's number.
        name = f"{worker.seed - worker.id}/{self._passes}"
        self._passes += 1
        part = self._part = self._copy_loader()
        moves, set_epoch = self._mark.begin(name, worker.id)
        for move in moves:
            part._move(move)
        part._share_threads(worker.num_workers)
        part._split(worker.id, worker.num_workers)
        if self._loaded is not None:
            state, self._loaded = self._loaded, None
            part.load_state_dict(state)
        finish = functools.partial(self._mark.finish, name, worker.id, worker.num_workers)
        return _Pass(part, set_epoch, finish)

    def set_epoch(self, epoch: int) -> None:
        """The loader's `set_epoch`. Persistent workers too follow it from their next pass."""
        self.loader.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        """The loader's state. In the parent of workers it is an error."""
        return (self._part or self.loader).state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Takes a loader's state, whose remaining steps the workers then share."""
        if torch.utils.data.get_worker_info() is None:
            self.loader.load_state_dict(state)
        else:
            self._loaded = state

    def _copy_loader(self) -> Loader:
        part = copy.copy(self.loader)
        if self._parent_rank is None or live_rank() is not None:
            return part
        if part._rank is None:
            part._rank = self._parent_rank
            part._open(self._parent_rank)
        elif part._rank_was_found:
            check_found_rank(part._rank, self._parent_rank)
        return part

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_parent_rank": live_rank()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.loader._worker_mark = self._mark


class _Pass(Iterator[Any]):
    """One iteration. StatefulDataLoader saves its state beside the dataset's.

    After the last batch a loader's state is the next epoch's start. A pass that is resumed from
    there must yield nothing, or one worker would begin that epoch while others finish this one.
    Only `set_epoch` can ask for that epoch. It is called before StatefulDataLoader, which waits for
    the iteration, loads the state; so the pass is told of it as `set_epoch`.
    """

    def __init__(
        self, loader: Loader, set_epoch: int | None, on_finish: Callable[[int], None] | None = None
    ) -> None:
        self._loader = loader
        self._set_epoch = set_epoch
        self._on_finish = on_finish
        self._batches: Iterator[Any] = iter(loader)
        self._end_epoch: int | None = None  # Known from the first `next`, unless it is endless.
        self._exhausted = False

    def __next__(self) -> Any:
        if self._end_epoch is None and self._loader.epochs is not None:
            self._end_epoch = self._loader._handle().describe()["end_epoch"]
        try:
            return next(self._batches)
        finally:
            if self._on_finish is not None and self._is_exhausted():
                self._finish()

    def state_dict(self) -> dict[str, Any]:
        return {"exhausted": self._is_exhausted()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        loader = self._loader
        following = loader._handle().describe()["end_epoch"]
        if state["exhausted"]:
            following = loader.state_dict()["epoch"]
        if self._set_epoch == following:
            loader.set_epoch(following)
            if len(loader) <= _PREFETCHED:
                self._on_finish = None
        elif state["exhausted"]:
            self._exhausted, self._batches = True, iter(())
            self._finish()

    def _is_exhausted(self) -> bool:
        if not self._exhausted and self._end_epoch is not None:
            self._exhausted = self._loader.state_dict()["epoch"] >= self._end_epoch
        return self._exhausted

    def _finish(self) -> None:
        on_finish, self._on_finish = self._on_finish, None
        if on_finish is not None:
            on_finish(self._loader.state_dict()["epoch"])
