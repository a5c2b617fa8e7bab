"""Delta Lake and Iceberg tables. Their own libraries read the logs, and give the engine a manifest.

Both libraries reach files only through `folder.Folder`, so a table is read with rowfeed's own
storage options, is found after a move, and cannot lead out of a reader's root.
"""

from __future__ import annotations

import datetime
import importlib
import importlib.util
import operator
from collections.abc import Mapping
from typing import Any

from rowfeed._errors import Error, InvalidError, InvalidTypeError, UnsupportedError, require
from rowfeed._tables.folder import Folder
from rowfeed._tables.manifest import Request, Table, Version

_LIBRARIES = {"delta": "deltalake", "iceberg": "pyiceberg"}
TITLES = {"delta": "Delta Lake", "iceberg": "Iceberg"}
# What the two libraries call the options of s3fs.
_S3_OPTIONS = {
    "key": ("aws_access_key_id", "access_key_id", "s3.access-key-id"),
    "secret": ("aws_secret_access_key", "secret_access_key", "s3.secret-access-key"),
    "token": ("aws_session_token", "session_token", "s3.session-token"),
    "endpoint_url": ("aws_endpoint_url", "aws_endpoint", "endpoint_url", "endpoint", "s3.endpoint"),
    "region_name": ("aws_region", "region", "s3.region"),
}


def to_version(version: Any) -> Version | None:
    """A number, an instant (UTC unless it says otherwise), or an Iceberg tag or branch."""
    if hasattr(version, "astype") and version.dtype.kind == "M":
        version = version.astype("M8[us]").item()
    if isinstance(version, str):
        if version.removeprefix("-").isdecimal():
            return int(version)
        try:
            version = datetime.datetime.fromisoformat(version)
        except ValueError:
            return str(version)
    if isinstance(version, datetime.datetime):
        return version if version.tzinfo else version.replace(tzinfo=datetime.UTC)
    if isinstance(version, datetime.date):
        return datetime.datetime.combine(version, datetime.time(), datetime.UTC)
    if version is None:
        return None
    if isinstance(version, bool) or not hasattr(version, "__index__"):
        raise InvalidTypeError(f"version must be an integer or a time, not {version!r:.200}.")
    return operator.index(version)


def describe_object(table: Any) -> tuple[str, int | None, dict[str, Any] | None] | None:
    """For a library's table: its path, the version that it is at, and its storage options."""
    libraries = {kind.__module__.partition(".")[0] for kind in type(table).__mro__}
    if "deltalake" in libraries and hasattr(table, "table_uri"):
        path, version, options = table.table_uri, table.version(), table._storage_options
    elif "pyiceberg" in libraries and hasattr(table, "metadata_location"):
        path, version, options = table.metadata_location, None, table.io.properties
    else:
        return None
    return path, version, _for_s3fs(options or {}) if path.startswith(("s3:", "s3a:")) else None


def _for_s3fs(options: Mapping[str, Any]) -> dict[str, Any]:
    given = {name.lower(): value for name, value in options.items()}
    found = {
        own: given[name] for own, names in _S3_OPTIONS.items() for name in names if name in given
    }
    region = found.pop("region_name", None)
    return found | ({"client_kwargs": {"region_name": region}} if region else {})


def plan(folder: Folder | None, request: Request) -> Table | None:
    """The table at `folder`, or None if its files are to be read as plain ones."""
    kind = folder and folder.table_kind()
    if not (folder and kind):
        if request.version is not None:
            raise InvalidError(
                "version is for a Delta Lake or Iceberg table, whose folder must be the only path."
            )
        return None
    must_plan = request.version is not None or folder.names_metadata()
    if not (must_plan or importlib.util.find_spec(_LIBRARIES[kind])):
        return None  # The engine warns.
    for package in (_LIBRARIES[kind], "pyarrow"):
        require(package, f"Reading a table of {TITLES[kind]}", kind)
    try:
        table: Table = importlib.import_module(f"{__name__}.{kind}").plan(folder, request)
    except (Error, MemoryError):
        raise
    except Exception as failure:
        reason = folder.scrub(str(failure).strip().partition("\n")[0][:500]).rstrip(".")
        raise UnsupportedError(
            f"{folder.shown}: {_LIBRARIES[kind]} cannot read this {TITLES[kind]} table: {reason}. "
            "Repair the table, or upgrade that package."
        ) from None
    return table
