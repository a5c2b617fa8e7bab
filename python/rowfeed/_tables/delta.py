"""A manifest from `deltalake`. A log in a store is copied to a temporary folder for it."""

from __future__ import annotations

import base64
import contextlib
import datetime
import decimal
import json
import os
import re
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import deltalake
import pyarrow as pa
import pyarrow.parquet as pq

from rowfeed._errors import DeniedError, InvalidError, NotFoundError, UnsupportedError
from rowfeed._tables.folder import Entry, Folder, is_url
from rowfeed._tables.manifest import Json, Request, Table, Version, make_table, to_bitmap, to_text

_FEATURES = {
    *("columnMapping", "deletionVectors", "timestampNtz", "v2Checkpoint", "vacuumProtocolCheck"),
    *("typeWidening", "typeWidening-preview", "variantType", "variantType-preview"),
}
_FORMATS = {
    "boolean": "b", "byte": "c", "short": "s", "integer": "i", "long": "l", "float": "f",
    "double": "g", "string": "u", "binary": "z", "date": "tdD", "timestamp": "tsu:UTC",
    "timestamp_ntz": "tsu:", "void": "n",
}  # fmt: skip
# Logs round decimals, and writers differ on NaN.
_BOUNDED = ("byte", "short", "integer", "long", "string", "date", "timestamp", "timestamp_ntz")
_UNCUT_STRING = 32  # A longer string's bound may be a prefix.
_Z85_TO_B85 = bytes.maketrans(
    b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#",
    b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~",
)
_LOG_FILE = re.compile(r"(\d{20})\.(json|checkpoint\.(?:(\d{10})\.(\d{10})\.)?[-\w.]+)")
_COPYING_THREADS = 32


def plan(folder: Folder, request: Request) -> Table:
    if isinstance(request.version, str):
        raise InvalidError(
            f'version must be a number or a time such as "2031-01-31 12:00" for a Delta Lake '
            f"table, not {request.version!r:.200}."
        )
    with contextlib.ExitStack() as stack:
        # The library takes a % in a local path for an escape.
        is_copied = is_url(folder.location) or "%" in os.path.realpath(folder.location)
        local = stack.enter_context(tempfile.TemporaryDirectory()) if is_copied else folder.location
        log = _Log(folder, local)
        table = log.load(request.version)
        if unknown := set(table.protocol().reader_features or ()) - _FEATURES:
            raise UnsupportedError(
                f"{folder.shown}: this Delta Lake table needs {', '.join(sorted(unknown))}, which "
                "rowfeed does not read. Drop the feature, or export the table."
            )
        adds = pa.table(table.get_add_actions())
        metadata, fields = table.metadata(), json.loads(table.schema().to_json())["fields"]
        keys = metadata.partition_columns
        mapping = metadata.configuration.get("delta.columnMapping.mode", "none")
        files = [{"path": _to_path(path)} for path in adds["path"].to_pylist()]
        columns = [_column(field, mapping) for field in fields]
        for field, column in zip(fields, columns, strict=True):
            if field["name"] in keys:
                _add_partition(files, adds, field["name"], request.types_keys)
                column["stored_as"], column["id"] = [], None
                column["format"] = column["format"] if request.types_keys or not files else None
            elif field["type"] in _BOUNDED and request.wants_bounds(field["name"]):
                _add_bounds(files, adds, field["name"], column["stored_as"][0])
        if not request.types_keys and mapping == "none":  # Last, as in a plain folder.
            columns.sort(key=lambda c: keys.index(c["name"]) if c["name"] in keys else -1)
        _add_deletes(files, adds, table, log)
        return make_table("delta", folder.location, table.version(), columns, files)


def _to_path(uri: str) -> str:
    path = unquote(uri, errors="surrogateescape")
    return re.sub("^file:(//(localhost)?(?=/)|(?=/))", "", path)


# ---- The log ----


