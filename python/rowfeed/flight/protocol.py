"""What trainers and readers say to each other. It is all JSON and Arrow; none of it is code.

A ticket names a dataset by its recipe, and what is wanted of it. Parts that can be large (tables,
fitted preprocessors, the list of files) are attachments: the ticket has their SHA-256, and a reader
that lacks one asks for it.

Any Flight client may send a ticket, as JSON of at most 1 MiB, with its token in the header
`authorization: Bearer <token>`. `list_flights` gives each folder or file directly in the root that
opens as a dataset, and `get_flight_info` takes any path below the root. A ticket's main fields:

    version: 1.
    paths, where, limit_files, missing: As for `Dataset`.
    columns: Pairs of a name and an expression, or null for the column of that name.
    tables: From name to the SHA-256 of a one-column Arrow stream, of up to 512 MiB, that was sent
        with the action `attach`.
    steps: Up to 64 further {columns, where, tables} or {preprocessor}, which is an attachment.
    stretch: A run of one epoch's order: the fields of `rf_stretch` in the C header.
    rows: Up to 32,768 row numbers. With neither this nor `stretch`, every row is sent, in order.
    files: An attachment: the list of files from the action `open`. Other files are left out.
    digest: From the action `open`. The reader refuses the ticket if its files now differ.
"""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import flight

from rowfeed._errors import Error, InvalidError, UnsupportedError, from_status

VERSION = 1
TICKET_LIMIT = 1 << 20
ATTACHMENT_LIMIT = 1 << 29
TAKE_LIMIT = 1 << 15  # Rows in one ticket.
STEP_LIMIT = 64

Ticket = dict[str, Any]
_Check = Callable[[Any], bool]


class BusyError(Exception):
    """The reader is well, but is not serving this stream now. Ask again, here or elsewhere."""


class AttachmentError(Exception):
    """The reader lacks an attachment. Send them, and ask again."""


# ---- Tickets ----


def _is_text(value: Any) -> bool:
    return isinstance(value, str) and "\0" not in value


def _integer(least: int, bound: int = 1 << 63) -> _Check:
    return lambda value: type(value) is int and least <= value < bound


def _optional(check: _Check) -> _Check:
    return lambda value: value is None or check(value)


def _list_of(check: _Check, most: int = TICKET_LIMIT) -> _Check:
    return lambda value: isinstance(value, list) and len(value) <= most and all(map(check, value))


def _record(fields: Mapping[str, _Check]) -> _Check:
    return lambda value: (
        isinstance(value, dict)
        and value.keys() <= fields.keys()
        and all(check(value.get(name)) for name, check in fields.items())
    )


def _is_output(value: Any) -> bool:
    return _list_of(_optional(_is_text))(value) and len(value) == 2 and value[0] is not None


def _is_tables(value: Any) -> bool:
    return isinstance(value, dict) and all(map(_is_text, [*value, *value.values()]))


_QUERY = {
    "columns": _optional(_list_of(_is_output)),
    "where": _optional(_is_text),
    "tables": _optional(_is_tables),
}
_STRETCH = {
    "shuffle": _integer(0, 3),
    "seed": _integer(0, 1 << 64),
    "weights_column": _optional(_is_text),
    "draw_seed": _optional(_integer(0, 1 << 64)),
    **dict.fromkeys(("packed", "aligned"), _optional(lambda value: isinstance(value, bool))),
    **dict.fromkeys(("shard", "shards"), _optional(_integer(0, 1 << 31))),
    **dict.fromkeys(("window_rows", "spread", "epoch", "start", "stop"), _integer(0)),
    **dict.fromkeys(("first_rows", "batch_rows"), _integer(0)),
}


def _is_fraction(value: Any) -> bool:
    return type(value) in (int, float) and 0 <= value <= 1


_SUBSET = {"by": _optional(_is_text), "seed": _integer(0, 1 << 64)}
_STEPS = (
    _QUERY,
    {"preprocessor": _is_text},
    {"split": _record({**_SUBSET, "fractions": _list_of(_is_fraction), "part": _integer(0)})},
    {"partition": _record({"key": _is_text, "text": _optional(_is_text)})},
    {"sample": _record({**_SUBSET, "fraction": _is_fraction})},
)


def _is_step(value: Any) -> bool:
    return any(_record(fields)(value) for fields in _STEPS)


RECIPE_FIELDS = {
    "paths": _list_of(_is_text),
    **_QUERY,
    "limit_files": _optional(_integer(0)),
    "missing": lambda value: value in (None, "error", "null"),
    **dict.fromkeys(("as_of", "split", "root"), _optional(_is_text)),
    "schema_id": _optional(_integer(0)),
    "prune": _optional(lambda value: isinstance(value, bool)),
    "schema": _optional(_is_text),  # An attachment: an empty struct array.
    "steps": _optional(_list_of(_is_step, STEP_LIMIT)),
}
_FIELDS = {
    **RECIPE_FIELDS,
    "files": _optional(_is_text),  # An attachment: the files that the trainer's dataset has.
    # The table's version and schema that the trainer's dataset has.
    "table": _optional(
        _record({"version": _integer(-(1 << 63)), "schema_id": _optional(_integer(0))})
    ),
    "partitions": _optional(_record({"key": _is_text})),
    "digest": _optional(_is_text),  # Of the outline that the trainer has.
    "stretch": _optional(_record(_STRETCH)),
    "rows": _optional(_list_of(_integer(-(1 << 63)), TAKE_LIMIT)),
    "locate": _optional(_list_of(_integer(-(1 << 63)), TAKE_LIMIT)),
    "fit": _optional(_record(_QUERY)),
    "find": _optional(_record({"column": _is_text, "values": _is_text})),
}


