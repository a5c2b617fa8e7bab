"""Python's data as Arrow arrays that the engine can borrow. Only rare types need pyarrow."""

from __future__ import annotations

import datetime
import itertools
import operator
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rowfeed._batch import Jagged, is_tensor
from rowfeed._engine import Array, ArrayReader, array_from_capsules
from rowfeed._errors import Error, InvalidError, InvalidTypeError, require

_NUMBER_FORMATS = {
    "i1": "c", "i2": "s", "i4": "i", "i8": "l",
    "u1": "C", "u2": "S", "u4": "I", "u8": "L",
    "f2": "e", "f4": "f", "f8": "g",
}  # fmt: skip
_UNIT_FORMATS = {"s": "s", "ms": "m", "us": "u", "ns": "n"}
_MOST_NESTING = 100

Present = NDArray[np.bool_] | None  # Which rows are not null; None if all are.


def stream_of(data: Any) -> Any:
    """The capsule of an Arrow stream. A frame of Python objects may have none."""
    try:
        return data.__arrow_c_stream__()
    except (TypeError, ValueError, OverflowError, NotImplementedError) as error:
        if isinstance(error, Error):
            raise
        raise InvalidError(f"The {type(data).__name__} has no Arrow form: {error}") from error


def record_batches(columns: Any) -> Iterator[Array]:
    """Struct arrays with the rows of a batch, a dict of columns, or Arrow data."""
    if isinstance(columns, Mapping):
        yield _struct(columns, "", None, 0)
    elif hasattr(columns, "__arrow_c_array__"):
        yield array_from_capsules(*columns.__arrow_c_array__())
    elif hasattr(columns, "__arrow_c_stream__"):
        yield from ArrayReader(stream_of(columns))
    elif isinstance(columns, list):
        raise InvalidTypeError(
            "Expected a batch, a dict of columns or Arrow data, not a list. For a list of rows, as "
            'format="python" gives, write pyarrow.Table.from_pylist(rows) with valid=batch.valid.'
        )
    else:
        raise InvalidTypeError(
            f"Expected a batch, a dict of columns or Arrow data, not {type(columns).__name__}."
        )


def to_array(column: Any, what: str, depth: int = 0) -> Array:
    """One column. `what` names it in errors."""
    if depth > _MOST_NESTING:
        raise InvalidError(f"The {what} is nested more than {_MOST_NESTING} deep.")
    if isinstance(column, np.ndarray) or is_tensor(column) or _is_numpy_series(column):
        return _from_numpy(to_numpy(column), what, depth)
    if isinstance(column, Jagged):
        return _lists(column.values, to_numpy(column.offsets), what, None, depth)
    if isinstance(column, Mapping):
        return _struct(column, what, None, depth)
    if hasattr(column, "__arrow_c_array__"):
        return array_from_capsules(*column.__arrow_c_array__())
    if hasattr(column, "__arrow_c_stream__"):
        return _from_chunks(column, what)
    if hasattr(getattr(column, "array", column), "__arrow_array__"):
        # pandas' nullable types, whose integers NumPy would take as floats.
        return to_array(require("pyarrow", f"The {what}").array(column), what, depth)
    if isinstance(column, Sequence) and not isinstance(column, str | bytes):
        return _from_objects(list(column), what, depth)
    if hasattr(column, "__array__"):
        return _from_numpy(np.asarray(column), what, depth)
    raise InvalidTypeError(
        f"The {what} is of type {type(column).__name__}. "
        "Give an array, a tensor, a Jagged, a list or Arrow data, with an entry for each row."
    )


def to_numpy(values: Any) -> NDArray[Any]:
    """An array or a tensor, on any device, as an array. Floats that NumPy lacks become float32."""
    if not is_tensor(values):
        array: NDArray[Any] = np.asanyarray(values)
        return array
    torch = sys.modules["torch"]
    if values.is_floating_point() and values.dtype not in (torch.float16, torch.float64):
        values = values.float()
    return np.asarray(values.numpy(force=True))


def to_mask(valid: Any) -> NDArray[np.bool_]:
    """`valid` with a byte a row."""
    mask = to_numpy(valid)
    if mask.ndim != 1 or (mask.size > 0 and mask.dtype.kind not in "biu"):
        raise InvalidError(
            f"valid must have a bool for each row, but is {mask.dtype}{list(mask.shape)}."
        )
    return np.ascontiguousarray(mask, dtype=bool)


def _is_numpy_series(column: Any) -> bool:
    """Whether it is a pandas column of plain numbers, which needs no pyarrow."""
    dtype = getattr(column, "dtype", None)
    return isinstance(dtype, np.dtype) and dtype.kind != "O"


def _array(
    format: str,
    rows: int,
    present: Present,
    *buffers: Any,
    children: Sequence[tuple[str, Array]] = (),
) -> Array:
    nulls = 0 if present is None else rows - int(np.count_nonzero(present))
    validity = _bits(present) if present is not None and nulls else None
    return Array(format, rows, [validity, *buffers], children, nulls)


