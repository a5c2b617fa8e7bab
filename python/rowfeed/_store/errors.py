"""What a store's exception means: whether to try again, and what can be said without secrets."""

import contextlib
import errno
import os
import re
import time
from collections.abc import Iterator, Mapping
from typing import Any

from rowfeed._errors import (
    DeniedError,
    Error,
    InvalidError,
    NotFoundError,
    StorageError,
    TransientError,
    UnsupportedError,
    errno_of,
    from_status,
)

_LASTING_TYPES = (ValueError, TypeError, LookupError, AttributeError, NotImplementedError)
_LASTING_ERRNOS = {errno.EINVAL, errno.EISDIR, errno.ENOTDIR, errno.ENOSPC, errno.EROFS}
# HTTP clients' own exceptions share no base with the built-in ones.
_PASSING = re.compile(
    r"time.?out|timed out|connect|error_temp|SSHException|payload|incomplete|streaming"
    r"|throttl|slow.?down|unavailable|too many requests|\b(429|50[0234])\b",
    re.IGNORECASE,
)
_DENYING = re.compile("Credentials|Authentication|BadHostKey")
# For exceptions that tell what the store answered in words alone, as pyarrow's do.
_SPELLED_STATUS = {
    403: re.compile(
        r"^(HTTP )?40[13]\b(?![./])|^Forbidden: |\b(401 Unauthorized|403 Forbidden|ACCESS_DENIED)\b"
    ),
    404: re.compile(r"^(HTTP )?404\b(?![./])|\b(404 Not Found|NO_SUCH_(KEY|BUCKET))\b"),
}
# S3 sends these with the status 400.
_PASSING_CODES = {"RequestTimeout", "Throttling", "ThrottlingException", "IncompleteBody"}
_DENYING_CODES = {"ExpiredToken", "InvalidToken"}
# These come with the status 404, and say nothing of one object.
_STORE_IS_GONE = re.compile(
    r"NoSuchBucket|NO_SUCH_BUCKET|ContainerNotFound|bucket does not exist|RepositoryNotFound"
)

_PUBLIC_OPTION = re.compile(
    r"(?i)(?!.*(key|secret|token|pass)).*(endpoint|region|host|project|protocol|mode|style|type)"
)
_SECRET_VARIABLE = re.compile(r"(AWS|AZURE|GOOGLE|HF)_.*(KEY|SECRET|TOKEN|CONNECTION)")
_LOGIN = re.compile(r"(?<=://)(?:[^/@:\s]*:(?!\d+/)[^@\s]*|[^/@\s]+)(?=@)")
_QUERY = re.compile(r"(?<=[?&])([\w.-]+=)([^&\s'\"]+)")
_AUTHORIZATION = re.compile(r"(?i)\b(Bearer |Basic |Credential=|Signature=)[^\s,'\"&]+")
_SHORTEST_SECRET = 3


class ReplyError(Exception):
    """A reply that is not a success. It is no OSError, so that clients pass it on untouched."""

    def __init__(self, status: int, headers: Mapping[str, str], text: str) -> None:
        super().__init__(text)
        self.status, self.headers = status, headers


def explain(failure: Exception, url: str, options: Mapping[str, Any], *, is_read: bool) -> Error:
    """The error to report for a failed call. The engine adds the file's name."""
    kind = type(failure) if isinstance(failure, Error) else _classify(failure)
    # A loader may skip what a read reports as missing or invalid, so that must be of one object.
    if is_read and kind is NotFoundError and is_store_gone(failure):
        kind = StorageError
    elif is_read and kind is InvalidError:
        kind = UnsupportedError
    detail = scrub(str(failure), url, options).strip().rstrip(".")
    if isinstance(failure, Error):
        return (
            from_status(kind.status, f"{detail}.", errno_of(failure))
            if kind is StorageError
            else kind(f"{detail}.")
        )
    status = http_status(failure)
    detail = f"{f'HTTP {status}' if status else type(failure).__name__}: {detail}".rstrip(": ")
    if kind is NotFoundError:
        return kind(f"the object was not found; it may have been deleted ({detail}).")
    if kind is DeniedError:
        return kind(f"access was denied ({detail}). Check the credentials and `storage_options`.")
    number = errno_of(failure)  # Of a file system's own, ESTALE would pass for a replaced object.
    return from_status(
        kind.status, f"the store failed ({detail}).", 0 if number == errno.ESTALE else number
    )


def is_store_gone(failure: Exception) -> bool:
    words = " ".join(f"{type(cause).__name__} {cause}" for cause in _causes(failure))
    return bool(_STORE_IS_GONE.search(words))


