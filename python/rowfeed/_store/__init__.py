"""fsspec behind the engine's rf_store callbacks. The engine merges ranges and tries again."""

from __future__ import annotations

import os
import re
import threading
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from rowfeed import _engine
from rowfeed._errors import StorageError, TransientError, require
from rowfeed._store.errors import explain, retry_after
from rowfeed._store.threads import Hedging, interruptibly

if TYPE_CHECKING:
    from rowfeed._store.filesystem import FileSystem, Info, Upload

T = TypeVar("T")
Listing = list[tuple[str, int, str]]  # URL, size (-1 for a folder), version

_STORE_URL = re.compile(r"(?:^|,) *(?!file://)[^/, ]+://", re.IGNORECASE)


def store_for(paths: Iterable[str], storage_options: Mapping[str, Any] | None) -> Store | None:
    """What serves the URLs among `paths`, if there are any."""
    return Store(storage_options) if any(_STORE_URL.search(path) for path in paths) else None


class Store:
    """Serves any URL that fsspec knows. Many threads use it at once, and so may a forked child."""

    def __init__(self, storage_options: Mapping[str, Any] | None = None) -> None:
        require("fsspec", "Reading or writing a URL", "s3")
        self._options = dict(storage_options or {})
        # By process too: a parent's connections and locks are useless in a child.
        self._filesystems: dict[tuple[int, str], FileSystem] = {}
        self._locks: dict[int, threading.Lock] = {}
        self._unread: set[str] = set()
        self._hedging = Hedging()
        self._has_answered = False

    def list(self, url: str) -> Listing:
        listing = self._call(url, lambda fs, path: _to_listing(url, path, fs.files(path)))
        files = [entry for entry in listing if entry[1] >= 0]
        self._unread.update(entry[0] for entry in files)
        return files

    def browse(self, url: str) -> Listing:
        listing = self._call(url, lambda fs, path: _to_listing(url, path, fs.children(path)))
        self._unread.update(entry[0] for entry in listing)
        return listing

    def read(self, url: str, version: str, offset: int, size: int) -> bytes:
        end = offset + size
        # A footer that is read straight after the listing needs no request to prove it: were it a
        # newer object's, the first read of a page would fail.
        check = not (url in self._unread and version.startswith(f"{end} "))
        self._unread.discard(url)
        data = self._call(
            url, lambda fs, path: fs.read(path, version, offset, end, check=check), reads=size
        )
        if len(data) != size:
            raise TransientError(f"the store sent {len(data)} bytes where {size} were asked for.")
        return data

    def create(self, url: str) -> tuple[str, Upload]:
        return url, self._call(url, lambda fs, path: fs.create(path))

    def append(self, upload: tuple[str, Upload], data: bytes) -> None:
        self._call(upload[0], lambda _fs, _path: upload[1].write(data))

    def finish(self, upload: tuple[str, Upload], keep: bool) -> None:
        self._call(
            upload[0], lambda _fs, _path: upload[1].commit() if keep else upload[1].discard()
        )

    def remove(self, url: str) -> None:
        self._call(url, lambda fs, path: fs.remove(path))

    def _call(self, url: str, action: Callable[[FileSystem, str], T], reads: int = 0) -> T:
        """`reads` is the size of a read, which alone may be sent twice."""

        def run() -> T:
            filesystem = self._filesystem(url)
            return action(filesystem, filesystem.path_of(url))

        try:
            result = self._hedging.run(run, reads) if reads else interruptibly(run)
            self._has_answered = True
            return result
        except Exception as failure:
            error = explain(failure, url, self._options, is_read=reads > 0)
            if (seconds := retry_after(failure)) is not None:
                _engine.retry_after(seconds)
                self._has_answered = True
            if isinstance(error, TransientError) and self._has_answered:
                error.retry_after = seconds or 0
        raise error  # Outside the handler, so that no unscrubbed exception is chained to it.

    def _filesystem(self, url: str) -> FileSystem:
        from rowfeed._store.kinds import open_filesystem

        protocol, _, rest = url.partition("://")
        key = (os.getpid(), f"{protocol}://{rest.partition('/')[0]}")
        with self._locks.setdefault(os.getpid(), threading.Lock()):
            if key not in self._filesystems:
                self._filesystems[key] = open_filesystem(url, self._options)
            return self._filesystems[key]


def _to_listing(url: str, path: str, infos: Iterable[Info]) -> Listing:
    """Spells each name as `url` is spelled, whatever the file system makes of hosts and slashes."""
    from rowfeed._store.filesystem import is_folder, version_of

    top = path.strip("/")
    folder = url if url.endswith("/") else f"{url}/"
    listing: Listing = []
    for info in infos:
        name = info["name"].strip("/")
        if name == top:
            spelled = url
        elif not top or name.startswith(f"{top}/"):
            spelled = folder + name[len(top) + bool(top) :]
        else:
            raise StorageError(f'the store listed "{name}", which is not in this folder.')
        if is_folder(info):
            listing.append((spelled, -1, ""))
        elif info.get("size") is None:
            raise StorageError("the store does not tell the size of this file.")
        else:
            listing.append((spelled, int(info["size"]), version_of(info)))
    return listing
