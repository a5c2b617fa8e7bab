"""URLs: a real S3 server behind s3fs, and file systems of our own, all with faults injected."""

import errno
import gc
import logging
import os
import pickle
import signal
import threading
import time
import traceback
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, ClassVar

import fsspec
import numpy as np
import pyarrow as pa
import pyarrow.fs
import pyarrow.parquet as pq
import pytest
from fsspec.implementations.arrow import ArrowFSWrapper
from fsspec.implementations.memory import MemoryFileSystem
from moto.moto_server.werkzeug_app import create_backend_app
from werkzeug.serving import make_server

import rowfeed as rf

KEY, SECRET = "AKIADUMMYKEY", "dummy/secret+value"
ROWS = 4000
Fault = str | int  # An HTTP status, "short" or "slow".


def parquet_bytes(start: int, rows: int = ROWS, **options: Any) -> bytes:
    ids = np.arange(start, start + rows)
    noise = np.random.default_rng(start).random((3, rows))
    sink = pa.BufferOutputStream()
    table = pa.table({"id": ids, "a": noise[0], "b": noise[1], "c": noise[2]})
    pq.write_table(table, sink, **{"row_group_size": 1000, **options})
    return bytes(sink.getvalue())


def batches(ds: rf.Dataset, **options: Any) -> list[list[int]]:
    loader = rf.Loader(ds, 500, **{"shuffle": True, "window": 2000, "spread": 4, **options})
    return [batch["id"].tolist() for batch in loader]


