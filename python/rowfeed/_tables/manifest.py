"""What is asked of a table's log, and the answer as the engine takes it."""

from __future__ import annotations

import base64
import datetime
import decimal
import json
import uuid
from dataclasses import dataclass
from typing import Any

Version = int | str | datetime.datetime
Json = dict[str, Any]


@dataclass(frozen=True)
class Request:
    version: Version | None = None
    schema_id: int | None = None  # Of Iceberg, whose schemas change apart from its snapshots.
    where: str | None = None
    types_keys: bool = False  # Partition keys have the table's types, and not a plain folder's.

    def wants_bounds(self, column: str) -> bool:
        return column.replace('"', '""') in (self.where or "")


@dataclass(frozen=True)
class Table:
    """One version of a table."""

    kind: str
    folder: str
    version: int | None  # An Iceberg table has none until it is written to.
    schema_id: int | None
    files: int
    url: str  # Of the folder or of some file, if any is in a store; else "".
    manifest: str


def make_table(
    kind: str,
    folder: str,
    version: int | None,
    columns: list[Json],
    files: list[Json],
    schema_id: int | None = None,
) -> Table:
    files.sort(key=lambda file: file["path"])  # So that every process gets the same text.
    number = None if version is None else str(version)
    manifest = {"folder": folder, "version": number, "columns": columns, "files": files}
    paths = [folder, *(file["path"] for file in files)]
    url = next((path for path in paths if "://" in path), "")
    return Table(kind, folder, version, schema_id, len(files), url, json.dumps(manifest))


def to_text(value: Any) -> str | Json | None:
    """A partition's value, a bound or a default."""
    match value:
        case None:
            return None
        case bool():
            return "true" if value else "false"
        case bytes():
            return {"base64": base64.b64encode(value).decode()}
        case uuid.UUID():
            return to_text(value.bytes)
        case decimal.Decimal():
            return format(value, "f")
    return str(value)


def to_bitmap(is_deleted: Any) -> str:
    """From a NumPy array of bools."""
    import numpy as np

    return base64.b64encode(np.packbits(is_deleted, bitorder="little").tobytes()).decode()
