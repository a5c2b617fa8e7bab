"""What a loader yields in the NumPy and torch formats.

The binding makes these objects by setting their fields, so `__init__` must do no more than that.
"""

from __future__ import annotations

import dataclasses
import functools
import operator
import sys
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from typing import Any

import numpy as np

from rowfeed._engine import BatchBase
from rowfeed._errors import ColumnError, OutOfRangeError


def is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


_TEXT_TYPES = frozenset({str, bytes, type(None)})


def map_tensors(
    function: Callable[[Any], Any], value: Any, others: Callable[[Any], Any] | None = None
) -> Any:
    """A copy of `value` with `function` applied to each tensor in it, and `others` to the rest.

    A `PackedSequence`'s `batch_sizes` is left alone, since torch needs it on the host.
    """
    if is_tensor(value):
        return function(value)
    visit = functools.partial(map_tensors, function, others=others)
    if isinstance(value, Jagged):
        return Jagged(visit(value.values), visit(value.offsets))
    if isinstance(value, Batch):
        columns, valid = visit(value.as_dict()), visit(value.valid)
        batch = type(value)(columns, num_rows=value.num_rows, valid=valid, seed=value.seed)
        batch._extras = map_tensors(function, value._extras, others and _only_arrays(others))
        return batch
    if isinstance(value, dict):
        return {name: visit(item) for name, item in value.items()}
    if isinstance(value, tuple) and hasattr(value, "_make"):
        rnn = sys.modules.get("torch.nn.utils.rnn")
        stays = value.batch_sizes if rnn and isinstance(value, rnn.PackedSequence) else None
        return value._make(item if item is stays else visit(item) for item in value)
    is_text_column = type(value) is list and value and _TEXT_TYPES.issuperset(map(type, value))
    if type(value) in (list, tuple) and not is_text_column:
        return type(value)(map(visit, value))
    return value if others is None else others(value)


def _only_arrays(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda value: function(value) if isinstance(value, np.ndarray) else value


def select_rows(column: Any, rows: int | slice) -> Any:
    """`column[rows]`, also for the dicts that structs become."""
    if isinstance(column, dict):
        return {name: select_rows(field, rows) for name, field in column.items()}
    return column[rows]


def row_count(column: Any) -> int:
    if isinstance(column, Mapping):
        return row_count(next(iter(column.values()), ()))
    try:
        return len(column)
    except TypeError:
        return 0


def _as_lists(column: Any) -> list[Any]:
    if isinstance(column, dict):
        rows = zip(*map(_as_lists, column.values()), strict=True)
        return [dict(zip(column, row, strict=True)) for row in rows]
    return column if isinstance(column, list) else list(column.tolist())


def _describe(value: Any) -> str:
    if isinstance(value, Jagged):
        return f"Jagged[{len(value)}] of {_describe(value.values)}"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{name}: {_describe(item)}" for name, item in value.items()) + "}"
    if hasattr(value, "dtype") and hasattr(value, "shape"):
        return f"{value.dtype}{list(value.shape)}"
    return f"list[{len(value)}]" if isinstance(value, list) else type(value).__name__


def _view_as(tensor: Any, dtype: Any) -> Any:
    return tensor.view(dtype)


class _Unsigned:
    """Pickles as a tensor of uint16, uint32 or uint64, which torch can pickle but not load."""

    def __init__(self, tensor: Any) -> None:
        self.tensor = tensor

    def __reduce__(self) -> tuple[Any, ...]:
        signed = getattr(sys.modules["torch"], f"int{8 * self.tensor.element_size()}")
        return _view_as, (self.tensor.view(signed), self.tensor.dtype)


def _picklable(column: Any) -> Any:
    if type(column) is dict:
        return {name: _picklable(field) for name, field in column.items()}
    if is_tensor(column) and str(column.dtype) in ("torch.uint16", "torch.uint32", "torch.uint64"):
        return _Unsigned(column)
    return column


class _HoldsTensors:
    """torch's methods for moving data. What is not a tensor stays as it is."""

    __slots__ = ()

    def to(self, device: Any, non_blocking: bool = False) -> Any:
        """A copy whose tensors are on `device`."""
        return map_tensors(lambda tensor: tensor.to(device=device, non_blocking=non_blocking), self)

    def pin_memory(self) -> Any:
        """A copy whose tensors are in page-locked memory."""
        return map_tensors(lambda tensor: tensor.pin_memory(), self)

    def record_stream(self, stream: Any) -> None:
        """Tells torch's allocator that `stream` uses the tensors that are on a device."""
        map_tensors(lambda tensor: tensor.is_cpu or tensor.record_stream(stream), self)


