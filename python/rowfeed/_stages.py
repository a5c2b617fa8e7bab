"""The stages that a batch passes between the engine and the caller of `next()`.

A signal's handler may raise between any two instructions of the main thread. So a stage never gives
its next batch away: `peek` shows it, and may be cut short and repeated. Only the built-in functions
in `pop` remove it, and `Iteration` calls those from C. Work that cannot be repeated, such as a
transform or receiving rows from readers, runs on a `Prefetcher`'s thread, which no handler reaches.
"""

from __future__ import annotations

import _thread
import atexit
import collections
import functools
import math
import os
import queue
import sys
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from rowfeed import _engine
from rowfeed._errors import CancelledError, InvalidError, TimedOutError

END: Any = object()  # In place of a batch. A transform may well return None.

_BATCHES_AHEAD = 2
_POLL_SECONDS = 0.1
_JOIN_SECONDS = 2.0  # A transform that takes longer to return is left to end by itself.

_open: weakref.WeakSet[Stage] = weakref.WeakSet()
exiting = threading.Event()


class Stage(Protocol):
    """Batches in order, of which the first can be looked at any number of times."""

    iterator: _engine.Iterator | None  # Where they come from, and where they are committed.
    pop: tuple[Callable[[], object], ...]

    def peek(self, timeout: float | None) -> Any:
        """The next batch, or END. A TimedOutError says what the stage is waiting for."""

    def close(self) -> None:
        """Any thread may call it, any number of times."""


class StageError(Exception):
    """Carries what a stage's thread raised, which must not pass for a timeout or an interrupt."""

    def __init__(self, error: BaseException) -> None:
        self.error = error


@dataclass
class Timings:
    """The seconds that the engine cannot see."""

    waited: float = 0.0  # For a thread. Without one, the engine measures the wait.
    transform: float = 0.0


def open_stages(
    iterator: _engine.Iterator,
    remotes: Sequence[Any],
    transform: Callable[[Any], Any] | None = None,
    timings: Timings | None = None,
    workers: int = 0,
) -> Stage:
    """The last of the stages that an iteration needs. `remotes` has None for a local source."""
    stage = EngineStage(iterator, remotes)
    if transform is None and not any(remotes):
        return stage
    if transform is None or workers == 0:
        return Prefetcher(stage, transform, timings)
    from rowfeed._workers import WorkerStage

    timings = timings or Timings()
    return Prefetcher(WorkerStage(stage, transform, workers, timings), None, timings)


class EngineStage:
    """The engine's batches. While it lacks rows from readers, this supplies them."""

    iterator: _engine.Iterator | None

    def __init__(self, iterator: _engine.Iterator, remotes: Sequence[Any]) -> None:
        self.iterator = self._iterator = iterator
        self.pop: tuple[Callable[[], object], ...] = (iterator.pop,)
        self._feed = None
        if any(remotes):
            from rowfeed.flight.feed import Feed

            self._feed = Feed(iterator, remotes)
        _open.add(self)

    def peek(self, timeout: float | None) -> Any:
        deadline = deadline_after(timeout)
        while (batch := self._iterator.peek(timeout)) is _engine.NEEDS_ROWS:
            assert self._feed is not None
            left = max(deadline - time.monotonic(), 0.0)
            if not self._feed.supply(min(left, _POLL_SECONDS)) and left <= _POLL_SECONDS:
                raise TimedOutError(self._feed.waiting_for())
        return END if batch is None else batch

    def close(self) -> None:
        if self._feed is not None:
            self._feed.close()
        self._iterator.close()


