"""A loader's transform in worker processes. The engine, the order and the state stay in this one.

An iteration forks its workers, so a transform need not pickle. Batches go to them in turn, and
results are collected in the same turn, which keeps the order. Each worker has two slots of shared
memory, so its next batch is waiting when it finishes one. Pipes only say that a slot is ready.
"""

from __future__ import annotations

import collections
import contextlib
import gc
import itertools
import os
import pickle
import random
import select
import signal
import sys
import threading
import time
import traceback
import weakref
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from rowfeed._errors import CancelledError, Error, InvalidTypeError, TimedOutError
from rowfeed._shared_memory import Slot
from rowfeed._stages import (
    END,
    Stage,
    StageError,
    Timings,
    call_transform,
    deadline_after,
    name_of,
    take,
)

_SLOTS = 2
_REFILL_SECONDS = 0.002  # Between looks at the engine, while a slot is free.
_WATCH_SECONDS = 0.2  # Between looks at whether the other process still lives.

Transform = Callable[[Any], Any]


class WorkerError(Error, RuntimeError):
    """A worker process died."""


class WorkerTraceback(Exception):
    """The cause of an exception from a worker, whose frames cannot leave that process."""


class _PipeEnd:
    """It closes with its last reference, so no thread can be left with another file's number."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self.close = weakref.finalize(self, os.close, descriptor)
        self.close.atexit = False


class _Process:
    """A child. Once it has been reaped, its id may be another process's."""

    def __init__(self, pid: int) -> None:
        self._pid, self._parent = pid, os.getpid()
        self._lock = threading.RLock()
        self._ended: str | None = None

    def how_it_ended(self, options: int = os.WNOHANG) -> str | None:
        with self._lock:
            if self._ended is None:
                try:
                    pid, status = os.waitpid(self._pid, options)
                    self._ended = _describe_exit(os.waitstatus_to_exitcode(status)) if pid else None
                except ChildProcessError:  # SIGCHLD is ignored, or other code has waited.
                    self._ended = "has died"
            return self._ended

    def kill(self) -> None:
        if os.getpid() == self._parent:
            with self._lock, contextlib.suppress(ProcessLookupError):
                if self.how_it_ended() is None:
                    os.kill(self._pid, signal.SIGKILL)
                    self.how_it_ended(0)


def _describe_exit(code: int) -> str:
    if code >= 0:
        return f"exited with status {code}"
    hint = ", as the system does when memory runs out" * (-code == signal.SIGKILL)
    return f"was killed by signal {-code} ({signal.strsignal(-code)}){hint}"


class Worker:
    """One process, as its parent sees it."""

    def __init__(self, transform: Transform) -> None:
        self._name = name_of(transform)
        self._slots = [Slot() for _ in range(_SLOTS)]
        self._sent = self._received = 0
        their_requests, self._requests = map(_PipeEnd, os.pipe())
        self._replies, their_replies = map(_PipeEnd, os.pipe())
        self._idle_reader = their_requests  # So that writing to a dead worker raises no SIGPIPE.
        parent = os.getpid()
        _flush_output()
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())  # See `_detach`.
        try:
            if (pid := os.fork()) == 0:
                _serve(transform, self._slots, their_requests, their_replies, parent)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        self.pid, self._process = pid, _Process(pid)
        self.stop = weakref.finalize(self, self._process.kill)
        their_replies.close()
        _workers.add(self)

    @property
    def has_room(self) -> bool:
        return self._sent - self._received < _SLOTS

    def send(self, batch: Any, seed: int) -> None:
        self._slots[self._sent % _SLOTS].put((batch, seed))
        self._sent += 1
        os.write(self._requests.descriptor, b"!")

    def wait(self, seconds: float) -> bool:
        """Whether its next result is there."""
        poll = select.poll()
        poll.register(self._replies.descriptor, select.POLLIN)
        ended = self._process.how_it_ended()  # First, since it may have replied just before.
        if poll.poll(1000 * seconds):
            if os.read(self._replies.descriptor, 1):
                return True
            time.sleep(seconds)  # Its pipe closes a moment before it is known to have ended.
        if ended:
            raise WorkerError(
                f"Worker process {self.pid}, which ran the transform {self._name}, {ended}. "
                "To look into it, run with workers=0."
            )
        return False

    def receive(self, timings: Timings) -> Any:
        result, failure, seconds = self._slots[self._received % _SLOTS].get()
        self._received += 1
        timings.transform += seconds
        if failure is not None:
            result.__cause__ = WorkerTraceback(f"in worker process {self.pid}\n\n{failure}")
            raise result
        return result

    def _disown(self) -> None:
        for slot in self._slots:
            slot.close()
        for end in (self._requests, self._replies, self._idle_reader):
            end.close()


_workers: weakref.WeakSet[Worker] = weakref.WeakSet()


