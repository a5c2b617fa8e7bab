"""Pages as old writers laid them out, large ones, and damaged ones."""

import datetime
import gzip
import struct
from collections.abc import Callable
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import handmade as hand
import rowfeed as rf
from handmade import I64, ints, levels, page

Open = Callable[[bytes], rf.Dataset]
Write = Callable[..., Path]
NUMBER = [hand.leaf("x")]
OPTIONAL = [hand.leaf("x", hand.OPTIONAL)]
LIST = [hand.leaf("x", hand.REPEATED)]


@pytest.fixture
def opened(tmp_path: Path) -> Open:
    def opened(content: bytes) -> rf.Dataset:
        (tmp_path / "made.parquet").write_bytes(content)
        return rf.Dataset(tmp_path / "made.parquet")

    return opened


def values(dataset: rf.Dataset) -> list[Any]:
    table = pa.Table.from_batches(rf.Loader(dataset, 1000, format="arrow"))
    return list(table["x"].to_pylist())


def assert_holds(opened: Open, content: bytes, expected: list[Any]) -> None:
    """Whole, and each row from a dataset that knows no page yet."""
    assert values(opened(content)) == expected
    for row, value in enumerate(expected):
        assert opened(content).take([row], format="arrow")["x"].to_pylist() == [value]


def list_page(repetitions: list[int], first: int, **options: Any) -> bytes:
    count = len(repetitions)
    body = levels(repetitions) + levels([1] * count) + ints(*range(first, first + count))
    return page(count, body, **options)


def hadoop_lz4(body: bytes) -> bytes:
    """Two frames, of which the second has two blocks."""

    def frame(*parts: bytes) -> bytes:
        blocks = [pa.compress(part, "lz4_raw", asbytes=True) for part in parts]
        sized = [struct.pack(">I", len(block)) + block for block in blocks]
        return struct.pack(">I", sum(map(len, parts))) + b"".join(sized)

    return frame(body[:3]) + frame(body[3:9], body[9:])


COMPRESSORS: dict[str, tuple[int, Callable[[bytes], bytes]]] = {
    "none": (hand.UNCOMPRESSED, bytes),
    "snappy": (hand.SNAPPY, lambda body: pa.compress(body, "snappy", asbytes=True)),
    "brotli": (hand.BROTLI, lambda body: pa.compress(body, "brotli", asbytes=True)),
    "gzip members": (hand.GZIP, lambda body: gzip.compress(body[:5]) + gzip.compress(body[5:])),
    "zstd frames": (
        hand.ZSTD,
        lambda body: b"".join(pa.compress(x, "zstd", asbytes=True) for x in (body[:5], body[5:])),
    ),
    "hadoop lz4": (hand.HADOOP_LZ4, hadoop_lz4),
}


@pytest.mark.parametrize("checksum", [False, True])
@pytest.mark.parametrize("name", COMPRESSORS)
def test_rows_continue_across_pages(opened: Open, name: str, checksum: bool) -> None:
    codec, compress = COMPRESSORS[name]
    layout = [[0, 1, 0], [1, 1, 1], [1, 0, 1], [0, 0, 1], [1, 1, 1]]
    pages = [
        list_page(part, 3 * i, compress=compress, checksum=checksum)
        for i, part in enumerate(layout)
    ]
    expected = [[0, 1], [2, 3, 4, 5, 6], [7, 8], [9], [10, 11, 12, 13, 14]]
    assert_holds(opened, hand.file(LIST, 5, (15, pages), codec=codec), expected)


def test_inner_lists_continue_across_pages(opened: Open) -> None:
    schema = [hand.group("x", hand.REPEATED, 1), hand.leaf("y", hand.REPEATED)]
    entries = [(0, 2), (2, 2), (1, 1), (1, 2), (2, 2), (0, 0), (0, 1), (1, 2)]
    pages = [
        page(1, levels([repetition]) + levels([definition]) + ints(i) * (definition == 2))
        for i, (repetition, definition) in enumerate(entries)
    ]
    expected: list[Any] = [[{"y": [0, 1]}, {"y": []}, {"y": [3, 4]}], [], [{"y": []}, {"y": [7]}]]
    assert_holds(opened, hand.file(schema, 3, (8, pages)), expected)


