"""The datasets under a reader's root. All that is kept here can be made again from a ticket."""

from __future__ import annotations

import json
import os
import threading
import time
import warnings
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from rowfeed import _engine, _tables
from rowfeed._convert import to_array
from rowfeed._errors import Error, NotFoundError, StorageError, UnsupportedError
from rowfeed._options import local_folder
from rowfeed._partitions import Partition
from rowfeed._recipe import Query
from rowfeed._store import store_for
from rowfeed._subsets import Sample, Split
from rowfeed._tables.folder import Folder
from rowfeed._tables.manifest import Request, Table
from rowfeed.flight import protocol
from rowfeed.flight.protocol import Ticket

_KEPT_DATASETS = 32
_KEPT_ATTACHMENT_BYTES = 2 * protocol.ATTACHMENT_LIMIT
_OPENING_LOCKS = 64
_LISTED_BY = (
    *("paths", "limit_files", "split", "root", "prune", "where", "tables", "schema"),
    *("files", "as_of", "schema_id", "table"),
)


class _Schema:
    def __init__(self, handle: _engine.Dataset) -> None:
        self.__arrow_c_schema__ = handle.schema


@dataclass(frozen=True)
class Opened:
    handle: _engine.Dataset
    schema: pa.Schema
    outline: bytes
    digest: str
    listing: str  # The digest of its `_Listing`.
    table: dict[str, Any] | None  # As a ticket has it.


@dataclass(frozen=True)
class _Listing:
    question: str
    started: float
    digest: str  # Of the files' names, sizes and versions.
    only: list[str] | None  # The trainer's files, if the paths now name others.
    table: Table | None


