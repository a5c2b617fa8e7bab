"""Which class serves a URL. Each is imported when it is needed, as its package may be absent."""

import importlib
from collections.abc import Mapping
from typing import Any

import fsspec

from rowfeed._errors import InvalidError, MissingPackageError
from rowfeed._store.cache import CACHES, Cached
from rowfeed._store.filesystem import FileSystem, SharedFileSystem

# By fsspec's class and not by protocol, since a user may register another class for one.
_KINDS = {
    "s3fs.core.S3FileSystem": "s3.S3",
    "gcsfs.core.GCSFileSystem": "gcs.GCS",
    "adlfs.spec.AzureBlobFileSystem": "azure.Azure",
    "huggingface_hub.hf_file_system.HfFileSystem": "hub.Hub",
    "fsspec.implementations.http.HTTPFileSystem": "web.Web",
    "fsspec.implementations.ftp.FTPFileSystem": "ftp.FTP",
    "fsspec.implementations.sftp.SFTPFileSystem": "sftp.SFTP",
}


def open_filesystem(url: str, options: Mapping[str, Any]) -> FileSystem:
    protocols = url.partition("://")[0].split("::")
    if len(protocols) > 1 and protocols[0] in CACHES:
        inner = options if len(protocols) > 2 else options.get(protocols[1], {})
        return Cached(url, options, open_filesystem(url.partition("::")[2], inner))
    outermost, *_ = [_class_of(protocol) for protocol in protocols]
    for base in outermost.__mro__:
        kind = _KINDS.get(f"{base.__module__}.{base.__name__}")
        if kind and not url.startswith("hf://buckets/"):  # Those have no commits.
            module, name = kind.split(".")
            served: type[FileSystem] = getattr(
                importlib.import_module(f"{__package__}.{module}"), name
            )
            # fsspec also takes a store's options under its protocol.
            own = {key: value for key, value in options.items() if key != protocols[0]}
            return served(url, {**options.get(protocols[0], {}), **own})
    return (SharedFileSystem if outermost.async_impl else FileSystem)(url, options)


def _class_of(protocol: str) -> Any:
    try:
        return fsspec.get_filesystem_class(protocol)
    except ImportError as failure:
        raise MissingPackageError(f"{protocol}:// needs another package: {failure}") from None
    except ValueError:
        raise InvalidError(f'fsspec knows no protocol "{protocol}".') from None
