"""Splits and samples, as steps of a dataset's recipe."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from rowfeed import _engine
from rowfeed._progress import Progress


@dataclass(frozen=True)
class Split:
    """The `part`-th dataset of a split."""

    fractions: tuple[float, ...]
    by: str | None
    seed: int
    part: int = -1  # All.

    def for_readers(self) -> dict[str, Any]:
        return {"split": {**vars(self), "fractions": list(self.fractions)}}

    def apply(self, handle: _engine.Dataset, threads: int = 0) -> _engine.Dataset:
        return self.parts(handle, threads)[0]

    def parts(self, handle: _engine.Dataset, threads: int = 0) -> list[_engine.Dataset]:
        fractions = np.array(self.fractions, np.float64).tobytes()
        with Progress() as progress:
            return handle.split(fractions, self.part, self.by, self.seed, threads, progress)


@dataclass(frozen=True)
class Sample:
    """A random part of the rows."""

    fraction: float
    by: str | None
    seed: int

    def for_readers(self) -> dict[str, Any]:
        return {"sample": dict(vars(self))}

    def apply(self, handle: _engine.Dataset, threads: int = 0) -> _engine.Dataset:
        with Progress() as progress:
            return handle.sample(self.fraction, self.by, self.seed, threads, progress)