def test_bit_packed_levels(opened: Open) -> None:
    schema = [hand.group("x", hand.OPTIONAL, 1), hand.leaf("y", hand.REPEATED)]
    repetitions, definitions = [0, 1, 0, 0, 0, 1, 1, 1, 1, 0], [2, 2, 0, 1, 2, 2, 2, 2, 2, 2]
    body = hand.bit_packed(repetitions, 1) + hand.bit_packed(definitions, 2) + ints(*range(8))
    pages = [page(10, body, level_encoding=hand.BIT_PACKED)] * 2
    expected = [{"y": [0, 1]}, None, {"y": []}, {"y": [2, 3, 4, 5, 6]}, {"y": [7]}]
    assert_holds(opened, hand.file(schema, 10, (20, pages)), expected * 2)


def test_pages_without_rows_are_passed(opened: Open) -> None:
    index_page = hand.thrift({1: 1, 2: 3, 3: 3, 6: {}}) + b"abc"
    pages = [page(0, b""), page(2, ints(1, 2)), index_page, page(0, b""), page(1, ints(3))]
    assert_holds(opened, hand.file(NUMBER, 3, (3, pages)), [1, 2, 3])


@pytest.mark.parametrize("metadata", [{}, {11: I64(0)}, {7: I64(20)}, {7: I64(10_000)}])
def test_wrong_dictionary_offsets_and_chunk_sizes(opened: Open, metadata: hand.Struct) -> None:
    indices = page(2, b"\1" + hand.runs([1, 0]), encoding=hand.PLAIN_DICTIONARY)
    pages = [hand.dictionary_page(2, ints(7, 8)), indices, page(1, ints(9)), indices]
    assert_holds(opened, hand.file(NUMBER, 5, (5, pages), metadata=metadata), [8, 7, 9, 8, 7])


def test_nulls_need_no_dictionary(opened: Open) -> None:
    pages = [page(2, levels([0, 0]), encoding=hand.PLAIN_DICTIONARY)]
    assert_holds(opened, hand.file(OPTIONAL, 2, (2, pages)), [None, None])


def test_a_header_may_be_long(opened: Open) -> None:
    statistics = {5: {1: 1, 2: hand.PLAIN, 3: hand.RLE, 4: hand.RLE, 5: {5: b"z" * 100_000}}}
    pages = [page(1, ints(i), header=statistics) for i in range(3)]
    assert_holds(opened, hand.file(NUMBER, 3, (3, pages)), [0, 1, 2])


def test_decimals_of_any_length(opened: Open) -> None:
    schema = [hand.leaf("x", physical=hand.BYTE_ARRAY) | {6: 5, 7: 2, 8: 9}]
    stored = [b"\x05", b"\xff" * 19 + b"\x38", b"\x00\x80"]
    pages = [page(3, b"".join(ints(len(value)) + value for value in stored))]
    expected = [Decimal("0.05"), Decimal(-2), Decimal("1.28")]
    assert_holds(opened, hand.file(schema, 3, (3, pages)), expected)


def test_int96(write: Write) -> None:
    times = np.array(["1678-01-01T00:00:00.000000001", "NaT", "2262-04-11"], "datetime64[ns]")
    path = write({"x": times}, use_deprecated_int96_timestamps=True)
    np.testing.assert_array_equal(rf.Dataset(path).column("x"), times)
    far = pa.array([datetime.date(9999, 12, 31)]).cast(pa.timestamp("us"))
    path = write({"x": far}, use_deprecated_int96_timestamps=True)
    with pytest.raises(rf.Error, match=r'"x".*year (9999|10000) overflows.*microseconds'):
        values(rf.Dataset(path))


def test_tens_of_thousands_of_pages(write: Write) -> None:
    path = write({"x": np.arange(70_000)}, data_page_size=1, write_batch_size=1)
    dataset = rf.Dataset(path)
    assert dataset.take([69_999, 40_000, 3])["x"].tolist() == [69_999, 40_000, 3]
    assert values(dataset) == list(range(70_000))


