"""A dataset whose files only readers touch. This process has its outline, which fixes the order."""

from __future__ import annotations

import json
import threading
from collections.abc import Iterable, Iterator, Mapping
from types import MappingProxyType
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from rowfeed import _engine
from rowfeed._convert import to_array
from rowfeed._errors import UnsupportedError
from rowfeed.flight import protocol
from rowfeed.flight.feed import Feed
from rowfeed.flight.pool import Pool, parse_addresses
from rowfeed.flight.protocol import Ticket
from rowfeed.flight.transfer import Call, Transfer, fetch

_STREAM_ROWS = 8192


class _Attachments(dict[str, bytes]):
    def add(self, data: bytes, what: str) -> str:
        if len(data) > protocol.ATTACHMENT_LIMIT:
            raise UnsupportedError(
                f"The {what} has {len(data)} bytes, and readers take {protocol.ATTACHMENT_LIMIT}."
            )
        key = protocol.digest(data)
        self[key] = data
        return key

    def add_array(self, values: Any, what: str) -> str:
        return self.add(protocol.pack_array(pa.array(to_array(values, what))), what)

    def detach(self, fields: Mapping[str, Any]) -> Ticket:
        """`fields` for a ticket: what can be large is moved here, and named by its digest."""
        ticket = dict(fields)
        if "preprocessor" in fields:
            ticket["preprocessor"] = self.add(fields["preprocessor"].encode(), "preprocessor")
        if "schema" in fields:
            types = pa.DataType._import_from_c_capsule(fields["schema"].__arrow_c_array__()[0])
            ticket["schema"] = self.add_array(pa.nulls(0, types), "schema")
        if "tables" in fields:
            tables = (fields["tables"] or {}).items()
            ticket["tables"] = {name: self.add_array(t, f'table "{name}"') for name, t in tables}
        return ticket


