"""The flags that stand for the arguments of `Dataset` and `Loader`, under the same names."""

import dataclasses
import json
import re
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from rowfeed._dataset import Dataset
from rowfeed._errors import InvalidError
from rowfeed._options import to_files
from rowfeed._recipe import Files
from rowfeed.cli import _batches

_DATASET = ("where", "limit_files", "missing", "storage_options", "retries", "index", "readers")
_TABLE = ("version", "split", "prune", "root")
_ORDER = ("shuffle", "seed", "remainder", "min_batch_size", "sample_weights")
_LOADER = (*_ORDER, "window", "spread", "epochs", "threads", "timeout", "format")

_PIECE = re.compile(r"""'[^']*'|"[^"]*"|.""", re.DOTALL)
_NAMED = re.compile(r"(\w+)\s*=(?!=)(.*)", re.DOTALL)
_TYPED = re.compile(r'((?:"[^"]*")+|[^=:]+?)\s*[=:]\s*(.+)')
_CALL = re.compile(r"\w+\(.*\)", re.DOTALL)


def given(args: Namespace, *names: str) -> dict[str, Any]:
    """Those of `names` that were given, so that the library's defaults hold for the rest."""
    return {name: value for name in names if (value := getattr(args, name, None)) is not None}


def _json_object(text: str) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except ValueError:
        value = None
    if not isinstance(value, dict):
        raise ArgumentTypeError("must be a JSON object, such as '{\"anon\": true}'")
    return value


def _table(text: str) -> tuple[str, Any]:
    name, _, path = text.partition("=")
    if not (name and path):
        raise ArgumentTypeError(f"must be NAME=FILE.npy, not {text}")
    try:
        with open(path, "rb") as file:
            return name, np.lib.format.read_array(file)
    except OSError as error:
        raise ArgumentTypeError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, EOFError):
        raise ArgumentTypeError(f"{path} is not a .npy file of numbers or text") from None


def _rows_or_size(text: str) -> int | str:
    return int(text) if text.isdecimal() else text


def add_json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def add_threads(parser: ArgumentParser) -> None:
    parser.add_argument("--threads", type=int, metavar="N", help="default: the usable cores")


def add_storage_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--storage-options", type=_json_object, metavar="JSON", help="for fsspec, as a JSON object"
    )


def add_files(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", nargs="+", metavar="PATHS", help="files, folders, globs or URLs")
    add("--limit-files", type=int, metavar="N", help="keep the first N files")
    add("--version", help="of a table: a Delta version, an Iceberg snapshot, or a time")
    add("--split", metavar="NAME", help="the only split to read, such as train")
    add("--root", metavar="FOLDER", help="below it, key=value folders are columns")
    add("--prune", action="store_true", help="do not open files whose folders --where rules out")
    add("--schema", action="append", metavar="LIST", help="NAME=TYPE, by commas")
    add_storage_options(parser)
    add(
        "--retries",
        type=int,
        metavar="N",
        help="further tries of a remote read (default: 5 minutes)",
    )


def add_dataset(parser: ArgumentParser, readers: bool = False) -> None:
    add_files(parser)
    add = parser.add_argument_group("columns and rows").add_argument
    add(
        "-c",
        "--columns",
        action="append",
        metavar="LIST",
        help="NAME or NAME=EXPRESSION, by commas",
    )
    add("-w", "--where", metavar="EXPRESSION", help="keep the rows for which this is true")
    add(
        "--table",
        action="append",
        type=_table,
        metavar="NAME=FILE.npy",
        help="for lookup, index_of",
    )
    add("--missing", choices=["error", "null"], help="for a column that some file lacks")
    add("--index", metavar="FILE", help="keeps what opening learned, for the next time")
    if readers:
        add("--readers", metavar="ADDRESSES", help="Flight readers that decode instead, by commas")


def add_window(add: Callable[..., object]) -> None:
    add("--window", type=_rows_or_size, help="mixed at once: rows, or a size (default 256MiB)")
    add("--spread", type=int, metavar="N", help="places that a window draws from")


def add_world_size(add: Callable[..., object]) -> None:
    add("--world-size", type=int, default=1, metavar="N", help="the number of ranks (default 1)")


def add_order(parser: ArgumentParser) -> None:
    _batches.add_arguments(parser, default_size=8192)
    add = parser.add_argument_group("order").add_argument
    add(
        "--shuffle",
        action="store_const",
        const=True,
        help="mix rows; --shuffle global permutes all",
    )
    add("--shuffle=global", dest="shuffle", action="store_const", const="global", help=SUPPRESS)
    add("--seed", type=int, metavar="N", help="decides the order, with the epoch")
    add("--epoch", type=int, default=0, metavar="N", help="default 0")
    add_world_size(add)
    add("--remainder", choices=["keep", "drop", "pad"], help="what becomes of the last rows")
    add("--min-batch-size", type=int, metavar="B", help="with keep, no batch is smaller")
    add("--sample-weights", metavar="COLUMN", help="draw rows by weight, with replacement")
    add_window(add)


def _split(text: str, opening: str = "([", closing: str = ")]") -> Iterator[str]:
    """Cuts at the commas that are outside brackets and quotes."""
    depth = start = 0
    for piece in _PIECE.finditer(text):
        depth += (piece[0] in opening) - (piece[0] in closing)
        if piece[0] == "," and depth <= 0:
            yield text[start : piece.start()].strip()
            start = piece.end()
    yield text[start:].strip()


def _output(item: str) -> tuple[str, str | None]:
    """A name, and its expression or None for the column of that name."""
    if named := _NAMED.fullmatch(item):
        return named[1], named[2].strip()
    if len(item) > 1 and item[0] == item[-1] == '"':
        return item[1:-1].replace('""', '"'), None
    return item, item if _CALL.fullmatch(item) else None


def _columns(lists: list[str]) -> tuple[tuple[str, str | None], ...]:
    columns: dict[str, str | None] = {}
    for name, expression in (_output(item) for text in lists for item in _split(text) if item):
        if name in columns:
            raise InvalidError(f'--columns names "{name}" twice.')
        columns[name] = expression
    if not columns:
        raise InvalidError("--columns names no column.")
    return tuple(columns.items())


def _types(args: Namespace) -> dict[str, str] | None:
    types = {}
    for text in getattr(args, "schema", None) or []:
        for item in filter(None, _split(text, "([<", ")]>")):
            if not (named := _TYPED.fullmatch(item)):
                raise InvalidError(f"--schema takes NAME=TYPE, such as day=date, not {item}.")
            types[_output(named[1])[0]] = named[2]
    return types or None


def files_of(args: Namespace) -> Files:
    tables = dict(getattr(args, "table", None) or [])
    files = to_files(
        args.paths, tables=tables, **given(args, *_DATASET, *_TABLE), schema=_types(args)
    )
    lists = getattr(args, "columns", None)
    return (files if lists is None else with_columns(files, _columns(lists))).planned()


def with_columns(files: Files, columns: tuple[tuple[str, str | None], ...]) -> Files:
    return dataclasses.replace(files, query=dataclasses.replace(files.query, columns=columns))


def dataset_of(args: Namespace) -> Dataset:
    return Dataset._from_files(files_of(args))


def loader_options(args: Namespace) -> dict[str, Any]:
    return given(args, *_LOADER) | _batches.options_of(args)
