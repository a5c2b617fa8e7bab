"""Checks of arguments, each of which gives a plain value or an error that names the argument."""

from __future__ import annotations

import contextlib
import copy
import functools
import numbers
import operator
import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, ParamSpec

import numpy as np

from rowfeed._batch import Jagged, is_tensor
from rowfeed._convert import to_numpy
from rowfeed._errors import InvalidError, InvalidTypeError
from rowfeed._recipe import Files, Query
from rowfeed._tables import describe_object, to_version
from rowfeed._where import to_expression

INT32_MAX = 2**31 - 1
INT64_MAX = 2**63 - 1

_SIZE = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*(?:([kmgt])(i?)b?|b)\s*", re.IGNORECASE)
_FILE_URL = re.compile(r"file:(//localhost(?=/)|//|(?=/))", re.IGNORECASE)
# What other loaders call rowfeed's options.
_ELSEWHERE = {
    "buffer_size": "window",
    "collate_fn": "transform",
    "drop_last": "remainder",
    "filter": "where",
    "filters": "where",
    "num_replicas": "world_size",
    "num_workers": "threads",
}

P = ParamSpec("P")


def check_names(owner: str, options: Iterable[str], known: Collection[str]) -> None:
    for name in options:
        if name not in known:
            import difflib

            near = difflib.get_close_matches(_ELSEWHERE.get(name, name), known, 1)
            hint = f"Did you mean {near[0]}?" if near else f"It takes {', '.join(known)}."
            raise InvalidTypeError(f"{owner} has no option {name!r}. {hint}")


def checking_names(init: Callable[P, None]) -> Callable[P, None]:
    """Makes a constructor's unknown keyword an `rf.Error` that suggests the nearest."""
    code, owner = init.__code__, init.__qualname__.partition(".")[0]
    known = code.co_varnames[1 : code.co_argcount + code.co_kwonlyargcount]

    @functools.wraps(init)
    def checked(*arguments: P.args, **options: P.kwargs) -> None:
        check_names(f"{'An' if owner[0] in 'AEIOU' else 'A'} {owner}", options, known)
        init(*arguments, **options)

    return checked


def integer(name: str, value: Any, least: int, most: int = INT64_MAX) -> int:
    try:
        number = operator.index(None if isinstance(value, bool | np.bool_) else value)  # type: ignore[arg-type]
    except TypeError:
        raise InvalidTypeError(f"{name} must be an integer, not {value!r:.200}.") from None
    if not least <= number <= most:
        bound = f"at least {least}" if number < least else f"at most {most}"
        raise InvalidError(f"{name} must be {bound}, not {number}.")
    return number


def choice(name: str, value: Any, allowed: Collection[Any]) -> Any:
    """The member of `allowed` that equals `value`."""
    if isinstance(value, str | int | np.bool_ | None):
        for member in allowed:
            if member == value:
                return member
    *others, last = map(repr, allowed)
    raise InvalidError(f"{name} must be {', '.join(others)} or {last}, not {value!r:.200}.")


