"""Google Cloud Storage through gcsfs. Each read names the generation that was listed."""

import re
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

import aiohttp

from rowfeed._store.errors import ReplyError, http_status, is_store_gone
from rowfeed._store.filesystem import Info, ObjectStore, changed, configured, tag_of

_PINNED = re.compile(r"(#|\?generation=)\d+$")


class _ConnectionFailedError(Exception):
    """Stands in for aiohttp's errors, which gcsfs would retry."""


async def _without_retries(
    request: aiohttp.ClientRequest,
    send: Callable[[aiohttp.ClientRequest], Awaitable[aiohttp.ClientResponse]],
) -> aiohttp.ClientResponse:
    """gcsfs has no setting for its retries, but it passes on what it does not know."""
    try:
        reply = await send(request)
        body = await reply.read()
    except aiohttp.ClientError as failure:
        raise _ConnectionFailedError(str(failure)) from failure
    # It must see "not found" to tell files from folders, and "forbidden" to try a listing.
    is_its_own = reply.status in (403, 404) and request.url.query.get("alt") != "media"
    if reply.status >= 400 and not is_its_own:
        raise ReplyError(reply.status, reply.headers, body[:500].decode(errors="replace"))
    return reply


class GCS(ObjectStore):
    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        session = dict(configured("gcs", options, "session_kwargs") or {})
        session["middlewares"] = (*session.get("middlewares", ()), _without_retries)
        own = {"session_kwargs": session, "version_aware": True, "use_listings_cache": False}
        super().__init__(url, options, **own)

    def files(self, path: str) -> list[Info]:
        if _PINNED.search(path):
            return [{**self._describe(path), "name": path}]
        return super().files(path)

    def read(self, path: str, version: str, start: int, end: int, *, check: bool) -> bytes:
        if not (generation := tag_of(version, "generation")):
            return super().read(path, version, start, end, check=check)
        path = _PINNED.sub("", path)
        try:
            return self._read_range(f"{path}#{generation}", start, end)
        except (ReplyError, FileNotFoundError) as failure:
            is_missing = http_status(failure) in (404, None) and not is_store_gone(failure)
            if is_missing and self._is_there(path):
                raise changed() from None
            raise

    def _is_there(self, path: str) -> bool:
        try:
            return bool(self._describe(path))
        except FileNotFoundError:
            return False