def _bits(flags: NDArray[np.bool_]) -> NDArray[np.uint8]:
    return np.packbits(flags, bitorder="little")


def _packed(values: NDArray[Any], dtype: Any) -> NDArray[Any]:
    return np.require(values, dtype, ["C_CONTIGUOUS", "ALIGNED"])


def _offsets(items: list[Any]) -> NDArray[np.int64]:
    return np.fromiter(itertools.accumulate(map(len, items), initial=0), np.int64, len(items) + 1)


def _struct(fields: Mapping[Any, Any], what: str, present: Present, depth: int) -> Array:
    children: list[tuple[str, Array]] = []
    for name, field in fields.items():
        if not isinstance(name, str):
            raise InvalidTypeError(f"A column's name must be a string, not {name!r}.")
        label = f'field "{name}" of the {what}' if what else f'column "{name}"'
        child = to_array(field, label, depth + 1)
        if children and len(child) != len(children[0][1]):
            first, rows = children[0][0], len(children[0][1])
            raise InvalidError(f'The {label} has {len(child)} rows, but "{first}" has {rows}.')
        children.append((name, child))
    return _array("+s", len(children[0][1]) if children else 0, present, children=children)


def _lists(values: Any, offsets: NDArray[Any], what: str, present: Present, depth: int) -> Array:
    items = to_array(values, what, depth + 1)
    if offsets.ndim != 1 or offsets.size == 0 or offsets.dtype.kind not in "iu":
        raise InvalidError(f"The {what} needs integer offsets, one more than it has rows.")
    offsets = _packed(offsets, np.int64)
    if offsets[0] < 0 or offsets[-1] > len(items) or np.any(offsets[1:] < offsets[:-1]):
        raise InvalidError(
            f"The offsets of the {what} must not fall, and must lie within its {len(items)} values."
        )
    format, offsets = _narrowed("+L", offsets)
    return _array(format, len(offsets) - 1, present, offsets, children=[("item", items)])


def _narrowed(large_format: str, offsets: NDArray[Any]) -> tuple[str, NDArray[Any]]:
    """Arrow's ordinary type where the offsets fit it, as readers expect that of a written file."""
    if offsets[-1] > np.iinfo(np.int32).max:
        return large_format, offsets
    return large_format.lower(), offsets.astype(np.int32)


def _from_numpy(values: NDArray[Any], what: str, depth: int) -> Array:
    if values.ndim == 0:
        raise InvalidError(f"The {what} is a single value. It needs an entry for each row.")
    if values.ndim > 1:
        rows, size, *rest = values.shape
        items = _from_numpy(values.reshape(rows * size, *rest), what, depth)
        return _array(f"+w:{size}", rows, None, children=[("item", items)])
    if values.dtype.names:
        return _struct({name: values[name] for name in values.dtype.names}, what, None, depth)
    if values.dtype.kind in "OSUT":
        if values.size == 0 and values.dtype.kind != "O":
            return _from_bytes([], "Z" if values.dtype.kind == "S" else "U", None)
        return _from_objects(values.tolist(), what, depth)
    if type(values) is not np.ndarray and isinstance(values, np.ma.MaskedArray):
        return _from_scalars(values.data, what, ~np.ma.getmaskarray(values))
    return _from_scalars(values, what, None)


def _from_scalars(values: NDArray[Any], what: str, present: Present) -> Array:
    if values.dtype.kind == "b":
        return _array("b", len(values), present, _bits(values))
    if values.dtype.kind in "Mm":
        return _from_times(values, present)
    code = f"{values.dtype.kind}{values.dtype.itemsize}"
    if code not in _NUMBER_FORMATS:
        raise InvalidTypeError(f"The {what} has the type {values.dtype}, which Parquet lacks.")
    return _array(_NUMBER_FORMATS[code], len(values), present, _packed(values, code))


def _from_times(values: NDArray[Any], present: Present) -> Array:
    known = ~np.isnat(values) if present is None else ~np.isnat(values) & present
    kind, (unit, _) = values.dtype.kind, np.datetime_data(values.dtype)
    if kind == "M" and unit in ("Y", "M", "W", "D"):
        days = values.astype("M8[D]").view(np.int64)
        return _array("tdD", len(values), known, _packed(days, np.int32))
    if unit not in _UNIT_FORMATS:
        unit = "ns" if unit in ("ps", "fs", "as") else "s"
    format = f"ts{_UNIT_FORMATS[unit]}:" if kind == "M" else f"tD{_UNIT_FORMATS[unit]}"
    return _array(format, len(values), known, _packed(values, f"{kind}8[{unit}]").view(np.int64))


def _from_bytes(items: list[bytes], large_format: str, present: Present) -> Array:
    format, offsets = _narrowed(large_format, _offsets(items))
    return _array(format, len(items), present, offsets, b"".join(items))


