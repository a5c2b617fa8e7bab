"""A reader: a Flight server that decodes, filters, shuffles and preprocesses what tickets name.

It keeps no position, so any reader can continue any other's stream.
"""

from __future__ import annotations

import contextlib
import hmac
import ipaddress
import json
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa
from pyarrow import flight

from rowfeed import _engine
from rowfeed._convert import to_array
from rowfeed._errors import InvalidError, StorageError, UnsupportedError
from rowfeed._options import byte_size, integer, to_path
from rowfeed.flight import protocol
from rowfeed.flight.catalog import Catalog, Opened
from rowfeed.flight.protocol import Ticket
from rowfeed.flight.streams import Streams

_Path = str | os.PathLike[str]

_ACTIONS = {
    "ping": "JSON: the streams that are open, and those served so far.",
    "attach": "Keeps the body, for tickets that name its SHA-256.",
    "open": "For a ticket: the dataset's digest and files as JSON, its schema, and its outline.",
    "fit": "For a ticket with `fit`: the fitted preprocessor's JSON.",
    "find": "For a ticket with `find`: each value's row, as int64.",
    "partitions": "For a ticket with `partitions`: the key's type and values, as JSON.",
    "locate": "For a ticket with `locate`: each row's file and its row there, as int64.",
}
_SCANNING_ACTIONS = 8  # At once; others wait.
_GRACE_SECONDS = 3.0
_TAKEN_BYTES = 64 << 20  # In one batch of a ticket's `rows`.


class _TokenCheck(flight.ServerMiddlewareFactory):  # type: ignore[misc]
    def __init__(self, token: str) -> None:
        super().__init__()
        self._expected = f"Bearer {token}".encode()

    def start_call(self, info: object, headers: Mapping[str, list[str]]) -> None:
        offered = "".join(headers.get("authorization", [])[:1]).encode(errors="replace")
        if not hmac.compare_digest(offered, self._expected):
            raise flight.FlightUnauthenticatedError("The bearer token is absent or wrong.")


@contextlib.contextmanager
def _reporting() -> Iterator[None]:
    """Sends failures as messages. pyarrow would send a traceback, with this machine's paths."""
    try:
        yield
    except Exception as failure:
        raise protocol.to_wire(failure) from None


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _certificates(cert: _Path | None, key: _Path | None) -> list[tuple[bytes, bytes]]:
    if cert is None and key is None:
        return []
    if cert is None or key is None:
        raise InvalidError("TLS needs both a certificate (--tls-cert) and its key (--tls-key).")
    return [(protocol.read_file(cert, "the certificate"), protocol.read_file(key, "the key"))]


