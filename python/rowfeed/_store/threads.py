"""The threads that wait for stores, so that the engine's own can always be stopped."""

from __future__ import annotations

import math
import os
import queue
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any, TypeVar

from rowfeed import _engine
from rowfeed._errors import CancelledError

T = TypeVar("T")

_POLL_SECONDS = 0.1
_IDLE_SECONDS = 2.0  # Then a thread ends.

_FIRST_DELAY_SECONDS = 2.0  # Before a second send, while nothing is known of the store.
_LEAST_DELAY_SECONDS = 0.25
_SLOW_FACTOR = 3  # Times what nine reads in ten take.
_USUAL_BYTES = 2 << 20  # A larger read may take as much longer.
_SAMPLES = 128
_READS_FOR_EACH_HEDGE = 20
_MOST_SAVED_HEDGES = 8.0

_idle: dict[int, list[_Worker]] = {}  # By process, since a fork leaves the threads behind.


class _Worker:
    """Serves whoever took it from the idle list."""

    def __init__(self, idle: list[_Worker]) -> None:
        self._idle = idle
        self.calls: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        threading.Thread(target=self._run, name="rowfeed-store", daemon=True).start()

    def _run(self) -> None:
        while True:
            try:
                self.calls.get(timeout=_IDLE_SECONDS)()
                self._idle.append(self)
            except queue.Empty:
                if self._retire():
                    return

    def _retire(self) -> bool:
        try:
            self._idle.remove(self)
        except ValueError:  # Just taken: a call is on its way.
            return False
        return True


_Outcomes = queue.SimpleQueue[tuple[Any, BaseException | None]]


def _start(call: Callable[[], object], outcomes: _Outcomes) -> None:
    def run() -> None:
        try:
            outcomes.put((call(), None))
        except BaseException as failure:  # Raised again by the thread that waits.
            outcomes.put((None, failure))

    idle = _idle.setdefault(os.getpid(), [])
    try:
        worker = idle.pop()
    except IndexError:
        worker = _Worker(idle)
    worker.calls.put(run)


def interruptibly(call: Callable[[], T], again: Callable[[float], bool] | None = None) -> T:
    """Runs `call` on another thread, which is left behind if the engine stops waiting.

    Once `again` says so of the seconds that have passed, a second call races the first.
    """
    outcomes: _Outcomes = queue.SimpleQueue()
    started, running = time.monotonic(), 1
    _start(call, outcomes)
    while True:
        try:
            result: T
            result, failure = outcomes.get(timeout=_POLL_SECONDS)
        except queue.Empty:
            if _engine.stopping():
                raise CancelledError("cancelled while waiting for the store.") from None
            if again and again(time.monotonic() - started):
                again, running = None, 2
                _start(call, outcomes)
            continue
        if failure is None:
            return result
        if (running := running - 1) == 0:
            raise failure


class Hedging:
    """Sends a read again when it takes far longer than the recent ones.

    A window waits for the slowest of hundreds of reads, and a second send seldom meets the same
    bad luck. Second sends are rationed, so a store that is slow for all gets little more load.
    Threads share this without a lock: a lost update only moves an estimate.
    """

    def __init__(self) -> None:
        self._seconds: deque[float] = deque(maxlen=_SAMPLES)
        self._saved = _MOST_SAVED_HEDGES

    def run(self, read: Callable[[], T], size: int) -> T:
        scale, started = max(1, size / _USUAL_BYTES), time.monotonic()
        result = interruptibly(read, lambda seconds: self.allows(seconds / scale))
        self.record((time.monotonic() - started) / scale)
        return result

    def record(self, seconds: float) -> None:
        self._seconds.append(seconds)
        self._saved = min(self._saved + 1 / _READS_FOR_EACH_HEDGE, _MOST_SAVED_HEDGES)

    def allows(self, seconds: float) -> bool:
        """Whether a read that has taken so long is now sent again."""
        if seconds < _LEAST_DELAY_SECONDS or self._saved < 1:
            return False
        recent = sorted(self._seconds.copy())
        usual = recent[math.ceil(0.9 * len(recent)) - 1] if recent else None
        if seconds < (_FIRST_DELAY_SECONDS if usual is None else _SLOW_FACTOR * usual):
            return False
        self._saved -= 1
        return True