def _disown_workers() -> None:
    """A later child would keep the slots' memory for as long as it lives."""
    for worker in list(_workers):
        worker._disown()


os.register_at_fork(after_in_child=_disown_workers)


def _flush_output() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(AttributeError, ValueError, OSError):
            stream.flush()


class WorkerStage:
    """The workers' results for the engine's batches.

    Only a `Prefetcher`'s thread peeks at them, and that thread forks too: on the main thread, a
    signal's handler could cut a fork's hooks short, and leave other libraries' locks held.
    """

    def __init__(self, upstream: Stage, transform: Transform, count: int, timings: Timings) -> None:
        self._upstream, self._timings = upstream, timings
        self._transform, self._count = transform, count
        self._closed = False
        self._turns: collections.deque[Worker] = collections.deque()  # Who gets a batch next.
        self._busy: collections.deque[Worker] = collections.deque()  # One for each batch sent.
        self._last: Any = None  # END or the engine's error, which comes after those batches.
        self._next: list[Any] = []
        self.iterator = upstream.iterator
        self.pop: tuple[Callable[[], object], ...] = (self._next.clear,)

    def peek(self, timeout: float | None) -> Any:
        while len(self._turns) < self._count and not self._closed:
            self._turns.append(Worker(self._transform))
        deadline = deadline_after(timeout)
        while not self._next:
            if self._closed:
                self.close()  # Again, for a worker that was starting.
                raise CancelledError("The iteration has been closed.")
            while self._has_room() and self._send(0 if self._busy else timeout):
                pass
            if not self._busy:
                return self._end()
            worker = self._busy[0]
            if worker.wait(_REFILL_SECONDS if self._has_room() else _WATCH_SECONDS):
                self._receive()
            elif time.monotonic() >= deadline:
                raise TimedOutError(
                    f"Waiting for the transform {name_of(self._transform)} to return, in worker "
                    f"process {worker.pid}."
                )
        return self._next[0]

    def close(self) -> None:
        self._closed = True
        for worker in self._turns.copy():
            worker.stop()
        self._upstream.close()

    def _has_room(self) -> bool:
        return self._last is None and self._turns[0].has_room

    def _send(self, timeout: float | None) -> bool:
        try:
            batch = take(self._upstream, timeout)
        except TimedOutError:
            if self._busy:
                return False
            raise
        except Exception as error:
            self._last = error
            return False
        if batch is END:
            self._last = END
            return False
        assert self.iterator is not None
        self._turns[0].send(batch, self.iterator.seed)
        self._busy.append(self._turns[0])
        self._turns.rotate(-1)
        return True

    def _receive(self) -> None:
        try:
            self._next.append(self._busy.popleft().receive(self._timings))
        except BaseException as error:
            raise StageError(error) from None

    def _end(self) -> Any:
        if self._last is not END:
            raise self._last
        return END


# In a worker


def _serve(
    transform: Transform, slots: list[Slot], requests: _PipeEnd, replies: _PipeEnd, parent: int
) -> NoReturn:
    try:
        _detach(parent)
        for slot in itertools.cycle(slots):
            os.read(requests.descriptor, 1)
            _answer(transform, slot)
            _flush_output()
            os.write(replies.descriptor, b"!")
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)  # Never into the parent's code, nor its exit handlers.


def _detach(parent: int) -> None:
    gc.freeze()  # The parent's garbage is the parent's to finalize.
    # Ctrl-C and a scheduler's warnings go to the whole job, and are for the trainer to handle.
    signal.set_wakeup_fd(-1)
    for number in signal.valid_signals():
        if number == signal.SIGINT or callable(signal.getsignal(number)):
            ends = number in (signal.SIGTERM, signal.SIGCHLD)
            signal.signal(number, signal.SIG_DFL if ends else signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)  # Its pool did not survive the fork.
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()


def _exit_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(_WATCH_SECONDS)
    os._exit(1)


def _answer(transform: Transform, slot: Slot) -> None:
    batch, seed = slot.get()
    _seed_generators(seed)
    started = time.perf_counter()
    try:
        result = call_transform(transform, batch)
        try:
            slot.put((result, None, time.perf_counter() - started))
        except (pickle.PicklingError, TypeError, AttributeError) as error:
            raise InvalidTypeError(
                f"With workers, what the transform {name_of(transform)} returns must pickle, but "
                f"its {type(result).__name__} does not: {error}"
            ) from error
    except BaseException as error:
        slot.put((_picklable(error), traceback.format_exc(), time.perf_counter() - started))


def _seed_generators(seed: int) -> None:
    random.seed(seed)
    # Both are Mersenne Twisters, and from the same words they would give the same numbers.
    np.random.seed(np.random.SeedSequence(seed).generate_state(4))
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(seed)


def _picklable(error: BaseException) -> BaseException:
    try:
        pickle.loads(pickle.dumps(error))
    except Exception:
        return RuntimeError(f"{type(error).__name__}: {error}")
    return error
