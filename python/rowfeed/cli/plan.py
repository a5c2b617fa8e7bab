"""Show each rank's steps, rows and bytes in an epoch, without running it."""

from argparse import ArgumentParser, Namespace
from functools import partial
from typing import Any

from rowfeed._dataset import Dataset
from rowfeed._loader import Loader
from rowfeed._options import integer
from rowfeed._progress import Progress
from rowfeed.cli import _arguments, _batches, _plot
from rowfeed.cli._output import byte_size, counted, plural, show, show_json, show_table
from rowfeed.cli.inspect import report_on

EXAMPLES = [
    "plan logs/ --world-size 8 --batch-size 4096",
    "plan logs/ --world-size 4 --shuffle --window 64MiB --plot plan.png",
    "plan speech/ --world-size 8 --budget seconds 600 --shuffle",
]

_SHOWN_RANKS = 16


def add_arguments(parser: ArgumentParser) -> None:
    _arguments.add_dataset(parser)
    _arguments.add_order(parser)
    parser.add_argument("--plot", metavar="FILE", help="draw where each batch's rows come from")
    _arguments.add_json(parser)


def _loader(dataset: Dataset, args: Namespace, rank: int) -> Loader:
    options = _arguments.loader_options(args)
    loader = Loader(dataset, rank=rank, world_size=args.world_size, format="arrow", **options)
    loader.set_epoch(args.epoch)
    return loader


def _share(loader: Loader, bytes_a_row: float) -> dict[str, Any]:
    decoded = loader._handle().decoded_rows()
    return {
        "rank": loader.rank,
        "steps": len(loader) // loader.accumulation,
        "rows": loader._handle().describe()["rows"],
        "decoded_rows": decoded,
        "bytes": round(decoded * bytes_a_row),
    }


def _show_steps(plan: dict[str, Any], unit: str) -> None:
    steps, size = counted(plan["steps"], "step"), plan["batch_size"]
    if plan["global_batch_size"]:
        steps += f" of up to {counted(plan['global_batch_size'], unit)}"
        steps += f", as {plan['accumulation']:,} x {size:,} on each rank"
    elif size:
        steps += f" of up to {counted(size, unit)} each"
    show(f"{counted(plan['rows'], 'row')} on {counted(plan['world_size'], 'rank')}: {steps}")
    if plan["shards"]:
        show(f"The order has {counted(plan['shards'], 'shard')}.")


def _show_order(plan: dict[str, Any], unit: str) -> None:
    if plan["shuffle"] == "weighted":
        show("Rows are drawn by weight, with replacement.")
    elif plan["shuffle"] == "global" or (plan["shuffle"] and plan["window_rows"] >= plan["units"]):
        show("All rows are mixed at once.")
    elif plan["shuffle"]:
        window, places = counted(plan["window_rows"], unit), counted(plan["spread"], "place")
        show(f"A window mixes {window} from {places}.")
    else:
        show("Rows come in the dataset's order; --shuffle plans a shuffled epoch.")
    if plan["dropped_rows"]:
        show(f"The epoch leaves out {counted(plan['dropped_rows'], unit)}.")
    if plan["repeated_rows"]:
        show(f"The epoch repeats {counted(plan['repeated_rows'], unit)} to keep ranks in step.")


def _show_plan(plan: dict[str, Any], loader: Loader) -> None:
    unit = _batches.unit_of(loader)
    _show_steps(plan, unit)
    _show_order(plan, unit)
    show(*_batches.describe_fill(loader, plan))
    rows = [
        [
            *(f"{rank[key]:,}" for key in ["rank", "steps", "rows", "decoded_rows"]),
            byte_size(rank["bytes"]),
        ]
        for rank in plan["ranks"]
    ]
    if len(rows) > _SHOWN_RANKS:
        rows[_SHOWN_RANKS // 2 : -_SHOWN_RANKS // 2] = [["..."] * 5]
    show("")
    show_table(["rank", "steps", plural(unit), "rows decoded", "bytes, about"], rows, ">>>>>")
    for warning in plan["warnings"]:
        show("", f"warning: {warning}")


def run(args: Namespace) -> None:
    world_size = integer("--world-size", args.world_size, 1)
    files = _arguments.files_of(args)
    dataset = Dataset._from_files(files)
    loader_of = partial(_loader, dataset, args)
    first = loader_of(0)
    report = report_on(files)
    bytes_a_row = sum(column["bytes"] or 0 for column in report["columns"]) / report["rows"]
    ranks = []
    with Progress() as progress:
        for rank in range(world_size):
            progress("ranks", rank, world_size)
            ranks.append(_share(loader_of(rank), bytes_a_row))
    fill = _batches.fill_of(first)
    plan = {
        "rows": len(dataset),
        "world_size": world_size,
        "batch_size": first.batch_size,
        "global_batch_size": first.global_batch_size,
        "accumulation": first.accumulation,
        "shards": first.shards,
        "steps": len(first) // first.accumulation,
        "shuffle": "weighted" if args.sample_weights else first.shuffle,
        "window_rows": first.window_rows,
        "spread": first.spread,
        "dropped_rows": fill["units"] - sum(rank["rows"] for rank in ranks),
        "repeated_rows": first._handle().describe()["repeats"],
        **fill,
        "warnings": _batches.advice_of(first),
        "ranks": ranks,
    }
    if args.plot:
        _plot.draw(loader_of, world_size, args.plot)
    if args.json:
        show_json(plan)
    else:
        _show_plan(plan, first)