def fraction_of(value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise InvalidTypeError(f"A fraction must be a number from 0 to 1, not {value!r:.200}.")
    if not 0 <= float(value) <= 1:
        raise InvalidError(f"A fraction must be from 0 to 1, not {value}.")
    return float(value)


def key_and_seed(by: Any, seed: Any) -> tuple[str | None, int]:
    if not isinstance(by, str | None):
        raise InvalidTypeError(f'by must be an expression such as "user_id", not {by!r:.200}.')
    return by, integer("seed", seed, 0, 2**64 - 1)


def byte_size(name: str, text: str) -> int:
    """The bytes of a size such as "1.5GiB" or "500 MB"."""
    match = _SIZE.fullmatch(text)
    if not match:
        raise InvalidError(
            f'{name} must be a size such as "256MiB" or an int of rows, not {text!r}.'
        )
    number, prefix, binary = match.groups()
    power = "kmgt".index(prefix.lower()) + 1 if prefix else 0
    size = min(float(number) * (1024 if binary else 1000) ** power, INT64_MAX)
    return integer(f"{name}, in bytes,", int(size), 1)


def to_path(name: str, path: Any) -> str:
    """`path` as text, with `~` expanded unless a file has that very name."""
    if not isinstance(path, str | bytes | os.PathLike):
        raise InvalidTypeError(f"{name} must be a str or a Path, not {path!r:.200}.")
    text = os.fsdecode(path)
    if not text:
        raise InvalidError(f"{name} is empty.")
    return os.path.expanduser(text) if text[0] == "~" and not os.path.lexists(text) else text


def local_folder(path: str) -> str:
    """`path`, or the folder that a file: URL names, for what is not left to the engine."""
    scheme = _FILE_URL.match(path)
    if not scheme:
        return path
    from urllib.parse import unquote_to_bytes  # Here, to keep `import rowfeed` quick.

    literal = path[scheme.end() :]
    if os.path.lexists(literal):
        return literal
    return os.fsdecode(unquote_to_bytes(os.fsencode(literal)))


def to_paths(paths: Any) -> tuple[str, ...]:
    several = isinstance(paths, Iterable) and not isinstance(paths, str | bytes | os.PathLike)
    return tuple(to_path("A path", path) for path in (paths if several else [paths]))


def to_query(columns: Any, where: Any = None, tables: Any = None, functions: Any = None) -> Query:
    if tables is not None and not (isinstance(tables, Mapping) and _all_text(tables)):
        raise InvalidTypeError("tables must be a dict from name to array.")
    frozen = {name: _copied(table) for name, table in (tables or {}).items()}
    if functions is not None:
        from rowfeed._function import checked_functions  # It imports this module.

        functions = checked_functions(functions)
    return Query(_outputs(columns), to_expression(where), frozen, functions or {})


def _copied(table: Any) -> Any:
    """A dataset is immutable, so its pickle must not see later changes to a table."""
    if is_tensor(table) or isinstance(table, np.ndarray):
        return to_numpy(table).copy()
    if isinstance(table, list | tuple):
        return _matrix_or_list(table)
    is_mutable = isinstance(table, Jagged) or hasattr(table, "__setitem__")
    return copy.deepcopy(table) if is_mutable else table


def _matrix_or_list(rows: Sequence[Any]) -> Any:
    """Lists of numbers of one length make a matrix, as they do in an expression."""
    if rows and isinstance(rows[0], list | tuple | np.ndarray):
        with contextlib.suppress(ValueError):
            matrix = np.array(rows)
            if matrix.size and matrix.dtype.kind in "biuf":
                return matrix
    return list(rows)


def _all_text(values: Iterable[Any]) -> bool:
    return all(isinstance(value, str) for value in values)


def _outputs(columns: Any) -> tuple[tuple[str, str | None], ...] | None:
    if columns is None:
        return None
    if isinstance(columns, Mapping):
        if _all_text(columns) and _all_text(columns.values()):
            return tuple(columns.items())
    elif isinstance(columns, str):
        return ((columns, None),)
    elif isinstance(columns, Iterable):
        names = list(columns)
        if _all_text(names):
            # A set's order differs by process, and ranks must agree.
            ordered = sorted(names) if isinstance(columns, set | frozenset) else names
            return tuple((name, None) for name in ordered)
    raise InvalidTypeError(
        f"columns must be a list of names or a dict from name to expression, not {columns!r:.200}."
    )


def _types(schema: Any) -> dict[str, Any] | None:
    """From a dict, or from a schema of pyarrow or of a dataset."""
    if hasattr(schema, "names") and hasattr(schema, "types"):
        schema = dict(zip(schema.names, schema.types, strict=True))
    if schema is not None and not (isinstance(schema, Mapping) and _all_text(schema)):
        raise InvalidTypeError(f"schema must be a dict from name to type, not {schema!r:.200}.")
    return None if schema is None else dict(schema)


def to_files(
    paths: Any,
    columns: Any = None,
    where: Any = None,
    *,
    tables: Any = None,
    functions: Any = None,
    limit_files: Any = None,
    missing: Any = "error",
    storage_options: Any = None,
    retries: Any = None,
    index: Any = None,
    readers: Any = None,
    version: Any = None,
    split: Any = None,
    prune: Any = False,
    root: Any = None,
    schema: Any = None,
) -> Files:
    """Checks the arguments of `Dataset`."""
    if storage_options is not None and not isinstance(storage_options, Mapping):
        raise InvalidTypeError("storage_options must be a dict.")
    if split is not None and not isinstance(split, str):
        raise InvalidTypeError(f'split must be a name such as "train", not {split!r:.200}.')
    if table := describe_object(paths):
        if readers is not None:
            raise InvalidError("With readers, give the table's folder, relative to their root.")
        paths, version = table[0], table[1] if version is None else version
        storage_options = table[2] if storage_options is None else storage_options
    return Files(
        paths=to_paths(paths),
        query=to_query(columns, where, tables, functions),
        limit_files=None if limit_files is None else integer("limit_files", limit_files, 0),
        missing=choice("missing", missing, ("error", "null")),
        storage_options=None if storage_options is None else dict(storage_options),
        retries=None if retries is None else integer("retries", retries, 0, INT32_MAX),
        index=None if index is None else to_path("index", index),
        readers=readers,
        version=to_version(version),
        split=split,
        prune=choice("prune", prune, (False, True)),
        root=None if root is None else to_path("root", root),
        schema=_types(schema),
        types_keys=table is not None,
    )
