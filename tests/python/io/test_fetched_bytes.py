"""How much is fetched from a store, for layouts in which rows are hard to find."""

import uuid

import fsspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rowfeed as rf


@pytest.fixture
def copied():
    """Copies a local file or folder to a store, and gives its URL."""
    fs, top = fsspec.filesystem("memory"), f"/{uuid.uuid4().hex}"

    def copied(path):
        fs.put(str(path), f"{top}/{path.name}", recursive=True)
        return f"memory://{top[1:]}/{path.name}"

    yield copied
    fs.rm(top, recursive=True)


def from_step(path, step, batch_size, **options):
    """One batch in the middle of the data, and the bytes that were read for it."""
    loader = rf.Loader(rf.Dataset(path), batch_size, format="arrow", **options)
    loader.skip(step)
    return next(iter(loader)), loader.stats()["bytes_read"]


def test_rows_near_the_end_of_a_chunk_are_found_from_its_end(write, copied):
    rng = np.random.default_rng(0)
    x = pa.array(rng.random(400_000), mask=rng.random(400_000) < 0.1)
    path = write({"x": x}, data_page_size=1 << 14, use_dictionary=False)
    batch, read = from_step(copied(path), 360, 1000)
    assert batch["x"].equals(x[360_000:361_000])
    assert read < 0.25 * path.stat().st_size


@pytest.mark.parametrize("seed", range(12))
def test_rows_that_are_counted_backwards_are_the_right_ones(write, copied, seed):
    rng, rows = np.random.default_rng(seed), 40_000
    # Uncompressed, these numbers are pages of a Parquet file, headers and all.
    inner = write(
        {"x": np.arange(30_000)}, "inner.parquet", data_page_size=500, use_dictionary=False
    )
    columns = {
        "headers": np.resize(np.frombuffer(inner.read_bytes()[:80_000], np.int64), rows),
        "uneven": pa.array(rng.random(rows), mask=np.arange(rows) < rng.integers(rows)),
        "runs": np.sort(rng.integers(0, 50, rows)),
        "falls_back": rng.integers(0, 1 << 40, rows),
        "flag": rng.random(rows) < 0.5,
    }
    path = write(
        columns,
        compression=["none", "snappy", "zstd"][seed % 3],
        data_page_version=["1.0", "2.0"][seed % 2],
        use_dictionary=["runs", "falls_back"],
        dictionary_pagesize_limit=50_000,
        max_rows_per_page=int(rng.integers(300, 3000)),
    )
    url, table = copied(path), pq.read_table(path)
    kept = rf.Dataset(url)  # It remembers pages from one search to the next.
    for step in rng.integers(0, 400, 8).tolist():
        expected = table.slice(100 * step, 100)
        assert pa.table(from_step(url, step, 100)[0]).equals(expected)
        assert kept[100 * step]["falls_back"] == expected["falls_back"][0].as_py()
    assert pa.table(kept).equals(table)


@pytest.mark.parametrize("compression", ["none", "snappy", "zstd"])
@pytest.mark.parametrize("dictionary", [True, False])
def test_a_long_page_is_fetched_a_stretch_at_a_time(write, copied, compression, dictionary):
    rng = np.random.default_rng(0)
    images = [rng.bytes(size) for size in rng.integers(1000, 19_000, 1500)]
    options = {"compression": compression, "use_dictionary": dictionary}
    path = write({"image": images}, **options)
    url, size = copied(path), path.stat().st_size
    order = {"shuffle": True, "window": 100, "spread": 2, "format": "arrow"}
    remote, here = (rf.Loader(rf.Dataset(place), 50, **order) for place in (url, path))
    assert list(remote) == list(here)
    assert remote.stats()["bytes_read"] < 2 * size

    ds = rf.Dataset(url)
    assert ds[[1400, 3, 700]]["image"].tolist() == [images[1400], images[3], images[700]]


def test_the_memory_for_long_pages_does_not_grow_with_them(write, run_python):
    rng = np.random.default_rng(0)
    first = write({"image": [rng.bytes(40_000) for _ in range(1000)]}, "images/0.parquet")
    for k in range(1, 8):
        first.with_name(f"{k}.parquet").hardlink_to(first)
    added = run_python(
        """
        import itertools, sys, fsspec, rowfeed as rf
        from fsspec.implementations.local import LocalFileSystem

        class Far(LocalFileSystem):
            _strip_protocol = classmethod(lambda cls, path: str(path).removeprefix("far://"))

        def kib(kind):
            return int(open("/proc/self/status").read().split(kind)[1].split()[0])

        fsspec.register_implementation("far", Far)
        ds, before = rf.Dataset(f"far://{sys.argv[1]}"), kib("VmRSS:")
        for _ in itertools.islice(rf.Loader(ds, 32, shuffle=True, window="8MiB", spread=8), 20):
            pass
        print((kib("VmHWM:") - before) / 1024)
        """,
        first.parent,
    )
    assert float(added.stdout) < 200  # The pages that are being read have 305 MiB.


@pytest.mark.parametrize("ranks", [1, 8, 64])
def test_all_ranks_together_fetch_at_most_twice_the_selected_bytes(write, copied, ranks):
    rng = np.random.default_rng(0)
    for k in range(64):
        columns = {name: rng.random(10_000) for name in "abc"}
        path = write(columns, f"many/{k:02}.parquet", use_dictionary=False, max_rows_per_page=500)
    ds = rf.Dataset(copied(path.parent), ["a", "b"])
    rows = read = 0
    for rank in range(ranks):
        loader = rf.Loader(ds, global_batch_size=6400, shuffle=True, rank=rank, world_size=ranks)
        rows += sum(batch.num_rows for batch in loader)
        read += loader.stats()["bytes_read"]
    assert rows == len(ds)
    assert read <= 2 * 16 * rows
