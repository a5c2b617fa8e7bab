"""The flags for the size and kind of batches, and what the commands say of those."""

import json
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from typing import Any

from rowfeed._batching import Batching, Budget, Groups, Pack
from rowfeed._errors import InvalidError
from rowfeed._loader import Loader
from rowfeed.cli._output import counted


def _shards(text: str) -> int | str:
    if text != "auto" and not text.isdecimal():
        raise ArgumentTypeError(f"must be a number or auto, not {text}")
    return text if text == "auto" else int(text)


def add_arguments(parser: ArgumentParser, default_size: int) -> None:
    parser.set_defaults(default_batch_size=default_size)
    group = parser.add_argument_group("batches")
    add, add_one = group.add_argument, group.add_mutually_exclusive_group().add_argument
    add("-b", "--batch-size", type=int, metavar="B", help=f"on a rank (default {default_size})")
    add("-g", "--global-batch-size", type=int, metavar="G", help="of a step, over all ranks")
    add("--shards", type=_shards, metavar="N", help="parts of the order that ranks decode apart")
    add_one("--pack", nargs=2, metavar=("COLUMNS", "LENGTH"), help="pack lists into sequences")
    add_one("--budget", nargs=2, metavar=("SIZE", "LIMIT"), help="batch rows of like size")
    add_one("--groups", metavar="KEY", help="keep adjacent rows with an equal key together")
    add("--method", choices=["concatenate", "fit"], help="of --pack (default concatenate)")
    add("--too-long", choices=["split", "truncate", "error"], help="of --method fit")


def _number(flag: str, text: str, kind: type) -> Any:
    try:
        return kind(text)
    except ValueError:
        raise InvalidError(f"{flag} must be a number, not {text}.") from None


def _batching(args: Namespace) -> Batching | None:
    options = {name: value for name in ("method", "too_long") if (value := getattr(args, name))}
    if args.pack:
        columns = [name.strip() for name in args.pack[0].split(",")]
        return Pack(columns, _number("The LENGTH of --pack", args.pack[1], int), **options)
    if options:
        raise InvalidError("--method and --too-long need --pack.")
    if args.budget:
        return Budget(args.budget[0], _number("The LIMIT of --budget", args.budget[1], float))
    return None if args.groups is None else Groups(args.groups)


def options_of(args: Namespace) -> dict[str, Any]:
    """The arguments for a `Loader`."""
    size = args.batch_size
    if size is None and args.global_batch_size is None and not args.budget:
        size = 1 if args.pack else args.default_batch_size  # A sequence is many rows already.
    options = {"batch_size": size, "batching": _batching(args)}
    return options | {"global_batch_size": args.global_batch_size, "shards": args.shards}


def unit_of(loader: Loader) -> str:
    """What its batch sizes count."""
    units: dict[type, str] = {Pack: "sequence", Groups: "group", Budget: "batch"}
    return units.get(type(loader.batching), "row")


def fill_of(loader: Loader) -> dict[str, Any]:
    """Of a whole epoch on all ranks: its units, and where it applies their size and fill."""
    return {"size": None, "fill": None, "padding": None, **json.loads(loader._handle().fill())}


def describe_fill(loader: Loader, fill: dict[str, Any]) -> list[str]:
    batching, rows = loader.batching, len(loader.dataset)
    if isinstance(batching, Pack):
        return [
            f"{counted(int(fill['size']), 'token')} fill {fill['fill']:.2%} of "
            f"{counted(fill['units'], 'sequence')} of {batching.length:,}."
        ]
    if isinstance(batching, Budget):
        return [
            f"Batches average {rows / fill['units']:,.1f} rows, which fill {fill['fill']:.1%} of "
            f"the limit. Once padded, they are {fill['padding']:.1%} padding."
        ]
    if isinstance(batching, Groups):
        return [f"The {counted(fill['units'], 'group')} average {rows / fill['units']:,.1f} rows."]
    return []


def advice_of(loader: Loader) -> list[str]:
    """The warnings that its first iteration would give."""
    return list(json.loads(loader._handle().advice()))