class _Log:
    """Puts what the library will read into `local`, once it is sure to stay inside the root."""

    def __init__(self, folder: Folder, local: str) -> None:
        self.folder, self.local = folder, local
        self._entries = folder.entries(f"{folder.location}/_delta_log")
        self._is_guarded = folder.root is not None or local != folder.location

    def fetch(self, files: Iterable[str | Entry]) -> None:
        def copy(file: str | Entry) -> None:
            location = self.folder.check(file if isinstance(file, str) else file.location)
            if self.local != self.folder.location:
                path = Path(self.local + location.removeprefix(self.folder.location))
                if ".." in path.parts:
                    raise DeniedError(f"{self.folder.shown}: its log leads out of the table.")
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(self.folder.read(file))

        with ThreadPoolExecutor(_COPYING_THREADS) as pool:
            list(pool.map(copy, files if self._is_guarded else ()))

    def load(self, version: Version | None) -> deltalake.DeltaTable:
        numbered = [(m, e) for e in self._entries if (m := _LOG_FILE.fullmatch(e.name))]
        commits = {int(match[1]): entry for match, entry in numbered if match[2] == "json"}
        numbers = {int(match[1]) for match, _ in numbered}
        if isinstance(version, datetime.datetime):
            version = self._version_at(version, commits)
        version = max(numbers) if version is None else int(version)
        start = max((n for n in _whole_checkpoints(numbered) if n <= version), default=0)
        if version not in numbers or start not in numbers:
            first = min(_whole_checkpoints(numbered), default=0) if 0 not in numbers else 0
            raise NotFoundError(
                f"{self.folder.shown}: there is no version {version}. The table's log has "
                f"versions {first} to {max(numbers)}."
            )
        needed = [entry for match, entry in numbered if start <= int(match[1]) <= version]
        is_copied = self.local != self.folder.location
        self.fetch(needed if is_copied else self._entries)
        if self._is_guarded:
            checkpoints = needed if is_copied else [entry for _, entry in numbered]
            self.fetch([path for entry in checkpoints for path in self._sidecars(entry.name)])
        return deltalake.DeltaTable(Path(self.local).as_uri(), version=version)

    def _version_at(self, time: datetime.datetime, commits: dict[int, Entry]) -> int:
        """By the time that a commit gives itself, which survives a copy, or else by its file's."""
        numbers = sorted(commits)
        low, high = 0, len(numbers)
        while low < high:
            middle = (low + high) // 2
            entry = commits[numbers[middle]]
            actions = map(json.loads, filter(bytes.strip, self.folder.read(entry).splitlines()))
            info: Json = next(
                (action["commitInfo"] for action in actions if "commitInfo" in action), {}
            )
            millis = info.get("inCommitTimestamp") or info.get("timestamp")
            if millis is None and is_url(entry.location):
                raise UnsupportedError(
                    f"{self.folder.shown}: its commits do not tell their times. Give a version."
                )
            millis = os.stat(entry.location).st_mtime_ns // 10**6 if millis is None else millis
            is_before = millis <= round(time.timestamp() * 1e6) // 1000
            low, high = (middle + 1, high) if is_before else (low, middle)
        if low == 0:
            raise NotFoundError(
                f"{self.folder.shown}: the table's log has no version as old as {time}."
            )
        return numbers[low - 1]

    def _sidecars(self, name: str) -> Iterator[str]:
        """The files that a checkpoint leaves its actions to."""
        if ".checkpoint." not in name:
            return
        path = Path(self.local, "_delta_log", name)
        if name.endswith(".json"):
            actions = [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]
            sidecars = [action.get("sidecar") for action in actions]
        else:
            with pq.ParquetFile(path) as file:
                has_some = "sidecar" in file.schema_arrow.names
                sidecars = file.read(["sidecar"])[0].drop_null().to_pylist() if has_some else []
        for sidecar in filter(None, sidecars):
            if re.search(r"[/\\:]|^\.", own := unquote(sidecar["path"])):
                raise DeniedError(f"{self.folder.shown}: a checkpoint leads out of the table.")
            yield f"{self.folder.location}/_delta_log/_sidecars/{own}"

    def locate_vector(self, vector: Json) -> str | None:
        """The file that holds a deletion vector, if the library has to be given it."""
        text = vector["pathOrInlineDv"]
        if vector["storageType"] == "i" or not self._is_guarded:
            return None
        if vector["storageType"] == "u" and re.fullmatch(r"[-\w=]*", prefix := text[:-20]):
            name = uuid.UUID(bytes=base64.b85decode(text[-20:].encode().translate(_Z85_TO_B85)))
            return "/".join(
                filter(None, [self.folder.location, prefix, f"deletion_vector_{name}.bin"])
            )
        if vector["storageType"] == "p" and self.local == self.folder.location:
            return _to_path(text)
        raise UnsupportedError(
            f"{self.folder.shown}: a deletion vector lies outside the table's folder, as in a "
            "shallow clone, and cannot be read from there. Make a deep clone."
        )


def _whole_checkpoints(numbered: list[tuple[re.Match[str], Entry]]) -> list[int]:
    parts: dict[tuple[int, int], int] = {}
    for match, _ in numbered:
        if match[2] != "json":
            key = int(match[1]), int(match[4] or 1)
            parts[key] = parts.get(key, 0) + 1
    return [number for (number, wanted), found in parts.items() if found >= wanted]


# ---- Columns ----


