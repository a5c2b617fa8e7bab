"""Footers: what is not one, the types that schemas give, and which statistics are believed."""

import base64
import os
import random
import struct
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import handmade as made
import rowfeed as rf
from handmade import I64, OPTIONAL, REPEATED, REQUIRED, Struct, group, leaf

CONVERTED, LOGICAL = 6, 10
MAP, MAP_KEY_VALUE, LIST = {CONVERTED: 1}, {CONVERTED: 2}, {CONVERTED: 3}
UTF8, UINT32 = {CONVERTED: 0}, {CONVERTED: 13}
NUMBERS = made.file([leaf("a")], 3, (3, [made.page(3, made.ints(1, 2, 3))]))

Save = Callable[[bytes], Path]


@pytest.fixture
def save(tmp_path: Path) -> Save:
    def save(data: bytes) -> Path:
        path = tmp_path / "made.parquet"
        path.write_bytes(data)
        return path

    return save


def extended(data: bytes, fields: Struct) -> bytes:
    """A handmade file with more fields after its row groups, which are field 4."""
    more = made.thrift({number - 4: value for number, value in fields.items()})
    size = struct.unpack("<i", data[-8:-4])[0] - 1 + len(more)
    return data[:-9] + more + made.ints(size) + b"PAR1"


def without_rows(schema: list[Struct]) -> bytes:
    return made.file(schema, 0, *[(0, []) for element in schema if 1 in element])


