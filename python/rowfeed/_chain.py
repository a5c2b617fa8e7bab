"""Datasets and mixes, one after another."""

from __future__ import annotations

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

from rowfeed import _engine
from rowfeed._callers import Watched
from rowfeed._dataset import Dataset
from rowfeed._errors import InvalidError, InvalidTypeError
from rowfeed._mix import Mix
from rowfeed._schema import Schema


class Chain(Watched):
    """Links with the same columns, which a `Loader` takes in order, each shuffled and split alone.

    A state knows its link by name, so it resumes on a chain with links added after its own or
    removed before it.

    Args:
        links: The datasets or mixes by name. A name that is not text, such as a date, counts as its
            `str`.
    """

    def __init__(self, links: Mapping[Any, Dataset | Mix]) -> None:
        if not isinstance(links, Mapping) or not all(
            isinstance(link, Dataset | Mix) for link in links.values()
        ):
            raise InvalidTypeError("A Chain needs a dict from name to Dataset or Mix.")
        if not links:
            raise InvalidError("A Chain needs at least one link.")
        self._links = dict(links)

    @property
    def links(self) -> Mapping[Any, Dataset | Mix]:
        """The datasets or mixes by name."""
        return MappingProxyType(self._links)

    @property
    def schema(self) -> Schema:
        """The first link's columns, which the others share."""
        return sources_of(self)[0].schema

    def __len__(self) -> int:
        return sum(map(len, self._links.values()))

    def __repr__(self) -> str:
        names = [*map(str, self._links)]
        span = f"{names[0]} to {names[-1]}"
        return f"<rowfeed.Chain of {len(self):,} rows in {len(names)} links, {span}>"


Data = Dataset | Mix | Chain


def sources_of(data: Data) -> list[Dataset]:
    """In the order in which the engine numbers them."""
    if isinstance(data, Chain):
        return [source for link in data.links.values() for source in sources_of(link)]
    return list(data.sources.values()) if isinstance(data, Mix) else [data]


def by_source(data: Data, values: list[Any]) -> Any:
    """A value for each source: alone, or in dicts by name. It empties `values`."""
    if isinstance(data, Dataset):
        return values.pop(0)
    parts = data.links if isinstance(data, Chain) else data.sources
    return {name: by_source(part, values) for name, part in parts.items()}


def links_for_engine(data: Data, name: str | None = None) -> list[_engine._Link]:
    if isinstance(data, Chain):
        return [links_for_engine(link, str(name))[0] for name, link in data.links.items()]
    if isinstance(data, Mix):
        return [(name, data._for_engine(), data.rows or 0, data._weighs_by_size)]
    return [(name, data._handle, 0, False)]
