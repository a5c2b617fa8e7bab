"""Flight readers: in this process for what they serve, and as processes that are killed."""

import datetime
import ipaddress
import json
import pickle
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import fsspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from pyarrow import flight

import rowfeed as rf
from rowfeed import _engine, _formats
from rowfeed.flight import Address, Server, pool, protocol, transfer

ROWS = 6000
ORDER: dict[str, Any] = {"shuffle": True, "seed": 3, "window": 500, "spread": 4}


@pytest.fixture(scope="module")
def root(tmp_path_factory: pytest.TempPathFactory) -> Path:
    top = tmp_path_factory.mktemp("readers")
    for part in range(3):
        ids = np.arange(ROWS // 3) + part * ROWS // 3
        table = pa.table(
            {
                "id": ids,
                "x": ids / 7,
                "tag": [None if i % 11 == 0 else f"t{i % 5}" for i in ids],
                "items": [list(range(i % 4)) for i in ids],
            }
        )
        (top / f"root/logs/day={part}").mkdir(parents=True)
        pq.write_table(table, top / f"root/logs/day={part}/0.parquet", row_group_size=300)
    (top / "root/wide").mkdir()
    for part in range(4):  # More than gRPC and the trainer hold ahead.
        rows = pa.table({"id": np.arange(100_000) + part * 100_000})
        pq.write_table(rows, top / f"root/wide/{part}.parquet", row_group_size=10_000)
    (top / "private").mkdir()
    pq.write_table(pa.table({"salary": [1]}), top / "private/pay.parquet")
    (top / "root/escape").symlink_to(top / "private")
    (top / "root/README").write_text("Test data.")
    return top / "root"


@pytest.fixture(scope="module")
def readers(root: Path) -> Iterator[list[str]]:
    with Server(root, port=0) as first, Server(root, port=0) as second:
        yield [first.address, second.address]


def rows_of(source: Any, batch_size: int = 64, **options: Any) -> list[Any]:
    return [batch.to_pydict() for batch in rf.Loader(source, batch_size, format="arrow", **options)]


def counts(address: str) -> dict[str, int]:
    with flight.connect(address) as client:
        return dict(json.loads(next(client.do_action("ping")).body.to_pybytes()))


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def ticket(**fields: Any) -> flight.Ticket:
    return flight.Ticket(json.dumps({"version": 1, **fields}))


# ---- The same rows ----


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"shuffle": True},
        {**ORDER, "epochs": 2},
        {**ORDER, "rank": 2, "world_size": 7, "remainder": "pad"},
        {**ORDER, "rank": 0, "world_size": 3, "remainder": "drop"},
        {"shuffle": "global", "rank": 1, "world_size": 2},
        {"sample_weights": "x"},
    ],
    ids=str,
)
def test_readers_give_the_local_batches(root: Path, readers: list[str], options: Any) -> None:
    remote = rf.Dataset("logs", where="id % 3 != 0", readers=readers)
    here = rf.Dataset(root / "logs", where="id % 3 != 0")
    assert rows_of(remote, **options) == rows_of(here, **options)


