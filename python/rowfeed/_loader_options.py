"""A loader's options, checked one by one. The engine checks how they go with the data."""

from __future__ import annotations

import numbers
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from rowfeed._batching import Batching, Budget
from rowfeed._convert import to_numpy
from rowfeed._errors import InvalidError, InvalidTypeError
from rowfeed._formats import DENSE_FORMATS, FORMATS
from rowfeed._options import INT32_MAX, byte_size, choice, integer

# In the order of rf_shuffle, rf_remainder, rf_on_change and rf_on_error.
_SHUFFLES = (False, True, "global")
_REMAINDERS = ("keep", "drop", "pad")
_ON_CHANGE = ("error", "continue", "restart")
_ON_ERROR = ("error", "skip")
_ENDLESS = _AUTO = -1
_MOST_WORKERS = 1024


@dataclass
class LoaderOptions:
    batch_size: int | None
    shuffle: bool | str
    seed: int
    remainder: str
    min_batch_size: int
    epochs: int | None
    format: str
    transform: Callable[[Any], Any] | None
    window: str | int
    spread: int | None
    sample_weights: Any
    threads: int | None
    timeout: float | None
    global_batch_size: int | None = None
    shards: int | str | None = None
    batching: Batching | None = None
    on_change: str = "error"
    on_error: str = "error"
    max_skipped: int | None = None
    workers: int = 0

    def __post_init__(self) -> None:
        self._check_steps()
        self.on_change = choice("on_change", self.on_change, _ON_CHANGE)
        self.on_error = choice("on_error", self.on_error, _ON_ERROR)
        if self.max_skipped is not None:
            self.max_skipped = integer("max_skipped", self.max_skipped, 0)
        self.shuffle = choice("shuffle", self.shuffle, _SHUFFLES)
        self.seed = integer("seed", self.seed, 0, 2**64 - 1)
        self.remainder = choice("remainder", self.remainder, _REMAINDERS)
        self.min_batch_size = integer("min_batch_size", self.min_batch_size, 1)
        self.format = choice("format", self.format, FORMATS)
        if self.epochs is not None:
            self.epochs = integer("epochs", self.epochs, 1)
        if self.transform is not None and not callable(self.transform):
            raise InvalidTypeError(f"transform must be callable, not {self.transform!r:.200}.")
        self.workers = integer("workers", self.workers, 0, _MOST_WORKERS)
        if not isinstance(self.window, str):
            self.window = integer("window", self.window, 1)
        if self.spread is not None:
            self.spread = integer("spread", self.spread, 1)
        if not isinstance(self.sample_weights, str | None):
            self.sample_weights = _weights(self.sample_weights)
        if self.threads is not None:
            self.threads = integer("threads", self.threads, 1, INT32_MAX)
        if self.timeout is not None:
            self.timeout = _seconds(self.timeout)

    def _check_steps(self) -> None:
        if not isinstance(self.batching, Batching | None):
            raise InvalidTypeError(
                f"batching must be a Pack, a Budget or Groups, not {self.batching!r:.200}."
            )
        if self.global_batch_size is not None:
            self.global_batch_size = integer("global_batch_size", self.global_batch_size, 1)
        if self.batch_size is not None:
            self.batch_size = integer("batch_size", self.batch_size, 1)
        elif self.global_batch_size is None and not isinstance(self.batching, Budget):
            raise InvalidTypeError("A Loader needs a global_batch_size, a batch_size, or both.")
        if isinstance(self.shards, str):
            self.shards = choice("shards", self.shards, ("auto",))
        elif self.shards is not None:
            self.shards = integer("shards", self.shards, 1)

    def for_engine(self) -> dict[str, Any]:
        options = {
            "batch_size": self.batch_size or 0,
            "global_batch_size": self.global_batch_size or 0,
            "shards": _AUTO if self.shards == "auto" else self.shards or 0,
            "batching": self.batching and self.batching._for_engine(),
            "on_change": _ON_CHANGE.index(self.on_change),
            "on_error": _ON_ERROR.index(self.on_error),
            "max_skipped": _AUTO if self.max_skipped is None else self.max_skipped,
            "shuffle": _SHUFFLES.index(self.shuffle),
            "seed": self.seed,
            "remainder": _REMAINDERS.index(self.remainder),
            "min_batch_size": self.min_batch_size,
            "epochs": self.epochs or _ENDLESS,
            "dense": self.format in DENSE_FORMATS,
            "spread": self.spread or 0,
            "threads": self.threads or 0,
        }
        if isinstance(self.window, str):
            options["window_bytes"] = byte_size("window", self.window)
        else:
            options["window_rows"] = self.window
        by_column = isinstance(self.sample_weights, str)
        options["weights_column" if by_column else "weights"] = self.sample_weights
        return options


def _weights(weights: Any) -> Any:
    try:
        values = to_numpy(weights)
    except ValueError:
        values = None
    if values is None or values.ndim != 1 or values.dtype.kind not in "biuf":
        raise InvalidTypeError("sample_weights must be a column's name, or a number for each row.")
    return np.array(values, np.float64)  # A copy, so that the order cannot change later.


def _seconds(timeout: Any) -> float:
    if isinstance(timeout, bool) or not isinstance(timeout, numbers.Real):
        raise InvalidTypeError(f"timeout must be a number of seconds or None, not {timeout!r}.")
    if not float(timeout) > 0:
        raise InvalidError(f"timeout must be above 0 seconds, or None, not {timeout}.")
    return min(float(timeout), threading.TIMEOUT_MAX / 2)
