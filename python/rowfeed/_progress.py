"""A progress bar for the engine's long calls."""

from __future__ import annotations

import importlib.util
import os
import sys
import time
from typing import Any

_QUIET_SECONDS = 0.5  # Quicker work gets no bar.


class Progress:
    """A callback `(stage, done, total)` that draws on a terminal, for a machine's first rank."""

    def __init__(self) -> None:
        self._started = time.monotonic()
        self._stage = ""
        self._bar: Any = None

    def __enter__(self) -> Progress:
        return self

    def __exit__(self, *exception: object) -> None:
        self._close()

    def __call__(self, stage: str, done: int, total: int) -> None:
        if stage != self._stage:
            self._close()
            self._stage = stage
        known = total if total > 0 else None
        if self._bar is not None:
            self._bar.total = known
            self._bar.update(done - self._bar.n)
        elif self._is_wanted():
            from tqdm import tqdm

            options = {"unit": "", "unit_scale": True, "leave": False}
            self._bar = tqdm(desc=stage, initial=done, total=known, **options)

    def _is_wanted(self) -> bool:
        return (
            time.monotonic() - self._started >= _QUIET_SECONDS
            and os.environ.get("LOCAL_RANK", "0") == "0"
            and getattr(sys.stderr, "isatty", bool)()
            and importlib.util.find_spec("tqdm") is not None
        )

    def _close(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None
