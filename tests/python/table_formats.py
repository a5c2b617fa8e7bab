"""What Spark can do to a table and the Python libraries cannot: deletion vectors, position deletes,
column mapping. Each follows its format's specification."""

import base64
import json
import struct
import uuid
import zlib

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg import manifest
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.table import snapshots, update
from pyiceberg.typedef import Record
from pyroaring import BitMap

_B85 = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~"
_Z85 = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"


def rows(data, key="id"):
    return sorted(pa.table(data).to_pylist(), key=lambda row: row[key])


def delta_commit(folder, *actions):
    log = folder / "_delta_log"
    log.mkdir(parents=True, exist_ok=True)
    path = log / f"{len(list(log.glob('*.json'))):020}.json"
    path.write_text("".join(json.dumps(action) + "\n" for action in actions))


def delta_protocol(*features):
    lists = {"readerFeatures": features, "writerFeatures": features}
    return {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **lists}}


def delta_field(name, type, id=None):
    mapping = {"delta.columnMapping.id": id, "delta.columnMapping.physicalName": f"col-{id}"}
    return {"name": name, "type": type, "nullable": True, "metadata": mapping if id else {}}


def delta_metadata(fields, keys=(), **configuration):
    schema = json.dumps({"type": "struct", "fields": fields})
    table = {"id": "t", "format": {"provider": "parquet", "options": {}}, "schemaString": schema}
    return {"metaData": table | {"partitionColumns": keys, "configuration": configuration}}


def delta_add(folder, name, data, partition=None, **options):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(data, path, **options)
    facts = {"size": path.stat().st_size, "modificationTime": 0, "dataChange": True}
    stats = json.dumps({"numRecords": len(data)})
    return {"add": {"path": name, "partitionValues": partition or {}, "stats": stats, **facts}}


def _roaring(positions):
    return struct.pack("<IQI", 1681511377, 1, 0) + BitMap(positions).serialize()


def delta_delete(folder, add, positions):
    """Gives a file a deletion vector of all these positions, and returns its new action."""
    name, bitmap = uuid.uuid4(), _roaring(positions)
    framed = struct.pack(">BI", 1, len(bitmap)) + bitmap + struct.pack(">I", zlib.crc32(bitmap))
    (folder / f"deletion_vector_{name}.bin").write_bytes(framed)
    text = base64.b85encode(name.bytes).decode().translate(str.maketrans(_B85, _Z85))
    vector = {"storageType": "u", "pathOrInlineDv": text, "offset": 1, "sizeInBytes": len(bitmap)}
    new = {"add": add["add"] | {"deletionVector": vector | {"cardinality": len(positions)}}}
    delta_commit(folder, {"remove": add["add"] | {"deletionTimestamp": 0}}, new)
    return new


def iceberg_catalog(folder):
    catalog = SqlCatalog("c", uri=f"sqlite:///{folder}/catalog.db", warehouse=f"file://{folder}")
    catalog.create_namespace("db")
    return catalog


class _DeletesWriter(manifest.ManifestWriterV2):
    def content(self):
        return manifest.ManifestContent.DELETES

    @property
    def _meta(self):
        return super()._meta | {"content": "deletes"}


def iceberg_delete(table, positions, form="positions"):
    """Commits one delete file. `positions` is a dict from a data file's path to a list."""
    parent, number = table.current_snapshot(), table.metadata.next_sequence_number()
    snapshot_id, stem = table.metadata.new_snapshot_id(), f"{table.location()}/data/{uuid.uuid4()}"
    path = f"{stem}.puffin" if form == "vectors" else f"{stem}.parquet"
    pairs = [{"file_path": name, "pos": p} for name, some in positions.items() for p in some]
    with table.io.new_output(path).create() as file:
        if form == "vectors":
            file.write(_puffin(positions))
        else:
            pq.write_table(pa.Table.from_pylist(pairs), file)
    deletes = manifest.DataFile.from_args(
        content=manifest.DataFileContent(2 if form == "equality" else 1),
        file_path=path,
        file_format=manifest.FileFormat("PUFFIN" if form == "vectors" else "PARQUET"),
        partition=Record(),
        record_count=len(pairs),
        file_size_in_bytes=len(table.io.new_input(path)),
    )
    output = table.io.new_output(f"{stem}.avro")
    with _DeletesWriter(table.spec(), table.schema(), output, snapshot_id, "deflate") as writer:
        added = manifest.ManifestEntryStatus.ADDED
        writer.add(manifest.ManifestEntry.from_args(status=added, data_file=deletes))
    output = table.io.new_output(f"{stem}-list.avro")
    with manifest.write_manifest_list(
        2, output, snapshot_id, parent.snapshot_id, number, "deflate"
    ) as manifests:
        manifests.add_manifests([writer.to_manifest_file(), *parent.manifests(table.io)])
    snapshot = snapshots.Snapshot(
        snapshot_id=snapshot_id,
        parent_snapshot_id=parent.snapshot_id,
        sequence_number=number,
        manifest_list=output.location,
        summary=snapshots.Summary(snapshots.Operation.DELETE),
        schema_id=table.schema().schema_id,
    )
    main = update.SetSnapshotRefUpdate(ref_name="main", type="branch", snapshot_id=snapshot_id)
    table._do_commit((update.AddSnapshotUpdate(snapshot=snapshot), main), ())


def _puffin(positions):
    data, blobs = b"PFA1", []
    for path, some in positions.items():
        bitmap = _roaring(some)
        blob = struct.pack(">I", len(bitmap)) + bitmap + struct.pack(">I", zlib.crc32(bitmap))
        place = {"offset": len(data), "length": len(blob), "snapshot-id": -1, "sequence-number": -1}
        properties = {"referenced-data-file": path, "cardinality": str(len(some))}
        blobs.append({"type": "deletion-vector-v1", "fields": [], "properties": properties} | place)
        data += blob
    footer = json.dumps({"blobs": blobs}).encode()
    return data + b"PFA1" + footer + struct.pack("<II", len(footer), 0) + b"PFA1"