def type_of(path: Path) -> pa.DataType:
    return pa.schema(rf.Dataset(path).schema).field(0).type


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"PA", "truncated"),
        (NUMBERS[:-1], "truncated"),
        (NUMBERS[:-8] + made.ints(1 << 30) + b"PAR1", "truncated or damaged"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "Git LFS"),
        (b"id,label\n1,0\n2,1\n", "not a Parquet file"),
        (b"PARE" + bytes(20) + b"PARE", "encrypted"),
        (b"PAR1" + b"\xff" * 20 + made.ints(20) + b"PAR1", "footer is damaged"),
        (b"PAR1" + b"\x1c" * 9999 + made.ints(9999) + b"PAR1", "footer is damaged"),
        (without_rows([group("a", REQUIRED, 2), leaf("b")]), "not a tree"),
        (made.file([leaf("a")], 2, (3, [made.page(3, made.ints(1, 2, 3))])), "number of values"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_says_what_is_wrong(save: Save, data: bytes, cause: str) -> None:
    with pytest.raises(rf.Error, match=f"made.parquet.*{cause}"):
        rf.Dataset(save(data))


def test_refuses_a_huge_footer_without_reading_it(tmp_path: Path) -> None:
    with (tmp_path / "huge.parquet").open("wb") as file:
        file.write(b"PAR1")
        file.seek(1 << 30, os.SEEK_CUR)
        file.write(made.ints(1 << 30) + b"PAR1")
    with pytest.raises(rf.Error, match="limit is 512 MiB"):
        rf.Dataset(tmp_path)


def test_reads_a_footer_longer_than_the_first_read(write: Callable[..., Path]) -> None:
    path = write({f"c{i}": [i, i + 1] for i in range(2000)}, row_group_size=1)
    assert rf.Dataset(path, columns=["c1999"]).column("c1999").tolist() == [1999, 2000]


@pytest.mark.parametrize(
    ("metadata", "cause"),
    [({4: made.LZO}, "LZO"), ({4: 99}, "unknown codec 99"), ({2: [0, 77]}, "unknown encoding")],
)
def test_names_what_it_cannot_decode(save: Save, metadata: Struct, cause: str) -> None:
    data = made.file([leaf("a")], 1, (1, [made.page(1, made.ints(1))]), metadata=metadata)
    with pytest.raises(rf.Error, match=f'column "a".*{cause}'):
        rf.Dataset(save(data))


def test_a_column_nested_too_deep_harms_no_other(write: Callable[..., Path]) -> None:
    deep = pa.int8()
    for _ in range(97):
        deep = pa.struct([("s", deep)])
    path = write({"deep": pa.nulls(1, deep), "flat": [7]}, store_schema=False)
    assert rf.Dataset(path, columns=["flat"])[0] == {"flat": 7}
    with pytest.raises(rf.Error, match=r'column "deep" is nested more than 96'):
        rf.Dataset(path)


def annotated(physical: int, annotation: Struct) -> list[Struct]:
    return [leaf("a", OPTIONAL, physical) | annotation]


SCHEMAS = {
    **{f"converted {n}": annotated(made.BYTE_ARRAY, {CONVERTED: n}) for n in (0, 4, 19, 20)},
    **{f"converted {n}": annotated(made.INT32, {CONVERTED: n}) for n in (6, 7, 11, 12, 13, 15, 16)},
    **{f"converted {n}": annotated(made.INT64, {CONVERTED: n}) for n in (8, 9, 10, 14, 18)},
    "interval": annotated(made.FIXED, {2: 12, CONVERTED: 21}),
    "int96": annotated(made.INT96, {}),
    "enum": annotated(made.BYTE_ARRAY, {LOGICAL: {4: {}}}),
    "unknown": annotated(made.INT32, {LOGICAL: {9: {}}}),
    "wide decimal": annotated(made.FIXED, {2: 20, CONVERTED: 5, 7: 3, 8: 45}),
    "bare repeated": [leaf("a", REPEATED)],
    "bare repeated group": [group("a", REPEATED, 1), leaf("x")],
    "two levels": [group("a", OPTIONAL, 1) | LIST, leaf("element", REPEATED)],
    "two levels of structs": [
        *(group("a", OPTIONAL, 1) | LIST, group("element", REPEATED, 2)),
        *(leaf("x"), leaf("y", OPTIONAL)),
    ],
    "array": [group("a", OPTIONAL, 1) | LIST, group("array", REPEATED, 1), leaf("x")],
    "tuple": [group("a", OPTIONAL, 1) | LIST, group("a_tuple", REPEATED, 1), leaf("x")],
    "bag": [group("a", REQUIRED, 1) | LIST, group("bag", REPEATED, 1), leaf("x", OPTIONAL)],
    "two levels twice": [
        *(group("a", OPTIONAL, 1) | LIST, group("array", REPEATED, 1) | LIST),
        leaf("array", REPEATED),
    ],
    "map by its old name": [
        *(group("a", OPTIONAL, 1) | MAP_KEY_VALUE, group("map", REPEATED, 2)),
        *(leaf("key"), leaf("value", OPTIONAL)),
    ],
    "map with both names": [
        *(group("a", OPTIONAL, 1) | MAP, group("map", REPEATED, 2) | MAP_KEY_VALUE),
        *(leaf("key"), leaf("value")),
    ],
    "map of keys": [group("a", OPTIONAL, 1) | MAP, group("key_value", REPEATED, 1), leaf("key")],
}


@pytest.mark.parametrize("name", SCHEMAS)
def test_older_schemas_give_pyarrows_types(save: Save, name: str) -> None:
    path = save(without_rows(SCHEMAS[name]))
    assert type_of(path) == pq.read_schema(path).field(0).type


ARROW_TYPES = [
    *(pa.null(), pa.uint8(), pa.uint64(), pa.float16(), pa.date64(), pa.binary(3)),
    *(pa.time32("s"), pa.time64("ns"), pa.duration("s"), pa.duration("ms"), pa.uuid(), pa.json_()),
    *(pa.timestamp("s", "Europe/Paris"), pa.timestamp("ns", "+05:30"), pa.timestamp("us")),
    *(pa.decimal128(5, 2), pa.decimal256(5, 2), pa.decimal256(60, 0)),
    *(pa.large_string(), pa.large_binary(), pa.large_list(pa.large_string())),
    pa.list_(pa.list_(pa.float32(), 2), 3),
    pa.map_(pa.large_string(), pa.list_(pa.duration("ns"), 4)),
    pa.struct([("x", pa.int8()), pa.field("y", pa.list_(pa.timestamp("ms", "Asia/Tokyo")), False)]),
]


@pytest.mark.parametrize("store_schema", [True, False])
def test_types_equal_pyarrows(write: Callable[..., Path], store_schema: bool) -> None:
    columns = {str(kind): pa.nulls(0, kind) for kind in ARROW_TYPES}
    path = write(columns, store_schema=store_schema)
    assert pa.schema(rf.Dataset(path).schema).types == pq.read_schema(path).types


def with_arrow_schema(message: bytes) -> bytes:
    pair = {1: b"ARROW:schema", 2: base64.b64encode(message)}
    return extended(without_rows(SCHEMAS["bag"]), {5: [pair]})


@pytest.mark.parametrize(
    ("name", "stored", "expected"),
    [
        ("a", pa.list_(pa.int32(), 3), pa.list_(pa.int32(), 3)),
        ("other", pa.list_(pa.int32(), 3), pa.list_(pa.int32())),
        ("a", pa.list_(pa.duration("s")), pa.list_(pa.int32())),
        ("a", pa.large_string(), pa.list_(pa.int32())),
    ],
)
def test_a_stored_schema_counts_only_where_it_fits(
    save: Save, name: str, stored: pa.DataType, expected: pa.DataType
) -> None:
    message = pa.schema([(name, stored)]).serialize().to_pybytes()
    assert type_of(save(with_arrow_schema(message))) == expected


def test_a_damaged_stored_schema_never_fails_the_file(save: Save) -> None:
    whole = pa.schema([("a", pa.large_list(pa.int32()))]).serialize().to_pybytes()
    draw = random.Random(0)
    for at in range(len(whole)):
        for message in (whole[:at], whole[:at] + draw.randbytes(1) + whole[at + 1 :]):
            assert type_of(save(with_arrow_schema(message))).value_type == pa.int32()


def plain_bytes(*values: bytes) -> bytes:
    return b"".join(made.ints(len(value)) + value for value in values)


def doubles(*values: float) -> bytes:
    return struct.pack(f"<{len(values)}d", *values)


NAN = float("nan")
OLD_MAX, OLD_MIN, NULLS, NEW_MAX, NEW_MIN = 1, 2, 3, 5, 6
TEXT = (leaf("a", REQUIRED, made.BYTE_ARRAY) | UTF8, plain_bytes(b"a", "é".encode(), b"z"))
UNSIGNED = (leaf("a") | UINT32, made.ints(1, -1, 5))
SIGNED = (leaf("a"), made.ints(1, 2, 3))
DECIMALS = (leaf("a", REQUIRED, made.FIXED) | {2: 1, CONVERTED: 5, 7: 0, 8: 2}, b"\x01\x05\xff")
REALS = (leaf("a", REQUIRED, made.DOUBLE), doubles(1, NAN, 3))
ZEROS = (leaf("a", REQUIRED, made.DOUBLE), doubles(-0.0, 1, 2))
GAPS = (leaf("a", OPTIONAL, made.BYTE_ARRAY), made.levels([1, 0, 0]) + plain_bytes(b"a"))
MODERN = b"parquet-mr version 1.13.1 (build 0)"


@pytest.mark.parametrize(
    ("column", "statistics", "writer", "where", "rows"),
    [
        (TEXT, {OLD_MIN: b"a", OLD_MAX: b"z"}, MODERN, "a = 'é'", 1),
        (TEXT, {NEW_MIN: b"a", NEW_MAX: b"z"}, b"parquet-cpp version 1.2.0", "a = 'é'", 1),
        (TEXT, {OLD_MIN: b"q", OLD_MAX: b"q"}, b"parquet-mr version 1.6.0", "a = 'a'", 1),
        (TEXT, {NEW_MIN: b"", NEW_MAX: b"\xc4"}, MODERN, "a > 'z'", 1),
        (UNSIGNED, {OLD_MIN: made.ints(-1), OLD_MAX: made.ints(5)}, MODERN, "a = 1", 1),
        (UNSIGNED, {NEW_MIN: made.ints(1), NEW_MAX: made.ints(-1)}, MODERN, "a > 5", 1),
        (SIGNED, {NEW_MIN: made.ints(3), NEW_MAX: made.ints(1)}, MODERN, "a = 2", 1),
        (SIGNED, {NEW_MIN: b"\x09", NEW_MAX: b"\x09"}, MODERN, "a = 2", 1),
        (SIGNED, {NULLS: I64(3)}, MODERN, "a is not null", 3),
        (GAPS, {NULLS: I64(0)}, b"parquet-cpp-arrow version 5.0.0", "a is null", 2),
        (DECIMALS, {NEW_MIN: b"\1", NEW_MAX: b"\5"}, b"parquet-cpp version 1.5.1", "a < 0", 1),
        (DECIMALS, {NEW_MIN: b"\xff", NEW_MAX: b"\5"}, MODERN, "a < 0", 1),
        (REALS, {NEW_MIN: doubles(3), NEW_MAX: doubles(NAN)}, MODERN, "a < 2", 1),
        (REALS, {NEW_MIN: doubles(1), NEW_MAX: doubles(3)}, MODERN, "a < 9", 2),
        (ZEROS, {NEW_MIN: doubles(0), NEW_MAX: doubles(2)}, MODERN, "a <= 0", 1),
    ],
)
def test_misleading_statistics_lose_no_rows(
    save: Save, column: Any, statistics: Struct, writer: bytes, where: str, rows: int
) -> None:
    element, values = column
    data = made.file([element], 3, (3, [made.page(3, values)]), metadata={12: statistics})
    assert len(rf.Dataset(save(extended(data, {6: writer, 7: [{1: {}}]})), where=where)) == rows


@pytest.mark.parametrize(
    ("element", "statistics", "where"),
    [
        (TEXT[0], {NEW_MIN: b"a", NEW_MAX: b"z"}, "a = 'é'"),
        (UNSIGNED[0], {NEW_MIN: made.ints(7), NEW_MAX: made.ints(-1)}, "a < 7"),
        (SIGNED[0], {OLD_MIN: made.ints(-5), OLD_MAX: made.ints(5)}, "a > 5"),
        (REALS[0], {NEW_MIN: doubles(-2), NEW_MAX: doubles(-1)}, "a > 0"),
    ],
)
def test_sound_statistics_spare_the_pages(
    save: Save, element: Struct, statistics: Struct, where: str
) -> None:
    data = made.file([element], 3, (3, [b"\xff unreadable"]), metadata={12: statistics})
    assert len(rf.Dataset(save(extended(data, {6: MODERN, 7: [{1: {}}]})), where=where)) == 0