class Catalog:
    """Opens recipes inside `root`, and keeps the most recent. Many threads use it at once."""

    def __init__(self, root: str, threads: int, storage_options: Mapping[str, Any] | None) -> None:
        self._store = store_for([root], storage_options)
        self._root = root.rstrip("/") if self._store else os.path.realpath(local_folder(root))
        if not self._store and not os.path.isdir(self._root):
            raise NotFoundError(f"{root}: no such folder to serve.")
        self.threads = threads
        self._lock = threading.Lock()  # Guards the two caches.
        self._datasets: OrderedDict[tuple[str, str], Opened] = OrderedDict()
        self._attachments: OrderedDict[str, bytes] = OrderedDict()
        # A thousand ranks ask for the same dataset at once, and it is opened once.
        self._opening = [threading.Lock() for _ in range(_OPENING_LOCKS)]
        self._listings: dict[int, _Listing] = {}  # The last that was made under each of those.

    def attach(self, data: bytes) -> None:
        if len(data) > protocol.ATTACHMENT_LIMIT:
            raise UnsupportedError(f"An attachment may have {protocol.ATTACHMENT_LIMIT} bytes.")
        key = protocol.digest(data)
        with self._lock:
            self._attachments.pop(key, None)
            self._attachments[key] = data
            while sum(map(len, self._attachments.values())) > _KEPT_ATTACHMENT_BYTES:
                self._attachments.popitem(last=False)

    def attachment(self, key: str) -> bytes:
        with self._lock:
            if key not in self._attachments:
                raise protocol.AttachmentError("The ticket names an attachment that was not sent.")
            self._attachments.move_to_end(key)
            return self._attachments[key]

    def query(self, fields: Mapping[str, Any]) -> _engine._Query:
        columns = fields.get("columns")
        tables = {
            name: protocol.unpack_array(self.attachment(key))
            for name, key in (fields.get("tables") or {}).items()
        }
        outputs = None if columns is None else tuple((name, text) for name, text in columns)
        return Query(outputs, fields.get("where"), tables).for_engine()

    def open(self, ticket: Ticket) -> Opened:
        """The dataset that the ticket's digest was made from or, without one, as it is now."""
        recipe = {name: ticket.get(name) for name in protocol.RECIPE_FIELDS}
        recipe["steps"] = recipe["steps"] or []
        digest = ticket.get("digest")
        with self._lock:
            key = (_spell(recipe), digest or "")
            if key in self._datasets:
                self._datasets.move_to_end(key)
                return self._datasets[key]
        asked = time.monotonic()
        question = json.dumps([ticket.get(name) for name in _LISTED_BY])
        slot = hash(tuple(ticket["paths"])) % _OPENING_LOCKS
        with self._opening[slot]:
            listing = self._listings.get(slot)
            # One that began while this call waited is as fresh as its own would be.
            if not (listing and listing.question == question and listing.started > asked):
                listing = self._listings[slot] = self._list(ticket, question)
            opened = self._open_listed(recipe, listing)
        if digest not in (None, opened.digest):
            raise StorageError(
                f"{', '.join(ticket['paths'][:3])}: the files changed after the dataset was opened,"
                " or the readers do not all have the same files and the same rowfeed."
                " Open the dataset again."
            )
        return opened

    def datasets(self) -> Iterator[tuple[str, pa.Schema, int]]:
        """The name, schema and rows of each folder or file directly in the root that is data.

        A listing has no place for an error, so each of the others gets a warning here.
        """
        for name in sorted(self._names()):
            if name.startswith(("_", ".")):
                continue
            try:
                handle = self._files({"paths": [name]}, self._plan({"paths": [name]})).open()
            except Error as error:
                warnings.warn(f'"{name}" is left out of list_flights: {error}', stacklevel=1)
            else:
                yield name, pa.schema(_Schema(handle)), handle.rows()

    def _names(self) -> list[str]:
        if self._store:
            return [url[len(self._root) + 1 :] for url, _, _ in self._store.browse(self._root)]
        return os.listdir(self._root)

    def _plan(self, ticket: Mapping[str, Any]) -> Table | None:
        known = ticket.get("table") or {}
        version = known.get("version", _tables.to_version(ticket.get("as_of")))
        schema_id = known.get("schema_id", ticket.get("schema_id"))
        request = Request(version, schema_id, ticket.get("where"))
        return _tables.plan(Folder.find(ticket["paths"], self._store, self._root), request)

    def _list(self, ticket: Ticket, question: str) -> _Listing:
        started, only, files = time.monotonic(), None, ticket.get("files")
        table = self._plan(ticket)
        where = self.query(ticket) if table or ticket.get("prune") else None
        text = self._files(ticket, table, query=where).list()
        paths = [entry["path"] for entry in json.loads(text)]
        if not table and files not in (None, protocol.digest(protocol.pack_files(paths))):
            only = protocol.unpack_files(self.attachment(str(files)))
            text = self._files(ticket, None, query=where, only=only).list()
        text += table.manifest.replace(json.dumps(table.folder), "", 1) if table else ""
        digest = protocol.digest(text.encode(errors="surrogatepass"))
        return _Listing(question, started, digest, only, table)

    def _files(
        self, recipe: Mapping[str, Any], table: Table | None, **options: Any
    ) -> _engine.Files:
        schema = recipe.get("schema")
        types = (
            to_array(protocol.unpack_array(self.attachment(schema)), "schema") if schema else None
        )
        limit = recipe.get("limit_files")
        return _engine.Files(
            recipe["paths"],
            limit_files=-1 if limit is None else limit,
            missing_as_null=recipe.get("missing") == "null",
            store=self._store,
            root=self._root,
            manifest=table.manifest if table else None,
            split=recipe.get("split"),
            prune=bool(recipe.get("prune")),
            partition_root=recipe.get("root"),
            schema=types.__arrow_c_array__()[0] if types is not None else None,
            threads=self.threads,
            **options,
        )

    def _open_listed(self, recipe: Ticket, listing: _Listing) -> Opened:
        spelled = _spell(recipe)
        with self._lock:
            for (known, _), opened in self._datasets.items():
                if known == spelled and opened.listing == listing.digest:
                    return opened
        handle = self._make(recipe, listing)
        outline = handle.outline()
        schema = pa.schema(_Schema(handle))
        # Readers of a store see the same versions. Those of local copies do not.
        versions = listing.digest.encode() if self._store else b""
        digest = protocol.digest(outline + schema.serialize().to_pybytes() + versions)
        opened = Opened(handle, schema, outline, digest, listing.digest, _pin(listing.table))
        with self._lock:
            self._datasets[spelled, digest] = opened
            self._datasets.move_to_end((spelled, digest))
            if len(self._datasets) > _KEPT_DATASETS:
                self._datasets.popitem(last=False)
        return opened

    def _make(self, recipe: Ticket, listing: _Listing) -> _engine.Dataset:
        if not recipe["steps"]:
            return self._files(
                recipe, listing.table, query=self.query(recipe), only=listing.only
            ).open()
        *earlier, step = recipe["steps"]
        parent = self._open_listed({**recipe, "steps": earlier}, listing).handle
        if "preprocessor" in step:
            return parent.preprocess(self.attachment(step["preprocessor"]).decode())
        if "partition" in step:
            return Partition(step["partition"]["key"], step["partition"].get("text")).apply(parent)
        for name, subset in (("split", Split), ("sample", Sample)):
            if name in step:
                fields: dict[str, Any] = {"by": None, **step[name]}
                return subset(**fields).apply(parent, self.threads)
        return parent.query(self.query(step), threads=self.threads)


def _pin(table: Table | None) -> dict[str, Any] | None:
    if table is None or table.version is None:
        return None
    return {"version": table.version, "schema_id": table.schema_id}


def _spell(recipe: Ticket) -> str:
    return json.dumps(recipe, sort_keys=True)
