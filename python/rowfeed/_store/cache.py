"""A cache on disk in front of a store, for URLs such as "simplecache::s3://".

fsspec's own caches serve a file that is still being downloaded, and one whose object has since
been replaced. This one keeps blocks under their object's version. A block appears by a rename and
ends with its checksum, so threads, ranks and crashes need no locks.
"""

import contextlib
import hashlib
import os
import shutil
import tempfile
import uuid
import weakref
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rowfeed._errors import StorageError
from rowfeed._store.filesystem import FileSystem, Info, Upload, configured

CACHES = ("simplecache", "filecache", "blockcache", "cached")
_BLOCK_BYTES = 1 << 20
_FORMAT = "rowfeed-blocks-1"


class Cached(FileSystem):
    def __init__(self, url: str, options: Mapping[str, Any], store: FileSystem) -> None:
        super().__init__(url, options)
        name, _, rest = url.partition("::")
        protocol, _, rest = rest.partition("://")
        self._store, self._host = store, f"{protocol}://{rest.partition('/')[0].rpartition('@')[2]}"
        storage = configured(name, {**options.get(name, {}), **options}, "cache_storage")
        if storage in (None, "TMP"):
            storage = tempfile.mkdtemp()
            weakref.finalize(self, _remove_if_own, storage, os.getpid())
        folders = storage if isinstance(storage, list | tuple) else [storage]
        # As in fsspec, all are searched and the last is written.
        self._folders = [Path(folder).expanduser().absolute() / _FORMAT for folder in folders]

    def children(self, path: str) -> list[Info]:
        return self._store.children(path)

    def files(self, path: str) -> list[Info]:
        return self._store.files(path)

    def create(self, path: str) -> Upload:
        return self._store.create(path)

    def remove(self, path: str) -> None:
        self._store.remove(path)

    def read(self, path: str, version: str, start: int, end: int, *, check: bool) -> bytes:
        key = hashlib.sha256(repr((self._host, path, version)).encode()).hexdigest()
        first = start - start % _BLOCK_BYTES
        blocks = {at: self._load(f"{key}/{at}") for at in range(first, end, _BLOCK_BYTES)}
        if missing := [at for at, block in blocks.items() if not block]:
            stop = min(missing[-1] + _BLOCK_BYTES, int(version.partition(" ")[0]))
            data = memoryview(self._store.read(path, version, missing[0], stop, check=True))
            if len(data) != stop - missing[0]:
                raise EOFError(f"the store sent {len(data)} bytes of {stop - missing[0]}")
            for at in missing:
                blocks[at] = data[at - missing[0] :][:_BLOCK_BYTES]
                self._save(f"{key}/{at}", blocks[at])
        return b"".join(block[max(start - at, 0) : end - at] for at, block in blocks.items())

    def _load(self, name: str) -> memoryview:
        """Empty unless the block is there and whole."""
        for folder in self._folders:
            with contextlib.suppress(OSError):
                stored = memoryview((folder / name).read_bytes())
                if stored[-4:] == _checksum(stored[:-4]):
                    return stored[:-4]
        return memoryview(b"")

    def _save(self, name: str, block: memoryview) -> None:
        path = self._folders[-1] / name
        hidden = path.with_name(f".{uuid.uuid4().hex}")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with hidden.open("wb") as file:
                file.writelines((block, _checksum(block)))
            hidden.replace(path)
        except OSError as failure:
            with contextlib.suppress(OSError):
                hidden.unlink()
            raise StorageError(
                f"the cache cannot be written ({failure.strerror}). Choose another `cache_storage`."
            ) from None


def _checksum(block: memoryview) -> bytes:
    return zlib.crc32(block).to_bytes(4, "little")


def _remove_if_own(folder: str, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)
