"""Show the first rows."""

import json
import os
import shutil
from argparse import ArgumentParser, Namespace
from typing import Any

from rowfeed._options import integer
from rowfeed.cli import _arguments, _images
from rowfeed.cli._output import escape, show, show_json, show_table, width_of

EXAMPLES = [
    "head logs/ -n 5",
    "head logs/ --columns 'label, x=log1p(fill_null(i0, 0))' --where \"country = 'DE'\"",
    "head photos/ --columns 'label, x=image(photo, 224, 224, zoom=1.5)' --plot batch.png",
]

_CELL_WIDTH = 48


def add_arguments(parser: ArgumentParser) -> None:
    _arguments.add_dataset(parser)
    parser.add_argument("-n", "--rows", type=int, default=10, metavar="N", help="default 10")
    parser.add_argument("--plot", metavar="FILE", help="also draw the rows' images, as in a batch")
    _arguments.add_json(parser)


def _spell(value: Any) -> str:
    """Enough of a value to fill a cell."""
    if image := _images.describe(value):
        return image
    if isinstance(value, str):
        return value[: _CELL_WIDTH + 1]
    if isinstance(value, float):
        return repr(float(f"{value:.7g}")) if abs(value) < 1e7 else repr(value)
    if isinstance(value, list):
        return f"[{', '.join(map(_spell, value[:_CELL_WIDTH]))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_spell(item)}" for key, item in value.items()) + "}"
    return json.dumps(value)


def _cell(value: Any) -> str:
    text = escape(_spell(value))
    return text if len(text) <= _CELL_WIDTH else text[: _CELL_WIDTH - 3] + "..."


def _bands(columns: list[list[str]], width: float) -> list[list[list[str]]]:
    """Groups columns into tables that each fit the width."""
    bands: list[list[list[str]]] = []
    room = 0.0
    for column in columns:
        needed = max(map(width_of, column)) + 2
        if needed > room:
            bands.append([])
            room = width
        bands[-1].append(column)
        room -= needed
    return bands


def run(args: Namespace) -> None:
    count = integer("--rows", args.rows, 0)
    dataset = _arguments.dataset_of(args)
    rows = json.loads(dataset._handle.preview(count))
    if args.plot:
        _images.draw(dataset, rows, _cell, args.plot)
    if args.json:
        show_json(rows)
        return
    columns = [[name, *(_cell(row[name]) for row in rows)] for name in dataset.schema.names]
    width = shutil.get_terminal_size().columns if os.isatty(1) else float("inf")
    for index, band in enumerate(_bands(columns, width)):
        if index:
            show("")
        header, *cells = zip(*band, strict=True)
        show_table(header, cells)