class _Service(flight.FlightServerBase):  # type: ignore[misc]
    """Flight's calls, each on a thread of gRPC's."""

    def __init__(self, catalog: Catalog, streams: Streams, byte_limit: int, **options: Any) -> None:
        self._catalog, self._streams, self._byte_limit = catalog, streams, byte_limit
        self._scanning = threading.Semaphore(_SCANNING_ACTIONS)
        super().__init__(**options)  # Calls arrive from here on.

    def list_flights(self, context: object, criteria: bytes) -> Iterator[flight.FlightInfo]:
        with _reporting():
            for name, schema, rows in self._catalog.datasets():
                descriptor = flight.FlightDescriptor.for_path(os.fsencode(name))
                endpoint = flight.FlightEndpoint(protocol.encode({"paths": [name]}), [])
                yield flight.FlightInfo(schema, descriptor, [endpoint], rows, -1)

    def get_flight_info(self, context: object, descriptor: Any) -> flight.FlightInfo:
        with _reporting():
            ticket = descriptor.command
            if descriptor.descriptor_type == flight.DescriptorType.PATH:
                ticket = protocol.encode(
                    {"paths": [os.fsdecode(b"/".join(descriptor.path)) or "."]}
                )
            opened = self._catalog.open(protocol.decode(ticket))
            endpoint = flight.FlightEndpoint(ticket, [])
            return flight.FlightInfo(
                opened.schema, descriptor, [endpoint], opened.handle.rows(), -1
            )

    def get_schema(self, context: object, descriptor: Any) -> flight.SchemaResult:
        return flight.SchemaResult(self.get_flight_info(context, descriptor).schema)

    def do_get(self, context: object, ticket: flight.Ticket) -> flight.GeneratorStream:
        with _reporting():
            request = protocol.decode(ticket.ticket)
            stream = self._streams.admit()
            return flight.GeneratorStream(stream.start(lambda: self._rows(request)), stream)

    def list_actions(self, context: object) -> list[tuple[str, str]]:
        return list(_ACTIONS.items())

    def do_action(self, context: object, action: flight.Action) -> list[bytes]:
        with _reporting():
            if action.type not in _ACTIONS:
                raise InvalidError(f"The actions are {', '.join(_ACTIONS)}.")
            if action.type == "ping":
                counts = {"streams": len(self._streams), "served": self._streams.served}
                return [json.dumps(counts).encode()]
            if action.type == "attach":
                self._catalog.attach(action.body.to_pybytes())
                return []
            ticket = protocol.decode(action.body.to_pybytes())
            if action.type != "open" and not ticket.get(action.type):
                raise InvalidError(f'The ticket lacks the field "{action.type}".')
            opened = self._catalog.open(ticket)
            if action.type == "open":
                facts = {"digest": opened.digest, "files": opened.handle.files()}
                summary = json.dumps({**facts, "table": opened.table})
                return [summary.encode(), opened.schema.serialize().to_pybytes(), opened.outline]
            with self._scanning:
                return [self._scan(action.type, opened.handle, ticket)]

    def _scan(self, action: str, handle: _engine.Dataset, ticket: Ticket) -> bytes:
        catalog = self._catalog
        if action == "fit":
            return handle.fit(catalog.query(ticket["fit"]), threads=catalog.threads).encode()
        if action == "partitions":
            return handle.partitions(ticket["partitions"]["key"]).encode()
        if action == "locate":
            return handle.locate(np.array(ticket["locate"], np.int64))
        values = protocol.unpack_array(catalog.attachment(ticket["find"]["values"]))
        array = to_array(values, "values")
        return bytes(handle.find(ticket["find"]["column"], array, threads=catalog.threads))

    def _rows(self, ticket: Ticket) -> pa.RecordBatchReader:
        opened, threads = self._catalog.open(ticket), self._catalog.threads
        handle = opened.handle
        if (row_bytes := handle.row_bytes()) > self._byte_limit:
            raise UnsupportedError(
                f"A row of about {row_bytes} bytes is past the reader's limit of"
                f" {self._byte_limit} bytes. Raise its --max-window."
            )
        if ticket.get("rows") is not None:
            step = max(min(self._byte_limit, _TAKEN_BYTES) // row_bytes, 1)
            batches = self._take(opened, np.array(ticket["rows"], np.int64), step)
            return pa.RecordBatchReader.from_batches(opened.schema, batches)
        if ticket.get("stretch") is None:
            capsule = handle.stream(threads)
        else:
            stretch: Ticket = {"weights_column": None}
            stretch |= {name: v for name, v in ticket["stretch"].items() if v is not None}
            capsule = handle.stretch(**stretch, byte_limit=self._byte_limit, threads=threads)
        return pa.RecordBatchReader._import_from_c_capsule(capsule)

    def _take(
        self, opened: Opened, rows: npt.NDArray[np.int64], step: int
    ) -> Iterator[pa.RecordBatch]:
        """Each batch of `step` rows is made when the client has room for it."""
        handle, threads = opened.handle, self._catalog.threads
        builder = _engine.Builder(handle, from_arrow=protocol.batch_importer(opened.schema))
        for start in range(0, max(len(rows), 1), step):
            yield handle.take(rows[start : start + step], builder, threads=threads)


class Server:
    """A reader of the data under `root`, listening from now until `close`.

    Args:
        root: A folder or a URL. Nothing outside it is served.
        host: An address other than loopback needs a token, or `insecure`.
        port: 0 picks a free one; see `address`.
        token: Default: from `token_file`, ROWFEED_TOKEN or ROWFEED_TOKEN_FILE.
        tls_cert: With `tls_key`, PEM files that turn TLS on.
        max_streams: Streams that may be open at once. Each holds a window.
        max_window: The most decoded data that a stream may ask to have mixed.
        idle_seconds: How long a stream may go unread before its memory is released.
        threads: For each stream. Default: the cores this process may use.
    """

    def __init__(
        self,
        root: _Path,
        *,
        host: str = "127.0.0.1",
        port: int = 2222,
        token: str | None = None,
        token_file: _Path | None = None,
        insecure: bool = False,
        tls_cert: _Path | None = None,
        tls_key: _Path | None = None,
        max_streams: int = 64,
        max_window: str = "4GiB",
        idle_seconds: float = 60,
        threads: int | None = None,
        storage_options: Mapping[str, Any] | None = None,
    ) -> None:
        host = host.strip("[]")
        token = token or protocol.find_token(token_file)
        if not (token or insecure or _is_loopback(host)):
            raise InvalidError(
                f"Listening on {host} would let anyone who can reach it read the data. Set a token"
                " in ROWFEED_TOKEN or with --token-file, or pass --insecure."
            )
        integer("port", port, 0, 65535)
        if not idle_seconds > 0:
            raise InvalidError(f"idle_seconds must be above 0, not {idle_seconds}.")
        certificates = _certificates(tls_cert, tls_key)
        origin = f"grpc{'+tls' if certificates else ''}://{f'[{host}]' if ':' in host else host}"
        root = to_path("root", root)
        catalog = Catalog(root, integer("threads", threads or 0, 0), storage_options)
        self._streams = Streams(integer("max_streams", max_streams, 1), idle_seconds)
        try:
            self._service = _Service(
                catalog,
                self._streams,
                byte_size("max_window", max_window),
                location=f"{origin}:{port}",
                tls_certificates=certificates,
                middleware={"token": _TokenCheck(token)} if token else {},
            )
        except (pa.ArrowException, OSError):
            hint = " Check also that the certificate fits its key." if certificates else ""
            raise StorageError(
                f"Cannot listen on {host} port {port}. The port may be in use, or the address"
                f" may not be this machine's.{hint}"
            ) from None
        self.address = f"{origin}:{self._service.port}"
        threading.Thread(target=self._streams.watch, name="rowfeed-reader", daemon=True).start()

    def close(self) -> bool:
        """Stops listening and ends the streams, which trainers continue elsewhere.

        Returns False if calls remain after a few seconds: gRPC cannot end a write to a client that
        does not read.
        """
        self._streams.close()
        shutdown = threading.Thread(target=self._service.shutdown, daemon=True)
        shutdown.start()
        deadline = time.monotonic() + _GRACE_SECONDS
        while shutdown.is_alive() and time.monotonic() < deadline:
            self._streams.release_idle(0)
            shutdown.join(0.01)
        return not shutdown.is_alive()

    def __enter__(self) -> Server:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def serve(
    root: _Path, *, on_listening: Callable[[str], object] | None = None, **options: Any
) -> None:
    """Runs a `Server` as this process's whole job, on its main thread, until SIGTERM or Ctrl-C."""
    stops: list[int] = []
    previous = {
        number: signal.signal(number, lambda received, _: stops.append(received))
        for number in (signal.SIGTERM, signal.SIGINT)
    }
    try:
        server = Server(root, **options)
        try:
            if on_listening:
                on_listening(server.address)
            while not stops:  # Any of gRPC's threads may get the signal, so it may not wake this.
                time.sleep(0.1)
        finally:
            is_closed = server.close()
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
    if not is_closed:  # The interpreter's own exit would wait for the calls that remain.
        sys.stdout.flush()
        os._exit(0)
