"""FTP, over a few connections that fsspec opens.

Lists and reads go to ftplib, since fsspec takes a folder that it failed to list for an empty one,
and lists a whole folder to describe one file.
"""

import contextlib
import ftplib
import posixpath
from collections.abc import Iterator
from typing import Any

from rowfeed._store.filesystem import FileSystem, Info, changed, is_folder, tag_of

_UNKNOWN_COMMAND, _UNAVAILABLE = ("500", "502"), ("501", "550")
_TIME_DIGITS = 14  # Whole seconds; some replies add a fraction.


class FTP(FileSystem):
    most_clients = 4  # Servers allow each address few.

    def children(self, path: str) -> list[Info]:
        try:
            with self._client() as fs:
                return _list(fs, path)
        except _UnavailableError:
            # That reply means "missing", "not a folder" or "forbidden". The parent tells which.
            found = self._in_parent(path)
            if found and is_folder(found[0]):
                raise
            return found

    def read(self, path: str, version: str, start: int, end: int, *, check: bool) -> bytes:
        try:
            with self._client() as fs:
                data = _retrieve(fs.ftp, path, start, end)
                if str(fs.ftp.size(path)) != version.partition(" ")[0]:
                    raise changed()
                time = (tag_of(version, "modify") or "")[:_TIME_DIGITS]
                if time.isdecimal() and not fs.ftp.voidcmd(f"MDTM {path}")[4:].startswith(time):
                    raise changed()
                return data
        except PermissionError:
            if not (found := self._in_parent(path)):
                raise FileNotFoundError(path) from None
            if found[0]["size"] < end:
                raise changed() from None
            raise

    def _describe(self, path: str) -> Info:
        if found := self._in_parent(path):
            return found[0]
        raise FileNotFoundError(path)

    def _in_parent(self, path: str) -> list[Info]:
        if path == "/":
            return [{"name": path, "type": "directory"}]
        return [info for info in self.children(posixpath.dirname(path)) if info["name"] == path]

    @contextlib.contextmanager
    def _client(self) -> Iterator[Any]:
        try:
            with super()._client() as fs:
                yield fs
        except ftplib.error_perm as failure:
            kind = _UnavailableError if str(failure).startswith(_UNAVAILABLE) else PermissionError
            raise kind(str(failure)) from None


class _UnavailableError(PermissionError):
    """The server refused one path."""


def _list(fs: Any, folder: str) -> list[Info]:
    try:
        entries = list(fs.ftp.mlsd(folder))
    except ftplib.error_perm as failure:
        if not str(failure).startswith(_UNKNOWN_COMMAND):
            raise
        fs.ftp.cwd(folder)  # Fails where `ls` would not.
        fs.invalidate_cache()
        return list(fs.ls(folder, detail=True))
    return [
        {
            "name": posixpath.join(folder, name),
            "type": "directory" if facts.get("type") == "dir" else "file",
            "size": int(facts.get("size", 0)),
            "modify": facts.get("modify"),
        }
        for name, facts in entries
        if name not in (".", "..") and facts.get("type") not in ("cdir", "pdir")
    ]


def _retrieve(ftp: ftplib.FTP, path: str, start: int, end: int) -> bytes:
    ftp.voidcmd("TYPE I")
    with ftp.transfercmd(f"RETR {path}", start) as connection, connection.makefile("rb") as stream:
        data = stream.read(end - start)
    with contextlib.suppress(ftplib.error_temp):  # FTP has no ranges, so the transfer was cut off.
        ftp.voidresp()
    return data
