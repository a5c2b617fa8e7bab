"""`ds.cache`: its key, its order, and real processes that race, die or run out of disk."""

import errno
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pytest

import rowfeed as rf

# Caches remote-looking files whose reads can be held up, so that a build lasts as long as a test
# needs. It says when it is ready, when it first reads rows, and what the cached rows add up to.
BUILDER = """
import sys, threading
from fsspec import register_implementation
from fsspec.implementations.local import LocalFileSystem
import rowfeed as rf

class Gated(LocalFileSystem):
    protocol = "gated"
    closed, gate = False, threading.Lock()

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(str(path).removeprefix("gated://"))

    def _open(self, *arguments, **options):
        with Gated.gate:  # For every read, since a slow one is asked for again.
            if Gated.closed:
                Gated.closed = False
                print("building", flush=True)
                sys.stdin.readline()
        return super()._open(*arguments, **options)

register_implementation("gated", Gated)
ds = rf.Dataset("gated://" + sys.argv[1])
Gated.closed = True
print("ready", flush=True)
print(ds.cache(sys.argv[2]).column("id").sum(), flush=True)
"""


def start_builder(data: Path, folder: Path) -> subprocess.Popen[str]:
    command = [sys.executable, "-c", BUILDER, str(data), str(folder)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def hear(process: subprocess.Popen[str]) -> str:
    assert process.stdout
    return process.stdout.readline().strip()


def files_in(folder: Path) -> list[Path]:
    return sorted(folder.iterdir())


@pytest.fixture
def data(numbered: Callable[..., Path]) -> Path:
    """Ids from 0 to 99,999, in files too large for their footers' reads to cover."""
    return numbered(60_000, 40_000, row_group_size=7000)


@pytest.fixture
def folder(tmp_path: Path) -> Path:
    return tmp_path / "not yet" / "cache"


def test_the_same_rows_from_one_file_that_is_reused(data: Path, folder: Path) -> None:
    ds = rf.Dataset(data, {"id": "id", "pair": "stack(id, -id)"}, where="id % 3 = 0")
    cached = ds.cache(folder)
    assert pa.table(cached).equals(pa.table(ds))
    assert cached.files == ds.files
    [path] = files_in(folder)
    inode = path.stat().st_ino
    assert pickle.loads(pickle.dumps(cached))[-1]["id"] == 99_999
    assert [file.stat().st_ino for file in files_in(folder)] == [inode]


def test_a_good_cache_needs_neither_rows_nor_a_writable_folder(data: Path, folder: Path) -> None:
    first, second = rf.Dataset(data), rf.Dataset(data)
    first.cache(folder)
    for path in files_in(data):
        path.unlink()
    folder.chmod(0o555)
    changed = folder.stat().st_mtime_ns
    assert second.cache(folder)[5]["id"] == 5
    assert folder.stat().st_mtime_ns == changed
    folder.chmod(0o755)


def test_the_key_covers_all_that_makes_the_rows(write: Callable[..., Path], folder: Path) -> None:
    def cached(column: str = "x", where: str | None = None, table: int = 0) -> list[int]:
        ds = rf.Dataset(path, {"y": column}, where, tables={"t": np.arange(9) + table})
        return list(ds.cache(folder).column("y"))

    path = write({"x": [1, 2]})
    assert cached() == [1, 2]
    assert cached("x + 1") == [2, 3]
    assert cached(where="x = 1") == [1]
    assert cached(where="x = 2") == [2]
    assert cached("lookup(x, t)", table=10) == [11, 12]
    assert cached("lookup(x, t)", table=20) == [21, 22]
    later = path.stat().st_mtime + 1
    os.utime(write({"x": [3, 4]}), (later, later))
    assert cached() == [3, 4]


def test_the_key_covers_every_row_in_memory_but_not_the_chunks(folder: Path) -> None:
    table = pa.table({"x": np.zeros(10_000), "l": [[1, None], None, [], [2]] * 2500})
    rf.Dataset.from_arrow(table).cache(folder)
    rf.Dataset.from_arrow(pa.Table.from_batches(table.to_batches(max_chunksize=7))).cache(folder)
    assert len(files_in(folder)) == 1
    changed = table.set_column(0, "x", pa.array(np.arange(10_000) == 1234).cast("double"))
    assert rf.Dataset.from_arrow(changed).cache(folder)[1234]["x"] == 1


def test_writing_to_a_batch_leaves_the_cache_alone(data: Path, folder: Path) -> None:
    cached = rf.Dataset(data).cache(folder)
    cached.take(range(100))["id"][:] = -1
    cached.column("id")[:] = -1
    for shuffle in (False, True, "global"):
        for batch in rf.Loader(cached, 50_000, shuffle=shuffle):
            batch["id"][:] = -1
    np.testing.assert_array_equal(cached.column("id"), np.arange(100_000))


@pytest.mark.parametrize("shuffle", [True, "global"])
def test_order_and_state_carry_over(data: Path, folder: Path, shuffle: Any) -> None:
    ds = rf.Dataset(data, where="id % 5 > 0")
    window = "64KiB" if shuffle is True else "64MiB"
    plain, cached = (
        rf.Loader(source, 9000, shuffle=shuffle, window=window) for source in (ds, ds.cache(folder))
    )
    batches = iter(plain)
    next(batches)
    cached.load_state_dict(plain.state_dict())
    assert [b["id"].tolist() for b in cached] == [b["id"].tolist() for b in batches]
    assert [b["id"].tolist() for b in cached] == [b["id"].tolist() for b in plain]


def test_wide_outputs_shrink_the_window(data: Path, folder: Path) -> None:
    ds = rf.Dataset(data, {"wide": f"stack({', '.join(['id'] * 32)})"}, where="id < 20000")
    assert rf.Loader(ds.cache(folder), 8, shuffle=True, window="256KiB").window_rows <= 1024


@pytest.mark.parametrize("keep", [0, 0.5, 0.999])
def test_a_truncated_cache_is_rebuilt(data: Path, folder: Path, keep: float) -> None:
    rf.Dataset(data).cache(folder)
    [path] = files_in(folder)
    os.truncate(path, int(path.stat().st_size * keep))
    np.testing.assert_array_equal(rf.Dataset(data).cache(folder).column("id"), np.arange(100_000))


def test_no_rows(data: Path, folder: Path) -> None:
    for _ in range(2):
        assert len(rf.Dataset(data, where="id < 0").cache(folder)) == 0


def test_eight_processes_build_once(data: Path, folder: Path) -> None:
    builder = start_builder(data, folder)
    assert [hear(builder), hear(builder)] == ["ready", "building"]
    others = [start_builder(data, folder) for _ in range(7)]
    assert [hear(other) for other in others] == ["ready"] * 7
    for process in [builder, *others]:
        assert process.communicate("\n", timeout=60)[0].split() == ["4999950000"]
    assert len(files_in(folder)) == 1


def test_a_killed_builder_leaves_nothing_in_the_way(data: Path, folder: Path) -> None:
    with start_builder(data, folder) as killed:
        assert [hear(killed), hear(killed)] == ["ready", "building"]
        heir = start_builder(data, folder)
        assert hear(heir) == "ready"
        killed.kill()
    with heir:
        assert hear(heir) == "building"
        rf.Dataset(data, where="id = 1").cache(folder)
        assert len(files_in(folder)) == 3  # A draft in use is left alone, and so is its lock.
        heir.kill()
    rf.Dataset(data, where="id = 2").cache(folder)
    assert [path.suffix for path in files_in(folder)] == [".cache", ".cache"]


@pytest.mark.parametrize("flock", ["return 0", "errno = ENOLCK; return -1"], ids=["local", "none"])
def test_builders_that_see_no_lock_of_each_other(data, folder, tmp_path, monkeypatch, flock):
    """As on several machines whose file system keeps each one's locks apart, or has none."""
    source = f"#include <errno.h>\nint flock(int file, int operation) {{ {flock}; }}"
    compiler = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "flock.so"]
    subprocess.run(compiler, input=source, text=True, check=True)
    monkeypatch.setenv("LD_PRELOAD", str(tmp_path / "flock.so"))
    builders = [start_builder(data, folder) for _ in range(3)]
    for builder in builders:
        assert [hear(builder), hear(builder)] == ["ready", "building"]
    versions = set()
    for builder in builders:
        assert builder.communicate("\n", timeout=60)[0].split() == ["4999950000"]
        (cache,) = folder.glob("*.cache")
        versions.add((cache.stat().st_ino, cache.stat().st_ctime_ns))
    assert len(versions) == 1, "a cache that others had mapped was written to or replaced"
    assert files_in(folder) == [cache]