@dataclasses.dataclass(init=False, repr=False, eq=False)
class Jagged(_HoldsTensors):
    """A column of lists: row i is `values[offsets[i]:offsets[i + 1]]`.

    `offsets` is int64 and starts at 0. `values` is whatever a column of the items would be: an
    array, another `Jagged`, or a dict for structs and maps.
    """

    __slots__ = ("offsets", "values")
    values: Any
    offsets: Any

    def __init__(self, values: Any, offsets: Any) -> None:
        self.values = values
        self.offsets = np.asarray(offsets) if isinstance(offsets, list | tuple) else offsets

    @property
    def lengths(self) -> Any:
        """The number of items in each row."""
        return self.offsets[1:] - self.offsets[:-1]

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, rows: int | slice) -> Any:
        """One row's items, or a `Jagged` of a run of rows."""
        if isinstance(rows, slice):
            start, stop, step = rows.indices(len(self))
            if step != 1:
                raise OutOfRangeError("A Jagged can be sliced only with a step of 1.")
            offsets = self.offsets[start : max(start, stop) + 1]
            return Jagged(self._items(offsets[0], offsets[-1]), offsets - offsets[0])
        row = operator.index(rows)
        if not -len(self) <= row < len(self):
            raise OutOfRangeError(f"Row {row} is out of range for {len(self)} rows.")
        row %= len(self)
        return self._items(self.offsets[row], self.offsets[row + 1])

    def _items(self, start: Any, stop: Any) -> Any:
        return select_rows(self.values, slice(int(start), int(stop)))

    def tolist(self) -> list[Any]:
        """The rows as Python lists."""
        items, offsets = _as_lists(self.values), self.offsets.tolist()
        return list(map(items.__getitem__, map(slice, offsets, offsets[1:])))

    def __copy__(self) -> Jagged:
        return Jagged(self.values, self.offsets)

    def __reduce__(self) -> tuple[Any, ...]:
        return Jagged, (_picklable(self.values), self.offsets)

    def __repr__(self) -> str:
        return f"Jagged(values={self.values!r}, offsets={self.offsets!r})"


class Batch(BatchBase, _HoldsTensors, MutableMapping[str, Any]):
    """A mapping from column name to array, also by attribute. Members win over columns.

    Attributes:
        num_rows: The rows, repeats included.
        valid: A bool array that is false for repeats, or None in an epoch that has none.
        seed: A number for `transform`'s random draws that is the same after a resume, or None for
            rows that no loader drew.

    These exist only where they apply, and a column of the same name wins:
        source: From a `Mix`, each row's place among the sources.
        group_offsets: Under `Groups`, each group's first row, and then the number of rows.
        cu_seqlens, max_seqlen: Under `Pack`, where each segment starts in the flattened batch, and
            then the end; and the longest one's length. Padding counts as a segment.
    """

    __slots__ = ()

    def __init__(
        self,
        columns: Any = (),
        *,
        num_rows: int | None = None,
        valid: Any = None,
        seed: int | None = None,
        _columns: dict[str, Any] | None = None,
        _extras: dict[str, Any] | None = None,
    ) -> None:
        self._columns = dict(columns if _columns is None else _columns)
        self._extras = _extras
        self.num_rows = row_count(self._columns) if num_rows is None else num_rows
        self.valid = valid
        self.seed = seed

    def as_dict(self) -> dict[str, Any]:
        """The columns in a plain dict."""
        return self._columns.copy()

    def __getitem__(self, name: str) -> Any:
        if name not in self._columns:
            raise ColumnError(f"The batch has no column {name!r:.200}. It has {[*self]!r:.500}.")
        return self._columns[name]

    def __getattr__(self, name: str) -> Any:
        if name != "_columns" and name in self._columns:
            return self._columns[name]
        if name in (self._extras or {}):
            return (self._extras or {})[name]
        raise AttributeError(f'The batch has no column or member "{name}".')

    def __setitem__(self, name: str, column: Any) -> None:
        self._columns[name] = column

    def __delitem__(self, name: str) -> None:
        self[name]  # The error for an absent column lists those that there are.
        del self._columns[name]

    def __contains__(self, name: object) -> bool:
        return name in self._columns

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)

    def __setattr__(self, name: str, value: Any) -> None:
        if hasattr(type(self), name):
            object.__setattr__(self, name, value)
        else:
            self._columns[name] = value

    def __delattr__(self, name: str) -> None:
        if hasattr(type(self), name) or name not in self._columns:
            raise AttributeError(f'"{name}" is not a column that can be deleted as an attribute.')
        del self._columns[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *map(str, self._columns), *(self._extras or ())]

    def _members(self) -> dict[str, Any]:
        return {"num_rows": self.num_rows, "valid": self.valid, "seed": self.seed}

    def __copy__(self) -> Batch:
        batch = type(self)(self._columns, **self._members())
        batch._extras = self._extras
        return batch

    def __reduce__(self) -> tuple[Any, ...]:
        members = self._members() | {"_extras": self._extras}
        return type(self), (_picklable(self._columns),), (None, members)

    def __repr__(self) -> str:
        columns = "".join(f", {name}: {_describe(item)}" for name, item in self._columns.items())
        return f"Batch({self.num_rows} rows{columns})"


# FSDP rebuilds a dataclass from its fields as it casts inputs, and would pass over another mapping.
_FIELDS = dataclasses.make_dataclass("Batch", ["_columns", "_extras", "num_rows", "valid", "seed"])
Batch.__dataclass_fields__ = _FIELDS.__dataclass_fields__  # type: ignore[attr-defined]