def _check_size(size: int) -> None:
    if size > TICKET_LIMIT:
        raise UnsupportedError(
            f"The ticket has {size} bytes, and the limit is {TICKET_LIMIT}. Name a folder or a glob"
            " instead of its files, and move long lists of values to `tables`."
        )


def encode(ticket: Mapping[str, Any]) -> bytes:
    text = json.dumps({"version": VERSION, **ticket}, separators=(",", ":")).encode()
    _check_size(len(text))
    return text


def _parse(data: bytes) -> Any:
    try:
        return json.loads(data)
    except (ValueError, RecursionError):
        return None


def decode(data: bytes) -> Ticket:
    """A ticket whose every field has the right shape."""
    _check_size(len(data))
    ticket = _parse(data)
    if not isinstance(ticket, dict):
        raise InvalidError('A ticket is a JSON object, such as {"version": 1, "paths": ["logs"]}.')
    version = ticket.pop("version", None)
    if type(version) is not int or version != VERSION:
        raise UnsupportedError(
            f"This reader takes tickets of version {VERSION}, not {version!r:.20}."
            " Install the same rowfeed on trainers and readers."
        )
    for name in [*ticket, *_FIELDS]:
        if name not in _FIELDS or not _FIELDS[name](ticket.get(name)):
            raise InvalidError(f"The ticket's field {name!r:.40} is unknown, absent or malformed.")
    return ticket


# ---- Attachments ----


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def pack_array(array: pa.Array) -> bytes:
    batch = pa.record_batch([array], ["values"])
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return bytes(sink.getvalue())


def unpack_array(data: bytes) -> pa.Array:
    try:
        array = pa.ipc.open_stream(data).read_next_batch().column(0)
        array.validate(full=True)  # The engine trusts the offsets of Arrow data.
    except (pa.ArrowException, OSError, StopIteration, IndexError) as failure:
        raise InvalidError(f"An attachment is not an Arrow array: {failure}") from None
    return array


def pack_files(paths: list[str]) -> bytes:
    return json.dumps(paths).encode()


def unpack_files(data: bytes) -> list[str]:
    paths = _parse(data)
    if not (paths and _list_of(_is_text, len(data))(paths)):
        raise InvalidError("The attachment that `files` names is not a JSON list of paths.")
    return list(paths)


# ---- Errors ----


def to_wire(failure: Exception) -> flight.FlightError:
    """Stock clients see the message. Ours also get the kind of error."""
    message = str(failure).encode(errors="backslashreplace")[:2000].decode(errors="ignore")
    if isinstance(failure, BusyError):
        return flight.FlightUnavailableError(message, b"busy")
    if isinstance(failure, AttachmentError):
        return flight.FlightServerError(message, b"attach")
    if not isinstance(failure, Error):
        message = f"The reader failed: {type(failure).__name__}: {message}"
    status = failure.status if isinstance(failure, Error) else Error.status
    return flight.FlightServerError(message, f"{status} {message}".encode())


def from_wire(failure: Exception) -> Exception:
    """What a reader meant by `failure`, or `failure` itself if it comes from the connection."""
    extra = bytes(getattr(failure, "extra_info", None) or b"").decode(errors="replace")
    if extra == "busy":
        return BusyError(describe(failure))
    if extra == "attach":
        return AttachmentError(describe(failure))
    return from_status_text(extra) or failure


def from_status_text(text: str) -> Error | None:
    """The error that "<rf_status> <message>" spells."""
    status, _, message = text.partition(" ")
    return from_status(int(status), message) if status.isdecimal() and message else None


def describe(failure: BaseException) -> str:
    """A failure's first sentences, without gRPC's trace."""
    text = str(failure).rpartition("with message: ")[2]
    for noise in (". gRPC client debug", ". Client context", ". Detail: ", "\n"):
        text = text.partition(noise)[0]
    text = text.rpartition("last error: ")[2].rpartition("remote host: ")[2]
    return text.rstrip(". ")[:300] or type(failure).__name__


# ---- Settings that both ends share ----


def read_file(path: str | os.PathLike[str], what: str) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as failure:
        raise InvalidError(f"{path}: cannot read {what}: {failure.strerror}.") from None


def find_token(token_file: str | os.PathLike[str] | None = None) -> str | None:
    """From the file given, or ROWFEED_TOKEN, or the file that ROWFEED_TOKEN_FILE names."""
    if token_file is None and os.environ.get("ROWFEED_TOKEN"):
        token = os.environ["ROWFEED_TOKEN"].strip()
    elif path := token_file or os.environ.get("ROWFEED_TOKEN_FILE"):
        token = read_file(path, "the token").decode(errors="replace").strip()
    else:
        return None
    if not (token and token.isascii() and token.isprintable()):
        raise InvalidError("The readers' token must be one line of ASCII, and not empty.")
    return token


# ---- Rows ----


def batch_importer(schema: pa.Schema) -> Callable[..., pa.RecordBatch]:
    """For `_engine.Builder`: makes a record batch of the engine's array capsule."""
    return lambda array, *_members: pa.RecordBatch._import_from_c_capsule(
        schema.__arrow_c_schema__(), array
    )
