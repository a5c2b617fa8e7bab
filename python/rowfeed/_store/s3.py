"""S3 through s3fs. Each read carries If-Match."""

from collections.abc import Mapping
from typing import Any

from fsspec.asyn import sync

from rowfeed._errors import StorageError
from rowfeed._store.errors import http_status
from rowfeed._store.filesystem import (
    MOST_REQUESTS,
    Info,
    ObjectStore,
    changed,
    check_version,
    configured,
    tag_of,
)

_PINNED = "?versionId="


class S3(ObjectStore):
    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        config = {"max_pool_connections": MOST_REQUESTS, "retries": {"total_max_attempts": 1}}
        config |= configured("s3", options, "config_kwargs") or {}
        super().__init__(url, options, config_kwargs=config, use_listings_cache=False)
        self._fs.retries = 1

    def children(self, path: str) -> list[Info]:
        """s3fs would list the whole parent of a folder that is not there."""
        bucket, _, folder = path.strip("/").partition("/")
        if not bucket:
            return super().children(path)
        request = {"Bucket": bucket, "Prefix": folder and f"{folder}/", "Delimiter": "/"}
        found: list[Info] = []
        while True:
            try:
                page = self._fs.call_s3("list_objects_v2", **request, **self._fs.req_kw)
            except FileNotFoundError:
                return []
            found += [{"name": f"{bucket}/{it['Prefix']}"} for it in page.get("CommonPrefixes", [])]
            found += [
                {**it, "name": f"{bucket}/{it['Key']}", "size": it["Size"]}
                for it in page.get("Contents", [])
            ]
            if not page.get("IsTruncated"):
                return found
            request["ContinuationToken"] = page["NextContinuationToken"]

    def files(self, path: str) -> list[Info]:
        if _PINNED not in path:
            return super().files(path)
        reply = self._fs.call_s3("head_object", **self._address(path))
        return [{"name": path, "size": reply["ContentLength"], "ETag": reply.get("ETag")}]

    def read(self, path: str, version: str, start: int, end: int, *, check: bool) -> bytes:
        if not (tag := tag_of(version, "ETag")):
            return super().read(path, version, start, end, check=check)
        request = {"Range": f"bytes={start}-{end - 1}", "IfMatch": f'"{tag}"'}
        try:
            reply = self._fs.call_s3("get_object", **self._address(path), **request)
        except OSError as failure:
            if http_status(failure) in (412, 416):
                raise changed() from None
            if isinstance(failure, FileNotFoundError) and http_status(failure) is None:
                raise StorageError(f"a file of credentials is missing: {failure}") from None
            raise
        return bytes(sync(self._fs.loop, _body, reply, version))

    def _address(self, path: str) -> dict[str, str]:
        path, _, version_id = path.partition(_PINNED)
        bucket, key, _ = self._fs.split_path(path)
        pinned = {"VersionId": version_id} if version_id else {}
        return {"Bucket": bucket, "Key": key, **pinned, **self._fs.req_kw}


async def _body(reply: Mapping[str, Any], version: str) -> Any:
    try:
        check_version(reply, version)  # Some servers ignore If-Match.
        return await reply["Body"].read()
    finally:
        reply["Body"].close()
