"""An exception's way from a user's function, through the engine, to the caller.

The engine carries only a message, to which it adds the file and the row. So the exception waits
here under its description, and the error whose message has that description takes it as its cause.
"""

from __future__ import annotations

import collections
import contextlib
import os
import traceback
from typing import Any

from rowfeed._errors import Error, InvalidError, errno_of

# The search for a failing row raises many, on each thread, and skipped rows are never asked for.
_MOST_WAITING = 1024
_waiting: collections.deque[tuple[str, Exception]] = collections.deque(maxlen=_MOST_WAITING)


class FunctionError(InvalidError):
    """A user's function raised. Where it can be, this is also of the class that it raised."""

    def __reduce__(self) -> tuple[Any, ...]:
        return FunctionError, (str(self),)


def as_row_error(exception: Exception) -> Error:
    """What to tell the engine, so that it looks for the row at fault."""
    frame, line = list(traceback.walk_tb(exception.__traceback__))[-1]
    place = f"{os.path.basename(frame.f_code.co_filename)}, line {line}"
    said = ascii(exception) if not str(exception).isprintable() else str(exception)
    text = f"it raised {type(exception).__name__}: {said:.250} (in {place})."
    # A frame's variables are a run of rows. The outermost frame is ours, and still running.
    exception.__traceback__ = exception.__traceback__ and exception.__traceback__.tb_next
    traceback.clear_frames(exception.__traceback__)
    _waiting.append((text, exception))
    return InvalidError(text)


def with_cause(error: Error) -> Error:
    """`error`, or in its place one that has the exception which it tells of."""
    message = str(error)
    cause = next((one for text, one in reversed(_waiting.copy()) if text in message), None)
    if cause is None:
        return error
    error = FunctionError(message)
    # A StopIteration would end a loop unnoticed, and a SyntaxError does not print its message.
    if not isinstance(cause, StopIteration | SyntaxError | Error):
        with contextlib.suppress(TypeError):  # Some classes are final, or have their own __new__.
            both: Any = type(type(cause).__name__, (FunctionError, type(cause)), {})
            error = (OSError if isinstance(cause, OSError) else both).__new__(both)
            vars(error).update(vars(cause))
            error.args = (message,)
    if isinstance(error, OSError):
        error.errno = errno_of(cause) or None
    error.__cause__ = cause
    return error