def test_integers_of_any_range_and_other_types_arrive_unchanged(tmp_path: Path, write) -> None:
    edges = [0, 255, 256, 65535, 65536, 2**32 - 1, 2**32, 2**63 - 1]
    columns = {f"up{edge}": [0, edge, edge // 2, 0] for edge in edges}
    columns |= {f"down{edge}": [-1, -1 - edge, None, -1] for edge in edges}
    columns |= {
        "far": [2**40 + 1, 2**40, 2**40 + 255, 2**40 + 7],
        "both": [-(2**63), 2**63 - 1, -1, 0],
        "none": pa.nulls(4, pa.int64()),
        "_packed": [b"a", None, b"", b"d"],
        "when": pa.array([1, 2, None, 4], pa.timestamp("ns", "UTC")),
        "pair": [{"a": 1, "b": [2]}, None, {"a": None, "b": []}, {"a": 4, "b": None}],
        "map": pa.array([[("k", 1)], [], None, [("j", None)]], pa.map_(pa.string(), pa.int64())),
        "kind": pa.array(["a", "b", None, "a"]).dictionary_encode(),
        "price": pa.array([1, 2, None, 4], pa.decimal128(9, 2)),
    }
    path = write(columns)
    with Server(tmp_path, port=0) as server:
        for names in (None, ["both"], ["when"]):
            remote = rf.Dataset(path.name, names, readers=[server.address])
            assert pa.table(remote) == pa.table(rf.Dataset(path, names))


@pytest.mark.parametrize("sent", [b"", b"\3" + bytes(15), b"\1\0" + bytes(9), b"\1\2" + bytes(14)])
def test_damaged_rows_from_a_reader_are_refused(readers: list[str], sent: bytes) -> None:
    ds = rf.Dataset("logs", ["id"], readers=readers)
    iterator = _engine.Loader(ds._handle, batch_size=2).iterate(
        _formats.builder(ds._handle, "arrow")
    )
    assert iterator.stretch(0)["packed"]
    rows = pa.record_batch({"_packed": [sent, b""]})
    with pytest.raises(rf.Error, match="damaged"):
        iterator.supply(0, rows.__arrow_c_array__()[1])


def test_work_is_spread_and_batches_are_writable(root: Path, readers: list[str]) -> None:
    before = [counts(address)["served"] for address in readers]
    loader = rf.Loader(rf.Dataset("logs", ["id", "x", "items"], readers=readers), 50, **ORDER)
    for batch in loader:
        batch["x"][:] = batch["items"].values[:] = 0
        assert batch["id"].flags.aligned
    served = [
        counts(address)["served"] - count for address, count in zip(readers, before, strict=True)
    ]
    assert min(served) >= 4
    assert loader.stats()["wait_seconds"] > 0


def test_a_mix_may_have_more_sources_than_the_reader_has_streams(root: Path) -> None:
    def mixed(folder: Path, **where: Any) -> list[Any]:
        days = {f"{k}": rf.Dataset(folder / f"logs/day={k}", **where) for k in range(3)}
        days["here"] = rf.Dataset(root / "logs/day=0")
        return rows_of(rf.Mix(days, rows=2000), 100, timeout=30, **ORDER)

    with Server(root, port=0, max_streams=1) as server:
        assert mixed(Path(), readers=[server.address]) == mixed(root)


def test_states_pass_between_local_and_remote(root: Path, readers: list[str]) -> None:
    datasets = rf.Dataset("logs", readers=readers), rf.Dataset(root / "logs")
    states = []
    for ds in datasets:
        loader = rf.Loader(ds, 64, **ORDER)
        for _ in zip(range(20), loader, strict=False):
            pass
        states.append(loader.state_dict())
    assert states[0] == states[1]
    rests = []
    for ds in datasets:
        loader = rf.Loader(ds, 48, rank=1, world_size=3, **ORDER)
        loader.load_state_dict(states[0])
        rests.append([batch["id"].tolist() for batch in loader])
    assert rests[0] == rests[1]


def test_every_dataset_method_works(
    root: Path, readers: list[str], monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("ROWFEED_READERS", ",".join(readers))
    tables = {
        "vectors": np.arange(ROWS * 64, dtype=np.float32).reshape(-1, 64),
        "tags": ["t1", "t3"],
    }
    columns = {"id": "id", "x": "x", "v": "lookup(id, vectors)", "t": "index_of(tag, tags)"}
    results: list[Any] = []
    for ds in (
        rf.Dataset("logs/day=[01]", columns, tables=tables, readers="env"),
        rf.Dataset(root / "logs/day=[01]", columns, tables=tables),
    ):
        narrow = ds.where("id >= 10").select(["id", "x"])
        fitted = rf.Preprocessor({"x": "standardize(x)"}).fit(narrow)
        scaled = pickle.loads(pickle.dumps(fitted.transform(narrow)))
        mix = rf.Mix({"a": narrow, "b": scaled}, weights={"a": 1, "b": 3})
        results.append(
            [
                len(scaled),
                pa.table(ds),
                pa.table(ds.where("id < 0")),
                ds.take([5, -1, 5], format="arrow"),
                ds.take([], format="arrow"),
                narrow.take(np.arange(40_000) % 97, format="arrow"),
                narrow[3],
                narrow.to_pandas().to_dict(),
                narrow.find("id", [12, 10]).tolist(),
                scaled.column("x").tolist(),
                rows_of(mix, **ORDER),
            ]
        )
    assert results[0] == results[1]
    assert rf.Dataset("logs", limit_files=1, readers="env").files == ["logs/day=0/0.parquet"]


def test_errors_about_data_are_the_local_ones(tmp_path: Path, write: Callable[..., Path]) -> None:
    path = write({"id": np.arange(50_000)}, write_page_checksum=True)
    data = bytearray(path.read_bytes())
    data[1000] ^= 1
    path.write_bytes(data)
    attempts: list[Callable[..., object]] = [
        lambda name, **where: rf.Dataset(name, ["idd"], **where),
        lambda name, **where: rf.Dataset(f"{name}x", **where),
        lambda name, **where: rf.Dataset(name, **where)[50_000],
        lambda name, **where: list(rf.Loader(rf.Dataset(name, **where), 10)),
    ]
    with Server(tmp_path, port=0) as server:
        for attempt in attempts:
            with pytest.raises(rf.Error) as here:
                attempt(path)
            with pytest.raises(type(here.value)) as remote:
                attempt(path.name, readers=[server.address])
            assert str(remote.value) == str(here.value).replace(f"{tmp_path}/", "")


def test_a_reader_sees_files_change(tmp_path: Path, write: Callable[..., Path]) -> None:
    write({"id": [1, 2]})
    with Server(tmp_path, port=0) as server:
        old = rf.Dataset(".", readers=[server.address])
        write({"id": [3, 4]}, "new")
        (tmp_path / "new").replace(tmp_path / "data.parquet")
        with pytest.raises(OSError, match="changed"):
            rows_of(old)
        assert rows_of(rf.Dataset(".", readers=[server.address])) == [{"id": [3, 4]}]


def moved(ds: rf.Dataset, server: Server) -> rf.Dataset:
    """`ds` as it would be if its reader had started again, knowing nothing."""
    ds = pickle.loads(pickle.dumps(ds))
    ds._remote._pool = pool.Pool(pool.parse_addresses(server.address))
    return ds


def test_a_new_reader_serves_the_files_that_were_opened(
    tmp_path: Path, write: Callable[..., Path]
) -> None:
    write({"id": [1, 2]}, "logs/day=1/a.parquet")
    with Server(tmp_path, port=0) as server:
        old = rf.Dataset("logs", readers=[server.address])
        write({"id": [0]}, "logs/day=0/a.parquet")
        assert len(old.where("id < 5")) == 2
    with Server(tmp_path, port=0) as server:
        assert rows_of(moved(old, server)) == [{"id": [1, 2], "day": [1, 1]}]
        assert len(rf.Dataset("logs", readers=[server.address])) == 3
    path = write({"id": [3, 4]}, "logs/day=1/a.parquet")
    with Server(tmp_path, port=0) as server:
        with pytest.raises(OSError, match="the files changed"):
            rows_of(moved(old, server))
        path.unlink()
        with pytest.raises(FileNotFoundError, match=r"day=1/a\.parquet: the file vanished"):
            rows_of(moved(old, server))


def test_readers_may_have_copies_of_the_files(root: Path, readers: list[str], tmp_path: Path):
    shutil.copytree(root / "logs", tmp_path / "logs", copy_function=shutil.copy)
    ds = rf.Dataset("logs", readers=readers)
    with Server(tmp_path, port=0) as server:
        assert rows_of(moved(ds, server), **ORDER) == rows_of(ds, **ORDER)


def test_the_root_may_be_a_url(root: Path) -> None:
    memory = fsspec.filesystem("memory")
    memory.put(str(root / "logs"), "/served/logs", recursive=True)
    with Server("memory://served", port=0) as server, flight.connect(server.address) as client:
        assert [info.descriptor.path for info in client.list_flights()] == [[b"logs"]]
        ds = rf.Dataset("logs", readers=[server.address])
        assert rows_of(ds, **ORDER) == rows_of(rf.Dataset(root / "logs"), **ORDER)
    memory.pipe_file(f"/served/{ds.files[0]}", memory.cat_file(f"/served/{ds.files[0]}"))
    with Server("memory://served", port=0) as server, pytest.raises(OSError, match="changed"):
        rows_of(moved(ds, server))


def test_the_root_may_be_a_file_url(write: Callable[..., Path]) -> None:
    folder = write({"id": [1, 2]}, "my logs/a.parquet").parent
    with Server(folder.as_uri(), port=0) as server:
        assert rows_of(rf.Dataset(".", readers=[server.address])) == [{"id": [1, 2]}]


# ---- Stock clients, and guards ----


def test_a_stock_client_lists_and_reads(root: Path, readers: list[str]) -> None:
    with flight.connect(readers[0]) as client:
        with pytest.warns(UserWarning, match='"(README|escape)" is left out'):
            infos = list(client.list_flights())
        assert [info.descriptor.path for info in infos] == [[b"logs"], [b"wide"]]
        assert infos[0].total_records == ROWS
        table = client.do_get(infos[0].endpoints[0].ticket).read_all()
        assert table == pa.table(rf.Dataset(root / "logs"))
        one_day = flight.FlightDescriptor.for_path("logs", "day=1")
        assert client.get_flight_info(one_day).total_records == ROWS // 3
        assert client.get_schema(one_day).schema.names == ["id", "x", "tag", "items"]


def test_a_folder_that_is_not_listed_is_reported(write: Callable[..., Path], tmp_path: Path):
    write({"id": [1]}, "good/0.parquet")
    write({"id": [1]}, "spoilt/0.parquet").with_name("1.parquet").touch()
    reason = r"spoilt/1\.parquet: the file is empty"
    with Server(tmp_path, port=0) as server, flight.connect(server.address) as client:
        with pytest.warns(UserWarning, match=f'"spoilt" is left out of list_flights: {reason}'):
            assert [info.descriptor.path for info in client.list_flights()] == [[b"good"]]
        with pytest.raises(flight.FlightServerError, match=reason):
            client.get_flight_info(flight.FlightDescriptor.for_path("spoilt"))


def test_nothing_outside_the_root_is_served(root: Path, readers: list[str]) -> None:
    private = root.parent / "private"
    paths = ["../private", str(private), f"file://{private}", "memory://served", "escape"]
    paths += ["escape/pay.parquet", "esc*/*", "**/pay.parquet", "logs,../private"]
    with flight.connect(readers[0]) as client:
        for path in paths:
            with pytest.raises(flight.FlightServerError, match="the root") as caught:
                client.do_get(ticket(paths=[path])).read_all()
            assert str(root) not in str(caught.value)
    with pytest.raises(PermissionError, match="outside the root"):
        rf.Dataset("../private", readers=readers)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (flight.Ticket(pickle.dumps(["logs"])), "JSON object"),
        (flight.Ticket(b"[" * 100_000), "JSON object"),
        (ticket(version=2, paths=["logs"]), "version 1, not 2"),
        (ticket(paths="logs"), "'paths'"),
        (ticket(paths=["logs"], index="written.idx"), "'index'"),
        (ticket(paths=["logs"], stretch={"start": -1}), "'stretch'"),
        (ticket(paths=["logs"], where="id >"), "id >"),
        (ticket(paths=["logs"], tables={"t": "00"}), "attachment"),
        (ticket(paths=["logs"], where=" " * protocol.TICKET_LIMIT), "the limit is"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_tickets_are_refused(readers: list[str], bad: flight.Ticket, message: str) -> None:
    with (
        flight.connect(readers[0]) as client,
        pytest.raises(flight.FlightServerError, match=message),
    ):
        client.do_get(bad).read_all()


def test_limits_on_windows_and_streams(root: Path) -> None:
    with Server(root, port=0, max_window="1MiB", max_streams=1) as server:
        logs = rf.Dataset("logs", readers=[server.address])
        assert rows_of(logs, **ORDER) == rows_of(rf.Dataset(root / "logs"), **ORDER)
        with pytest.raises(rf.Error, match="window"):
            rows_of(rf.Dataset("wide", readers=[server.address]), shuffle=True)


BULKY = {"id": "id", "bulk": f"stack({', '.join(['id'] * 32)})"}


def test_taken_rows_are_sent_within_the_limit_of_bytes(root: Path) -> None:
    rows = [i * 7919 % 1000 for i in range(20_000)]  # 5 MiB, from few rows.
    asked = {"paths": ["wide"], "columns": list(BULKY.items())}
    with Server(root, port=0, max_window="1MiB") as server, flight.connect(server.address) as stock:
        sizes = [chunk.data.nbytes for chunk in stock.do_get(ticket(**asked, rows=rows))]
        assert max(sizes) <= 1 << 20 < sum(sizes)
        ds = rf.Dataset("wide", BULKY, readers=[server.address])
        assert ds.take(rows)["bulk"][:, -1].tolist() == rows
        with pytest.raises(IndexError, match="400000"):
            ds.take([*rows, 400_000])
        with pytest.raises(rf.Error, match="max-window"):
            ds.select({"huge": "pad(bulk, 200000)"}).take([0])
        checked = ds.select({"square": "cast(id as int8)"})
        with pytest.raises(rf.Error, match="int8"):
            checked.take([999])


def test_an_idle_or_vanished_client_is_released(root: Path) -> None:
    endless = ticket(paths=["wide"], columns=list(BULKY.items()))
    with Server(root, port=0, max_streams=1) as server, flight.connect(server.address) as client:
        stream = client.do_get(endless)
        with pytest.raises(flight.FlightUnavailableError, match="limit of 1 streams"):
            client.do_get(endless).read_all()
        stream.cancel()
        wait_until(lambda: counts(server.address)["streams"] == 0)
    with Server(root, port=0, idle_seconds=0.2) as server:
        batches = iter(rf.Loader(rf.Dataset("wide", BULKY, readers=[server.address]), 1000))
        ids = [next(batches)["id"]]
        wait_until(lambda: counts(server.address)["streams"] == 0)
        ids += [batch["id"] for batch in batches]
        assert np.array_equal(np.concatenate(ids), np.arange(400_000))


def self_signed(folder: Path) -> dict[str, Any]:
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "reader")])
    day = datetime.timedelta(1)
    loopback = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    certificate = builder.add_extension(loopback, critical=False).sign(key, hashes.SHA256())
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    (folder / "cert").write_bytes(certificate.public_bytes(pem))
    (folder / "key").write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain))
    return {"tls_cert": folder / "cert", "tls_key": folder / "key"}