def _from_objects(objects: list[Any], what: str, depth: int) -> Array:
    """A column whose type follows from the types of its entries. None is null."""
    kinds = set(map(type, objects)) - {type(None)}
    if not kinds:
        return Array("n", len(objects), [], null_count=len(objects))
    flags = list(map(operator.is_not, objects, itertools.repeat(None)))
    present = np.array(flags)

    def all_are(*bases: type) -> bool:
        return all(issubclass(kind, bases) for kind in kinds)

    def filled(filler: Any) -> list[Any]:
        return objects if all(flags) else [filler if item is None else item for item in objects]

    sample = objects[flags.index(True)]
    if all_are(str):
        return _from_bytes(_encoded(filled(""), what), "U", present)
    if all_are(bytes, bytearray):
        return _from_bytes(filled(b""), "Z", present)
    if all_are(int, float, np.number, np.bool_, np.datetime64):
        return _from_scalars(_numbers(filled(sample), kinds, what), what, present)
    if kinds == {datetime.date}:
        return _from_times(np.array(objects, "M8[D]"), None)
    if kinds == {datetime.timedelta}:
        return _from_times(np.array(objects, "m8[us]"), None)
    if kinds == {datetime.datetime} and not any(map(operator.attrgetter("tzinfo"), filled(sample))):
        return _from_times(np.array(objects, "M8[us]"), None)
    if all_are(Mapping):
        records = filled({})
        names = dict.fromkeys(itertools.chain.from_iterable(records))
        fields = {name: list(map(operator.methodcaller("get", name), records)) for name in names}
        return _struct(fields, what, present, depth)
    if is_tensor(sample) or all_are(list, tuple, np.ndarray):
        return _from_rows(objects, present, what, depth)
    return _through_pyarrow(objects, kinds, what)


def _encoded(strings: list[str], what: str) -> list[bytes]:
    try:
        return list(map(str.encode, strings))
    except UnicodeError as error:
        raise InvalidError(f"The {what} has a string that is not valid Unicode: {error}.") from None


def _numbers(objects: list[Any], kinds: set[type], what: str) -> NDArray[Any]:
    values = np.array(objects)
    if all(issubclass(kind, int | np.integer) for kind in kinds) and values.dtype.kind in "fO":
        # NumPy makes floats of small integers beside ones of 64 bits, which would round them.
        if min(objects) < 0 or max(objects) >= 2**64:
            raise InvalidError(f"The {what} has integers that no 64-bit type holds together.")
        return np.array(objects, np.uint64)
    return values


def _from_rows(rows: list[Any], present: NDArray[np.bool_], what: str, depth: int) -> Array:
    """A column whose entries are lists, arrays or tensors."""
    known = list(itertools.compress(rows, present))
    if isinstance(known[0], list | tuple):
        values: Any = list(itertools.chain.from_iterable(known))
    else:
        known = list(map(to_numpy, known))
        try:
            if all(row.ndim == 0 for row in known):
                scalars = np.zeros(len(rows), np.result_type(*{row.dtype for row in known}))
                scalars[present] = known
                return _from_scalars(scalars, what, present)
            values = np.concatenate([row for row in known if len(row)] or known)
        except (TypeError, ValueError) as error:
            raise InvalidError(f"The rows of the {what} do not fit together: {error}.") from None
    offsets = _offsets(known)[np.concatenate([[0], np.cumsum(present)])]
    return _lists(values, offsets, what, present, depth)


def _are_pandas_times(kinds: set[type]) -> bool:
    pandas = sys.modules.get("pandas")
    if pandas is None:
        return False
    return kinds - {type(pandas.NaT)} in ({pandas.Timestamp}, {pandas.Timedelta})


def _through_pyarrow(objects: list[Any], kinds: set[type], what: str) -> Array:
    names = " and ".join(sorted(kind.__name__ for kind in kinds))
    if _are_pandas_times(kinds):
        objects = sys.modules["pandas"].Series(objects)  # From a list, pyarrow drops nanoseconds.
    elif len(kinds) > 1:
        raise InvalidTypeError(f"The {what} mixes {names}. Give it entries of one type.")
    pyarrow = require("pyarrow", f"The {what}, with entries of type {names},")
    try:
        return array_from_capsules(*pyarrow.array(objects).__arrow_c_array__())
    except (pyarrow.ArrowException, OverflowError) as error:
        raise InvalidTypeError(f"The {what} has entries of type {names}: {error}.") from None


def _from_chunks(column: Any, what: str) -> Array:
    if hasattr(column, "rechunk"):
        column = column.rechunk()
    elif hasattr(column, "combine_chunks"):
        column = column.combine_chunks()
        if hasattr(column, "__arrow_c_array__"):
            return array_from_capsules(*column.__arrow_c_array__())
    first, *others = ArrayReader(stream_of(column))
    if not others:
        return first
    pyarrow = require("pyarrow", f"Joining the chunks of the {what}")
    return array_from_capsules(*pyarrow.chunked_array(column).combine_chunks().__arrow_c_array__())
