"""One value of a partition key, as a step of a dataset's recipe."""

from __future__ import annotations

import datetime
import decimal
import json
from dataclasses import dataclass
from typing import Any

from rowfeed import _engine


@dataclass(frozen=True)
class Partition:
    key: str
    text: str | None  # As its folder or the table's log spells it.

    def for_readers(self) -> dict[str, Any]:
        return {"partition": dict(vars(self))}

    def apply(self, handle: _engine.Dataset, threads: int = 0) -> _engine.Dataset:
        return handle.partition(self.key, None if self.text is None else _to_bytes(self.text))


def _to_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _to_value(type: str, text: str) -> Any:
    if type.startswith("timestamp"):
        time = datetime.datetime.fromisoformat(text)
        return time.replace(tzinfo=time.tzinfo or datetime.UTC) if "," in type else time
    if "int" in type:
        return int(decimal.Decimal(text))
    parsers: dict[str, Any] = {
        "bool": lambda text: text.lower() in ("true", "1"),
        "float": float,
        "decimal": decimal.Decimal,
        "date": lambda text: datetime.datetime.fromisoformat(text).date(),
        "time": datetime.time.fromisoformat,
        "binary": _to_bytes,
    }
    return next((parse(text) for name, parse in parsers.items() if type.startswith(name)), text)


def partitions_of(key: str, report: str) -> dict[Any, Partition]:
    """From each value in the engine's report to its step."""
    found = json.loads(report)
    return {
        None if text is None else _to_value(found["type"], text): Partition(key, text)
        for text in found["values"]
    }
