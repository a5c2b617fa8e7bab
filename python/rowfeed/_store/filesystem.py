"""One fsspec file system, made to keep the engine's promises.

fsspec caches listings, lets `find` pass over a folder that it failed to list, and reads whatever
object has the name now. Here listings are fresh and whole, and a read proves its object's version.
"""

from __future__ import annotations

import contextlib
import errno
import posixpath
import threading
import uuid
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from typing import Any

import fsspec
from fsspec.implementations.arrow import ArrowFSWrapper
from fsspec.implementations.memory import MemoryFileSystem
from fsspec.spec import AbstractBufferedFile

from rowfeed._errors import Error, StorageError, from_status

Info = Mapping[str, Any]

MOST_REQUESTS = 128  # The engine's 64, and room for second sends and other loaders.
TIMEOUT_SECONDS = 60  # For clients that would wait for ever.

_VERSION_FIELDS = (  # The best first. Editing an object's metadata on GCS changes only its ETag.
    *("generation", "ETag", "etag", "blob_id", "sha"),
    *("mtime", "LastModified", "last_modified", "Last-Modified", "modificationTime", "modify"),
    *("modified", "updated", "created"),
)
# The first reads ahead, and the second cannot start at 0 and end early.
_READS_BY_OPENING = (fsspec.AbstractFileSystem.cat_file, ArrowFSWrapper.cat_file)
_LISTING_THREADS = 16


def _spell(value: object) -> str:
    return str(value.timestamp() if isinstance(value, datetime) else value).strip('"')


def version_of(info: Info) -> str:
    """The size, and the best field that tells a rewritten object, as "size field value"."""
    field = next((name for name in _VERSION_FIELDS if info.get(name)), None)
    return f"{info['size']} {field} {_spell(info[field])}" if field else f"{info['size']}  "


def changed() -> Error:
    message = (
        "the object changed: it was replaced after the dataset was opened. Open the dataset again,"
        " and leave its files alone while it is in use."
    )
    return from_status(StorageError.status, message, errno.ESTALE)


def check_version(info: Info, version: str) -> None:
    size, field, value = version.split(" ", 2)
    if str(info.get("size", size)) != size or (info.get(field) and _spell(info[field]) != value):
        raise changed()


def tag_of(version: str, field: str) -> str | None:
    """The value in a version, if it is of that field."""
    _, name, value = version.split(" ", 2)
    return value if name == field else None


def is_folder(info: Info) -> bool:
    return info.get("type") == "directory" or str(info["name"]).endswith("/")


class Upload:
    """A file that appears under its name when it is committed."""

    def __init__(self, fs: Any, path: str, is_object_store: bool) -> None:
        self._fs, self._path = fs, path
        self._hidden = None
        if is_object_store:
            self._file = fs.open(path, "wb", autocommit=False)
            return
        folder, name = posixpath.split(path)
        self._hidden = posixpath.join(folder, f".{name}.{uuid.uuid4().hex}.tmp")
        with contextlib.suppress(FileExistsError):
            fs.makedirs(folder, exist_ok=True)
        self._file = fs.open(self._hidden, "wb")

    def write(self, data: bytes) -> None:
        self._file.write(data)

    def commit(self) -> None:
        try:
            self._file.close()
            if self._hidden:
                self._fs.mv(self._hidden, self._path)
            else:
                self._file.commit()
        except Exception:
            with contextlib.suppress(Exception):
                self.discard()
            raise

    def discard(self) -> None:
        if self._hidden:
            self._file.close()
            self._fs.rm_file(self._hidden)
        else:
            self._file.closed = True  # Or collecting it would upload what it has buffered.
            self._file.discard()