class Prefetcher:
    """`function` of each of `upstream`'s batches, which a thread computes a few batches ahead."""

    def __init__(
        self,
        upstream: Stage,
        function: Callable[[Any], Any] | None = None,
        timings: Timings | None = None,
    ) -> None:
        self._upstream = upstream
        self._function = function
        self._timings = timings or Timings()
        self._process = os.getpid()
        self._started = self._closed = False
        self._thread: threading.Thread | None = None
        self._only_thread = threading.Lock()  # A start that was interrupted is repeated.
        self._poll_seconds = 1.0
        self._waiting_for = ""
        self._results: collections.deque[Any] = collections.deque()
        self._failure: BaseException | None = None  # It comes after the results.
        # These only wake a thread. SimpleQueue is safe in a destructor and under signals.
        self._changed: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._room: queue.SimpleQueue[None] = queue.SimpleQueue()
        for _ in range(_BATCHES_AHEAD - 1):
            self._room.put(None)
        self.iterator = upstream.iterator
        self.pop: tuple[Callable[[], object], ...] = (
            self._results.popleft,
            functools.partial(self._room.put, None),
        )
        _open.add(self)

    def peek(self, timeout: float | None) -> Any:
        if os.getpid() != self._process:
            raise InvalidError(
                "This iteration began before a fork, and its threads stayed in the parent. "
                "Iterate over the loader again."
            )
        if not self._started:
            self._start(timeout)
        started, deadline = time.perf_counter(), deadline_after(timeout)
        try:
            while not self._is_ready():
                self._changed.get(timeout=timeout and max(deadline - time.monotonic(), 0.0))
        except queue.Empty:
            raise TimedOutError(self._waiting_for) from None
        finally:
            self._timings.waited += time.perf_counter() - started
        return self._results[0]

    def close(self) -> None:
        was_open, self._closed = not self._closed, True
        self._room.put(None)
        self._changed.put(None)
        self._upstream.close()
        thread = self._thread if was_open and os.getpid() == self._process else None
        if thread is not None and thread is not threading.current_thread():
            thread.join(_JOIN_SECONDS)

    def _start(self, timeout: float | None) -> None:
        # The consumer keeps the time. Short waits keep fresh what its error would say.
        self._poll_seconds = min((timeout or math.inf) / 2, 1.0)
        arguments = weakref.ref(self), self._room, _cuda_device()
        thread = threading.Thread(target=_run, args=arguments, name="rowfeed-prefetch", daemon=True)
        # A handler that raises inside `Thread.start` breaks its locks, so it is called elsewhere.
        _thread.start_new_thread(self._launch, (thread,))
        self._started = True

    def _launch(self, thread: threading.Thread) -> None:
        try:
            thread.start()
        except RuntimeError as error:  # The system has no more threads.
            self._failure = error
            self._changed.put(None)

    def _is_ready(self) -> bool:
        while not self._changed.empty():
            self._changed.get()
        failure = self._failure
        if self._closed:
            raise CancelledError("The iteration has been closed.")
        if failure is not None and not self._results:
            raise StageError(failure)
        return bool(self._results)

    # On the thread

    def _claim(self) -> bool:
        if claimed := self._only_thread.acquire(blocking=False):
            self._thread = threading.current_thread()
        return claimed

    def _produce(self) -> bool:
        """Adds a result. False if there will be no other."""
        try:
            batch = self._take()
            self._results.append(batch if batch is END else self._apply(batch))
            return batch is not END
        except BaseException as error:
            self._failure = error.error if isinstance(error, StageError) else error
            return False
        finally:
            self._changed.put(None)

    def _take(self) -> Any:
        self._waiting_for = "Waiting for rows to be read."
        while not self._closed:
            try:
                return take(self._upstream, self._poll_seconds)
            except TimedOutError as error:
                self._waiting_for = str(error)
        return END

    def _apply(self, batch: Any) -> Any:
        if self._function is None:
            return batch
        self._waiting_for = f"Waiting for the transform {name_of(self._function)} to return."
        started = time.perf_counter()
        try:
            return call_transform(self._function, batch)
        finally:
            self._timings.transform += time.perf_counter() - started


def _run(
    prefetcher: weakref.ref[Prefetcher], room: queue.SimpleQueue[None], cuda_device: int | None
) -> None:
    """While it is idle the thread holds nothing, since the transform may own the iteration."""
    if (stage := prefetcher()) is None or not stage._claim():
        return
    if cuda_device is not None:
        sys.modules["torch"].cuda.set_device(cuda_device)
    while stage is not None and stage._produce():
        stage = None
        room.get()
        stage = prefetcher()


def _cuda_device() -> int | None:
    """The calling thread's. A new thread would start on device 0."""
    cuda = sys.modules.get("torch.cuda")
    return cuda.current_device() if cuda is not None and cuda.is_initialized() else None


def take(stage: Stage, timeout: float | None) -> Any:
    """Removes the next batch, which does not count in the loader's state until it is committed."""
    batch = stage.peek(timeout)
    if batch is not END:
        for step in stage.pop:
            step()
    return batch


def call_transform(transform: Callable[[Any], Any], batch: Any) -> Any:
    try:
        return transform(batch)
    except StopIteration as error:
        # It would end the consumer's loop as though the epoch were over.
        raise RuntimeError(f"The transform {name_of(transform)} raised StopIteration.") from error


def name_of(function: Callable[..., Any]) -> str:
    return getattr(function, "__qualname__", type(function).__name__)


def deadline_after(timeout: float | None) -> float:
    return time.monotonic() + (math.inf if timeout is None else timeout)


@atexit.register
def _close_all() -> None:
    """Stops the threads while the interpreter can still serve them."""
    exiting.set()
    _engine.stop_callbacks()
    for stage in list(_open):
        stage.close()
