"""Pages of many megabytes, which are read a stretch at a time."""

import decimal

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import handmade
import rowfeed as rf

ROWS = 400


@pytest.fixture(scope="module")
def table():
    """Some 10 MB a column. Values are empty, short, or longer than snappy's blocks."""
    rng = np.random.default_rng(0)
    sizes = rng.choice([0, 9, 20_000, 150_000], ROWS, p=[0.05, 0.1, 0.75, 0.1])
    images = [b"JFIF" * 30 + rng.bytes(size) if size else b"" for size in sizes]
    images[150:160] = images[:10]
    floats = pa.array(rng.random(ROWS * 5000, np.float32))
    return pa.table(
        {
            "id": np.arange(ROWS),
            "image": pa.array(images, mask=rng.random(ROWS) < 0.1),
            "text": [f"{row} é" * (size // 5) for row, size in enumerate(sizes)],
            "frames": [[image, None, image[:5]][: row % 4] for row, image in enumerate(images)],
            "fixed": pa.array([rng.bytes(25_001) for _ in range(ROWS)], pa.binary(25_001)),
            "embedding": pa.ListArray.from_arrays(np.arange(ROWS + 1) * 5000, floats),
        }
    )


def assert_reads_as(path, table):
    ds = rf.Dataset(path)
    assert pa.table(ds).equals(table)
    window = len(table) // 7
    shuffled = rf.Loader(ds, window // 2, shuffle=True, window=window, spread=3, format="arrow")
    assert pa.Table.from_batches(shuffled).sort_by("id").equals(table)
    rows = np.random.default_rng(0).integers(len(table), size=20)
    assert pa.table(ds.take(rows, format="arrow")).equals(table.take(rows))


@pytest.mark.parametrize("compression", ["snappy", "zstd", "none"])
@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize("dictionary", [False, True])
def test_pyarrow(write, table, compression, version, dictionary):
    options = {"data_page_version": version, "use_dictionary": dictionary and ["image", "text"]}
    path = write(table, compression=compression, data_page_size=1 << 30, **options)
    assert_reads_as(path, pq.read_table(path))


@pytest.mark.parametrize("compression", ["snappy", "zstd"])
def test_duckdb(tmp_path, table, compression):
    path = tmp_path / "duck.parquet"
    duckdb.from_arrow(table).write_parquet(str(path), compression=compression)
    assert_reads_as(path, pq.read_table(path))


def test_converted_values_that_straddle_blocks(write):
    prices = pa.array([decimal.Decimal(n * 7919) for n in range(1000)], pa.decimal128(30))
    table = pa.table({"id": np.arange(400_000), "price": prices.take(np.arange(400_000) % 1000)})
    pages = {"data_page_size": 1 << 30, "max_rows_per_page": len(table)}
    assert_reads_as(write(table, use_dictionary=False, **pages), table)


@pytest.mark.parametrize("compression", ["snappy", "zstd"])
def test_a_dictionary_in_another_order_than_its_rows(write, table, compression):
    order = np.random.default_rng(0).permutation(ROWS).astype(np.int32)
    entries = table["fixed"].combine_chunks().cast(pa.binary())
    column = pa.DictionaryArray.from_arrays(order, entries)
    path = write({"x": column}, compression=compression, dictionary_pagesize_limit=1 << 30)
    loader = rf.Loader(rf.Dataset(path), ROWS)
    assert next(iter(loader)).x.tolist() == column.to_pylist()
    assert loader.stats()["bytes_read"] < 5 * path.stat().st_size


@pytest.mark.parametrize(("uses", "most_passes"), [(1, 12), (8, 4)])
def test_streams_share_a_dictionary_of_categories(write, uses, most_passes):
    rng = np.random.default_rng(0)
    entries = pa.array([rng.bytes(1000) for _ in range(12_000)])
    order = rng.permutation(uses * len(entries)).astype(np.int32) % len(entries)
    column = pa.DictionaryArray.from_arrays(order, entries)
    path = write({"id": np.arange(len(order)), "x": column}, max_rows_per_page=20_000)
    options = {"shuffle": True, "window": 8000, "spread": 16, "threads": 1}
    loader = rf.Loader(rf.Dataset(path), 4000, **options)
    for batch in loader:
        assert batch.x.tolist() == entries.take(order[batch.id]).to_pylist()
    assert loader.stats()["bytes_read"] < most_passes * path.stat().st_size


@pytest.mark.parametrize("compression", ["snappy", "zstd"])
@pytest.mark.parametrize("dictionary", [False, True])
def test_early_rows_read_little_of_their_page(write, table, compression, dictionary):
    path = write(table.select(["image"]), compression=compression, use_dictionary=dictionary)
    loader = rf.Loader(rf.Dataset(path), 20, rank=1, world_size=20)
    (batch,) = loader
    assert batch.image.tolist() == table["image"][20:40].to_pylist()
    assert loader.stats()["bytes_read"] < path.stat().st_size / 4


@pytest.mark.parametrize("compression", ["snappy", "zstd"])
def test_a_page_that_compresses_well_is_read_about_once(write, compression):
    rng = np.random.default_rng(0)
    masks = [bytes(rng.integers(2, size=200, dtype=np.uint8).repeat(100)) for _ in range(1000)]
    path = write({"x": masks}, compression=compression, use_dictionary=False)
    loader = rf.Loader(rf.Dataset(path), 10)
    assert [mask for batch in loader for mask in batch.x] == masks
    assert loader.stats()["bytes_read"] < 1.5 * path.stat().st_size


def one_page(tmp_path, values, compress, codec=handmade.SNAPPY):
    page = handmade.page(len(values), values.tobytes(), compress=compress)
    column = (len(values), [page])
    path = tmp_path / "page.parquet"
    path.write_bytes(handmade.file([handmade.leaf("x")], len(values), column, codec=codec))
    return path


def literal(data):
    return bytes([63 << 2]) + handmade.ints(len(data) - 1) + data


@pytest.mark.parametrize("kind", ["a literal", "a copy"])
def test_snappy_whose_blocks_do_not_stand_alone(tmp_path, kind):
    values, edge = np.arange(1_200_000, dtype=np.int32), 3 << 16
    values[edge // 4 : edge // 4 + 16] = values[:16]

    def compress(body):
        blocks = [literal(body[at : at + (1 << 16)]) for at in range(0, len(body), 1 << 16)]
        if kind == "a literal":
            blocks[3:5] = [literal(body[edge : edge + (2 << 16)])]
        else:
            copy = bytes([63 << 2 | 3]) + handmade.ints(edge)
            blocks[3] = copy + literal(body[edge + 64 : edge + (1 << 16)])
        return handmade.varint(len(body)) + b"".join(blocks)

    path = one_page(tmp_path, values, compress)
    assert np.array_equal(pq.read_table(path)["x"], values)
    assert np.array_equal(rf.Dataset(path).column("x"), values)


def test_zstd_in_several_frames(tmp_path):
    def compress(body):
        frames = (body[at : at + 1_000_001] for at in range(0, len(body), 1_000_001))
        return b"".join(pa.compress(frame, "zstd", True) for frame in frames)

    values = np.arange(1_200_000, dtype=np.int32)
    path = one_page(tmp_path, values, compress, handmade.ZSTD)
    assert np.array_equal(rf.Dataset(path).column("x"), values)


@pytest.mark.parametrize(("name", "codec"), [("snappy", handmade.SNAPPY), ("zstd", handmade.ZSTD)])
def test_a_page_that_ends_early_is_damaged(tmp_path, name, codec):
    values = np.arange(1_200_000, dtype=np.int32)
    path = one_page(tmp_path, values, lambda body: pa.compress(body, name, True)[:-99], codec)
    with pytest.raises(rf.Error, match=f'page.parquet: column "x".* byte 4 is damaged: its {name}'):
        rf.Dataset(path).column("x")


@pytest.mark.parametrize("dictionary", [False, True])
@pytest.mark.parametrize(("filler", "rows"), [(0, 200), (255, ROWS)])
def test_zeros_in_the_file_do_not_become_empty_values(write, dictionary, filler, rows):
    """The zeros fill the rest of one of snappy's blocks, and the next block is overwritten."""
    rng = np.random.default_rng(0)
    images = [rng.bytes(20_000) for _ in range(ROWS)]
    path = write({"x": images}, use_dictionary=dictionary, data_page_version="1.0")
    data = path.read_bytes()
    at = data.index(images[102][:20]) - 4
    end = data.index(bytes([61 << 2, 255, 255]), at)
    path.write_bytes(data[:at] + bytes(end - at) + bytes([filler]) * 4096 + data[end + 4096 :])
    with pytest.raises(rf.Error, match="is damaged: its snappy"):
        rf.Dataset(path).take(range(rows))


def test_a_damaged_dictionary_is_named(write, table):
    path = write(table.select(["image"]), compression="none")
    data, image = path.read_bytes(), max(filter(None, table["image"].to_pylist()[200:]), key=len)
    at = data.index(image) - 4
    path.write_bytes(data[:at] + handmade.ints(1 << 30) + data[at + 4 :])
    start = pq.read_metadata(path).row_group(0).column(0).dictionary_page_offset
    with pytest.raises(rf.Error, match=f"the page at byte {start} is damaged: its values end"):
        rf.Dataset(path).column("image")