class FileSystem:
    """Any fsspec file system. Paths are its own, without the protocol."""

    most_clients = MOST_REQUESTS

    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        self._url, self._options = url, options
        self._idle: list[Any] = []
        self._turns = threading.Semaphore(self.most_clients)

    def path_of(self, url: str) -> str:
        # A chain, as in "dir::s3://", takes its last store's paths.
        start = url.rfind("::", 0, url.index("://"))
        return str(fsspec.core.strip_protocol(url[start + 2 :] if start >= 0 else url))

    def children(self, path: str) -> list[Info]:
        """What is directly in a folder, or the file itself."""
        with self._client() as fs:
            fs.invalidate_cache(path)
            try:
                return list(fs.ls(path, detail=True))
            except (FileNotFoundError, NotADirectoryError):
                return []

    def files(self, path: str) -> list[Info]:
        """The file at `path`, or else every file below it."""
        if path.lower().endswith(".parquet") and "*" not in path:
            # One request, and no need for the right to list.
            with contextlib.suppress(FileNotFoundError):
                if not is_folder(info := self._describe(path)):
                    return [info]
        return self._find(path)

    def read(self, path: str, version: str, start: int, end: int, *, check: bool) -> bytes:
        """Bytes of that version. Without `check`, no further request is spent on proving it."""
        data = self._read_range(path, start, end)
        # Afterwards, since only then does an unchanged object vouch for the bytes.
        if check or len(data) != end - start:
            check_version(self._describe(path), version)
        return data

    def create(self, path: str) -> Upload:
        return Upload(self._connect(), path, is_object_store=False)

    def remove(self, path: str) -> None:
        with self._client() as fs:
            fs.rm_file(path)

    def _connect(self) -> Any:
        return connect(self._url, {**self._options, "skip_instance_cache": True})

    @contextlib.contextmanager
    def _client(self) -> Iterator[Any]:
        """An instance that no other thread uses, since fsspec's may be a single connection."""
        with self._turns:
            try:
                fs = self._idle.pop()
            except IndexError:
                fs = self._connect()
            try:
                yield fs
            except FileNotFoundError:
                self._idle.append(fs)
                raise
            except Exception:
                self._idle.clear()  # What broke this connection has likely broken the others.
                raise
            self._idle.append(fs)

    def _read_range(self, path: str, start: int, end: int) -> bytes:
        with self._client() as fs:
            if getattr(fs.cat_file, "__func__", None) not in _READS_BY_OPENING:
                return bytes(fs.cat_file(path, start=start, end=end))
            with fs.open(path, "rb") as file:
                if isinstance(file, AbstractBufferedFile):  # Its `read` would fetch megabytes more.
                    return bytes(file.cache.fetcher(start, end))
                file.seek(start)
                return bytes(file.read(end - start))

    def _find(self, path: str) -> list[Info]:
        """Walks a level at a time, where fsspec's `find` would take one folder after another."""
        files: list[Info] = []
        seen = {path.strip("/")}
        level = self.children(path)
        while level:
            files += [info for info in level if not is_folder(info)]
            folders = {info["name"].strip("/"): info["name"] for info in level if is_folder(info)}
            fresh = [name for key, name in folders.items() if key not in seen]
            seen.update(folders)
            with ThreadPoolExecutor(_LISTING_THREADS) as pool:
                level = [info for listing in pool.map(self.children, fresh) for info in listing]
        return files

    def _describe(self, path: str) -> Info:
        with self._client() as fs:
            fs.invalidate_cache(path)
            if isinstance(fs, MemoryFileSystem):  # Its `info` goes through every file.
                listing = fs.ls(path, detail=True)
                if len(listing) == 1 and listing[0]["name"] == path:
                    return dict(listing[0])
            return dict(fs.info(path))


class SharedFileSystem(FileSystem):
    """One of fsspec's asynchronous file systems, whose one instance serves every thread."""

    def __init__(self, url: str, options: Mapping[str, Any], **own: Any) -> None:
        super().__init__(url, options)
        self._fs = connect(url, {**options, **own})

    @contextlib.contextmanager
    def _client(self) -> Iterator[Any]:
        yield self._fs


class ObjectStore(SharedFileSystem):
    """A store that lists a whole tree page by page, and where an upload appears when it is whole.

    Each kind turns its package's retries off for the instance that reads, so that the engine's are
    the only ones, and has the read itself prove the version.
    """

    def create(self, path: str) -> Upload:
        # The engine cannot repeat a part of an upload, so this instance keeps its own retries.
        return Upload(connect(self._url, self._options), path, is_object_store=True)

    def _find(self, path: str) -> list[Info]:
        try:
            return list(self._fs.find(path, detail=True).values())
        except FileNotFoundError:
            return []


def connect(url: str, options: Mapping[str, Any]) -> Any:
    return fsspec.url_to_fs(url, **options)[0]


def configured(protocol: str, options: Mapping[str, Any], name: str) -> Any:
    """The option that fsspec would use, which may come from its configuration files."""
    return options.get(name, fsspec.config.conf.get(protocol, {}).get(name))