def test_waiting_for_a_builder_can_be_interrupted(data: Path, folder: Path) -> None:
    with start_builder(data, folder) as builder:
        assert [hear(builder), hear(builder)] == ["ready", "building"]
        with start_builder(data, folder) as waiter:
            assert hear(waiter) == "ready"
            waiter.send_signal(signal.SIGINT)
            assert waiter.wait(60) != 0
        assert builder.communicate("\n", timeout=60)[0].split() == ["4999950000"]


def test_a_full_disk_is_an_error(data: Path, folder: Path, run_python: Callable[..., Any]) -> None:
    source = """
        import resource, sys
        import rowfeed as rf
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
        try:
            rf.Dataset(sys.argv[1]).cache(sys.argv[2])
        except OSError as error:
            print(isinstance(error, rf.Error), error.errno, error)
    """
    message = run_python(source, data, folder).stdout
    assert message.startswith(f"True {errno.EFBIG} {folder}")
    assert "Free some space" in message
    assert files_in(folder) == []


def test_bad_folders(data: Path) -> None:
    with pytest.raises(rf.Error, match="must be local"):
        rf.Dataset(data).cache("memory://cache")
    with pytest.raises(rf.Error, match=r"000\.parquet"):
        rf.Dataset(data).cache(data / "000.parquet")