@pytest.mark.parametrize("codec", ["none", "snappy", "zstd", "gzip", "brotli", "lz4"])
@pytest.mark.parametrize("version", ["1.0", "2.0"])
def test_seeking_in_lists_reads_little_but_their_levels(
    write: Write, codec: str, version: str
) -> None:
    rng = np.random.default_rng(0)
    offsets = np.cumsum([0, *rng.integers(0, 200, 10_000)])
    lists = pa.ListArray.from_arrays(offsets, rng.random(offsets[-1]))
    level = {"compression_level": 1} if codec in ("gzip", "brotli") else {}
    path = write(
        {"x": lists}, compression=codec, use_dictionary=False, data_page_version=version, **level
    )
    loader = rf.Loader(rf.Dataset(path), 100, rank=99, world_size=100, format="arrow")
    assert [batch["x"] for batch in loader] == [lists[9900:]]
    assert loader.stats()["bytes_read"] < path.stat().st_size / 2


@pytest.mark.parametrize("codec", ["none", "snappy"])
@pytest.mark.parametrize("dtype", ["int32", "float64"])
@pytest.mark.parametrize("repeats", [0, 0.001, 0.3])
@pytest.mark.parametrize("nulls", [0, 0.0002, 0.01])
def test_large_dictionaries_are_read_in_parts(
    write: Write, codec: str, dtype: str, repeats: float, nulls: float
) -> None:
    rng, rows = np.random.default_rng(0), 90_000
    x = rng.integers(-(2**31), 2**31, rows) if dtype == "int32" else rng.random(rows)
    x = np.where(rng.random(rows) < repeats, x[rng.integers(0, 100, rows)], x).astype(dtype)
    table = pa.table({"id": np.arange(rows), "x": pa.array(x, mask=rng.random(rows) < nulls)})
    path = write(
        table,
        compression=codec,
        use_dictionary=["x"],
        dictionary_pagesize_limit=300_000,
        data_page_size=10_000,
    )
    assert pa.table(rf.Dataset(path)).equals(table)
    loader = rf.Loader(rf.Dataset(path), 1000, shuffle=True, window=7000, format="arrow")
    assert pa.Table.from_batches(loader).sort_by("id").equals(table)
    some = rf.Dataset(path, where="id % 1500 < 1000")
    loader = rf.Loader(some, 1000, shuffle=True, window=7001, format="arrow", epochs=2)
    kept = table.take(np.flatnonzero(np.arange(rows) % 1500 < 1000).repeat(2))
    assert pa.Table.from_batches(loader).sort_by("id").equals(kept)
    picked = rng.integers(0, rows, 50)
    assert rf.Dataset(path).take(picked, format="arrow")["x"] == table["x"].chunk(0).take(picked)


@pytest.mark.parametrize("version", ["1.0", "2.0"])
def test_windows_read_only_the_rest_of_a_page_of_indices(write: Write, version: str) -> None:
    rng, rows = np.random.default_rng(0), 40_000
    table = pa.table({f"x{k}": rng.random(rows, np.float32) for k in range(4)})
    paths = [
        write(table, f"{k}.parquet", max_rows_per_page=20_000, data_page_version=version)
        for k in range(4)
    ]
    options = {"shards": 4, "spread": 4, "window": 4 * 8192, "format": "arrow"}
    loader = rf.Loader(rf.Dataset(paths), global_batch_size=1000, shuffle=True, **options)
    order = [(name, "ascending") for name in table.column_names]
    assert pa.Table.from_batches(loader).sort_by(order) == pa.concat_tables([table] * 4).sort_by(
        order
    )
    assert loader.stats()["bytes_read"] < 1.5 * sum(path.stat().st_size for path in paths)


def test_a_row_group_of_more_than_2_gib(write: Write) -> None:
    rows, size = 2200, 1 << 20
    blobs = pa.array([b"a" * size, b"b" * size], pa.large_binary())
    indices = (np.arange(rows) == rows - 1).astype(np.int32)
    path = write({"x": pa.DictionaryArray.from_arrays(indices, blobs)}, store_schema=False)
    assert pq.read_metadata(path).num_row_groups == 1
    firsts, total = b"", 0
    for batch in rf.Loader(rf.Dataset(path), 20, format="arrow", window="32MiB"):
        total += batch["x"].total_values_length
        firsts += batch["x"][-1].as_py()[:1]
    assert total == rows * size > 2**31
    assert firsts == b"a" * 109 + b"b"