def _column(field: Json, mapping: str) -> Json:
    metadata = field.get("metadata") or {}
    stored = metadata.get("delta.columnMapping.physicalName") if mapping != "none" else None
    column = _typed(field["name"], field["type"], mapping)
    column["stored_as"] = [stored or field["name"]]
    column["id"] = metadata.get("delta.columnMapping.id") if mapping == "id" else None
    column["required"] = not field.get("nullable", True)
    return column


def _typed(name: str, type: Any, mapping: str) -> Json:
    match type:
        case {"type": "struct"}:
            format, children = "+s", [_column(field, mapping) for field in type["fields"]]
        case {"type": "array"}:
            format, children = "+l", [_typed("element", type["elementType"], mapping)]
            children[0]["required"] = not type.get("containsNull", True)
        case {"type": "map"}:
            key = _typed("key", type["keyType"], mapping) | {"required": True}
            pair = [key, _typed("value", type["valueType"], mapping)]
            format = "+m"
            children = [{"name": "entries", "format": "+s", "required": True, "children": pair}]
        case _:
            digits = re.fullmatch(r"decimal\((\d+), *(\d+)\)", type)
            return {
                "name": name,
                "format": digits.expand(r"d:\1,\2") if digits else _FORMATS.get(type, type),
            }
    return {"name": name, "format": format, "children": children}


# ---- Files ----


def _field_values(adds: pa.Table, struct: str, name: str) -> list[Any]:
    if struct not in adds.column_names or adds[struct].type.get_field_index(name) < 0:
        return [None] * len(adds)
    values: list[Any] = (
        adds[struct].combine_chunks().flatten()[adds[struct].type.get_field_index(name)].to_pylist()
    )
    return values


def _as_in_folder(path: str, key: str, value: Any) -> Any:
    """A plain folder's text for the log's value, if the file is in such a folder."""
    folders = (part.partition("=") for part in path.split("/")[:-1])
    text = next((unquote(text) for name, _, text in folders if unquote(name) == key), None)
    with contextlib.suppress(ValueError, TypeError, ArithmeticError):
        if isinstance(value, datetime.datetime):
            parsed = datetime.datetime.fromisoformat(text or "")
            return text if parsed.replace(tzinfo=parsed.tzinfo or value.tzinfo) == value else value
        if isinstance(value, float | decimal.Decimal):
            return (
                text if abs(float(text or "") - float(value)) <= abs(float(value)) * 1e-7 else value
            )
    return text if value is None and text == "" else value


def _add_partition(files: list[Json], adds: pa.Table, key: str, is_typed: bool) -> None:
    for file, value in zip(files, _field_values(adds, "partition", key), strict=True):
        own = value if is_typed else _as_in_folder(file["path"], key, value)
        file.setdefault("partition", {})[key] = to_text(own)


def _upper_bound(value: Any) -> Any:
    if isinstance(value, datetime.datetime):  # Logs cut times to milliseconds.
        return value + datetime.timedelta(milliseconds=1) if value.year < 9999 else None
    return None if isinstance(value, str) and len(value.encode()) >= _UNCUT_STRING - 4 else value


def _add_bounds(files: list[Json], adds: pa.Table, name: str, stored: str) -> None:
    with contextlib.suppress(
        OverflowError, ValueError
    ):  # Python's dates end at the years 1 and 9999.
        ends = _field_values(adds, "min", stored), _field_values(adds, "max", stored)
        for file, low, high in zip(files, *ends, strict=True):
            file.setdefault("bounds", {})[name] = [to_text(low), to_text(_upper_bound(high))]


def _add_deletes(files: list[Json], adds: pa.Table, table: deltalake.DeltaTable, log: _Log) -> None:
    vectors = adds["deletion_vector"].to_pylist() if "deletion_vector" in adds.column_names else []
    pending = {
        os.path.normpath(os.path.join(log.local, file["path"])): (file, vector["cardinality"])
        for file, vector in zip(files, vectors, strict=False)
        if vector
    }
    if not pending:
        return
    log.fetch({path for vector in vectors if vector and (path := log.locate_vector(vector))})
    real = os.path.realpath(log.local)
    for batch in pa.RecordBatchReader.from_stream(table.deletion_vectors()):
        for uri, kept in zip(batch["filepath"].to_pylist(), batch["selection_vector"], strict=True):
            path = _to_path(uri)
            path = log.local + path.removeprefix(real) if path.startswith(f"{real}/") else path
            file, count = pending.pop(os.path.normpath(os.path.join(log.local, path)))
            deleted = ~kept.values.to_numpy(zero_copy_only=False)
            if deleted.sum() != count:
                raise ValueError(f"the deletion vector of {file['path']} is not as its log says")
            file["deleted"] = to_bitmap(deleted)
    if pending:
        raise ValueError(
            f"it gave no deletion vector for {next(iter(pending.values()))[0]['path']}"
        )