class Remote:
    """A recipe that readers have opened. It pickles, without asking them again."""

    version: int | None = None  # Of its table.
    schema_id: int | None = None
    _earlier: Mapping[int | None, Remote] = MappingProxyType({})

    def __init__(self, pool: Pool, recipe: Ticket, attachments: _Attachments) -> None:
        self.addresses = tuple(reader.address for reader in pool.readers)
        self._pool = pool
        ticket = protocol.encode(recipe)
        summary, schema, outline = fetch(
            pool, lambda call: call.action("open", ticket), attachments
        )
        self._digest: str = json.loads(summary)["digest"]
        self.files: list[str] = json.loads(summary)["files"]
        # So that a reader that starts later opens these files, though others have been added.
        files = attachments.add(protocol.pack_files(self.files), "list of files")
        self._recipe: Ticket = {**recipe, "files": files}
        if table := json.loads(summary).get("table"):
            self._recipe = {**recipe, "table": table}
            self.version, self.schema_id = table["version"], table["schema_id"]
        self._attachments = attachments
        self._schema, self._outline = pa.ipc.read_schema(pa.py_buffer(schema)), outline
        self.handle = _engine.dataset_from_outline(outline, self._schema.__arrow_c_schema__())

    @classmethod
    def open(cls, readers: str | Iterable[str], recipe: Mapping[str, Any]) -> Remote:
        """`recipe` is what `Files.for_readers` gives."""
        for path in recipe["paths"]:
            if "://" in path:  # Readers would refuse it too, but it may hold credentials.
                raise UnsupportedError(
                    "With readers, paths are relative to the readers' root, and cannot be URLs."
                    " Give the URL to `rowfeed serve`."
                )
        attachments = _Attachments()
        return cls(Pool(parse_addresses(readers)), attachments.detach(recipe), attachments)

    def derive(self, step: Mapping[str, Any]) -> Remote:
        """With one more step: columns, where and tables, or a preprocessor's JSON."""
        attachments = _Attachments(self._attachments)
        steps = [*self._recipe.get("steps", []), attachments.detach(step)]
        return Remote(self._pool, {**self._recipe, "steps": steps}, attachments)

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: value for name, value in vars(self).items() if name not in ("_pool", "handle")
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._pool = Pool(self.addresses)
        self.handle = _engine.dataset_from_outline(self._outline, self._schema.__arrow_c_schema__())

    def fit(self, columns: Iterable[Any]) -> str:
        ticket = self._ticket(fit={"columns": list(columns)})
        fitted = fetch(self._pool, lambda call: call.action("fit", ticket), self._attachments)
        return str(fitted[0].decode())

    def find(self, column: str, values: Any) -> npt.NDArray[np.int64]:
        attachments = _Attachments(self._attachments)
        ticket = self._ticket(
            find={
                "column": column,
                "values": attachments.add_array(values, "list of values to find"),
            }
        )
        rows = fetch(self._pool, lambda call: call.action("find", ticket), attachments)
        return np.frombuffer(rows[0], np.int64).copy()

    def partitions(self, key: str) -> str:
        ticket = self._ticket(partitions={"key": key})
        found = fetch(self._pool, lambda call: call.action("partitions", ticket), self._attachments)
        return str(found[0].decode())

    def locate(self, rows: npt.NDArray[np.int64]) -> bytes:
        def ask(start: int) -> bytes:
            ticket = self._ticket(locate=rows[start : start + protocol.TAKE_LIMIT].tolist())
            found = fetch(self._pool, lambda call: call.action("locate", ticket), self._attachments)
            return bytes(found[0])

        return b"".join(map(ask, range(0, len(rows), protocol.TAKE_LIMIT)))

    def take(self, indices: npt.NDArray[np.int64]) -> pa.Table:
        starts = range(0, max(len(indices), 1), protocol.TAKE_LIMIT)
        pieces = [indices[start : start + protocol.TAKE_LIMIT] for start in starts]
        parts = [batch for piece in pieces for batch in self._take(piece)]
        return pa.Table.from_batches(parts)

    def stream(self) -> pa.RecordBatchReader:
        """Every row, in order."""
        return pa.RecordBatchReader.from_batches(self._schema, self._batches())

    def add_earlier(self, remote: Remote) -> None:
        """The same recipe at another version, over which a resumed epoch asks for stretches."""
        self._earlier = {**self._earlier, remote.version: remote}

    def stretch(self, stretch: Mapping[str, Any], changed: threading.Condition) -> Transfer:
        version = stretch.get("table_version")
        if self.version is not None and version not in (None, self.version):
            return self._earlier[version].stretch(stretch, changed)
        stretch = {name: value for name, value in stretch.items() if name != "table_version"}
        empty = self.handle.stretch(**{**stretch, "start": 0, "stop": 0})
        schema = pa.RecordBatchReader._import_from_c_capsule(empty).schema

        def request(call: Call, received: int) -> Iterator[tuple[pa.RecordBatch, int, int]]:
            rest = {**stretch, "start": stretch["start"] + received}
            if received:
                rest["first_rows"] = stretch["batch_rows"]
            missing = rest["stop"] - rest["start"]
            if missing == 0:
                return
            stream = call.get(self._ticket(stretch=rest))
            if not stream.schema.equals(schema):
                raise OSError("it sent other columns than were asked for")
            for chunk in stream:
                batch = chunk.data
                missing -= batch.num_rows
                if missing < 0:
                    break
                yield batch, batch.num_rows, batch.get_total_buffer_size()
            if missing != 0:
                raise OSError("it sent another number of rows than was asked for")

        return Transfer(self._pool, request, self._attachments, changed)

    def _ticket(self, **wanted: Any) -> bytes:
        return protocol.encode({**self._recipe, "digest": self._digest, **wanted})

    def _take(self, indices: npt.NDArray[np.int64]) -> list[pa.RecordBatch]:
        ticket = self._ticket(rows=indices.tolist())
        chunks = fetch(self._pool, lambda call: list(call.get(ticket)), self._attachments)
        return [chunk.data for chunk in chunks]

    def _batches(self) -> Iterator[pa.RecordBatch]:
        if self.handle.rows() == 0:
            return
        builder = _engine.Builder(self.handle, from_arrow=protocol.batch_importer(self._schema))
        iterator = _engine.Loader(self.handle, batch_size=_STREAM_ROWS).iterate(builder)
        feed = Feed(iterator, [self])
        try:
            while (batch := iterator.peek(None)) is not None:
                if batch is _engine.NEEDS_ROWS:
                    feed.supply(None)
                else:
                    iterator.pop()
                    yield batch
        finally:
            feed.close()
            iterator.close()
