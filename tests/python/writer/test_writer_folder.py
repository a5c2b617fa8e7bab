"""When parts and `_SUCCESS` appear, on a disk and in a store."""

import errno
import itertools
import signal
import subprocess
import sys
import threading
import uuid
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import fsspec
import pyarrow as pa
import pytest

import rowfeed as rf


@pytest.fixture(params=["disk", "store"])
def folder(request: pytest.FixtureRequest, tmp_path: Path) -> Iterator[str]:
    url = str(tmp_path / "out") if request.param == "disk" else f"memory://{uuid.uuid4().hex}/out"
    yield url
    filesystem, path = fsspec.url_to_fs(url)
    if filesystem.exists(path):
        filesystem.rm(path, recursive=True)


def names(folder: str | Path) -> list[str]:
    filesystem, path = fsspec.url_to_fs(str(folder))
    return sorted(name.rpartition("/")[2] for name in filesystem.find(path))


def visible(folder: str | Path) -> list[str]:
    return [name for name in names(folder) if name == "_SUCCESS" or name[0] not in "._"]


def parts(*ranks: int) -> list[str]:
    return [f"part-{rank:05}.parquet" for rank in ranks]


def ids(folder: str) -> list[int]:
    return list(rf.Dataset(folder).column("id"))


def run(folder: str, ranks: Iterable[int], world_size: int, base: int = 0, **options: Any) -> None:
    for rank in ranks:
        with rf.Writer(folder, rank=rank, world_size=world_size, **options) as writer:
            writer.write({"id": [base + rank]})


def test_nothing_shows_before_the_close(folder: str) -> None:
    with rf.Writer(folder) as writer:
        writer.write({"id": range(200_000)})
        assert visible(folder) == []
    assert names(folder) == ["_SUCCESS", *parts(0)]
    writer.close()
    with pytest.raises(rf.Error, match="closed"):
        writer.write({"id": [1]})


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_success_waits_for_the_last_rank(folder: str, order: tuple[int, ...]) -> None:
    run(folder, order[:-1], 3)
    assert visible(folder) == parts(*sorted(order[:-1]))
    run(folder, order[-1:], 3)
    assert names(folder) == ["_SUCCESS", *parts(0, 1, 2)]
    assert ids(folder) == [0, 1, 2]


def test_ranks_with_no_rows_count(folder: str) -> None:
    run(folder, [3], 4)
    rf.Writer(folder, rank=0, world_size=4).close()
    with rf.Writer(folder, rank=1, world_size=4) as untyped:
        untyped.write({"id": []})
    with rf.Writer(folder, rank=2, world_size=4) as typed:
        typed.write({"id": pa.array([], pa.int64())})
        assert visible(folder) == parts(3)
    assert names(folder) == ["_SUCCESS", *parts(2, 3)]
    assert ids(folder) == [3]


def test_ranks_that_race(folder: str) -> None:
    for attempt in range(8):
        together = threading.Barrier(6)

        def work(rank: int, attempt: int = attempt, together: Any = together) -> None:
            options: dict[str, Any] = {"overwrite": True, "run_id": attempt} if attempt else {}
            with rf.Writer(folder, rank=rank, world_size=6, **options) as writer:
                writer.write({"id": [10 * attempt + rank]})
                if attempt % 2:
                    together.wait(30)

        with ThreadPoolExecutor(6) as pool:
            list(pool.map(work, range(6)))
        assert names(folder) == ["_SUCCESS", *parts(*range(6))]
        assert ids(folder) == [10 * attempt + rank for rank in range(6)]


def test_an_exception_leaves_nothing(folder: str) -> None:
    def fail() -> None:
        with rf.Writer(folder, rank=1, world_size=2) as writer:
            writer.write({"id": range(200_000)})
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fail()
    assert names(folder) == []
    run(folder, [0], 2)
    assert visible(folder) == parts(0)


@pytest.mark.parametrize(
    ("earlier", "rank", "world_size", "run_id"),
    [
        ([0, 1], 0, 2, None),
        ([0], 0, 2, None),
        ([1], 0, 1, None),
        ([1], 0, 3, None),
        ([1], 0, 2, "b"),
    ],
)
def test_refuses_earlier_output(
    folder: str, earlier: list[int], rank: int, world_size: int, run_id: str | None
) -> None:
    run(folder, earlier, 2)
    before = names(folder)
    with pytest.raises(FileExistsError, match="already has output.*overwrite"):
        rf.Writer(folder, rank=rank, world_size=world_size, run_id=run_id)
    assert names(folder) == before


