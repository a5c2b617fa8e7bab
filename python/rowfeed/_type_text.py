"""Types from their text, as `Schema.types` and pyarrow spell them. This needs no pyarrow."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, NoReturn

from rowfeed._convert import to_array
from rowfeed._engine import Array
from rowfeed._errors import InvalidError, InvalidTypeError, require
from rowfeed._schema import _NAMES, _UNITS

_FORMATS = {name: format for format, name in reversed(_NAMES.items())} | {
    "boolean": "b", "int": "i", "integer": "i", "bigint": "l", "halffloat": "e", "float": "f",
    "double": "g", "str": "u", "utf8": "u", "text": "u", "large_string": "U", "bytes": "z",
    "large_binary": "Z", "date32": "tdD",
}  # fmt: skip
_TIMES = {"time": "tt", "time32": "tt", "time64": "tt", "timestamp": "ts", "duration": "tD"}
_UNIT_CODES = {unit: code for code, unit in _UNITS.items()}
_LISTS = {"list": "+l", "large_list": "+L", "fixed_size_list": "+l"}
_TOKEN = re.compile(r"\[[^\]]*\]|\([^)]*\)|[^\s<>,:\[(]+|\S")
_MOST_NESTING = 50


def parse_type(text: str) -> Array:
    """An array of that type, of which only the schema may be used."""
    parser = _Parser(text)
    parsed = parser.type(0)
    if parser.tokens:
        parser.refuse()
    return parsed


def to_struct(types: Mapping[str, Any]) -> Array:
    """Likewise, a struct with these fields, whose types are text or pyarrow's."""

    def parse(name: str, type: Any) -> Array:
        if isinstance(type, str):
            return parse_type(type)
        if not hasattr(type, "num_fields"):
            raise InvalidTypeError(
                f'schema needs a type such as "float32", or a pyarrow type, for "{name}", not '
                f"{type!r:.200}."
            )
        pyarrow = require("pyarrow", "A pyarrow type")
        return to_array(pyarrow.nulls(0, type), f'type of "{name}"')

    return _of("+s", *((name, parse(name, type)) for name, type in types.items()))


def _of(format: str, *children: tuple[str, Array]) -> Array:
    return Array(format, 0, [], children)


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens: list[str] = _TOKEN.findall(text)[::-1]

    def refuse(self) -> NoReturn:
        raise InvalidError(
            f'{self.text!r:.200} is not a type. Write one such as "float32", "string", '
            '"list<int32>", "list<float32, 128>" or "struct<a: int64, b: bool>", or give '
            "a pyarrow type."
        )

    def take(self) -> str:
        return self.tokens.pop() if self.tokens else self.refuse()

    def accept(self, token: str) -> bool:
        return self.tokens[-1:] == [token] and bool(self.take())

    def expect(self, token: str) -> None:
        if not self.accept(token):
            self.refuse()

    def parameters(self) -> list[str]:
        if not self.tokens or self.tokens[-1][0] not in "[(":
            return []
        return [part.strip() for part in self.take()[1:-1].split(",")]

    def size(self, text: str) -> int:
        return int(text) if re.fullmatch("[0-9]{1,9}", text) else self.refuse()

    def type(self, depth: int) -> Array:
        name = self.take().lower()
        if not self.accept("<"):
            return _of(self.flat(name, self.parameters()))
        if depth > _MOST_NESTING:
            self.refuse()
        if name in _LISTS:
            return self.list_of(_LISTS[name], depth + 1)
        if name == "map":
            key = self.type(depth + 1)
            self.expect(",")
            made = _of("+m", ("entries", _of("+s", ("key", key), ("value", self.type(depth + 1)))))
        else:
            made = _of("+s", *self.fields(depth + 1)) if name == "struct" else self.refuse()
        self.expect(">")
        return made

    def flat(self, name: str, parameters: list[str]) -> str:
        match parameters:
            case [] if name in _FORMATS:
                return _FORMATS[name]
            case [] if name in _TIMES:
                return self.flat(name, ["us"])
            case ["day"] if name == "date32":
                return "tdD"
            case [unit, *zone] if _TIMES.get(name) == "ts" and unit in _UNIT_CODES:
                return f"ts{_UNIT_CODES[unit]}:{','.join(zone).removeprefix('tz=')}"
            case [unit] if name in _TIMES and unit in _UNIT_CODES:
                return _TIMES[name] + _UNIT_CODES[unit]
            case [width] if name in ("binary", "fixed_size_binary"):
                return f"w:{self.size(width)}"
            case [precision, scale] if name in ("decimal", "decimal128"):
                return f"d:{self.size(precision)},{self.size(scale)}"
        return self.refuse()

    def list_of(self, format: str, depth: int) -> Array:
        if self.tokens[-2:-1] == [":"]:  # pyarrow names the item.
            del self.tokens[-2:]
        item = self.type(depth)
        sizes = [self.take()] if self.accept(",") else []
        self.expect(">")
        if sizes := sizes or self.parameters():
            format = f"+w:{self.size(','.join(sizes))}"
        return _of(format, ("item", item))

    def fields(self, depth: int) -> list[tuple[str, Array]]:
        fields: list[tuple[str, Array]] = []
        while not fields or self.accept(","):
            name = self.take()
            self.expect(":")
            fields.append((name, self.type(depth)))
        return fields