def test_only_loopback_is_open_without_a_token(root: Path) -> None:
    with mock.patch("rowfeed.flight.server._Service") as service:  # So nothing listens.
        for host in ("0.0.0.0", "::", "reader.invalid", ""):
            with pytest.raises(ValueError, match="--insecure"):
                Server(root, host=host)
        service.assert_not_called()
        for options in ({}, {"host": "::", "insecure": True}, {"host": "0.0.0.0", "token": "t"}):
            Server(root, **options).close()
    locations = [call.kwargs["location"] for call in service.call_args_list]
    assert locations == ["grpc://127.0.0.1:2222", "grpc://[::]:2222", "grpc://0.0.0.0:2222"]


@pytest.mark.filterwarnings("ignore:.*left out of list_flights")
def test_every_call_needs_the_token(root: Path) -> None:
    logs = flight.FlightDescriptor.for_path("logs")
    with Server(root, port=0, token="sesame") as server, flight.connect(server.address) as client:
        calls = [
            lambda options: list(client.list_flights(options=options)),
            lambda options: client.get_flight_info(logs, options),
            lambda options: client.get_schema(logs, options),
            lambda options: client.do_get(ticket(paths=["logs"]), options).read_all(),
            lambda options: list(client.do_action("ping", options)),
        ]
        for call in calls:
            with pytest.raises((flight.FlightError, OSError), match="token is absent") as caught:
                call(None)
            assert "Traceback" not in str(caught.value)
            assert call(flight.FlightCallOptions(headers=[(b"authorization", b"Bearer sesame")]))


