"""How a dataset was made: a source and then steps. Pickles and readers make it again from this."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from rowfeed import _engine, _tables
from rowfeed._convert import to_array
from rowfeed._errors import Error, InvalidError, InvalidTypeError
from rowfeed._partitions import Partition
from rowfeed._progress import Progress
from rowfeed._store import store_for
from rowfeed._subsets import Sample, Split
from rowfeed._tables.folder import Folder, TableWatch
from rowfeed._tables.manifest import Request, Table, Version
from rowfeed._type_text import to_struct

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


Step = Query | Join | Preprocess | Cache | Split | Sample | Partition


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
    version: Version | None = None
    split: str | None = None
    prune: bool = False
    root: str | None = None
    schema: Mapping[str, Any] | None = None
    types_keys: bool = False  # These two are as in `Request`.
    schema_id: int | None = None
    table: Table | None = field(default=None, repr=False, compare=False)
    is_planned: bool = field(default=False, repr=False, compare=False)

    def planned(self) -> Files:
        """With its `table`, if the paths name one. From here on the version is fixed."""
        if self.is_planned or self.readers is not None:
            return self
        store = store_for(self.paths, self.storage_options)
        request = Request(self.version, self.schema_id, self.query.where, self.types_keys)
        table = _tables.plan(Folder.find(self.paths, store, retries=self.retries), request)
        return replace(self, table=table, is_planned=True)

    def plan_and_open(self, **options: Any) -> tuple[Files, _engine.Dataset]:
        """A plain folder in a store is told by its own listing, so it costs no further request."""
        store = store_for(self.paths, self.storage_options)
        folder = Folder.find(self.paths, store)
        may_be_plain = self.version is None and not self.is_planned
        if store and folder and may_be_plain and not folder.names_metadata():
            watch = TableWatch(store, folder.location)
            try:
                return replace(self, is_planned=True), self.open(store=watch, **options)
            except Error:
                if not watch.saw_table:
                    raise
        planned = self.planned()
        return planned, planned.open(**options)

    def at_version(self, version: int, schema_id: int | None) -> Files:
        return replace(self, version=version, schema_id=schema_id, table=None, is_planned=False)

    def for_engine(self, **options: Any) -> _engine.Files:
        """`options` are the rest of `_engine.Files`: root, surveys, snapshot, threads, progress."""
        paths = [*self.paths, self.index or "", self.table.url if self.table else ""]
        return _engine.Files(
            self.paths,
            query=self.query.for_engine(),
            limit_files=-1 if self.limit_files is None else self.limit_files,
            missing_as_null=self.missing == "null",
            store=options.pop("store", None) or store_for(paths, self.storage_options),
            retries=-1 if self.retries is None else self.retries,
            index=self.index,
            manifest=self.table.manifest if self.table else None,
            split=self.split,
            prune=self.prune,
            partition_root=self.root,
            schema=None if self.schema is None else to_struct(self.schema).__arrow_c_array__()[0],
            **options,
        )

    def for_readers(self) -> dict[str, Any]:
        options = {"limit_files": self.limit_files, "missing": self.missing}
        version = self.version
        newer = {  # Sent only if they are set, so that older readers serve the rest.
            "as_of": None if version is None else str(version),
            "schema_id": self.schema_id,
            "split": self.split,
            "prune": self.prune or None,
            "root": self.root,
            "schema": self.schema and to_struct(self.schema),
        }
        given = {name: value for name, value in newer.items() if value not in (None, {})}
        return {"paths": list(self.paths), **self.query.for_readers(), **options, **given}

    def open(self, **options: Any) -> _engine.Dataset:
        with Progress() as progress:
            return self.for_engine(progress=progress, **options).open()
