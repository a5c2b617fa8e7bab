"""TRL's trainers accept only Hugging Face's datasets, which they tokenize by lazy maps.

So they get an empty shell of one. Each batch's rows are later put into it, and come out of the
maps as the trainer's collator expects them.
"""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Iterator
from typing import Any

from rowfeed._chain import Data, sources_of
from rowfeed._errors import InvalidError, require

_rows: contextvars.ContextVar[list[dict[str, Any]]] = contextvars.ContextVar("rows")


def is_trl(trainer: object) -> bool:
    return any(base.__module__.startswith("trl.") for base in type(trainer).__mro__)


def stand_in() -> Any:
    return require("datasets", "A trainer of TRL").IterableDataset.from_generator(_generate)


def sample_of(data: Data) -> list[dict[str, Any]]:
    """A trainer looks at the first row to tell text, chats and tokens apart."""
    source = next((source for source in sources_of(data) if len(source)), None)
    if source is None:
        raise InvalidError("The dataset has no rows.")
    return list(source.take([0], format="python"))


@contextlib.contextmanager
def holding(rows: list[dict[str, Any]]) -> Iterator[None]:
    """Meanwhile, every stand-in has these rows on this thread."""
    token = _rows.set(rows)
    try:
        yield
    finally:
        _rows.reset(token)


def is_stand_in_held() -> bool:
    return _rows.get(None) is not None


def prepare_rows(prepared: Any, rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """`prepared` is what the trainer made of a stand-in."""
    with holding(rows):
        result = list(prepared)
    if len(result) != len(rows):
        raise InvalidError(
            f"TRL's preparation turned a batch of {len(rows)} rows into {len(result)}, but steps "
            "must stay equal. It drops rows that have no label left within max_length: raise "
            "max_length, or leave those rows out with ds.where(...)."
        )
    return result


def check_arguments(args: Any) -> None:
    if getattr(args, "packing", False) or getattr(args, "eval_packing", False):
        raise InvalidError(
            "TRL's packing would change the number of rows. Tokenize with rf.tokenizer or "
            'rf.chat_template, and pass loader_options={"batching": rf.Pack(...)} instead.'
        )


def _generate() -> Iterator[dict[str, Any]]:
    yield from map(dict, _rows.get())