def test_tokens_and_tls(root: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    (tmp_path / "token").write_text("sesame\n")
    with Server(root, port=0, token_file=tmp_path / "token", **self_signed(tmp_path)) as server:
        monkeypatch.setenv("ROWFEED_TLS_CA", str(tmp_path / "cert"))
        for address in (server.address, Address(server.address, "sesam")):
            with pytest.raises(PermissionError, match="refused the token"):
                rf.Dataset("logs", readers=[address])
        ds = rf.Dataset("logs", readers=[Address(server.address, "sesame")])
        assert pickle.loads(pickle.dumps(ds))[1]["id"] == 1
        monkeypatch.setenv("ROWFEED_TOKEN", "sesame")
        assert len(rf.Dataset("logs", readers=[server.address])) == ROWS


@pytest.mark.parametrize("bad", [[], ["http://host:1"], ["host:99999"], [5], 5, "env"], ids=str)
def test_bad_addresses_are_refused(bad: Any) -> None:
    with pytest.raises(ValueError, match="reader"):
        pool.parse_addresses(bad)


# ---- Readers that die ----


class Process:
    """`rowfeed serve`, on a port that stays its own across restarts."""

    def __init__(self, root: Path) -> None:
        # Bound but never listening: the reader may share the port, and no one else is given it.
        self.claim = socket.socket()
        self.claim.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.claim.bind(("127.0.0.1", 0))
        port = self.claim.getsockname()[1]
        self.address = f"grpc://127.0.0.1:{port}"
        self._command = [sys.executable, "-m", "rowfeed", "serve", str(root), "--port", str(port)]
        self.popen: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        self.popen = subprocess.Popen(self._command, stdout=subprocess.PIPE)
        assert self.popen.stdout
        with self.popen.stdout as output:
            assert self.address.encode() in output.readline()

    def send(self, number: int) -> None:
        if self.popen:
            self.popen.send_signal(number)
            if number == signal.SIGKILL:
                self.popen.wait()


@pytest.fixture
def processes(root: Path) -> Iterator[list[Process]]:
    both = [Process(root), Process(root)]
    yield both
    for process in both:
        process.send(signal.SIGKILL)
        process.claim.close()


def test_killed_stalled_and_restarted_readers_lose_no_row(
    root: Path, processes: list[Process], monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("ROWFEED_READER_STALL", "1")
    monkeypatch.setattr(transfer, "_HELD_BYTES", 1)
    first, second = processes
    late_start = threading.Timer(0.1, first.start)  # The trainer is there before any reader.
    late_start.start()
    options: dict[str, Any] = {**ORDER, "window": 50_000, "epochs": 2}
    remote = rf.Dataset("wide", BULKY, readers=[first.address, second.address])
    late_start.join()  # It has read the address, so the reader may be killed.
    events: dict[int, list[Callable[[], None]]] = {
        10: [second.start, lambda: first.send(signal.SIGKILL)],
        230: [lambda: second.send(signal.SIGKILL), first.start],
        300: [second.start],
        440: [lambda: first.send(signal.SIGSTOP)],
        600: [lambda: first.send(signal.SIGCONT), lambda: second.send(signal.SIGKILL)],
    }
    expected = rf.Loader(rf.Dataset(root / "wide", BULKY), 1000, **options)
    loader = rf.Loader(remote, 1000, timeout=60, **options)
    for step, (batch, local) in enumerate(zip(loader, expected, strict=True)):
        assert np.array_equal(batch["bulk"], local["bulk"])
        assert loader.state_dict() == expected.state_dict()
        for event in events.get(step, []):
            event()


def test_sigterm_ends_a_reader_and_the_error_names_each_address(
    processes: list[Process], monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("ROWFEED_READER_WAIT", "2")
    first, second = processes
    first.start()
    ds = rf.Dataset("wide", BULKY, readers=[first.address, second.address])
    batches = iter(rf.Loader(ds, 1000))
    next(batches)
    first.send(signal.SIGTERM)
    assert first.popen
    assert first.popen.wait(30) == 0
    with pytest.raises(TimeoutError, match=f"{first.address}.*{second.address}") as caught:
        list(batches)
    assert isinstance(caught.value, rf.Error)
    with pytest.raises(ConnectionError, match=first.address):
        list(rf.Loader(ds, 1000, transform=len))
    with pytest.raises(TimeoutError, match=f"timeout of 0.1 s. Waiting for .*{first.address}"):
        list(rf.Loader(ds, 1000, timeout=0.1))


def test_a_trainer_may_exit_in_mid_epoch(
    readers: list[str], run_python: Callable[..., Any]
) -> None:
    script = """
        import sys, rowfeed as rf
        ds = rf.Dataset("wide", readers=sys.argv[1:])
        batches = iter(rf.Loader(ds, 10, shuffle=True, window=1000, epochs=None))
        next(batches)
    """
    assert run_python(script, *readers).stderr == ""
    wait_until(lambda: sum(counts(address)["streams"] for address in readers) == 0)


def test_a_forked_child_is_told_to_be_spawned(readers: list[str], run_python) -> None:
    script = """
        import os, sys, rowfeed as rf
        ds = rf.Dataset("logs", readers=sys.argv[1:])
        if os.fork() == 0:
            try:
                ds[0]
            except rf.Error as error:
                print(error, flush=True)
            os._exit(0)
        os.wait()
        assert ds[1]["id"] == 1
    """
    assert 'multiprocessing_context="spawn"' in run_python(script, *readers).stdout
