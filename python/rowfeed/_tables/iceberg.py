"""A manifest from `pyiceberg`."""

from __future__ import annotations

import datetime
import gzip
import io
import re
import uuid
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyiceberg import types
from pyiceberg.catalog.noop import NoopCatalog
from pyiceberg.conversions import from_bytes
from pyiceberg.io import FileIO, InputFile
from pyiceberg.table import StaticTable
from pyiceberg.table.deletion_vector import deletion_vectors_from_puffin_file
from pyiceberg.table.metadata import TableMetadataUtil
from pyiceberg.table.puffin import PuffinFile
from pyiceberg.transforms import IdentityTransform

from rowfeed._errors import InvalidError, NotFoundError, UnsupportedError
from rowfeed._tables.folder import METADATA_FILE, Folder
from rowfeed._tables.manifest import Json, Request, Table, make_table, to_bitmap, to_text

_FORMATS = {
    "boolean": "b", "int": "i", "long": "l", "float": "f", "double": "g", "string": "u",
    "binary": "z", "date": "tdD", "time": "ttu", "timestamp": "tsu:", "timestamptz": "tsu:UTC",
    "timestamp_ns": "tsn:", "timestamptz_ns": "tsn:UTC", "uuid": "w:16", "unknown": "n",
}  # fmt: skip
_TIME_UNITS = {"tdD": "D", "ttu": "us", "tsu": "us", "tsn": "ns"}
_BOUNDED = ("i", "l", "u", "tdD", "tsu:", "tsu:UTC", "tsn:", "tsn:UTC")
_READING_THREADS = 16


def plan(folder: Folder, request: Request) -> Table:
    location = folder.location if folder.names_metadata() else _find_metadata(folder)
    text = folder.read(location)
    metadata = TableMetadataUtil.parse_raw(
        (gzip.decompress(text) if text[:2] == b"\x1f\x8b" else text).decode()
    )
    files_io = _FileIO(folder, location, metadata)
    table = StaticTable(("table",), metadata, location, files_io, NoopCatalog("none"))
    snapshot = _find_snapshot(table, folder, request)
    schema_id = request.schema_id
    is_branch = getattr(metadata.refs.get(request.version), "snapshot_ref_type", "") == "branch"
    if schema_id is None and request.version is not None and not is_branch:
        schema_id = snapshot.schema_id
    schema = table.schemas().get(schema_id, table.schema())
    names = getattr(table.name_mapping(), "root", None)
    columns = [_column(field, names) for field in schema.fields]
    tasks = _plan_files(table, folder, snapshot) if snapshot else []
    deleted = _read_deletes(files_io, {file for task in tasks for file in task.delete_files})
    specs, files = table.specs(), []
    fields = {field.field_id: field for field in schema.fields}
    bounded = [
        field
        for field, column in zip(schema.fields, columns, strict=True)
        if column["format"] in _BOUNDED and request.wants_bounds(field.name)
    ]
    for task in tasks:
        data = task.file
        if data.file_format != "PARQUET" or data.key_metadata:
            raise UnsupportedError(
                f"{folder.shown}: this Iceberg table has "
                f"{'encrypted' if data.key_metadata else data.file_format.name} files, and rowfeed "
                "reads only plain Parquet. Rewrite them."
            )
        file: Json = {"path": files_io.relative(data.file_path), "partition": {}}
        for place, part in enumerate(specs[data.spec_id].fields):
            if isinstance(part.transform, IdentityTransform) and part.source_id in fields:
                field = fields[part.source_id]
                file["partition"][field.name] = _to_text(field.field_type, data.partition[place])
        file["bounds"] = {field.name: _bounds(data, field) for field in bounded}
        found = [deleted[delete.file_path].get(data.file_path) for delete in task.delete_files]
        if positions := [rows for rows in found if rows is not None]:
            is_deleted = np.zeros(data.record_count, bool)
            is_deleted[np.concatenate(positions)] = True
            file["deleted"] = to_bitmap(is_deleted)
        files.append(file)
    version = snapshot.snapshot_id if snapshot else None
    return make_table("iceberg", files_io.home, version, columns, files, schema.schema_id)


