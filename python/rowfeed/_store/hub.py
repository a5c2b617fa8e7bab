"""The Hugging Face Hub, which rations requests.

A file is read at the commit that it was listed at, so a read needs no proof and a push does not
disturb a run. A folder is listed once for each commit, and a file's address in the Hub's content
network is asked for once and used until it expires.
"""

import posixpath
import threading
import time
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from huggingface_hub import HfApi, get_session, hf_hub_url
from huggingface_hub.errors import EntryNotFoundError
from huggingface_hub.hf_api import RepoFile
from huggingface_hub.utils import build_hf_headers, hf_raise_for_status

from rowfeed._store.filesystem import TIMEOUT_SECONDS, FileSystem, Info, Upload, check_version

_COMMIT_SECONDS = 30  # For so long listings share a commit, as those of one opening should.


class Hub(FileSystem):
    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        super().__init__(url, options)
        self._fs = self._connect()
        self._api = HfApi(self._fs.endpoint, self._fs.token)
        self._addresses: dict[str, str] = {}  # Where the Hub sent a request for a URL.
        self._writes = False
        self._lock = threading.Lock()  # Guards the rest, and keeps threads from listing twice.
        self._commits: dict[tuple[str, str, str], tuple[str, float]] = {}
        self._trees: dict[tuple[str, str, bool], dict[str, Info]] = {}
        self._listed: dict[tuple[str, str], Info] = {}  # By path and blob.

    def children(self, path: str) -> list[Info]:
        return list(self._tree(path, recursive=False).values())

    def read(self, path: str, version: str, start: int, end: int, *, check: bool) -> bytes:
        info = self._listed.get((path, version.rpartition(" ")[2])) or self._describe(path)
        check_version(info, version)
        url, wanted = info["url"], {"Range": f"bytes={start}-{end - 1}"}
        if address := self._addresses.get(url):
            reply = get_session().get(address, headers=wanted, timeout=TIMEOUT_SECONDS)
            if reply.status_code == 206:
                return bytes(reply.content)
            self._addresses.pop(url, None)
        headers = build_hf_headers(token=self._fs.token) | wanted
        reply = get_session().get(url, headers=headers, timeout=TIMEOUT_SECONDS)
        hf_raise_for_status(reply)
        if urlsplit(str(reply.url)).netloc != urlsplit(url).netloc:
            self._addresses[url] = str(reply.url)
        return bytes(reply.content)

    def create(self, path: str) -> Upload:
        self._writes = True
        return super().create(path)

    def remove(self, path: str) -> None:
        self._writes = True
        super().remove(path)

    def _find(self, path: str) -> list[Info]:
        try:
            return list(self._tree(path, recursive=True).values()) or [self._describe(path)]
        except FileNotFoundError:
            return []

    def _describe(self, path: str) -> Info:
        # From its folder's listing, which serves the other files of a list too.
        if info := self._tree(posixpath.dirname(path), recursive=False).get(path):
            return info
        raise FileNotFoundError(path)

    def _tree(self, folder: str, *, recursive: bool) -> dict[str, Info]:
        if "*" in folder:  # The engine asks whether a pattern is a name, which this cannot be.
            return {}
        with self._lock:
            place = self._fs.resolve_path(folder)
            key = (self._commit(place), folder, recursive)
            if key not in self._trees:
                self._trees[key] = self._list(place, *key)
            return self._trees[key]

    def _commit(self, place: Any) -> str:
        key = (place.repo_type, place.repo_id, place.revision)
        commit, expiry = self._commits.get(key, ("", 0))
        if self._writes or time.monotonic() >= expiry:
            about = self._api.repo_info(
                place.repo_id,
                revision=place.revision,
                repo_type=place.repo_type,
                expand=["sha"],
                timeout=TIMEOUT_SECONDS,
            )
            commit = about.sha or place.revision
            self._commits[key] = commit, time.monotonic() + _COMMIT_SECONDS
        return commit

    def _list(self, place: Any, commit: str, folder: str, recursive: bool) -> dict[str, Info]:
        at = {"repo_type": place.repo_type, "revision": commit}
        inside = place.path_in_repo
        try:
            items = list(self._api.list_repo_tree(place.repo_id, inside, recursive=recursive, **at))
        except EntryNotFoundError:
            return {}
        tree: dict[str, Info] = {}
        for item in items:
            name = f"{folder}/{item.path[len(inside) :].lstrip('/')}".rstrip("/")
            if isinstance(item, RepoFile):
                url = hf_hub_url(place.repo_id, item.path, endpoint=self._fs.endpoint, **at)
                tree[name] = {"name": name, "size": item.size, "blob_id": item.blob_id, "url": url}
                self._listed[name, item.blob_id] = tree[name]
            else:
                tree[name] = {"name": name, "type": "directory"}
        return tree
