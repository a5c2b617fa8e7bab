"""One pass over a loader. A batch counts in the loader's state only once the caller has it."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any, NoReturn, Self

from rowfeed import _engine
from rowfeed._errors import CancelledError, Error, TimedOutError
from rowfeed._stages import END, EngineStage, Stage, StageError, exiting, take

# Gives the last stage, and what to call if the pass is abandoned beyond its first batch.
Start = Callable[["Iteration"], tuple[Stage, Callable[[], None] | None]]


class Iteration(_engine.IterationBase, Iterator[Any]):
    """One pass from a loader's mark. After a timeout or an interrupt, `next` may be called again.

    `__next__` is in C. It gets the batch from `_peek`, and then calls `_hand_out`.
    """

    _stage: Stage | None = None
    _closed = _finished = False
    _failure: BaseException | None = None
    _on_abandon: Callable[[], None] | None = None
    _before_batch: Callable[[], None] | None = None
    _fetched = 0  # By `_fetch`...
    _counted_before = 0  # ...and of those, from stages that have been closed since.

    def __init__(self, start: Start, timeout: float | None = None) -> None:
        self._start = start
        self._timeout = timeout
        self._wrappers: list[Callable[[Stage], Stage]] = []

    def close(self) -> None:
        """Stops the threads that work ahead. Dropping the iteration does so too."""
        self._closed, self._direct = True, None
        if (stage := self._stage) is None:
            return
        stage.close()
        self._stage, self._hand_out = None, ()
        abandoned = self._handed_out > 1 and not self._finished and self._failure is None
        if abandoned and self._on_abandon is not None and not sys.is_finalizing():
            self._on_abandon()

    def __repr__(self) -> str:
        state = "closed" if self._closed else "open"
        return f"<rowfeed iteration, {state}, after {self._handed_out:,} batches>"

    def __del__(self) -> None:
        self.close()

    # For adapters

    def _then(self, wrap: Callable[[Stage], Stage]) -> Self:
        """Adds a stage, before the first batch."""
        self._wrappers.append(wrap)
        return self

    def _fetch(self) -> Any:
        """The next batch or END, for a trainer that holds batches ahead. Nothing is committed."""
        if self._before_batch is not None:
            self._before_batch()
        if self._finished:
            return END
        stage = self._open()
        try:
            batch = take(stage, self._timeout)
        except (Error, StageError) as error:
            self._raise(error)
        self._fetched += 1
        return batch

    def _commit(self, count: int) -> None:
        """Makes the first `count` results of `_fetch` count, of which the last may be END."""
        iterator = None if self._finished else self._open().iterator
        while iterator is not None and self._counted_before + iterator.committed < count:
            iterator.commit()
            self._handed_out += 1

    # For the loader, when it skips or changes weights

    def _intercept(self, before_batch: Callable[[], None] | None) -> None:
        self._before_batch, stage = before_batch, self._stage
        is_direct = before_batch is None and isinstance(stage, EngineStage)
        self._direct = stage.iterator if stage is not None and is_direct else None

    def _commit_fetched(self) -> None:
        """What a trainer holds ahead cannot be taken back."""
        if self._stage is not None:
            self._commit(self._fetched)

    def _follow(self, is_over: bool) -> None:
        """Drops what is ahead. The engine's iterator follows by itself, and keeps its windows."""
        if (stage := self._stage) is None or stage.iterator is None:
            return
        if is_over:
            self._finished = True
            self.close()
        elif isinstance(stage, EngineStage):
            stage.iterator.forget()
        else:
            self._counted_before += stage.iterator.committed
            self._stage, self._hand_out = None, ()
            stage.close()

    # For `__next__`

    def _peek(self) -> Any:
        if self._before_batch is not None:
            self._before_batch()
        if self._closed and self._failure is None:
            raise StopIteration
        stage = self._open()
        try:
            batch = stage.peek(self._timeout)
        except (Error, StageError) as error:
            self._fail(error)
        return self._finish(stage) if batch is END else batch

    def _fail(self, error: BaseException) -> NoReturn:
        try:
            self._raise(error)
        finally:
            del error  # A cycle through its traceback would keep a dropped iteration running.
            if self._failure is not None:
                self.close()

    def _raise(self, error: BaseException) -> NoReturn:
        """What is not rowfeed's own may come from a signal's handler, so it ends nothing."""
        if isinstance(error, TimedOutError) and self._timeout is not None:
            error = TimedOutError(
                f"No batch came within the timeout of {self._timeout:g} s. {error}"
            )
        elif isinstance(error, Error | StageError):
            error = self._failure = error.error if isinstance(error, StageError) else error
            if exiting.is_set() and threading.current_thread().daemon:
                raise SystemExit  # At exit, a thread that still iterates ends without a traceback.
        try:
            raise error from error.__cause__
        finally:
            del error

    def _finish(self, stage: Stage) -> NoReturn:
        if stage.iterator is not None:
            stage.iterator.commit()
        self._finished = True
        self.close()
        raise StopIteration

    def _open(self) -> Stage:
        if self._closed:
            raise self._failure or CancelledError("The iteration has been closed.")
        if (stage := self._stage) is None:
            stage, self._on_abandon = self._start(self)
            for wrap in self._wrappers:
                stage = wrap(stage)
            commit = () if stage.iterator is None else (stage.iterator.commit,)
            self._hand_out = (*commit, *stage.pop)
            self._stage = stage
            self._intercept(self._before_batch)
        return stage
