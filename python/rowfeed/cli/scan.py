"""Run an epoch, and show its speed, its memory and where the time goes."""

import resource
import time
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from rowfeed import _engine
from rowfeed._dataset import Dataset
from rowfeed._formats import FORMATS
from rowfeed._loader import Loader
from rowfeed._progress import Progress
from rowfeed.cli import _arguments, _batches
from rowfeed.cli._output import byte_size, counted, plural, show, show_json

EXAMPLES = [
    "scan logs/ --shuffle --batch-size 4096",
    "scan logs/ --columns label,age --format numpy --rank 3 --world-size 8 --json",
    "scan tokens/ --pack input_ids 2048 --global-batch-size 512 --shuffle",
]


def add_arguments(parser: ArgumentParser) -> None:
    _arguments.add_dataset(parser, readers=True)
    _arguments.add_order(parser)
    _arguments.add_threads(parser)
    add = parser.add_argument
    add("--rank", type=int, default=0, metavar="N", help="default 0")
    add("--epochs", type=int, metavar="N", help="default 1")
    add("--format", choices=FORMATS, help="default: Arrow's layout, which holds any nulls")
    add("--timeout", type=float, metavar="SECONDS", help="the longest wait for a batch")
    _arguments.add_json(parser)


def discarding_loader(dataset: Dataset, **options: Any) -> Loader:
    """A loader that makes lossless batches and drops them, so it needs no Arrow library."""
    loader = Loader(dataset, format="arrow", **options)
    loader._builder = _engine.Builder(dataset._handle, from_arrow=lambda *batch: True)
    return loader


def _peak_bytes() -> int:
    try:  # Linux's getrusage would count the parent's peak too.
        return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
    except (OSError, IndexError):
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def _measure(args: Namespace) -> tuple[Loader, dict[str, Any]]:
    start = time.perf_counter()
    dataset = _arguments.dataset_of(args)
    opened = first = time.perf_counter()
    make = Loader if args.format else discarding_loader
    options = _arguments.loader_options(args)
    loader = make(dataset, rank=args.rank, world_size=args.world_size, **options)
    loader.set_epoch(args.epoch)
    steps, size = len(loader), loader.batch_size or 1
    stage = plural(_batches.unit_of(loader))
    with Progress() as progress:
        for step, _ in enumerate(loader, 1):
            if step == 1:
                first = time.perf_counter()
            progress(stage, step * size, steps * size)
    seconds, stats = time.perf_counter() - start, loader.stats()
    result = stats | {
        "seconds": seconds,
        "rows_per_second": stats["rows"] / seconds,
        "open_seconds": opened - start,
        "first_batch_seconds": first - start,
        "peak_memory_bytes": _peak_bytes(),
    }
    loader.set_epoch(args.epoch)
    return loader, result | _batches.fill_of(loader)


def run(args: Namespace) -> None:
    loader, result = _measure(args)
    if args.json:
        show_json(result)
        return
    stages = {name: value for name, value in result["stage_seconds"].items() if name != "transform"}
    unit = "sequence" if args.pack else "row"
    steps = result["batches"] // loader.accumulation
    show(
        f"{counted(result['rows'], unit)} in {counted(steps, 'step')}, "
        f"{result['seconds']:.2f} s: {result['rows_per_second']:,.0f} {unit}s/s",
        f"first batch    {result['first_batch_seconds']:.2f} s, "
        f"of which opening {result['open_seconds']:.2f} s",
        f"read           {byte_size(result['bytes_read'])}",
        f"peak memory    {byte_size(result['peak_memory_bytes'])}",
        f"time by stage  {', '.join(f'{name} {value:.2f} s' for name, value in stages.items())}"
        " (summed over threads)",
        *_batches.describe_fill(loader, result),
    )
