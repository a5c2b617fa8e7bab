"""States of release 0.1, which read a table's folder as plain files and names them all."""

import contextlib
import dataclasses
import warnings
from typing import Any

from rowfeed import _engine
from rowfeed._chain import Data, links_for_engine, sources_of
from rowfeed._dataset import Dataset
from rowfeed._errors import Error, RowfeedWarning


def restate(state: str, data: Data, options: dict[str, Any]) -> str:
    """The state by its rows, which stay the same when a table's log prunes files."""
    pruned = [source for source in sources_of(data) if _is_pruned_table(source)]
    with contextlib.suppress(Error), warnings.catch_warnings():  # Loading it says what is wrong.
        warnings.simplefilter("ignore", RowfeedWarning)
        if plain := {id(source._handle): _as_plain_files(source) for source in pruned}:
            links = _replace(links_for_engine(data), plain)
            loader = _engine.Loader(links, **options)
            loader.load(state, [None] * len(sources_of(data)))
            return loader.save(False)
    return state


def _is_pruned_table(dataset: Dataset) -> bool:
    table = dataset._source and dataset._source.table
    return bool(table and len(dataset.files) < table.files)


def _as_plain_files(dataset: Dataset) -> _engine.Dataset:
    assert dataset._source is not None
    return dataset._over(dataclasses.replace(dataset._source, table=None))._handle


def _replace(links: Any, handles: dict[int, _engine.Dataset]) -> Any:
    if isinstance(links, list | tuple):
        return type(links)(_replace(part, handles) for part in links)
    return handles.get(id(links), links)
