"""Several datasets, drawn from by weight."""

from __future__ import annotations

import numbers
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

from rowfeed import _engine
from rowfeed._callers import Watched
from rowfeed._dataset import Dataset
from rowfeed._errors import ColumnError, InvalidError, InvalidTypeError
from rowfeed._options import checking_names, integer
from rowfeed._schema import Schema


class Mix(Watched):
    """Datasets with the same columns, for a `Loader` to draw from by weight.

    After any step, each source's count is within a few rows of its share. Each source cycles
    through epochs of its own. Under a `batching`, weights and `rows` count what batch sizes do.

        Mix({"web": web, "code": code}, weights={"web": 3, "code": 1})

    Args:
        sources: The datasets by name.
        weights: A number for each name. Default: each source's size.
        rows: The rows of an epoch. Default: the sources' sum.
    """

    _weighs_by_size = False

    @checking_names
    def __init__(
        self,
        sources: Mapping[str, Dataset],
        weights: Mapping[str, float] | None = None,
        rows: int | None = None,
    ) -> None:
        if not isinstance(sources, Mapping) or not all(
            isinstance(name, str) and isinstance(source, Dataset)
            for name, source in sources.items()
        ):
            raise InvalidTypeError("A Mix needs a dict from name to Dataset.")
        if not sources:
            raise InvalidError("A Mix needs at least one dataset.")
        self._sources = dict(sources)
        self._weighs_by_size = weights is None
        if weights is None:
            weights = {name: len(source) for name, source in sources.items()}
        self._weights = checked_weights(weights, list(sources))
        self._rows = None if rows is None else integer("rows", rows, 1)
        _engine.check_mix(self._for_engine())

    @property
    def sources(self) -> Mapping[str, Dataset]:
        """The datasets by name."""
        return MappingProxyType(self._sources)

    @property
    def weights(self) -> Mapping[str, float]:
        """Each source's weight, as given."""
        return MappingProxyType(self._weights)

    @property
    def rows(self) -> int | None:
        """The rows of an epoch, if they were given."""
        return self._rows

    @property
    def schema(self) -> Schema:
        """The columns, which all sources share."""
        return next(iter(self._sources.values())).schema

    def __len__(self) -> int:
        return self._rows or sum(map(len, self._sources.values()))

    def __repr__(self) -> str:
        weights = ", ".join(f"{name}: {weight:g}" for name, weight in self._weights.items())
        return f"<rowfeed.Mix of {len(self):,} rows an epoch, by weights {weights}>"

    def _for_engine(self) -> _engine._MixSources:
        return [
            (name, self._sources[name]._handle, weight) for name, weight in self.weights.items()
        ]


def checked_weights(weights: Any, names: list[str]) -> dict[str, float]:
    if not isinstance(weights, Mapping):
        raise InvalidTypeError("weights must be a dict from a source's name to a number.")
    for name, weight in weights.items():
        if name not in names:
            raise ColumnError(f"weights has {name!r}, but the sources are {', '.join(names)}.")
        if not isinstance(weight, numbers.Real):
            raise InvalidTypeError(f"The weight of {name!r} must be a number, not {weight!r}.")
    for name in names:
        if name not in weights:
            raise InvalidError(f"weights lacks the source {name!r}. Give 0 to leave it out.")
    try:
        return {name: float(weights[name]) for name in names}
    except OverflowError:
        raise InvalidError("A weight is too large for a float. Only their ratios count.") from None
