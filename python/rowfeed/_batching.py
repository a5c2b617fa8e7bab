"""The ways of batching other than by rows. The engine does the work."""

from __future__ import annotations

import numbers
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from rowfeed import _engine
from rowfeed._errors import ColumnError, InvalidError, InvalidTypeError
from rowfeed._options import choice, integer

# As in rf_batching_kind and rf_too_long.
_METHODS = {"concatenate": 1, "fit": 2}
_BUDGET, _GROUPS = 3, 4
_TOO_LONG = ("split", "truncate", "error")


def _number(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise InvalidTypeError(f"{name} must be a number, not {value!r:.200}.")
    if isinstance(value, int) and abs(value) > 2**53:
        raise InvalidError(f"{name} is {value}, but must be within 2**53 of zero.")
    return float(value)


def _check_expression(name: str, value: Any) -> None:
    if not isinstance(value, str):
        raise InvalidTypeError(f"{name} must be an expression in a str, not {value!r:.200}.")


@dataclass(frozen=True)
class Pack:
    """Packs lists of tokens into sequences of one length. Batch sizes count sequences.

    The batch gains the columns `segment_ids` and `position_ids`, and the members `cu_seqlens` and
    `max_seqlen`. Any column that is not packed has a value for each segment.

    Args:
        columns: One list column, or several whose lists have equal lengths.
        length: The tokens of a sequence.
        method: "concatenate" cuts rows where a sequence ends. "fit" keeps them whole, and pads.
        fill: What padding holds: a number, or a dict by column in which the default is 0.
        too_long: What "fit" does with a row longer than `length`: "split", "truncate" or "error".
    """

    columns: str | Sequence[str]
    length: int
    method: Literal["concatenate", "fit"] = "concatenate"
    fill: float | Mapping[str, float] = 0
    too_long: Literal["split", "truncate", "error"] = "split"

    def __post_init__(self) -> None:
        self._for_engine()

    def _names(self) -> list[str]:
        names = [self.columns] if isinstance(self.columns, str) else self.columns
        if not isinstance(names, Sequence) or not all(isinstance(name, str) for name in names):
            raise InvalidTypeError(f"Pack needs a column's name, or a list, not {names!r:.200}.")
        if not names:
            raise InvalidError("Pack needs at least one column.")
        return list(names)

    def _measure(self) -> str:
        return 'len("{}")'.format(self._names()[0].replace('"', '""'))

    def _for_engine(self) -> _engine._Batching:
        names = self._names()
        fill = self.fill if isinstance(self.fill, Mapping) else dict.fromkeys(names, self.fill)
        for name in fill.keys() - names:
            raise ColumnError(f"fill has {name!r}, but the packed columns are {', '.join(names)}.")
        fills = [_number("fill", fill.get(name, 0)) for name in names]
        kind = _METHODS[choice("method", self.method, tuple(_METHODS))]
        too_long = _TOO_LONG.index(choice("too_long", self.too_long, _TOO_LONG))
        if too_long and self.method != "fit":
            raise InvalidError(f'too_long="{self.too_long}" needs method="fit".')
        length = integer("length", self.length, 1)
        return kind, names, struct.pack(f"{len(fills)}d", *fills), length, too_long, None, 0.0


@dataclass(frozen=True)
class Budget:
    """Batches of rows of like size, whose number times the largest size is at most `limit`.

    Args:
        size: An expression over the dataset's outputs, such as "len(input_ids)".
        limit: The most that a batch holds, once it is padded.
    """

    size: str
    limit: float

    def __post_init__(self) -> None:
        _check_expression("size", self.size)
        if not 0 < _number("limit", self.limit) < float("inf"):
            raise InvalidError(f"limit must be a positive number, not {self.limit}.")

    def _measure(self) -> str:
        return self.size

    def _for_engine(self) -> _engine._Batching:
        return _BUDGET, (), b"", 0, 0, self.size, float(self.limit)


@dataclass(frozen=True)
class Groups:
    """Keeps runs of adjacent rows with an equal key together. Batch sizes count groups.

    Args:
        key: An expression over the dataset's outputs, such as "query_id".
    """

    key: str

    def __post_init__(self) -> None:
        _check_expression("key", self.key)

    def _measure(self) -> str:
        return self.key

    def _for_engine(self) -> _engine._Batching:
        return _GROUPS, (), b"", 0, 0, self.key, 0.0


Batching = Pack | Budget | Groups
