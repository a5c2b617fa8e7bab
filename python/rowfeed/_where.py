"""pyarrow's list-of-tuples filters as expressions. Names and values are quoted, never run."""

from __future__ import annotations

import datetime
import math
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from rowfeed._errors import InvalidError, InvalidTypeError

_COMPARISONS = ("=", "==", "!=", "<>", "<", "<=", ">", ">=")
_MEMBERSHIPS = ("in", "not in")


def to_expression(where: Any) -> str | None:
    """A list of (column, operator, value) must all hold; of a list of such lists, one must."""
    if where is None or isinstance(where, str):
        return where
    if _is_instance(where, "pyarrow.compute", "Expression"):
        from rowfeed._arrow_filter import translate

        return translate(where)
    terms = _items(where, where)
    if _is_condition(terms) and isinstance(terms[0], str):
        return _condition(terms)
    if _is_condition(terms[0]):
        return _all_of(terms)
    return " or ".join(f"({_all_of(_items(term, where))})" for term in terms)


def _items(sequence: Any, where: Any) -> list[Any]:
    if not isinstance(sequence, list | tuple) or not sequence:
        kind = InvalidError if isinstance(sequence, list | tuple) else InvalidTypeError
        raise kind(
            "where must be an expression, a list of (column, operator, value) or a list of such "
            f"lists, none of them empty, but is {where!r:.200}."
        )
    return list(sequence)


def _is_condition(term: Any) -> bool:
    return isinstance(term, list | tuple) and len(term) == 3 and isinstance(term[1], str)


def _all_of(terms: list[Any]) -> str:
    return " and ".join(map(_condition, terms))


def _condition(term: Any) -> str:
    if not _is_condition(term):
        raise InvalidError(f"where has {term!r:.200} in place of a (column, operator, value).")
    column, operator, value = term
    name, operator = _name(column), operator.lower()
    if operator in _COMPARISONS:
        return f"{name} {operator} {_literal(value)}"
    if operator not in _MEMBERSHIPS:
        known = ", ".join(_COMPARISONS + _MEMBERSHIPS)
        raise InvalidError(f"where has the operator {operator!r} for {name}. Use one of: {known}.")
    if isinstance(value, str | bytes) or not isinstance(value, Iterable):
        raise InvalidTypeError(f'"{operator}" needs a list of values for {name}, not {value!r}.')
    literals = list(map(_literal, _without_nan_for_null(value)))
    if isinstance(value, set | frozenset):
        literals.sort()  # States hold a hash of the text, and a set's order differs by process.
    return f"{name} {operator} ({', '.join(literals)})"


def _without_nan_for_null(values: Any) -> Iterable[Any]:
    """In a pandas column that is not of floats, NaN stands for null."""
    if not hasattr(values, "isna") or getattr(getattr(values, "dtype", None), "kind", "f") == "f":
        return list(values)
    return [None if null else value for value, null in zip(values, values.isna(), strict=True)]


def _name(column: Any) -> str:
    """A tuple of names is a path into structs."""
    path = column if isinstance(column, tuple) else (column,)
    if not path or not all(isinstance(part, str) for part in path):
        raise InvalidTypeError(f"where has {column!r:.200} in place of a column's name.")
    return ".".join(_quoted(part, '"') for part in path)


def _quoted(text: str, quote: str) -> str:
    return quote + str.replace(text, quote, quote * 2) + quote


def _literal(value: Any) -> str:
    if hasattr(value, "as_py"):
        value = value.as_py()
    if _is_instance(value, "pandas", "Timedelta"):
        value = value.to_timedelta64()  # A timedelta would lose its nanoseconds.
    if isinstance(value, np.datetime64 | np.timedelta64):
        return _numpy_time(value)
    if getattr(value, "ndim", None) == 0:
        value = value.item()
    if value is None or _is_pandas_null(value):
        return "null"
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int):
        return str(int(value))
    if isinstance(value, float):
        return repr(float(value)) if math.isfinite(value) else f"cast('{value}' as float64)"
    if isinstance(value, str):
        return _literal(value.encode()) if "\0" in value else _quoted(value, "'")
    if isinstance(value, bytes | bytearray):
        return f"x'{value.hex()}'"
    if isinstance(value, datetime.date | datetime.time):
        return _quoted(value.isoformat(), "'")
    if isinstance(value, datetime.timedelta):
        return f"'{value // datetime.timedelta(microseconds=1)}us'"
    if _is_instance(value, "decimal", "Decimal"):
        return format(value, "f") if value.is_finite() else _literal(float(value))
    if _is_instance(value, "uuid", "UUID"):
        return _literal(value.bytes)
    raise InvalidTypeError(f"where cannot compare with the {type(value).__name__} {value!r:.200}.")


def _numpy_time(value: Any) -> str:
    if np.isnat(value):
        return "null"
    unit, _ = np.datetime_data(value.dtype)
    if isinstance(value, np.datetime64):
        exact = "D" if unit in ("Y", "M", "W") else "s" if unit in ("h", "m") else unit
        return f"'{value.astype(f'M8[{exact}]')}'"
    unit = unit if unit in ("ms", "us", "ns") else "s"
    return f"'{value.astype(f'm8[{unit}]').astype(np.int64)}{unit}'"


def _is_pandas_null(value: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and (value is pandas.NA or value is pandas.NaT)


def _is_instance(value: Any, module: str, name: str) -> bool:
    """`isinstance`, without importing a module that the caller has not."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))