def retry_after(failure: Exception) -> float | None:
    """The seconds that the store asked for, 0 if it named none, or None if it did not answer."""
    if http_status(failure) is None and _error_code(failure) is None:
        return None
    headers = {name.lower(): value for name, value in _headers(failure).items()}
    # The Hub's way, as in: "resolvers";r=0;t=55
    if limit := re.search(r"\br=0; *t=(\d+)", headers.get("ratelimit", "")):
        return float(limit[1])
    asked = headers.get("retry-after", "").strip()
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", asked):
        return float(asked)
    from email.utils import parsedate_to_datetime  # Here, to keep `import rowfeed` quick.

    with contextlib.suppress(ValueError, OverflowError):
        return max(0, parsedate_to_datetime(asked).timestamp() - time.time())
    return 0


def _headers(failure: BaseException) -> Mapping[str, str]:
    for cause in _causes(failure):
        response = getattr(cause, "response", cause)
        if isinstance(response, dict):
            return dict(response.get("ResponseMetadata", {}).get("HTTPHeaders", {}))
        if headers := getattr(response, "headers", None):
            return dict(headers)
    return {}


def _causes(failure: BaseException | None) -> Iterator[BaseException]:
    for _ in range(8):
        if failure is None:
            return
        yield failure
        failure = failure.__cause__


def http_status(failure: BaseException) -> int | None:
    """The status of the reply behind an exception of botocore, aiohttp, gcsfs or Azure."""
    for cause in _causes(failure):
        if type(cause).__module__ == "aiohttp.http_exceptions":
            continue  # A reply that it could not parse, which it calls a 400.
        response = getattr(cause, "response", None)
        found = [getattr(cause, "status", None), getattr(cause, "status_code", None)]
        found.append(None if isinstance(found[0], int) else getattr(cause, "code", None))
        if isinstance(response, dict):
            found.append(response.get("ResponseMetadata", {}).get("HTTPStatusCode"))
        found.append(getattr(response, "status_code", None))
        for status in found:
            if isinstance(status, int) and 300 <= status < 600:
                return status
    return None


def _error_code(failure: BaseException) -> str | None:
    responses = (getattr(cause, "response", None) for cause in _causes(failure))
    codes = (each.get("Error", {}).get("Code") for each in responses if isinstance(each, dict))
    return next(codes, None)


def _classify(failure: Exception) -> type[Error]:
    spelled = (code for code, words in _SPELLED_STATUS.items() if words.search(str(failure)))
    status = http_status(failure) or next(spelled, None)
    names = " ".join(type(cause).__name__ for cause in _causes(failure))
    if _error_code(failure) in _PASSING_CODES or re.search("Payload|Incomplete", names):
        return TransientError
    if _error_code(failure) in _DENYING_CODES:
        return DeniedError
    if status in (408, 429) or (status is not None and status >= 500 and status != 501):
        return TransientError
    # Before the rest, since some file systems say "not found" of a server that is out of reach.
    if re.search("Timeout|Connect|ServiceRe(quest|sponse)|RemoteProtocol|ReadError", names):
        return TransientError
    if status in (401, 403) or isinstance(failure, PermissionError) or _DENYING.search(names):
        return DeniedError
    if status in (404, 410) or isinstance(failure, FileNotFoundError):
        return NotFoundError
    if status is None and isinstance(failure, OSError | EOFError):
        return StorageError if getattr(failure, "errno", 0) in _LASTING_ERRNOS else TransientError
    if status is None and not isinstance(failure, _LASTING_TYPES):
        return TransientError if _PASSING.search(f"{names} {failure}") else StorageError
    return StorageError


def _secrets_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, bytes):
        yield from (value.decode(errors="replace"), repr(value)[2:-1])
    elif isinstance(value, Mapping):
        for name, item in value.items():
            if not (isinstance(item, str) and _PUBLIC_OPTION.match(str(name))):
                yield from _secrets_in(item)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _secrets_in(item)


def scrub(text: str, url: str, options: Mapping[str, Any]) -> str:
    """`text` without what the URL, the options or the environment hold of credentials."""
    secrets = set(_secrets_in(options))
    secrets.update(value for name, value in os.environ.items() if _SECRET_VARIABLE.match(name))
    secrets.update(value for _, value in _QUERY.findall(url))
    for login in _LOGIN.findall(url):
        secrets.update(re.split("[:/]", login), login.split(":"))
    from urllib.parse import unquote  # Here, to keep `import rowfeed` quick.

    secrets.update([unquote(secret) for secret in secrets])
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, "***")
    text = _QUERY.sub(r"\1***", _LOGIN.sub("***", text))
    return _AUTHORIZATION.sub(r"\1***", text)
