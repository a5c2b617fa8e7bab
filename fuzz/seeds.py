"""Writes small valid Parquet files for the fuzzers to start from: seeds.py footer|pages FOLDER.

Each has one column, so that most of a file is the pages of one type and encoding.
"""

import datetime
import itertools
import random
import struct
import sys
import uuid
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "python"))
import handmade as hand

ROWS = range(70)
INTEGER = ["PLAIN", "DELTA_BINARY_PACKED", "BYTE_STREAM_SPLIT"]
FLOAT = ["PLAIN", "BYTE_STREAM_SPLIT"]
STRING = ["PLAIN", "DELTA_LENGTH_BYTE_ARRAY", "DELTA_BYTE_ARRAY"]
FIXED = ["PLAIN", "DELTA_BYTE_ARRAY", "BYTE_STREAM_SPLIT"]
CODECS = ["snappy", "zstd", "gzip", "brotli", "lz4"]


def column(values: list[Any], type_: Any = None) -> Any:
    return pa.array([None if i % 9 == 4 else value for i, value in enumerate(values)], type_)


def columns() -> Iterator[tuple[Any, list[str]]]:
    """Arrays, with the encodings that each may have besides a dictionary."""
    yield column([i % 3 == 0 for i in ROWS]), ["PLAIN", "RLE"]
    for type_ in pa.int8(), pa.uint16(), pa.int32(), pa.date32(), pa.time64("us"):
        yield column([i * i % 50 for i in ROWS], type_), INTEGER
    yield pa.array([(-3) ** (i % 39) for i in ROWS]), INTEGER
    for type_ in pa.float16(), pa.float32(), pa.float64():
        yield column([i / 4 for i in ROWS]).cast(type_), FLOAT
    yield column([f"item/{'x' * (i % 40)}/{i % 7}" for i in ROWS]), STRING
    yield column([uuid.UUID(int=i).bytes for i in ROWS], pa.uuid()), FIXED
    yield column([Decimal(i - 30) / 4 for i in ROWS], pa.decimal256(50, 2)), FIXED
    yield pa.nulls(len(ROWS)), ["PLAIN"]
    yield column([list(range(i % 13)) for i in ROWS]), ["PLAIN"]
    yield pa.array([[i] * 20 for i in ROWS], pa.list_(pa.int32())), ["PLAIN"]
    yield column([[None, ["a", None] * (i % 3)][: i % 4] for i in ROWS]), ["PLAIN"]
    yield column([[[i, None], None] for i in ROWS], pa.list_(pa.list_(pa.int8(), 2), 2)), ["PLAIN"]
    yield column([[{"a": i, "b": ["x"] * (i % 2)}, None][: i % 3] for i in ROWS]), ["PLAIN"]
    yield column([[("k", i)] * (i % 3) for i in ROWS], pa.map_(pa.string(), pa.int32())), ["PLAIN"]


def written(array: Any, **options: Any) -> bytes:
    sink = pa.BufferOutputStream()
    defaults = {
        "compression": "none",
        "data_page_size": 60,
        "write_batch_size": 20,
        "data_page_version": "1.0",
    }
    pq.write_table(pa.table({"x": array}), sink, **defaults | options)
    return bytes(sink.getvalue())


def from_pyarrow() -> Iterator[bytes]:
    codecs = itertools.cycle(CODECS)
    for array, encodings in columns():
        yield written(array)
        yield written(array, data_page_version="2.0", write_page_index=True, row_group_size=40)
        yield written(array, compression=next(codecs), dictionary_pagesize_limit=40)
        for encoding in encodings:
            yield written(array, use_dictionary=False, column_encoding=encoding)
    lists = pa.array([[i] * (i % 5) for i in ROWS])
    for codec in CODECS:
        yield written(lists, compression=codec, store_schema=False, use_dictionary=False)
        yield written(lists, compression=codec, data_page_version="2.0", write_page_checksum=True)
    days = column([datetime.datetime(1990 + i, 1, 1, tzinfo=datetime.UTC) for i in ROWS])
    yield written(days, use_deprecated_int96_timestamps=True)
    for digits in 5, 15:
        amounts = column([Decimal(i - 30) for i in ROWS], pa.decimal128(digits))
        yield written(amounts, store_decimal_as_integer=True)
    for type_ in pa.duration("s"), pa.timestamp("ms", "Asia/Tokyo"), pa.large_string():
        yield written(column(list(ROWS)).cast(type_))
    # More entries in a page than the decoder takes in one step.
    long = [[[1] * 2500, None, [], [2] * 2500], None, [[3]] * 4500]
    yield written(pa.array(long), data_page_size=1 << 20)
    yield written(pa.array([1] * 4500 + [None] * 4500), data_page_size=1 << 20)


