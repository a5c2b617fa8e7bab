"""Azure Blob Storage through adlfs, which finds the account and its credentials.

Lists and reads go to its client of Azure's own library, since adlfs can neither send If-Match nor
turn off retries that take a minute, and takes a failed request for a missing file.
"""

from collections.abc import Mapping
from typing import Any

from azure.core import MatchConditions
from azure.core.exceptions import HttpResponseError, ResourceNotFoundError
from fsspec.asyn import sync

from rowfeed._store.filesystem import Info, ObjectStore, changed, check_version, configured, tag_of

_PINNED = "?versionid="
_TIMEOUTS = ("timeout", "connection_timeout", "read_timeout")


class Azure(ObjectStore):
    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        super().__init__(url, options)
        timeouts = {name: configured("abfs", options, name) for name in _TIMEOUTS}
        self._request = {"retry_total": 0} | {name: t for name, t in timeouts.items() if t}

    def children(self, path: str) -> list[Info]:
        return list(sync(self._fs.loop, self._list, path, False))

    def files(self, path: str) -> list[Info]:
        return [self._describe(path)] if _PINNED in path else super().files(path)

    def read(self, path: str, version: str, start: int, end: int, *, check: bool) -> bytes:
        try:
            return bytes(sync(self._fs.loop, self._download, path, version, start, end))
        except HttpResponseError as failure:
            if failure.status_code in (412, 416):
                raise changed() from None
            raise

    def _find(self, path: str) -> list[Info]:
        try:
            return list(sync(self._fs.loop, self._list, path, True) or [self._describe(path)])
        except FileNotFoundError:
            return []

    def _describe(self, path: str) -> Info:
        if "/" not in path.strip("/"):
            return {"name": path, "type": "directory"}
        blob, request = self._blob(path)
        try:
            return _to_info(path, sync(self._fs.loop, lambda: blob.get_blob_properties(**request)))
        except ResourceNotFoundError as failure:
            raise FileNotFoundError(path) from failure

    def _blob(self, path: str) -> tuple[Any, dict[str, Any]]:
        path, _, version_id = path.partition(_PINNED)
        container, _, name = path.partition("/")
        blob = self._fs.service_client.get_blob_client(container, name)
        return blob, {**self._request, "version_id": version_id or None}

    async def _download(self, path: str, version: str, start: int, end: int) -> Any:
        blob, request = self._blob(path)
        if tag := tag_of(version, "etag"):
            request |= {"etag": f'"{tag}"', "match_condition": MatchConditions.IfNotModified}
        download = await blob.download_blob(start, end - start, **request)
        check_version({"etag": download.properties.etag}, version)
        return await download.readall()

    async def _list(self, path: str, recursive: bool) -> list[Info]:
        name, _, folder = path.strip("/").partition("/")
        container = self._fs.service_client.get_container_client(name)
        blobs = (container.list_blobs if recursive else container.walk_blobs)(
            name_starts_with=f"{folder}/" if folder else None, include=["metadata"], **self._request
        )
        try:
            return [_to_info(f"{name}/{blob.name}", blob) async for blob in blobs]
        except ResourceNotFoundError:
            return []


def _to_info(path: str, blob: Any) -> Info:
    marks = {name.lower(): value for name, value in (blob.get("metadata") or {}).items()}
    if "true" in (marks.get("hdi_isfolder"), marks.get("is_directory")) or path.endswith("/"):
        return {"name": path, "type": "directory"}
    return {"name": path, "size": blob.size, "etag": blob.etag}
