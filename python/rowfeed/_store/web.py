"""HTTP, where a URL is one file. Only ranges are asked for, as a presigned URL allows no HEAD."""

import re
from collections.abc import Mapping
from typing import Any

import aiohttp
import yarl
from fsspec.asyn import sync

from rowfeed._errors import StorageError
from rowfeed._store.errors import ReplyError
from rowfeed._store.filesystem import (
    TIMEOUT_SECONDS,
    Info,
    SharedFileSystem,
    changed,
    check_version,
    configured,
)

_TIMEOUT = aiohttp.ClientTimeout(sock_connect=10, sock_read=TIMEOUT_SECONDS)
_ENCODED_WITH_QUERY = re.compile(r"[!-~]+\?[!-~]+")


class Web(SharedFileSystem):
    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        client = {"timeout": _TIMEOUT, **(configured("http", options, "client_kwargs") or {})}
        super().__init__(url, options, client_kwargs=client)

    def children(self, path: str) -> list[Info]:
        return []

    def files(self, path: str) -> list[Info]:
        try:
            return [sync(self._fs.loop, self._look_at, path)]
        except ReplyError as failure:
            if failure.status == 404:
                return []
            raise

    def read(self, path: str, version: str, start: int, end: int, *, check: bool) -> bytes:
        return bytes(sync(self._fs.loop, self._download, path, version, start, end))

    async def _look_at(self, url: str) -> Info:
        async with await self._get(url, "bytes=0-0") as reply:
            if reply.status == 206:
                await reply.read()  # So that the connection is used again.
            info = {"size": 0} if reply.status == 416 else _described(reply)
        if "size" not in info:  # A reply to a range need not tell it.
            async with await self._get(url, None) as reply:
                info = _described(reply)
        return {"name": url, **info}

    async def _download(self, url: str, version: str, start: int, end: int) -> Any:
        async with await self._get(url, f"bytes={start}-{end - 1}") as reply:
            if reply.status == 416:
                raise changed()
            check_version(_described(reply), version)
            if reply.status != 206 and (start, reply.content_length) != (0, end):
                raise StorageError("the server ignores requests for a range. Download the file.")
            return await reply.read()

    async def _get(self, url: str, span: str | None) -> Any:
        request = dict(self._fs.kwargs)
        own = {"Accept-Encoding": "identity"} | ({"Range": span} if span else {})
        request["headers"] = {**request.get("headers", {}), **own}
        # A signature covers the URL as it is spelled.
        encoded = self._fs.encoded or bool(_ENCODED_WITH_QUERY.fullmatch(url))
        session = await self._fs.set_session()
        reply = await session.get(yarl.URL(url, encoded=encoded), **request)
        if reply.status >= 300 and reply.status != 416:
            reply.release()
            raise ReplyError(reply.status, reply.headers, reply.reason or "")
        return reply


def _described(reply: aiohttp.ClientResponse) -> Info:
    whole = reply.headers.get("Content-Length" if reply.status == 200 else "Content-Range", "")
    size = whole.rpartition("/")[2]
    tags = {name: reply.headers.get(name) for name in ("ETag", "Last-Modified")}
    return {"size": int(size), **tags} if size.isdecimal() else tags
