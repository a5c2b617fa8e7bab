"""rowfeed's exceptions. Each is an `Error` and also the built-in that a caller would catch."""

import importlib
import inspect
import sys
import warnings
from errno import EACCES, EEXIST, ENOENT, ETIMEDOUT, errorcode
from typing import Any, ClassVar, cast


class Error(Exception):
    """The base of all that rowfeed raises about data or options.

    Each is also a built-in error. A bad option, expression or state is a ValueError; an unknown
    column a KeyError and a ValueError; a damaged file a ValueError and an OSError; and a missing
    package an ImportError. An error that crosses an Arrow stream, as in `pyarrow.table(ds)`, keeps
    its text but takes the consumer's type.
    """

    status: ClassVar[int] = 12  # The rf_status that C sees when a callback raises this.

    def __str__(self) -> str:
        # KeyError would put the sentence in quotes.
        return Exception.__str__(self)


class InvalidError(Error, ValueError):
    """An option, expression, state or value cannot be used."""

    status = 3


class InvalidTypeError(InvalidError, TypeError):
    """An argument is of the wrong type."""


class NotFoundError(Error, FileNotFoundError):
    """There is no such file."""

    status = 4
    errno = ENOENT


class ExistsError(Error, FileExistsError):
    """The output is there already."""

    status = 5
    errno = EEXIST


class ColumnError(Error, KeyError, ValueError):
    """There is no such column."""

    status = 6


class AbsentKeyError(Error, KeyError):
    """A value that was looked for is not in the column."""

    status = 7


class OutOfRangeError(Error, IndexError):
    """An index is past the end."""

    status = 8


class DamagedError(Error, OSError, ValueError):
    """A file is not what it claims to be."""

    status = 9


class UnsupportedError(Error, ValueError):
    """Valid input is past a limit, or uses what rowfeed does not read."""

    status = 10


class DeniedError(Error, PermissionError):
    """There is no permission."""

    status = 11
    errno = EACCES


class StorageError(Error, OSError):
    """Reading or writing failed, or a file changed while in use."""

    status = 12
    errno: int | None = None  # In place of OSError's own, which a pickle would leave out.


class TransientError(StorageError):
    """A store failed in a way that is worth another try."""

    status = 13
    retry_after: float | None = None  # The pause that it asked for; None if it has never answered.


class NoMemoryError(Error, MemoryError):
    """Memory ran out."""

    status = 14


class TimedOutError(Error, TimeoutError):
    """A wait took longer than `timeout`."""

    status = 15
    errno = ETIMEDOUT


class CancelledError(Error, RuntimeError):
    """The work was stopped."""

    status = 16


class MissingPackageError(Error, ImportError):
    """An optional package is not installed."""

    status = 10


class RowfeedWarning(UserWarning):
    """The category of rowfeed's warnings, for `warnings.filterwarnings`."""


def warn(message: str) -> None:
    """Gives a warning that points at the nearest line outside rowfeed."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_back and frame.f_globals.get("__name__", "").startswith("rowfeed."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, RowfeedWarning, stacklevel=level)


_BY_STATUS = {
    kind.status: kind
    for kind in (
        InvalidError,
        NotFoundError,
        ExistsError,
        ColumnError,
        AbsentKeyError,
        OutOfRangeError,
        DamagedError,
        UnsupportedError,
        DeniedError,
        StorageError,
        TransientError,
        NoMemoryError,
        TimedOutError,
        CancelledError,
    )
}


def from_status(status: int, message: str, errno: int | None = None) -> Error:
    """The exception for an rf_error."""
    error = _BY_STATUS.get(status, Error)(message)
    if errno and isinstance(error, OSError):
        error.errno = errno
    functions = sys.modules.get("rowfeed._function_errors")  # Loaded with the first Function.
    return error if functions is None else cast(Error, functions.with_cause(error))


def errno_of(exception: BaseException) -> int:
    """An OSError's number, or else 0."""
    number = exception.errno if isinstance(exception, OSError) else None
    return number if isinstance(number, int) and number in errorcode else 0


def to_status(exception: BaseException) -> tuple[int, bytes, int]:
    """The rf_status, message and errno for what a callback raised."""
    if isinstance(exception, Error):
        status, message = exception.status, str(exception)
    else:
        status = NoMemoryError.status if isinstance(exception, MemoryError) else Error.status
        message = f"{type(exception).__name__}: {exception}"
    return status, message.encode(errors="backslashreplace"), errno_of(exception)


def require(module: str, purpose: str, extra: str | None = None) -> Any:
    """Imports an optional package, or says what needs it and how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        target = f"'rowfeed[{extra}]'" if extra else package
        raise MissingPackageError(
            f"{purpose} needs {package}, which did not import ({error}). Run: pip install {target}"
        ) from error
