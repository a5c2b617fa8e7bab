"""A `pyarrow.compute` expression in rowfeed's spelling.

pyarrow does not show an expression's tree, and its text cuts long values short. But its pickle is
an Arrow file whose metadata lists the nodes in order, and whose columns are their constants.
"""

from __future__ import annotations

import ctypes
import math
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from rowfeed._errors import InvalidError
from rowfeed._where import _literal, _name

_FORMS = {
    "equal": "({} = {})",
    "not_equal": "({} != {})",
    "less": "({} < {})",
    "less_equal": "({} <= {})",
    "greater": "({} > {})",
    "greater_equal": "({} >= {})",
    "invert": "(not {})",
    "is_valid": "({} is not null)",
    "is_nan": "isnan({})",
    "add": "({} + {})",
    "subtract": "({} - {})",
    "multiply": "({} * {})",
    "divide": "({} // {})",  # In both, integers divide to an integer.
    "negate": "(-{})",
    "utf8_lower": "lower({})",
    "utf8_upper": "upper({})",
    "utf8_length": "len({})",
    "list_value_length": "len({})",
    **{name: name + "({})" for name in ("abs", "year", "month", "day", "hour", "minute")},
}
_PATTERNS = {
    "starts_with": "starts_with({}, {})",
    "ends_with": "ends_with({}, {})",
    "match_substring": "contains({}, {})",
    "match_like": "({} like {} escape '\\')",
}
_CONNECTIVES = {"and_kleene": " and ", "or_kleene": " or "}
_TYPES = {"float": "float32", "double": "float64", "date32[day]": "date", "large_string": "string"}


def translate(expression: Any) -> str:
    """The text that keeps the same rows."""
    try:
        _, (data,) = expression.__reduce__()
        file = pa.ipc.open_file(data)
        return _node(_metadata(file.schema), file.get_batch(0))[0]
    except (pa.ArrowException, NotImplementedError) as error:
        raise InvalidError(
            f"where cannot take the pyarrow expression {expression!s:.200}: {error}. Write it as "
            "text, such as \"price > 10 and lower(city) in ('graz', 'lyon')\"."
        ) from None


def _metadata(schema: Any) -> Iterator[tuple[str, str]]:
    """Keys are repeated, so `schema.metadata` loses most. The C data interface has them all."""
    capsule = schema.__arrow_c_schema__()
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    _, _, at = (ctypes.c_size_t * 3).from_address(pointer_of(capsule, b"arrow_schema"))
    texts, count, at = [], ctypes.c_int32.from_address(at).value, at + 4
    for _ in range(2 * count):
        size = ctypes.c_int32.from_address(at).value
        texts.append(ctypes.string_at(at + 4, size).decode())
        at += 4 + size
    return zip(texts[::2], texts[1::2], strict=True)


def _node(entries: Iterator[tuple[str, str]], constants: Any) -> tuple[str, str]:
    """The text of the tree that comes next, and the function at its root."""
    calls: list[tuple[list[tuple[str, str]], dict[str, Any]]] = [([], {})]
    for kind, value in entries:
        if kind == "call":
            calls.append(([], {}))
        elif kind == "options":
            calls[-1][1].update(constants[int(value)][0].items())
        elif kind == "end":
            text = _call(value, *calls.pop())
            calls[-1][0].append((text, value))
        elif kind == "literal":
            calls[-1][0].append((_constant(constants[int(value)][0]), ""))
        elif kind == "field_ref":
            calls[-1][0].append((_name(value), ""))
        elif kind == "nested_field_ref":
            calls[-1][0].append((_name(tuple(next(entries)[1] for _ in range(int(value)))), ""))
        else:
            raise NotImplementedError(f"it has a {kind}")
    return calls[0][0][0]


def _constant(scalar: Any) -> str:
    """pyarrow compares a float32 column with a float64 as they are, and does not round that."""
    text = _literal(scalar)
    if pa.types.is_decimal(scalar.type) and scalar.is_valid and "." not in text:
        return f"{text}.0" if abs(scalar.as_py()) < 2**53 else text  # It divides as no integer.
    return f"cast({text} as float64)" if pa.types.is_float64(scalar.type) else text


def _call(name: str, operands: list[tuple[str, str]], options: dict[str, Any]) -> str:
    if name in _CONNECTIVES:
        # A run of one connective needs no brackets, which may nest only so deep.
        texts = (text[1:-1] if root == name else text for text, root in operands)
        return f"({_CONNECTIVES[name].join(texts)})"
    args = [text for text, _ in operands]
    if form := _FORMS.get(name.removesuffix("_checked")):
        return form.format(*args)
    if name in _PATTERNS:
        pattern = _literal(options["pattern"].cast(pa.string()))
        if options["ignore_case"].as_py():
            return _PATTERNS[name].format(f"lower({args[0]})", f"lower({pattern})")
        return _PATTERNS[name].format(args[0], pattern)
    if name == "is_null":
        nan = f" or {args[0]} != {args[0]}" if options["nan_is_null"].as_py() else ""
        return f"({args[0]} is null{nan})"
    if name == "is_in":
        return _is_in(args[0], options["value_set"].values, options["null_matching_behavior"])
    if name == "coalesce":
        return f"coalesce({', '.join(args)})"
    if name == "cast" and (kind := str(options["to_type"].type)) and "timestamp" not in kind:
        return f"cast({args[0]} as {_TYPES.get(kind, kind)})"
    raise NotImplementedError(f"rowfeed has no twin of {name}")


def _is_in(subject: str, values: Any, on_null: Any) -> str:
    """Unlike SQL's, it is never null, and it finds nulls and NaN."""
    match, skip = 0, 1
    if on_null.as_py() not in (match, skip):
        raise NotImplementedError("rowfeed has no twin of its rule for nulls")
    known = values.drop_null().to_pylist()
    text = f"{subject} in ({', '.join(map(_literal, known))})"
    if any(isinstance(value, float) and math.isnan(value) for value in known):
        text = f"({text} or isnan({subject}))"
    if values.null_count and on_null.as_py() == match:
        return f"({text} or {subject} is null)"
    return f"({text} and {subject} is not null)"
