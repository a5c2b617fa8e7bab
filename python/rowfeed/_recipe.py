"""How a dataset was made: a source and then steps. Pickles and readers make it again from this."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from rowfeed import _engine
from rowfeed._convert import to_array
from rowfeed._errors import InvalidError, InvalidTypeError
from rowfeed._progress import Progress
from rowfeed._store import store_for
from rowfeed._subsets import Sample, Split

if TYPE_CHECKING:
    from rowfeed._dataset import Dataset
    from rowfeed._function import Function


@dataclass(frozen=True)
class Query:
    """Outputs as (name, expression or None), a filter, and the tables and functions they use."""

    columns: tuple[tuple[str, str | None], ...] | None = None
    where: str | None = None
    tables: Mapping[str, Any] = field(default_factory=dict)
    functions: Mapping[str, Function] = field(default_factory=dict)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"functions": {}} | state)  # Pickles of release 0.1 have none.

    def for_engine(self) -> _engine._Query:
        tables = [(name, to_array(table, f'table "{name}"')) for name, table in self.tables.items()]
        return self.columns, self.where, tables, self._udfs()

    def _udfs(self) -> list[tuple[str, _engine.Function]]:
        return [(name, function._handle) for name, function in self.functions.items()]

    def for_readers(self) -> dict[str, Any]:
        if self.functions:
            raise InvalidError(
                "Readers never run a client's code, so a dataset with readers takes no functions. "
                "Call them in the loader's transform, or open the dataset without readers."
            )
        columns = None if self.columns is None else [list(output) for output in self.columns]
        return {"columns": columns, "where": self.where, "tables": dict(self.tables)}

    def apply(self, handle: _engine.Dataset) -> _engine.Dataset:
        if self.functions:
            handle = handle.with_functions(self._udfs())
        with Progress() as progress:
            return handle.query(self.for_engine(), progress=progress)


@dataclass(frozen=True)
class Preprocess:
    """A fitted preprocessor."""

    json: str

    def for_readers(self) -> dict[str, Any]:
        return {"preprocessor": self.json}

    def apply(self, handle: _engine.Dataset) -> _engine.Dataset:
        return handle.preprocess(self.json)


@dataclass(frozen=True)
class Cache:
    """The rows so far, decoded into a file under `folder`."""

    folder: str

    def for_readers(self) -> dict[str, Any]:
        raise InvalidError("A dataset with readers cannot be cached. Open it without readers.")

    def apply(self, handle: _engine.Dataset) -> _engine.Dataset:
        with Progress() as progress:
            return handle.cache(self.folder, progress=progress)


@dataclass(frozen=True)
class Join:
    """The columns of another dataset, by its key."""

    other: Dataset
    on: str
    key: str | None
    into: str | None

    def __post_init__(self) -> None:
        for name, value in (("on", self.on), ("key", self.key), ("into", self.into)):
            if not isinstance(value, str) and (value is not None or name == "on"):
                raise InvalidTypeError(
                    f"join needs one name as {name}, not {value!r:.200}. For a key of several "
                    "columns, first select one on each side, such as concat(a, '/', b)."
                )

    def for_readers(self) -> dict[str, Any]:
        raise InvalidError("A dataset with readers cannot be joined. Open it without readers.")

    def apply(self, handle: _engine.Dataset) -> _engine.Dataset:
        with Progress() as progress:
            return handle.join(self.other._handle, self.on, self.key, self.into, progress)


Step = Query | Join | Preprocess | Cache | Split | Sample


@dataclass(frozen=True)
class Files:
    """The arguments of `Dataset`, checked."""

    paths: tuple[str, ...]
    query: Query = field(default_factory=Query)
    limit_files: int | None = None
    missing: str = "error"
    storage_options: Mapping[str, Any] | None = field(default=None, repr=False)
    retries: int | None = None
    index: str | None = None
    readers: str | Sequence[str] | None = None

    def for_engine(self, **options: Any) -> _engine.Files:
        """`options` are the rest of `_engine.Files`: root, surveys, snapshot, threads, progress."""
        return _engine.Files(
            self.paths,
            query=self.query.for_engine(),
            limit_files=-1 if self.limit_files is None else self.limit_files,
            missing_as_null=self.missing == "null",
            store=store_for([*self.paths, self.index or ""], self.storage_options),
            retries=-1 if self.retries is None else self.retries,
            index=self.index,
            **options,
        )

    def for_readers(self) -> dict[str, Any]:
        options = {"limit_files": self.limit_files, "missing": self.missing}
        return {"paths": list(self.paths), **self.query.for_readers(), **options}

    def open(self, **options: Any) -> _engine.Dataset:
        with Progress() as progress:
            return self.for_engine(progress=progress, **options).open()
