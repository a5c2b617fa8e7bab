"""SFTP, over a few connections that fsspec opens."""

import weakref
from collections.abc import Mapping
from typing import Any

from rowfeed._store.filesystem import TIMEOUT_SECONDS, FileSystem, Info, is_folder


class SFTP(FileSystem):
    most_clients = 8  # OpenSSH drops logins when ten are under way.

    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        super().__init__(url, {"timeout": TIMEOUT_SECONDS, **options})

    def children(self, path: str) -> list[Info]:
        try:
            if not is_folder(info := self._describe(path)):
                return [info]
        except FileNotFoundError:
            return []
        listing = super().children(path)
        return [self._describe(it["name"]) if it["type"] == "link" else it for it in listing]

    def _connect(self) -> Any:
        fs = super()._connect()
        fs.ftp.get_channel().settimeout(self._options["timeout"])
        weakref.finalize(fs, fs.client.close).atexit = False  # Its thread would keep it open.
        return fs

    def _read_range(self, path: str, start: int, end: int) -> bytes:
        with self._client() as fs, fs.open(path, "rb") as file:
            # `read` would wait for each 32 KiB in turn.
            return b"".join(file.readv([(start, end - start)]))
