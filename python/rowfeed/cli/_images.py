"""Images in `rowfeed head`, which gets rows as JSON: bytes in hexadecimal, and arrays as lists."""

import json
import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rowfeed import _engine
from rowfeed._dataset import Dataset
from rowfeed._errors import InvalidError, require
from rowfeed.cli._plot import save

Row = dict[str, Any]

_HEXADECIMAL = re.compile("0x[0-9a-f]+")
_SIDE, _MAX_PANELS, _CAPTION_LINES, _CAPTION_WIDTH = 224, 256, 3, 30


def _header(value: Any) -> tuple[str, int, int] | None:
    if isinstance(value, str) and len(value) % 2 == 0 and _HEXADECIMAL.fullmatch(value):
        return _engine.describe_image(bytes.fromhex(value[2:]))
    return None


def _is_encoded(value: Any) -> bool:
    return _header(value.get("bytes") if isinstance(value, dict) else value) is not None


def _planes(value: Any) -> NDArray[np.float32] | None:
    """The value as [channels, height, width], if it is that."""
    try:
        planes = np.array(value, np.float32) if isinstance(value, list) else np.empty(0, np.float32)
    except (TypeError, ValueError):
        return None
    return planes if planes.ndim == 3 and len(planes) in (1, 3) and planes.size else None


def describe(value: Any) -> str | None:
    """An image's format and size, such as "JPEG 500x375". None for any other value."""
    header = _header(value)
    return "{} {}x{}".format(*header) if header else None


def _decode(dataset: Dataset, name: str, count: int) -> list[Any]:
    quoted = '"' + name.replace('"', '""') + '"'
    decoded = dataset.select({name: f"image({quoted}, {_SIDE}, {_SIDE})"})
    return [row[name] for row in json.loads(decoded._handle.preview(count))]


def _pictures(values: list[Any]) -> dict[int, NDArray[np.float32]]:
    """By row, [height, width, 3] from 0 to 1. Empty unless the column holds images."""
    found = {row: planes for row, planes in enumerate(map(_planes, values)) if planes is not None}
    if not found:
        return {}
    low, high = 0.0, 255.0
    if not isinstance(values[min(found)][0][0][0], int):  # Normalised, by a rule that is unknown.
        found = {row: np.nan_to_num(planes, posinf=0, neginf=0) for row, planes in found.items()}
        low = min(float(planes.min()) for planes in found.values())
        high = max(float(planes.max()) for planes in found.values())
    return {
        row: np.clip((np.dstack([*planes] * (3 // len(planes))) - low) / (high - low or 1), 0, 1)
        for row, planes in found.items()
    }


def draw(dataset: Dataset, rows: list[Row], spell: Callable[[Any], str], path: str) -> None:
    figures = require("matplotlib.figure", "--plot", "plots")
    columns = {}
    for name in dataset.schema.names:
        values = [row[name] for row in rows]
        encoded = any(map(_is_encoded, values))
        if pictures := _pictures(_decode(dataset, name, len(rows)) if encoded else values):
            columns[name] = pictures
    count = len(rows) * len(columns)
    if not count:
        raise InvalidError("--plot draws images, but these rows have none.")
    if count > _MAX_PANELS:
        raise InvalidError(f"--plot draws at most {_MAX_PANELS} images, not {count}. Lower -n.")

    # A row's images stay side by side.
    across = len(columns) * math.ceil(math.sqrt(count) / len(columns))
    down = math.ceil(count / across)
    figure = figures.Figure(figsize=(2.2 * across, 2.6 * down), layout="constrained")
    panels = ((number, name) for number in range(len(rows)) for name in columns)
    for panel, (number, name) in enumerate(panels, 1):
        others = [f"{key}: {spell(v)}" for key, v in rows[number].items() if key not in columns]
        lines = [f"row {number}, {spell(name)}", *others][:_CAPTION_LINES]
        axes = figure.add_subplot(down, across, panel)
        axes.set_axis_off()
        caption = "\n".join(line[:_CAPTION_WIDTH] for line in lines)
        axes.set_title(caption, fontsize=8, parse_math=False)
        if number in columns[name]:
            axes.imshow(columns[name][number], interpolation="nearest")
    save(figure, path)