@pytest.mark.parametrize("earlier", [range(4), [0, 1, 3]], ids=["whole", "failed"])
def test_overwriting_leaves_no_earlier_part(folder: str, earlier: Iterable[int]) -> None:
    run(folder, earlier, 4)
    run(folder, [1], 2, base=10, overwrite=True, run_id="second")
    assert "_SUCCESS" not in names(folder)
    rf.Writer(folder, rank=0, world_size=2, overwrite=True, run_id="second").close()
    assert names(folder) == ["_SUCCESS", *parts(1)]
    assert ids(folder) == [11]


def test_a_failed_runs_ranks_do_not_count(folder: str) -> None:
    run(folder, [0], 2, overwrite=True, run_id="first")
    run(folder, [1], 2, base=10, overwrite=True, run_id="second")
    assert "_SUCCESS" not in names(folder)
    run(folder, [0], 2, base=10, overwrite=True, run_id="second")
    assert names(folder) == ["_SUCCESS", *parts(0, 1)]
    assert ids(folder) == [10, 11]


def test_overwriting_removes_only_output(tmp_path: Path) -> None:
    for name in ("notes.txt", "input.parquet", "part-00000-c000.snappy.parquet"):
        (tmp_path / name).touch()
    with pytest.raises(FileExistsError):
        rf.Writer(tmp_path)
    run(str(tmp_path), [0], 1, overwrite=True)
    assert names(tmp_path) == ["_SUCCESS", "input.parquet", "notes.txt", *parts(0)]


def test_two_writers_of_one_rank(folder: str) -> None:
    late = rf.Writer(folder)
    late.write({"id": [9]})
    run(folder, [0], 1)
    with pytest.raises(FileExistsError, match="its own rank"):
        late.close()
    assert names(folder) == ["_SUCCESS", *parts(0)]
    assert ids(folder) == [0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"compression": "lzo"}, "compression must be"),
        ({"rank": 0}, "both"),
        ({"rank": 2, "world_size": 2}, "rank must be"),
        ({"rank": 0, "world_size": 2, "overwrite": True}, "run_id"),
    ],
)
def test_bad_options(tmp_path: Path, options: dict[str, Any], message: str) -> None:
    with pytest.raises(rf.Error, match=message):
        rf.Writer(tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_a_forgotten_writer_warns(tmp_path: Path) -> None:
    with pytest.warns(RuntimeWarning, match="never closed"):
        rf.Writer(tmp_path).write({"id": [1]})
    assert names(tmp_path) == []


def test_a_kill_leaves_no_part_and_blocks_no_rerun(tmp_path: Path) -> None:
    script = (
        "import os, sys, numpy, rowfeed; writer = rowfeed.Writer(sys.argv[1]);"
        "writer.write({'id': numpy.arange(200_000)}); os.kill(os.getpid(), 9)"
    )
    killed = subprocess.run([sys.executable, "-c", script, tmp_path], timeout=60, check=False)
    assert killed.returncode == -signal.SIGKILL
    assert visible(tmp_path) == []
    with pytest.warns(rf.RowfeedWarning, match="a writer was killed here"):
        run(str(tmp_path), [0], 1)
    assert names(tmp_path) == ["_SUCCESS", *parts(0)]


def test_a_full_disk_is_final_even_if_caught(tmp_path: Path, run_python: Any) -> None:
    script = """
        import pickle, resource, sys, numpy, rowfeed
        writer = rowfeed.Writer(sys.argv[1], compression="none")
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
        for step in (lambda: writer.write({"id": numpy.arange(2_000_000)}), writer.close):
            try:
                step()
            except OSError as error:
                print(pickle.loads(pickle.dumps(error)).errno, error)
    """
    first, second = run_python(script, tmp_path).stdout.splitlines()
    assert "part-00000.parquet" in first
    assert "earlier write failed" in second
    assert first.split()[0] == second.split()[0] == str(errno.EFBIG)
    assert names(tmp_path) == []