def large_dictionaries() -> Iterator[bytes]:
    """Of values that do not compress, so that they are read in parts."""
    draw = random.Random(0)
    for count, codec in (4100, "none"), (4100, "snappy"), (8300, "snappy"):
        values = [draw.getrandbits(63) for _ in range(count)]
        values[3000:3000] = [values[5], None, values[2990]]
        options = {"data_page_size": 2000, "write_batch_size": 1000, "store_schema": False}
        yield written(pa.array(values), compression=codec, **options)


def long_pages() -> Iterator[bytes]:
    """The fuzzers' build reads pages of 2 KiB in stretches. Some have several Snappy blocks."""
    strings = column([bytes([i]) * 3000 for i in ROWS])
    lists = column([[i] * 250 for i in ROWS])
    for version, dictionary in itertools.product(["1.0", "2.0"], [False, True]):
        options = {"data_page_size": 1 << 20, "write_batch_size": 1000, "store_schema": False}
        options |= {"data_page_version": version, "use_dictionary": dictionary}
        for codec in "snappy", "zstd":
            yield written(strings, compression=codec, write_statistics=False, **options)
            yield written(lists, compression=codec, **options)
        yield written(strings[:3], write_statistics=False, **options)
        yield written(lists[:3], **options)


def by_hand() -> Iterator[bytes]:
    def hadoop(body: bytes) -> bytes:
        block = pa.compress(body, "lz4_raw", asbytes=True)
        return struct.pack(">II", len(body), len(block)) + bytes(block)

    bare = [hand.leaf("x", hand.REPEATED)]
    parts = [[0, 1, 0, 1], [1, 1, 1, 1], [1, 0, 0, 1]]
    bodies = [hand.levels(part) + hand.levels([1] * 4) + hand.ints(1, 2, 3, 4) for part in parts]
    yield hand.file(bare, 4, (12, [hand.page(4, body) for body in bodies]))
    pages = [hand.page(4, body, compress=hadoop) for body in bodies]
    yield hand.file(bare, 4, (12, pages), codec=hand.HADOOP_LZ4)
    body = hand.bit_packed(parts[0], 1) + hand.bit_packed([1] * 4, 1) + hand.ints(1, 2, 3, 4)
    yield hand.file(bare, 4, (8, [hand.page(4, body, level_encoding=hand.BIT_PACKED)] * 2))
    optional = [hand.group("x", hand.OPTIONAL, 1), hand.leaf("y", hand.REPEATED)]
    body = hand.levels([0, 1, 0, 1]) + hand.levels([2, 2, 0, 0]) + hand.ints(1, 2)
    null_goes_on = hand.page(2, hand.levels([1, 1]) + hand.levels([0, 0]))
    yield hand.file(optional, 2, (6, [hand.page(4, body), null_goes_on]))
    # Levels that are longer than a seek's first guess.
    body = hand.levels([0, 1, 1] * 1500) + hand.levels([1] * 4500) + hand.ints(*[7] * 4500)
    pages = [hand.page(4500, body, compress=lambda x: pa.compress(x, "snappy", asbytes=True))] * 3
    yield hand.file(bare, 4500, (13_500, pages), codec=hand.SNAPPY)
    decimal = hand.leaf("x", physical=hand.BYTE_ARRAY) | {6: 5, 7: 2, 8: 9}
    yield hand.file([decimal], 2, (2, [hand.page(2, (hand.ints(2) + b"\xfe\x01") * 2)]))


def footers(files: list[bytes]) -> Iterator[bytes]:
    """Bare footers, and one file whose page index has bounds of every type."""
    table = pa.table({f"c{i}": array[:5] for i, (array, _) in enumerate(columns())})
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, write_page_index=True, store_schema=False)
    yield bytes(sink.getvalue())
    for file in files:
        yield file[-8 - int.from_bytes(file[-8:-4], "little") : -8]


def snappy_streams() -> Iterator[bytes]:
    """Each follows two bytes that say how much of it to take."""
    for values in range(300), [k % 7 for k in range(900)], [k**0.5 for k in range(200)]:
        plain = pa.array(values).buffers()[1]
        yield b"\x01\x00" + pa.compress(plain, "snappy", asbytes=True)


if __name__ == "__main__":
    target, folder = sys.argv[1], Path(sys.argv[2])
    seeds = [*from_pyarrow(), *by_hand()]
    if target == "footer":
        seeds += list(footers(seeds))
    elif target == "snappy":
        seeds = list(snappy_streams())
    else:
        seeds += [*large_dictionaries(), *long_pages()]
    folder.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds):
        (folder / f"seed-{number:03}").write_bytes(seed)
