"""tf.Example records from another library's writer, converted and read back by pyarrow."""

import gzip
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from tfrecord.writer import TFRecordWriter

import rowfeed as rf
from rowfeed import _engine

KINDS = {"id": "int", "score": "float", "blob": "byte", "ids": "int", "tags": "byte", "é": "float"}
needs_zlib = pytest.mark.skipif(not _engine.codec_is_native("gzip"), reason="built without zlib")


def write_records(path: Path, rows: list[dict[str, Any]], **kinds: str) -> Path:
    path.parent.mkdir(exist_ok=True)
    writer = TFRecordWriter(str(path))
    for row in rows:
        writer.write({name: (value, (KINDS | kinds)[name]) for name, value in row.items()})
    writer.close()
    return path


def convert(source: Path, out: Path, **options: Any) -> int:
    return _engine.convert_tfrecords([str(source)], str(out), **options)


def random_rows(count: int, seed: int = 0) -> list[dict[str, Any]]:
    random = np.random.default_rng(seed)
    rows = [
        {
            "id": int(random.integers(-(2**63), 2**63)),
            "score": float(np.float32(random.normal())),
            "blob": random.bytes(int(random.integers(0, 40))),
            "ids": random.integers(-5, 70_000, random.integers(0, 6)).tolist(),
            "tags": [b"t" * size for size in range(random.integers(0, 3))],
            "é": [0.5] * int(random.integers(0, 4)),
        }
        for _ in range(count)
    ]
    return [{name: value for name, value in row.items() if random.random() < 0.8} for row in rows]


def read_back(out: Path) -> list[dict[str, Any]]:
    rows = pq.read_table(out).to_pylist()
    return [{name: value for name, value in row.items() if value is not None} for row in rows]


def test_a_folder_of_plain_compressed_and_empty_files(tmp_path: Path) -> None:
    rows, source, out = random_rows(600), tmp_path / "in", tmp_path / "out"
    write_records(source / "a.tfrecord", rows[:200])
    write_records(source / "b.tfrecord", [])
    packed = write_records(source / "c.tfrecord", rows[200:])
    packed.write_bytes(gzip.compress(packed.read_bytes()))
    stages = []
    assert convert(source, out, progress=lambda *report: stages.append(report)) == 600
    assert read_back(out) == rows
    assert pq.read_table(out).schema == pa.schema(
        {
            "blob": pa.binary(),
            "id": pa.int64(),
            "ids": pa.list_(pa.int64()),
            "score": pa.float32(),
            "tags": pa.list_(pa.binary()),
            "é": pa.list_(pa.float32()),
        }
    )
    size = sum(path.stat().st_size for path in source.iterdir())
    assert stages[-1] == ("converting", size, size)
    assert (out / "_SUCCESS").exists()


@needs_zlib
@pytest.mark.parametrize(
    "compress", [zlib.compress, lambda data: gzip.compress(data[:99]) + gzip.compress(data[99:])]
)
def test_zlib_and_joined_gzip(tmp_path: Path, compress: Callable[[bytes], bytes]) -> None:
    rows = random_rows(50)
    path = write_records(tmp_path / "records", rows)
    path.write_bytes(compress(path.read_bytes()))
    convert(path, tmp_path / "out")
    assert read_back(tmp_path / "out") == rows


@pytest.mark.parametrize("compress", [bytes, lambda data: gzip.compress(data, 1)])
def test_large_records_and_a_late_list(tmp_path: Path, compress: Callable[[bytes], bytes]) -> None:
    random = np.random.default_rng(1)
    rows: list[dict[str, Any]] = [{"blob": random.bytes(700_000), "ids": [i]} for i in range(8)]
    rows.append({"ids": [1, 2], "score": 1.5})
    path = write_records(tmp_path / "records", rows)
    path.write_bytes(compress(path.read_bytes()))
    convert(path, tmp_path / "out")
    assert read_back(tmp_path / "out") == rows