def dictionary_coded(entries: int, indices: bytes) -> bytes:
    pages = [hand.dictionary_page(entries, ints(7, 8)), page(1, indices, encoding=8)]
    return hand.file(NUMBER, 1, (1, pages))


def one_page(stored: bytes, schema: list[hand.Struct] = NUMBER, codec: int = 0) -> bytes:
    return hand.file(schema, 2, (2, [stored]), codec=codec)


TWO = ints(1, 2)
SIBLINGS = [hand.group("x", hand.REPEATED, 2), hand.leaf("a"), hand.leaf("b")]
DAMAGE = {
    "header cannot be parsed": one_page(b"\xff" * 30),
    "run past its column chunk": one_page(page(2, TWO, header={3: 1 << 30})),
    "claims 900 values": one_page(page(900, TWO)),
    "checksum": one_page(page(2, TWO, header={4: 1})),
    "snappy data cannot hold": one_page(page(2, TWO), codec=hand.SNAPPY),
    "zstd data does not give": one_page(page(2, TWO), codec=hand.ZSTD),
    "gzip data cannot hold": one_page(page(2, TWO, header={2: 1 << 28}), codec=hand.GZIP),
    "limit.*512 MiB": one_page(page(2, TWO, header={2: 2**31 - 1}), codec=hand.BROTLI),
    "values end early": one_page(page(2, ints(1))),
    "does not fit its type": one_page(page(2, TWO, encoding=6)),
    "encoding .number 42. is newer": one_page(page(2, TWO, encoding=42)),
    "levels end early": one_page(page(2, levels([1]) + TWO), OPTIONAL),
    "levels.*make no sense": hand.file(LIST, 1, (2, [list_page([1, 0], 0)])),
    "outside the dictionary": dictionary_coded(2, b"\2" + hand.runs([2])),
    "cannot hold the 2000000000 entries": dictionary_coded(2 * 10**9, b"\1" + hand.runs([0])),
    "end after 2 of the row group's 3 rows": hand.file(NUMBER, 3, (3, [page(2, TWO)])),
    "past the row group's 1 rows": hand.file(LIST, 1, (2, [list_page([0, 0], 0)])),
    "fields disagree": hand.file(
        SIBLINGS, 1, (1, [list_page([0], 0)]), (2, [list_page([0, 1], 0)])
    ),
    "fields disagree about their lists": hand.file(
        SIBLINGS, 2, (3, [list_page([0, 1, 0], 0)]), (3, [list_page([0, 0, 1], 0)])
    ),
}


@pytest.mark.parametrize("cause", DAMAGE)
def test_damage_is_named(opened: Open, cause: str) -> None:
    with pytest.raises(rf.Error, match=rf'made.parquet: column "x".*page.*{cause}'):
        values(opened(DAMAGE[cause]))


def test_a_row_of_billions_of_values_is_refused(opened: Open) -> None:
    count = 2**31 - 1
    with pytest.raises(rf.Error, match=r'"x" claims 2147483647 values in 1 rows.*limit'):
        values(opened(hand.file(LIST, 1, (count, [page(count, b"")]))))


def test_a_page_index_that_lies_is_caught(opened: Open) -> None:
    content = hand.file(NUMBER, 8, (8, [page(2, TWO)] * 4), first_rows=[0, 2, 5, 6])
    with pytest.raises(rf.Error, match="page index disagrees"):
        opened(content).take([3, 4], format="arrow")


def test_a_fixed_size_list_of_another_size(tmp_path: Path) -> None:
    def stored_schema(type_: Any) -> Any:
        pq.write_table(pa.table({"x": pa.array([[1, 2]], type_)}), tmp_path / "a.parquet")
        return pq.read_metadata(tmp_path / "a.parquet").metadata

    table = pa.table({"x": [[1, 2], [3]]})
    with pq.ParquetWriter(tmp_path / "b.parquet", table.schema, store_schema=False) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata(stored_schema(pa.list_(pa.int64(), 2)))
    with pytest.raises(rf.Error, match=r'"x".*a list has 1 items.*each has 2'):
        values(rf.Dataset(tmp_path / "b.parquet"))
