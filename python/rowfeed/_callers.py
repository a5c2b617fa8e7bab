"""Notices when a framework is given one of our objects without its adapter.

Frameworks split, skip and gather a loader's rows on assumptions that do not hold for ours, and say
nothing. They have no hook by which an object could object. But each first asks what the object is,
or how long, and the call stack then shows who is asking. `_unadapted.py` decides what follows.
"""

from __future__ import annotations

import inspect
import sys
from collections.abc import Iterator
from types import FrameType
from typing import TYPE_CHECKING

_FRAMEWORKS = ("accelerate.", "pytorch_lightning.", "torch.utils.data.", "transformers.trainer")
_DEPTH = 8  # Enough for a few of the user's wrappers.


class Watched:
    __slots__ = ()

    if not TYPE_CHECKING:

        @property
        def __class__(self):
            """`isinstance` reads it, unless the type alone says yes."""
            asker = sys._getframe(1)
            if module_of(asker) == "abc":
                asker = asker.f_back
            if module_of(asker).startswith(_FRAMEWORKS):
                from rowfeed._unadapted import on_type_check

                on_type_check(self, asker)
            return type(self)

        @__class__.setter
        def __class__(self, kind):
            vars(object)["__class__"].__set__(self, kind)

    def _notice_caller(self) -> None:
        if "accelerate" in sys.modules:
            from rowfeed._unadapted import on_use

            on_use(self, list(_callers()))


def module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", ""))


def _callers() -> Iterator[FrameType]:
    frame, left = inspect.currentframe(), _DEPTH
    while frame is not None and left:
        if not module_of(frame).startswith(("rowfeed.", "torch")):
            left -= 1
            yield frame
        frame = frame.f_back
