"""The training batches, kept in step with Lightning's fit loop.

Lightning counts epochs and batches itself, and what it makes of its counts on a resume depends on
the hook that saved them. So this takes no orders through `sampler.set_epoch`: it reads the counts
when the first batch is asked for, and on a resume it mends those that would lose or repeat rows.
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from lightning.pytorch import Trainer

from rowfeed._errors import InvalidError
from rowfeed._iteration import Iteration
from rowfeed._loader import Loader
from rowfeed._stages import END

_STAGES = ("ready", "started", "processed", "completed")


class TrainLoader:
    """A loader whose state leaves out batches that were fetched but not yet trained on.

    Its other members are the loader's.
    """

    def __init__(self, loader: Loader, trainer: Trainer) -> None:
        self.loader = loader
        self.trainer = trainer
        self._epoch: int | None = None  # The trainer's, of the last batch.
        self._iteration: Iteration | None = None
        self._fetched = 0
        self._processed_before = 0  # The trainer's count when it took the last batch.
        _accumulate_steps(trainer, loader.accumulation)

    def __len__(self) -> int:
        return len(self.loader)

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Any]:
        if not self._begin():
            return
        iteration = self._iteration = iter(self.loader)
        while (batch := iteration._fetch()) is not END:
            self._processed_before = self._batches.total.processed
            self._fetched += 1
            yield batch
            self._commit(but=self._prefetched)
        iteration._commit(self._fetched + 1)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name in ("loader", "sampler"):
            raise AttributeError(name)
        return getattr(self.loader, name)

    def state_dict(self) -> dict[str, Any]:
        self._commit_processed()
        return {"epoch": self._epoch, "loader": self.loader.state_dict()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.close()
        self.loader.load_state_dict(state["loader"])
        self._epoch = state["epoch"]

    def resume(self, state: Mapping[str, Any]) -> None:
        """Goes on from a checkpoint whose loops the trainer has restored, and not yet run."""
        self.load_state_dict(state)
        if self._epoch is None:
            return
        batches = self._batches
        if batches.current.ready > batches.current.processed:  # An exception cut a step short.
            batches.is_last_batch = False
            for counts in (batches.current, batches.total):
                counts.ready = counts.started = counts.processed
        epoch_is_over = batches.is_last_batch and self.trainer.current_epoch > self._epoch
        # Where the data has changed, the loader may be in another epoch than it saved.
        moved = self.loader.epoch - state["loader"]["epoch"] if self.loader.epochs else 0
        if moved > 0:
            self._start_afresh(self._epoch + 1)
        elif moved < 0 and self.loader.steps_left > 0:  # A finished chain has gained links.
            batches.is_last_batch = False
            self._reopen(self._epoch)
            self._follow_loader()
        elif epoch_is_over or batches.current.processed == 0:
            self._start_afresh(self.trainer.current_epoch)
        else:
            self._reopen(self._epoch)
            self._follow_loader()
            self._warn_of_new_shape(state["loader"])

    def close(self) -> None:
        """Stops the threads, and keeps the position."""
        self._commit_processed()
        iteration, self._iteration, self._fetched = self._iteration, None, 0
        if iteration is not None:
            iteration.close()

    # Iterating

    @property
    def _batches(self) -> Any:
        return self.trainer.fit_loop.epoch_loop.batch_progress

    @property
    def _prefetched(self) -> int:
        """Lightning keeps a batch in hand when it does not know how many there are."""
        unlimited = not isinstance(self.trainer.limit_train_batches, int)
        return int(self.loader.epochs is None and unlimited)

    @property
    def _is_whole(self) -> bool:
        """Whether the trainer's epoch has all of the loader's batches."""
        limit = self.trainer.limit_train_batches
        return limit >= (len(self.loader) if isinstance(limit, int) else 1.0)

    def _begin(self) -> bool:
        """Moves the mark to where the trainer is. False if its epoch has no batch left."""
        self._commit_processed()
        epoch, epochs = self.trainer.current_epoch, self.loader.epochs
        if epochs is None:  # An endless stream goes on, however the trainer divides it.
            self.loader.load_state_dict(self.loader.state_dict())
        elif self._batches.current.ready == 0 or self._epoch is None:
            self.loader.set_epoch(epoch * epochs)
        self.close()
        self._epoch = epoch
        return not self._batches.is_last_batch

    def _commit_processed(self) -> None:
        in_step = self._batches.total.processed == self._processed_before
        self._commit(but=self._prefetched + in_step)

    def _commit(self, but: int) -> None:
        if self._iteration is not None and self._fetched > but:
            self._iteration._commit(self._fetched - but)

    # Resuming

    def _start_afresh(self, epoch: int) -> None:
        """Under `max_steps`, Lightning would go on counting the last epoch's batches."""
        loop = self.trainer.fit_loop
        self._count_epochs(started=epoch, completed=epoch)
        loop.restarting = False
        loop.epoch_loop.restarting = False
        self._batches.reset_on_run()

    def _reopen(self, epoch: int) -> None:
        """An epoch that `max_steps`, `max_time` or `should_stop` cut short counts as complete."""
        self._count_epochs(started=epoch + 1, completed=epoch)
        self.trainer.fit_loop.restarting = True

    def _count_epochs(self, started: int, completed: int) -> None:
        progress: Any = self.trainer.fit_loop.epoch_progress
        for counts in (progress.current, progress.total):
            counts.ready = counts.started = started
            counts.processed = counts.completed = completed

    def _follow_loader(self) -> None:
        """Sets the trainer's count of batches so that its epoch ends when the rows do.

        They part with other ranks, batch sizes or data, and when a state is from within a step.
        """
        loader, batches = self.loader, self._batches
        if loader.epochs is None:
            done = batches.current.processed
            done -= done % loader.accumulation
        elif batches.is_last_batch:
            done = len(loader) if self._is_whole else batches.current.processed
        else:
            steps = len(loader) // loader.epochs
            done = steps * (loader.epoch % loader.epochs + 1) - loader.steps_left
        shift = done - batches.current.processed
        for stage in _STAGES:
            setattr(batches.current, stage, getattr(batches.current, stage) + shift)

    def _warn_of_new_shape(self, saved: Mapping[str, Any]) -> None:
        """Only a state without shards has a shape."""
        loader, batches = self.loader, self._batches
        if "world_size" not in saved or batches.is_last_batch or loader.epochs is None:
            return
        before, now = (
            (saved["world_size"], saved["batch_size"]),
            (loader.world_size, loader.batch_size),
        )
        if math.prod(before) != loader.world_size * (loader.batch_size or 0):
            warnings.warn(
                f"The checkpoint is from mid-epoch, with world_size {before[0]} and batch_size "
                f"{before[1]}; they are now {now[0]} and {now[1]}. The rest of the epoch has each "
                "remaining row once, but not in the batches of an unbroken run. batch_idx goes on "
                f"from {batches.current.processed}.",
                stacklevel=2,
            )


def _accumulate_steps(trainer: Trainer, batches: int) -> None:
    """Makes the optimizer's steps the loader's, each of which is so many batches."""
    given = trainer.accumulate_grad_batches
    if batches in (1, given) or not trainer.lightning_module.automatic_optimization:
        return
    if given != 1 or trainer.strategy.handles_gradient_accumulation:
        raise InvalidError(
            f"By global_batch_size and batch_size a step is {batches} batches, but the trainer has "
            f"accumulate_grad_batches={given}. Set it to {batches}."
        )
    trainer.accumulate_grad_batches = batches


def when_loops_are_restored(trainer: Trainer, action: Callable[[], None]) -> None:
    """Then calls `action`, and has the trainer ask for its training loader anew.

    `estimated_stepping_batches` asks for it sooner, when the trainer's counts are still zero.
    Lightning has no hook between restoring them and acting on them.
    """
    loop = trainer.fit_loop

    def load_state_dict(*arguments: Any, **options: Any) -> None:
        del vars(loop)["load_state_dict"]
        loop.load_state_dict(*arguments, **options)
        loop._combined_loader = None
        action()

    vars(loop)["load_state_dict"] = load_state_dict
