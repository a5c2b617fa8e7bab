"""The engine's rules for trying again (src/io/retry.c), for calls that do not pass through it."""

import itertools
import random
import time
from collections.abc import Callable
from typing import TypeVar

from rowfeed._errors import TransientError, warn

T = TypeVar("T")

_FIRST_PAUSE, _LONGEST_PAUSE, _PATIENCE = 0.1, 10, 300
_HICCUP, _WARNING_INTERVAL = 2, 60
_LEAST_TRIES = 6


def persist(call: Callable[[], T], retries: int | None, shown: str) -> T:
    started, next_warning = time.monotonic(), float(_HICCUP)
    for tries in itertools.count(1):
        try:
            return call()
        except TransientError as error:
            waited, asked = time.monotonic() - started, error.retry_after or 0
            if retries is not None:
                why = tries > retries and f"Gave up after {tries} tries; `retries` allows more."
            elif asked > _PATIENCE:
                why = f"It asks for a pause of {asked:.0f} s; set `retries` to wait so long."
            elif error.retry_after is None and tries >= _LEAST_TRIES:
                why = f"It has not answered any of {tries} tries; check its address."
            else:
                why = (
                    waited >= _PATIENCE and f"Gave up after {waited:.0f} s; `retries` allows more."
                )
            if why:
                raise TransientError(f"{error} {why}") from None
            longest = min(_FIRST_PAUSE * 2 ** min(tries - 1, 16), _LONGEST_PAUSE)
            pause = asked + longest * random.SystemRandom().uniform(0.5, 1)
            if error.retry_after is not None and waited + pause >= next_warning:
                next_warning = waited + pause + _WARNING_INTERVAL
                warn(f"Waiting for the store, and trying again. {shown}: {error}")
        time.sleep(pause)
    raise AssertionError("unreachable")