class S3:
    """moto, with a layer in front that logs requests and spoils those that `faults` picks."""

    def __init__(self) -> None:
        self._moto = create_backend_app("s3")
        self.bucket = ""  # The current test's.
        self.requests: list[dict[str, Any]] = []
        self.faults: Callable[[dict[str, Any]], Fault | None] = lambda _: None
        self.server = make_server("127.0.0.1", 0, self, threaded=True)
        endpoint = f"http://127.0.0.1:{self.server.port}"
        self.options = {"key": KEY, "secret": SECRET, "endpoint_url": endpoint}
        self.fs = fsspec.filesystem("s3", use_listings_cache=False, **self.options)

    def __call__(self, request: dict[str, Any], respond: Any) -> Any:
        if self.bucket not in request["PATH_INFO"]:  # An earlier test's loader left it under way.
            return self._moto(request, respond)
        self.requests.append(request)
        fault = self.faults(request)
        if isinstance(fault, int):
            request["wsgi.input"].read(int(request.get("CONTENT_LENGTH") or 0))
            code = {403: "AccessDenied", 404: "NoSuchKey", 503: "SlowDown"}.get(fault, "Unknown")
            code = "RequestTimeout" if fault == 400 else code
            respond(f"{fault} Injected", [("Content-Type", "application/xml")])
            echo = f"{request.get('HTTP_AUTHORIZATION')} {SECRET}"
            return [f"<Error><Code>{code}</Code><Message>{echo}</Message></Error>".encode()]
        if fault == "slow":
            time.sleep(1.5)
        body = b"".join(self._moto(request, respond))
        return [body[: len(body) // 2] if fault == "short" else body]

    def reads(self) -> list[dict[str, Any]]:
        return [request for request in self.requests if "HTTP_RANGE" in request]

    def spoil_reads(self, *faults: Fault) -> list[Fault]:
        left = list(faults)
        self.faults = lambda request: left.pop() if left and "HTTP_RANGE" in request else None
        return left


@pytest.fixture(scope="module")
def running_s3() -> Iterator[S3]:
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    s3 = S3()
    threading.Thread(target=s3.server.serve_forever, daemon=True).start()
    yield s3
    s3.server.shutdown()


@pytest.fixture
def s3(running_s3: S3) -> S3:
    running_s3.faults = lambda _: None
    return running_s3


@pytest.fixture
def local(tmp_path: Path) -> Path:
    for day in range(3):
        (tmp_path / f"logs/day={day}").mkdir(parents=True)
        (tmp_path / f"logs/day={day}/part 0.parquet").write_bytes(parquet_bytes(day * ROWS))
    (tmp_path / "logs/_SUCCESS").touch()
    return tmp_path / "logs"


@pytest.fixture
def url(s3: S3, local: Path) -> str:
    bucket = s3.bucket = f"b{uuid.uuid4().hex}"
    s3.fs.mkdir(bucket)
    s3.fs.put(str(local), f"{bucket}/logs", recursive=True)
    s3.requests.clear()
    return f"s3://{bucket}/logs"


def test_s3_gives_the_local_rows_and_states(s3: S3, url: str, local: Path) -> None:
    remote, here = rf.Dataset(url, storage_options=s3.options), rf.Dataset(local)
    assert len(s3.requests) == 1 + 3  # A listing, and the footers.
    assert remote.files == [f"{url}/day={day}/part 0.parquet" for day in range(3)]
    assert pa.table(remote) == pa.table(here)
    assert batches(pickle.loads(pickle.dumps(remote))) == batches(here)
    assert rf.Loader(remote, 10).state_dict() == rf.Loader(here, 10).state_dict()
    chosen = rf.Dataset(f"{url}/day=[12]/", where="a < 0.5", storage_options=s3.options)
    assert pa.table(chosen) == pa.table(here.where("day > 0 and a < 0.5"))
    assert rf.Dataset(remote.files[1], storage_options=s3.options)[7]["id"] == ROWS + 7


def test_passing_faults_change_no_batch(s3: S3, url: str, local: Path) -> None:
    options = {**s3.options, "config_kwargs": {"read_timeout": 1}}
    left = s3.spoil_reads(500, "short", 503)
    ds = rf.Dataset(url, storage_options=options, retries=10)
    left += [429, "slow", 502, "short", 400]
    assert batches(ds) == batches(rf.Dataset(local))
    assert not left


def test_a_listing_is_paged_and_a_failed_page_loses_no_file(s3: S3, url: str) -> None:
    faults = [503]

    def one_key_a_page(request: dict[str, Any]) -> Fault | None:
        if "list-type" in request["QUERY_STRING"]:
            request["QUERY_STRING"] += "&max-keys=1"
        return faults.pop() if faults and "continuation" in request["QUERY_STRING"] else None

    s3.faults = one_key_a_page
    assert len(rf.Dataset(url, storage_options=s3.options)) == 3 * ROWS
    assert not faults
    assert len(s3.requests) == 2 + 4 + 3  # Two tries, and the footers.


def test_a_signed_http_url_is_read_and_its_signature_hidden(s3: S3, url: str) -> None:
    signed = s3.fs.url(f"{url}/day=1/part 0.parquet")
    ds = rf.Dataset(signed)
    assert ds.files == [signed.partition("?")[0]]
    left = s3.spoil_reads("short", 503)
    assert ds.column("id").tolist() == list(range(ROWS, 2 * ROWS))
    assert not left
    s3.spoil_reads(403)
    with pytest.raises(PermissionError, match="403") as caught:
        batches(ds)
    assert KEY not in str(caught.value)


@pytest.mark.parametrize(
    ("status", "kind", "tries"),
    [(403, PermissionError, 1), (404, FileNotFoundError, 1), (500, OSError, 3)],
)
def test_lasting_faults_name_the_file_and_no_secret(
    s3: S3, url: str, status: int, kind: type[Exception], tries: int
) -> None:
    s3.spoil_reads(*[status] * 10)
    with pytest.raises(kind, match=rf"day=1/part 0\.parquet.*{status}") as caught:
        rf.Dataset(f"{url}/day=1", storage_options=s3.options, retries=2)
    assert isinstance(caught.value, rf.Error)
    assert len(s3.reads()) == tries
    text = "".join(traceback.format_exception(caught.value))
    assert KEY not in text
    assert SECRET not in text


def test_a_replaced_object_is_an_error(s3: S3, url: str) -> None:
    ds = rf.Dataset(url, storage_options=s3.options)
    data = bytearray(s3.fs.cat_file(ds.files[2]))
    data[5000] ^= 1
    s3.fs.pipe_file(ds.files[2], bytes(data))
    with pytest.raises(rf.Error, match=r"day=2/part 0\.parquet.*replaced"):
        batches(ds)
    s3.fs.pipe_file(f"{url}/day=3/new.parquet", parquet_bytes(0))
    assert len(rf.Dataset(url, storage_options=s3.options)) == 4 * ROWS


def test_an_object_replaced_in_mid_epoch_gives_no_new_row(s3: S3, url: str) -> None:
    big = f"{url}/big.parquet"
    options = {"row_group_size": 500, "compression": "none", "use_dictionary": False}
    s3.fs.pipe_file(big, parquet_bytes(0, 20_000, **options))
    ds = rf.Dataset(big, ["id"], storage_options=s3.options)
    rest = iter(rf.Loader(ds, 500, shuffle=True, window=1000, spread=2))
    seen = [next(rest)["id"]]
    s3.fs.pipe_file(big, parquet_bytes(20_000, 20_000, **options))
    with pytest.raises(OSError, match=r"big\.parquet.*replaced"):
        seen.extend(batch["id"] for batch in rest)
    assert np.concatenate(seen).max() < 20_000


def test_an_index_saves_reads_and_holds_no_secret(s3: S3, url: str, tmp_path: Path) -> None:
    for index in (str(tmp_path / "index"), f"{url}/_index"):
        options: dict[str, Any] = {
            "where": "a < 0.5",
            "index": index,
            "storage_options": s3.options,
        }
        rows = len(rf.Dataset(url, **options))
        s3.requests.clear()
        assert len(rf.Dataset(url, **options)) == rows
        assert not [read for read in s3.reads() if read["PATH_INFO"].endswith(".parquet")]
    assert SECRET.encode() not in (tmp_path / "index").read_bytes()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_connects_again(s3: S3, url: str, local: Path) -> None:
    ds, expected = rf.Dataset(url, storage_options=s3.options), batches(rf.Dataset(local))
    if (child := os.fork()) == 0:
        try:
            os._exit(batches(ds, timeout=30) != expected)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


def test_the_writer_uploads_whole_parts_or_nothing(s3: S3, url: str) -> None:
    out = f"{url}-out"
    options: dict[str, Any] = {"storage_options": s3.options}
    faults = [503]
    s3.faults = lambda request: (
        faults.pop() if faults and request["REQUEST_METHOD"] == "PUT" else None
    )
    for rank in range(2):
        assert not s3.fs.exists(f"{out}/_SUCCESS")
        with rf.Writer(out, rank=rank, world_size=2, **options) as writer:
            writer.write({"id": np.arange(5) + 5 * rank})
    assert s3.fs.exists(f"{out}/_SUCCESS")
    assert rf.Dataset(out, **options).column("id").tolist() == list(range(10))

    writer = rf.Writer(f"{out}2", **options)
    writer.write({"id": np.arange(5)})
    s3.faults = lambda request: 403 if request["REQUEST_METHOD"] in ("PUT", "POST") else None
    with pytest.raises(PermissionError, match="-out2/"):
        writer.close()
    assert not [name for name in s3.fs.find(f"{out}2") if name.endswith((".parquet", "_SUCCESS"))]


def test_a_large_part_is_a_multipart_upload_that_a_failure_abandons(s3: S3, url: str) -> None:
    options: dict[str, Any] = {"storage_options": {**s3.options, "default_block_size": 5 << 20}}
    noise = {"x": np.random.default_rng(0).random(1_500_000)}
    with rf.Writer(f"{url}-out", compression="none", **options) as writer:
        writer.write(noise)
    assert any("partNumber=2" in request["QUERY_STRING"] for request in s3.requests)
    assert np.array_equal(rf.Dataset(f"{url}-out", **options).column("x"), noise["x"])

    s3.faults = lambda request: 403 if "partNumber=2" in request["QUERY_STRING"] else None
    with (
        pytest.raises(PermissionError, match="-out2/"),
        rf.Writer(f"{url}-out2", compression="none", **options) as writer,
    ):
        writer.write(noise)
    assert not s3.fs.exists(f"{url}-out2/part-00000.parquet")
    assert not s3.fs.list_multipart_uploads(url.split("/")[2])


# ---- Any other file system ----


class Faulty(MemoryFileSystem):  # type: ignore[misc]
    """Has no ETags and no flat listing. `hook` sees each call, and may raise."""

    protocol = "faulty"
    store: ClassVar[dict[str, Any]] = {}
    pseudo_dirs: ClassVar[list[str]] = [""]
    fetched: ClassVar[list[int]] = []
    hook: Callable[[str, str], object]
    find = fsspec.AbstractFileSystem.find

    @classmethod
    def _strip_protocol(cls, path: str) -> str:
        return "/" + path.removeprefix("faulty://").rpartition("@")[2].strip("/")

    def ls(self, path: str, detail: bool = True, **options: Any) -> Any:
        Faulty.hook("ls", path)
        return super().ls(path, detail, **options)

    def cat_file(self, path: str, start: Any = None, end: Any = None, **options: Any) -> bytes:
        Faulty.hook("read", path)
        data: bytes = super().cat_file(path, start, end)
        self.fetched.append(len(data))
        return data


@pytest.fixture
def faulty(local: Path) -> Faulty:
    fsspec.register_implementation("faulty", Faulty, clobber=True)
    Faulty.hook = lambda _call, _path: None
    Faulty.store.clear()
    Faulty.pseudo_dirs[:] = [""]
    Faulty.fetched.clear()
    fs = Faulty()
    fs.put(str(local), "/logs", recursive=True)
    return fs


def fail(call: str, part: str, *failures: Exception) -> None:
    left = list(failures)

    def hook(name: str, path: str) -> None:
        if name == call and part in path and left:
            raise left.pop()

    Faulty.hook = hook


@pytest.mark.usefixtures("faulty")
def test_a_folder_that_cannot_be_listed_is_never_passed_over() -> None:
    fail("ls", "day=1", ConnectionResetError(), TimeoutError())
    assert len(rf.Dataset("faulty://logs")) == 3 * ROWS
    fail("ls", "day=1", PermissionError("no entry for me:hunter2"))
    with pytest.raises(PermissionError, match="faulty://logs: access was denied") as caught:
        rf.Dataset("faulty://me:hunter2@logs")
    assert "hunter2" not in str(caught.value)


@pytest.mark.usefixtures("faulty")
@pytest.mark.parametrize(
    ("words", "kind"),
    [
        ("403 Forbidden", PermissionError),
        ("When reading key 'a': AWS Error ACCESS_DENIED during GetObject", PermissionError),
        ("HTTP 404", FileNotFoundError),
    ],
)
def test_a_lasting_error_that_is_told_in_words_is_not_retried(words: str, kind: type) -> None:
    fail("read", "day=1", OSError(words))
    with pytest.raises(kind, match="day=1"):
        rf.Dataset("faulty://logs")
    fail("read", "day=1", OSError("404/403.parquet: reset after 403 bytes"))
    assert len(rf.Dataset("faulty://logs")) == 3 * ROWS


@pytest.mark.usefixtures("faulty")
@pytest.mark.parametrize("options", [{"project_token": "hunter2"}, {"key": b"hunter2"}])
def test_any_option_may_be_a_secret(options: dict[str, Any]) -> None:
    fail("read", "day=1", PermissionError(f"refused {options}"))
    with pytest.raises(PermissionError, match="refused") as caught:
        rf.Dataset("faulty://logs", storage_options=options)
    assert "hunter2" not in str(caught.value)


@pytest.mark.usefixtures("faulty")
def test_a_stores_errno_reaches_the_consumer() -> None:
    ds = rf.Dataset("faulty://logs", retries=0)
    fail("read", "day=1", *[OSError(errno.EHOSTUNREACH, "no route")] * 100)
    with pytest.raises(rf.Error, match=r"day=1.*no route") as caught:
        batches(ds)
    assert caught.value.errno == errno.EHOSTUNREACH


def test_a_replaced_file_is_noticed_without_etags(faulty: Faulty) -> None:
    ds = rf.Dataset("faulty://me:hunter2@logs")
    assert ds.files[0] == "faulty://logs/day=0/part 0.parquet"
    faulty.pipe_file(ds.files[0], faulty.cat_file(ds.files[0]))
    with pytest.raises(OSError, match=r"day=0.*replaced"):
        batches(ds)


@pytest.mark.parametrize("page_index", [False, True])
@pytest.mark.parametrize("where", [None, "a >= 0.01"])
def test_only_the_selected_columns_are_fetched(
    faulty: Faulty, page_index: bool, where: str
) -> None:
    options = {"data_page_size": 1 << 15, "write_page_index": page_index, "use_dictionary": False}
    data = parquet_bytes(0, 400_000, row_group_size=100_000, compression="none", **options)
    faulty.pipe_file("/big.parquet", data)
    ds = rf.Dataset("faulty://big.parquet", ["id"], where)
    assert sum(Faulty.fetched) < len(data) * (0.35 if where else 0.1)
    Faulty.fetched.clear()
    assert sum(map(len, batches(ds, window=50_000, shuffle=False))) == len(ds)
    assert sum(Faulty.fetched) < 1.25 * len(data) / 4
    assert len(Faulty.fetched) <= 20


def test_a_shuffled_epoch_fetches_little_twice(faulty: Faulty) -> None:
    options = {"row_group_size": 200_000, "data_page_size": 1 << 15, "use_dictionary": False}
    files = {f"/big/{k}.parquet": parquet_bytes(k, 200_000, **options) for k in range(4)}
    faulty.pipe(files)
    loader = rf.Loader(rf.Dataset("faulty://big"), 4096, shuffle=True, window=50_000, spread=64)
    assert sum(batch.num_rows for batch in loader) == 800_000
    assert sum(Faulty.fetched) < 1.5 * sum(map(len, files.values()))
    assert len(Faulty.fetched) < 2 * 64 * 4  # For each stream and column, over 16 windows.


def test_requests_run_side_by_side(faulty: Faulty) -> None:
    faulty.pipe({f"/many/{k:02}.parquet": parquet_bytes(k * 100, 100) for k in range(16)})
    arrived: set[str] = set()
    all_arrived = threading.Event()

    def wait_for_all_files(call: str, path: str) -> None:
        if call == "read":
            arrived.add(path)
            if len(arrived) == 16:
                all_arrived.set()
            assert all_arrived.wait(30)

    Faulty.hook = wait_for_all_files
    ds = rf.Dataset("faulty://many")
    arrived.clear()
    all_arrived.clear()
    loader = rf.Loader(ds, 100, shuffle=True, window=800, spread=16, threads=1)
    assert sorted(np.concatenate([batch["id"] for batch in loader])) == list(range(1600))
    assert all_arrived.is_set()


class Buffered(Faulty):
    """Has only files that fetch ranges, as WebHDFS and FTP have."""

    protocol = "buffered"
    cat_file = fsspec.AbstractFileSystem.cat_file

    class File(fsspec.spec.AbstractBufferedFile):
        def _fetch_range(self, start, end):
            return Faulty().cat_file(self.path, start, end)

    @classmethod
    def _strip_protocol(cls, path: str) -> str:
        return super()._strip_protocol(path.removeprefix("buffered://"))

    def _open(self, path, mode="rb", **options):
        return self.File(self, path, mode, **options)


def test_a_buffered_file_system_does_not_read_ahead(faulty: Faulty) -> None:
    fsspec.register_implementation("buffered", Buffered, clobber=True)
    data = parquet_bytes(0, 200_000, row_group_size=200_000)
    faulty.pipe_file("/big.parquet", data)
    assert rf.Dataset("buffered://big.parquet").column("id").tolist() == list(range(200_000))
    assert sum(Faulty.fetched) < len(data) / 3


def test_an_arrow_file_system_is_written_and_read(tmp_path: Path) -> None:
    class Wrapped(ArrowFSWrapper):
        """As fsspec wraps HDFS."""

        def __init__(self, **options):
            super().__init__(pyarrow.fs.LocalFileSystem(), **options)

    fsspec.register_implementation("wrapped", Wrapped, clobber=True)
    for day in range(2):
        with rf.Writer(f"wrapped://{tmp_path}/out/day={day}") as writer:
            writer.write({"id": np.arange(1000) + 1000 * day})
    assert batches(rf.Dataset(f"wrapped://{tmp_path}/out")) == batches(rf.Dataset(tmp_path / "out"))


@pytest.mark.usefixtures("faulty")
def test_ctrl_c_ends_the_wait_for_a_store() -> None:
    release = threading.Event()

    def interrupt(_call: str, _path: str) -> None:
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        release.wait()

    Faulty.hook = interrupt
    try:
        with pytest.raises(KeyboardInterrupt):
            rf.Dataset("faulty://logs")
    finally:
        Faulty.hook = lambda _call, _path: None
        release.set()


@pytest.mark.usefixtures("faulty")
def test_a_stalled_store_times_out_and_the_loader_still_closes() -> None:
    ds = rf.Dataset("faulty://logs")
    loader = rf.Loader(ds, 100, timeout=0.2)
    assert loader.window_rows > 0
    stalled, release = threading.Event(), threading.Event()
    Faulty.hook = lambda _call, _path: stalled.set() or release.wait()
    try:
        rest = iter(loader)
        with pytest.raises(TimeoutError):
            next(rest)
        assert stalled.wait(60)  # Only now is there surely a file to name.
        with pytest.raises(TimeoutError, match="faulty://logs"):
            next(rest)
        rest.close()
    finally:
        release.set()


STALLED_WORK = {
    "global": lambda ds, threads: next(iter(rf.Loader(ds, 9, shuffle="global", threads=threads))),
    "shuffle": lambda ds, threads: next(iter(rf.Loader(ds, 9, shuffle=True, threads=threads))),
    "cache": lambda ds, _: ds.cache("cache"),
    "fit": lambda ds, _: rf.Preprocessor({"x": "standardize(id)"}).fit(ds),
    "find": lambda ds, _: ds.find("id", [1]),
    "where": lambda ds, _: len(ds.where("id % 2 = 0")),
    "take": lambda ds, _: ds[5],
}


@pytest.mark.usefixtures("faulty")
@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("name", STALLED_WORK)
def test_nothing_waits_for_a_stalled_store_after_ctrl_c(
    name: str, threads: int, monkeypatch: pytest.MonkeyPatch, tmp_path: Path
) -> None:
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "1000" if threads == 1 else "1")
    ds = rf.Dataset("faulty://logs", ["id"])
    release, once, outlasted = threading.Event(), threading.Lock(), []

    def stall(_call: str, _path: str) -> None:
        if once.acquire(blocking=False):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        outlasted.append(not release.wait(20))

    Faulty.hook = stall
    try:
        with pytest.raises(KeyboardInterrupt):
            STALLED_WORK[name](ds, threads)
        gc.collect()  # Closes the iterator.
        assert not outlasted
    finally:
        release.set()


def test_memory_urls_are_written_and_read() -> None:
    folder = f"memory://{uuid.uuid4().hex}/out"
    for rows in (3, 5):
        with rf.Writer(folder, overwrite=True) as writer:
            writer.write({"id": np.arange(rows)})
        assert len(rf.Dataset(f"{folder}/*.parquet")) == rows
    with pytest.raises(FileNotFoundError, match="out2: no such file"):
        rf.Dataset(f"{folder}2")
    with pytest.raises(ValueError, match='no protocol "nowhere"'):
        rf.Dataset("nowhere://logs")


@pytest.mark.parametrize("seed", range(6))
def test_any_layout_and_order_gives_the_local_batches(faulty: Faulty, write, seed: int) -> None:
    rng = np.random.default_rng(seed)
    layout = {
        "row_group_size": int(rng.choice([900, 20_000])),
        "data_page_size": int(rng.choice([2000, 50_000])),
        "write_page_index": seed % 3 == 0,
        "compression": str(rng.choice(["none", "snappy", "zstd"])),
        "dictionary_pagesize_limit": 40_000,
    }
    for part in range(3):
        offsets = np.cumsum(rng.integers(0, 9, 12_001))
        items = pa.LargeListArray.from_arrays(offsets, rng.integers(0, 1 << 40, offsets[-1]))
        columns = {
            "x": rng.random(12_000),
            "kind": rng.integers(0, 1 << 12, 12_000),
            "items": items,
        }
        folder = write(columns, f"any/{part}.parquet", **layout).parent
    faulty.put(str(folder), "/any", recursive=True)
    order = {"window": int(rng.choice([1500, 9000])), "spread": int(rng.choice([2, 7, 40]))}
    ranks = {"rank": seed % 2, "world_size": 1 + seed % 2 * 2, "epochs": 2}
    fail("read", "1.parquet", ConnectionResetError(), TimeoutError())
    remote, here = (
        rf.Loader(rf.Dataset(path), 700, shuffle=True, format="arrow", threads=3, **order, **ranks)
        for path in ("faulty://any", folder)
    )
    assert list(remote) == list(here)


@pytest.mark.usefixtures("faulty")
def test_a_cache_may_stand_in_front_of_a_store(local: Path, tmp_path: Path) -> None:
    options = {"simplecache": {"cache_storage": str(tmp_path / "cache")}}
    ds = rf.Dataset("simplecache::faulty://logs", storage_options=options)
    assert batches(ds) == batches(rf.Dataset(local))
