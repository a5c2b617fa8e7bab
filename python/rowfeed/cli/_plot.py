"""The picture of `rowfeed plan`: for each rank, where in the dataset each step's rows lie."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rowfeed._errors import InvalidError, StorageError, require
from rowfeed._loader import Loader

_MAX_PANELS, _PANELS_A_ROW = 8, 4
_MAX_STEPS, _MAX_BINS = 250, 400  # About a panel's pixels.


def _evenly(count: int, most: int) -> list[int]:
    return [round(at) for at in np.linspace(0, count - 1, min(count, most))]


def origins(loader: Loader) -> NDArray[np.int64]:
    """How many rows of a step (across) lie in each part of the dataset (down)."""
    rows = len(loader.dataset)
    bins = min(rows, _MAX_BINS)
    steps = (loader.rows_at(step) for step in _evenly(len(loader), _MAX_STEPS))
    counts = [np.histogram(step, bins, (0, rows))[0] for step in steps]
    return np.stack(counts, axis=1)


def _title(loader: Loader) -> str:
    title = f"Where each batch's rows come from, in epoch {loader.epoch}"
    if (
        loader.shuffle is True
        and loader.batching is None
        and loader.window_rows < len(loader.dataset)
    ):
        title += f": windows of {loader.window_rows:,} rows from {loader.spread:,} places"
    return title


def _draw_rank(axes: Any, loader: Loader) -> None:
    counts = origins(loader)
    axes.imshow(
        np.sqrt(counts),  # So that a few rows still show.
        cmap="Blues",
        vmin=0,
        aspect="auto",
        origin="lower",
        interpolation="nearest",
        extent=(0, len(loader), 0, len(loader.dataset)),
    )
    axes.set(title=f"rank {loader.rank}", xlabel="step", ylabel="row of the dataset")
    axes.locator_params(integer=True, nbins=5)
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.label_outer()


def draw(loader_of: Callable[[int], Loader], world_size: int, path: str) -> None:
    ranks = _evenly(world_size, _MAX_PANELS)
    across, down = min(len(ranks), _PANELS_A_ROW), -(-len(ranks) // _PANELS_A_ROW)
    figures = require("matplotlib.figure", "--plot", "plots")
    figure = figures.Figure(figsize=(12, 1 + 4.5 * down), layout="constrained")
    for panel, rank in enumerate(ranks, 1):
        loader = loader_of(rank)
        _draw_rank(figure.add_subplot(down, across, panel), loader)
    figure.suptitle(_title(loader))
    save(figure, path)


def save(figure: Any, path: str) -> None:
    try:
        figure.savefig(path, dpi=120)
    except ValueError as error:
        raise InvalidError(f"{path}: {error}.") from None
    except OSError as error:
        raise StorageError(f"{path}: cannot write the plot: {error.strerror or error}.") from None
