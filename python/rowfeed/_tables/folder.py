"""A table's folder, locally or in a store, through which all of its metadata is read."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from rowfeed._errors import DeniedError, Error, NotFoundError, StorageError, TransientError
from rowfeed._store.retry import persist

if TYPE_CHECKING:
    from rowfeed._store import Store

T = TypeVar("T")

METADATA_FILE = re.compile(r"\.metadata\.json(\.gz)?$")


@dataclass(frozen=True)
class Entry:
    location: str
    size: int  # -1 for a folder.
    version: str = ""

    @property
    def name(self) -> str:
        return self.location.rpartition("/")[2]


def is_url(location: str) -> bool:
    return "://" in location


class TableWatch:
    """A store whose listing of `location` fails if it shows a table's metadata."""

    def __init__(self, store: Store, location: str) -> None:
        self._store, self.saw_table = store, False
        marker = r"/(_delta_log/\d{20}\.[^/]*|metadata/[^/]*\.metadata\.json(\.gz)?)"
        self._metadata = re.compile(re.escape(location) + marker)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._store, name)

    def list(self, url: str) -> Any:
        listing = self._store.list(url)
        if any(self._metadata.fullmatch(entry[0]) for entry in listing):
            self.saw_table = True
            raise DeniedError("this is a table.")
        return listing


class Folder:
    """`location` is absolute or a URL. If there is a `root`, nothing outside it is reached."""

    def __init__(
        self,
        location: str,
        store: Store | None,
        root: str | None = None,
        retries: int | None = None,
    ) -> None:
        self.location, self.root = location.rstrip("/") or "/", root
        self._store, self._retries = store, retries

    @classmethod
    def find(
        cls,
        paths: Sequence[str],
        store: Store | None,
        root: str | None = None,
        retries: int | None = None,
    ) -> Folder | None:
        """The one folder that `paths` may name. Under a root they are relative to it."""
        from rowfeed._options import local_folder

        if len(paths) != 1 or "\0" in paths[0]:
            return None
        path = paths[0] if root else local_folder(paths[0])
        if root is not None:
            if path.startswith("/") or ":/" in path or "::" in path or ".." in path.split("/"):
                return None  # The engine refuses it.
            path = "/".join([root.rstrip("/"), *(p for p in path.split("/") if p not in ("", "."))])
        if not is_url(path):
            return cls(os.path.abspath(path), None, root, retries)
        is_other = re.search(r"[*?\[,]", path.partition("://")[2].partition("/")[2])
        return None if is_other or store is None else cls(path, store, root, retries)

    @property
    def shown(self) -> str:
        return self.scrub(self.location)

    def scrub(self, text: str) -> str:
        """`text` without the root, and without the credentials of URLs."""
        if self.root:
            text = text.replace(self.root.rstrip("/") + "/", "").replace(self.root, ".")
        return re.sub(r"(?<=://)[^/@\s]*:[^/@\s]*@", "", text)

    def names_metadata(self) -> bool:
        return bool(METADATA_FILE.search(self.location))

    def table_kind(self) -> str | None:
        if self.names_metadata():
            return "iceberg"
        if os.path.islink(log := f"{self.location}/_delta_log"):
            self.check(log)
        if any(re.match(r"\d{20}\.", entry.name) for entry in self._probe("_delta_log")):
            return "delta"
        if any(METADATA_FILE.search(entry.name) for entry in self._probe("metadata")):
            return "iceberg"
        return None

    def _probe(self, name: str) -> list[Entry]:
        """Opening plain files reports what is wrong with a folder better than this could."""
        try:
            return self.entries(f"{self.location}/{name}")
        except TransientError:
            raise
        except (Error, OSError):
            return []

    def check(self, location: str) -> str:
        """`location`, unless it leads out of the root."""
        if self.root is None:
            return location
        real = location if is_url(location) or is_url(self.root) else os.path.realpath(location)
        if ".." in location.split("/") or not f"{real}/".startswith(self.root.rstrip("/") + "/"):
            name = location.rpartition("/")[2]
            raise DeniedError(f'{self.shown}: "{name:.200}" lies outside the readers\' root.')
        return location

    def entries(self, location: str) -> list[Entry]:
        """What is directly in a folder. One that is not there is empty."""
        if not is_url(self.check(location)):
            if not os.path.isdir(location):
                return []
            with os.scandir(location) as found:
                return [Entry(item.path, -1 if item.is_dir() else 0) for item in found]
        listing = self._ask(location, lambda store: store.browse(location))
        return [Entry(*entry) for entry in listing if entry[0] != location]

    def read(self, file: str | Entry) -> bytes:
        location = self.check(file if isinstance(file, str) else file.location)
        if not is_url(location):
            try:
                with open(location, "rb") as opened:
                    return opened.read()
            except OSError as failure:
                kind = {FileNotFoundError: NotFoundError, PermissionError: DeniedError}
                raise kind.get(type(failure), StorageError)(
                    f"{self.scrub(location)}: cannot read this file of the table: "
                    f"{failure.strerror}."
                ) from None
        if isinstance(file, str):
            listing = self._ask(location, lambda store: store.list(location))
            if not (found := [Entry(*entry) for entry in listing if entry[0] == location]):
                raise NotFoundError(f"{self.scrub(location)}: this file of the table is not there.")
            file = found[0]
        size, version = file.size, file.version
        return self._ask(location, lambda s: s.read(location, version, 0, size)) if size else b""

    def _ask(self, location: str, call: Callable[[Store], T]) -> T:
        if self._store is None:
            raise DeniedError(
                f"{self.shown}: this local table has files in a store, such as "
                f"{self.scrub(location)}. Open it by its URL."
            )
        store, shown = self._store, self.scrub(location)
        try:
            return persist(lambda: call(store), self._retries, shown)
        except Error as error:
            raise type(error)(f"{shown}: {error}") from None