def test_a_plain_file_that_starts_like_gzip(tmp_path: Path) -> None:
    rows = [{"blob": bytes(0x8B1F - 26)}]
    path = write_records(tmp_path / "records", rows)
    assert path.read_bytes()[:2] == b"\x1f\x8b"
    convert(path, tmp_path / "out")
    assert read_back(tmp_path / "out") == rows


def test_ranks_share_the_files_and_agree_on_the_schema(tmp_path: Path) -> None:
    write_records(tmp_path / "in/a.tfrecord", [{"ids": [1]}])
    write_records(tmp_path / "in/b.tfrecord", [{"ids": [2, 3], "id": 4}])
    for rank in range(3):
        convert(tmp_path / "in", tmp_path / "out", rank=rank, world_size=3)
    assert read_back(tmp_path / "out") == [{"ids": [1]}, {"ids": [2, 3], "id": 4}]


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[:-1],
        lambda data: data[:-6] + b"\xff" + data[-5:],
        lambda data: gzip.compress(data[:-1]),
    ],
)
def test_damage_names_file_and_offset(tmp_path: Path, damage: Callable[[bytes], bytes]) -> None:
    path = write_records(tmp_path / "bad.tfrecord", [{"id": 1}] * 10)
    offset = path.stat().st_size // 10 * 9
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(rf.Error, match=rf"bad\.tfrecord: record 9 at offset {offset}\b"):
        convert(path, tmp_path / "out")
    assert list(tmp_path.glob("out/*")) == []


@pytest.mark.parametrize("damage", [lambda data: data[:-3], lambda data: data[:-8] + bytes(8)])
def test_a_damaged_gzip_trailer(tmp_path: Path, damage: Callable[[bytes], bytes]) -> None:
    path = write_records(tmp_path / "bad.gz", random_rows(20))
    path.write_bytes(damage(gzip.compress(path.read_bytes())))
    with pytest.raises(rf.Error, match=r"bad\.gz"):
        convert(path, tmp_path / "out")


def test_an_empty_last_member_loses_no_rows(tmp_path: Path) -> None:
    """bgzip ends its files with one. A build without zlib must refuse them, not find them empty."""
    write_records(tmp_path / "in/a.tfrecord", [{"id": 1}])
    path = write_records(tmp_path / "in/b.tfrecord", [{"id": 2}])
    path.write_bytes(gzip.compress(path.read_bytes()) + gzip.compress(b""))
    write_records(tmp_path / "in/c.tfrecord", []).write_bytes(gzip.compress(b""))
    if not _engine.codec_is_native("gzip"):
        with pytest.raises(rf.Error, match=r"b\.tfrecord.*Without zlib"):
            convert(tmp_path / "in", tmp_path / "out")
        write_records(path, [{"id": 2}])
    assert convert(tmp_path / "in", tmp_path / "out") == 2


def test_old_output_survives_bad_input(tmp_path: Path) -> None:
    path, out = write_records(tmp_path / "records", [{"id": 1}]), tmp_path / "out"
    convert(path, out)
    with pytest.raises(rf.Error, match="overwrite"):
        convert(path, out)
    path.write_bytes(b"PAR1 and other things")
    with pytest.raises(rf.Error, match="not a TFRecord file"):
        convert(path, out, overwrite=True)
    assert read_back(out) == [{"id": 1}]
    assert (out / "_SUCCESS").exists()


def test_refusals(tmp_path: Path) -> None:
    write_records(tmp_path / "in/a.tfrecord", [{"id": 1}])
    write_records(tmp_path / "in/b.tfrecord", [{"id": 1.0}], id="float")
    with pytest.raises(rf.Error, match=r'b\.tfrecord.*"id".*float_list.*int64_list'):
        convert(tmp_path / "in", tmp_path / "out")
    with pytest.raises(rf.Error, match="no records"):
        convert(write_records(tmp_path / "empty", []), tmp_path / "out")
    writer = TFRecordWriter(str(tmp_path / "sequences"))
    writer.write({"id": (1, "int")}, {"steps": ([[1], [2]], "int")})
    writer.close()
    with pytest.raises(rf.Error, match="SequenceExample"):
        convert(tmp_path / "sequences", tmp_path / "out")
