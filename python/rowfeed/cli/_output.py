"""Text for a terminal. Names and values come from files, so all of it is escaped."""

import json
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any


def _is_harmless(character: str) -> bool:
    """Other spaces and the two joiners are part of ordinary text in many scripts."""
    joins = character in "\u200c\u200d"
    return character.isprintable() or joins or unicodedata.category(character) == "Zs"


def width_of(text: str) -> int:
    """The cells that a terminal gives to escaped text."""
    if text.isascii():
        return len(text)
    spacing = (c for c in text if unicodedata.category(c) not in ("Mn", "Me", "Cf"))
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in spacing)


def escape(text: str) -> str:
    """Spells out control characters, so that data cannot move the cursor or forge a line."""
    if text.isprintable():
        return text
    return "".join(c if _is_harmless(c) else c.encode("unicode_escape").decode() for c in text)


def show(*lines: str) -> None:
    for line in lines:
        print(escape(line))


def show_json(value: Any) -> None:
    print(json.dumps(value, indent=2))


def show_table(header: Sequence[str], rows: Iterable[Sequence[str]], align: str = "") -> None:
    """`align` has a "<" or ">" for each column; the default is "<"."""
    cells = [[escape(cell) for cell in row] for row in [header, *rows]]
    widths = [max(map(width_of, column)) for column in zip(*cells, strict=True)]
    sides = align.ljust(len(header), "<")
    for row in cells:
        padded = (
            f"{cell:{side}{width + len(cell) - width_of(cell)}}"
            for cell, side, width in zip(row, sides, widths, strict=True)
        )
        print("  ".join(padded).rstrip())


def plural(noun: str) -> str:
    return noun + ("es" if noun.endswith("ch") else "s")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun if number == 1 else plural(noun)}"


def byte_size(size: float) -> str:
    for unit in ["B", "KiB", "MiB", "GiB", "TiB"]:
        if size < 1024:
            return f"{size:.{0 if unit == 'B' else 1}f} {unit}"
        size /= 1024
    return f"{size:,.1f} PiB"