# ---- Metadata ----


def _find_metadata(folder: Folder) -> str:
    """Without a catalog, the current metadata file is the one with the highest number."""
    entries = {entry.name: entry for entry in folder.entries(f"{folder.location}/metadata")}
    if hint := entries.get("version-hint.text"):
        text = folder.read(hint).decode().strip()
        for name in (text, f"{text}.metadata.json"):
            if name in entries and not re.match(r"v\d", name):  # A mere number may lag behind.
                return entries[name].location
    numbered = defaultdict(list)
    for name in filter(METADATA_FILE.search, entries):
        number = re.match(r"v?(\d+)[-.]", name)
        numbered[int(number[1]) if number else -1].append(name)
    # Two first files are of two tables: one was dropped, and another made in its place.
    if len(rivals := max(numbered[max(numbered)], numbered.get(0, []), key=len)) > 1:
        raise InvalidError(
            f"{folder.shown}: only a catalog can tell this Iceberg table's current state, since "
            f"{' and '.join(sorted(rivals)[:2])} have the same number. Pass the table from "
            "catalog.load_table, or the path of its current metadata file."
        )
    return entries[numbered[max(numbered)][0]].location


def _find_snapshot(table: Any, folder: Folder, request: Request) -> Any:
    version = request.version
    if version is None:
        return table.current_snapshot()
    if isinstance(version, datetime.datetime):
        snapshot = table.snapshot_as_of_timestamp(round(version.timestamp() * 1e6) // 1000)
        wanted = f"snapshot as old as {version}"
    elif isinstance(version, str):
        snapshot, wanted = table.snapshot_by_name(version), f"tag or branch {version!r:.200}"
    else:
        snapshot, wanted = table.snapshot_by_id(version), f"snapshot {version}"
    if snapshot is None:
        latest = ", ".join(str(known.snapshot_id) for known in table.snapshots()[-3:]) or "none"
        raise NotFoundError(f"{folder.shown}: there is no {wanted}. The latest are: {latest}.")
    return snapshot


def _plan_files(table: Any, folder: Folder, snapshot: Any) -> list[Any]:
    try:
        return list(table.scan(snapshot_id=snapshot.snapshot_id).plan_files())
    except ValueError as failure:
        if "equality delete" not in str(failure):
            raise
    raise UnsupportedError(
        f"{folder.shown}: this Iceberg table has equality deletes, which pyiceberg cannot plan. "
        "Compact the table, as with Spark's rewrite_data_files, or open an earlier version."
    )


class _InputFile(InputFile):  # type: ignore[misc]
    def __init__(self, location: str, data: bytes) -> None:
        super().__init__(location)
        self._data = data

    def __len__(self) -> int:
        return len(self._data)

    def exists(self) -> bool:
        return True

    def open(self, seekable: bool = True) -> io.BytesIO:
        return io.BytesIO(self._data)


def _tidy(location: str) -> str:
    local = re.sub("^file:(//(localhost)?(?=/)|(?=/))", "", location)
    return re.sub("^s3[an]://", "s3://", local).rstrip("/")


class _FileIO(FileIO):  # type: ignore[misc]
    """Iceberg's paths are absolute. Those below the table's old place are found in its new one."""

    def __init__(self, folder: Folder, location: str, metadata: Any) -> None:
        super().__init__()
        self._folder, self._written_at = folder, _tidy(metadata.location)
        home, name, _ = location.rsplit("/", 2)
        is_at_home = name == "metadata" and "write.metadata.path" not in metadata.properties
        self.home = home if is_at_home else self._written_at

    def relative(self, location: str) -> str:
        return _tidy(location).removeprefix(f"{self._written_at}/")

    def read(self, location: str) -> bytes:
        path = self.relative(location)
        return self._folder.read(path if path == _tidy(location) else f"{self.home}/{path}")

    def new_input(self, location: str) -> _InputFile:
        return _InputFile(location, self.read(location))

    def new_output(self, location: str) -> Any:
        raise UnsupportedError("rowfeed does not write to tables.")

    def delete(self, location: Any) -> None:
        raise UnsupportedError("rowfeed does not write to tables.")


# ---- Columns and values ----


def _format(type: Any) -> str:
    if isinstance(type, types.DecimalType):
        return f"d:{type.precision},{type.scale}"
    return (
        f"w:{len(type)}"
        if isinstance(type, types.FixedType)
        else _FORMATS.get(str(type), str(type))
    )


def _column(field: Any, mapping: list[Any] | None) -> Json:
    """`mapping` has the names that the field and its siblings have in files without ids."""
    mapped = [one for one in mapping or () if one.field_id == field.field_id]
    names = [field.name] if mapping is None else [name for one in mapped for name in one.names]
    inner = None if mapping is None else [part for one in mapped for part in one.fields or ()]
    type = field.field_type
    column = {
        "name": field.name,
        "id": field.field_id,
        "stored_as": names,
        "required": field.required,
    }
    if isinstance(type, types.StructType):
        return column | {"format": "+s", "children": [_column(f, inner) for f in type.fields]}
    if isinstance(type, types.ListType):
        return column | {"format": "+l", "children": [_column(type.element_field, inner)]}
    if isinstance(type, types.MapType):
        pair = [_column(type.key_field, inner), _column(type.value_field, inner)]
        entries = {"name": "entries", "format": "+s", "required": True, "children": pair}
        return column | {"format": "+m", "children": [entries]}
    return column | {"format": _format(type), "default": _to_text(type, field.initial_default)}


def _to_text(type: Any, value: Any) -> Any:
    """Manifests hold dates and times as counts since 1970."""
    format = _format(type)
    if isinstance(value, int) and format[:3] in _TIME_UNITS:
        text = str(np.datetime64(value, _TIME_UNITS[format[:3]]))  # type: ignore[call-overload]
        return text.partition("T")[2] if format == "ttu" else text
    return to_text(uuid.UUID(value) if isinstance(value, str) and format == "w:16" else value)


def _bounds(data: Any, field: Any) -> list[Any]:
    def parse(bounds: Any) -> Any:
        stored = (bounds or {}).get(field.field_id)
        if stored is None or _format(field.field_type) == "u":
            return stored and stored.decode(errors="surrogateescape")
        if len(stored) == 4 and _format(field.field_type) not in ("i", "tdD"):  # Widened since.
            is_long = _format(field.field_type) == "l"
            return str(from_bytes(types.IntegerType(), stored)) if is_long else None
        return _to_text(field.field_type, from_bytes(field.field_type, stored))

    return [parse(data.lower_bounds) or None, parse(data.upper_bounds) or None]


# ---- Deleted rows ----


def _read_deletes(files_io: _FileIO, files: set[Any]) -> dict[str, dict[str, Any]]:
    """For each delete file, the positions that it has for each data file."""

    def read(file: Any) -> dict[str, Any]:
        data = files_io.read(file.file_path)
        if file.file_format == "PUFFIN":
            vectors = deletion_vectors_from_puffin_file(PuffinFile(data))
            return {one.referenced_data_file: one.to_vector().to_numpy() for one in vectors}
        if file.file_format != "PARQUET":
            raise ValueError(f"it has delete files in {file.file_format.name}")
        rows = pq.ParquetFile(pa.BufferReader(data)).read(["file_path", "pos"])
        paths = pc.dictionary_encode(rows["file_path"].cast(pa.large_string()).combine_chunks())
        numbers = paths.indices.to_numpy()
        positions = rows["pos"].to_numpy()[np.argsort(numbers, kind="stable")]
        parts = np.split(positions, np.cumsum(np.bincount(numbers)))
        return dict(zip(paths.dictionary.to_pylist(), parts, strict=False))

    distinct = {file.file_path: file for file in files}
    with ThreadPoolExecutor(_READING_THREADS) as pool:
        return dict(zip(distinct, pool.map(read, distinct.values()), strict=True))
