"""Write the rows as Parquet that suits training, shuffled if asked."""

from argparse import ArgumentParser, Namespace

from rowfeed._ranks import find_rank
from rowfeed.cli import _arguments
from rowfeed.cli._output import counted, show, show_json

EXAMPLES = [
    "write logs/ shuffled/ --shuffle",
    "write logs/ clicked/ --where 'label = 1' --shuffle --memory 8GiB --scratch .",
]

_OPTIONS = ("shuffle", "seed", "memory", "scratch", "threads", "compression", "overwrite")


def add_arguments(parser: ArgumentParser) -> None:
    _arguments.add_dataset(parser)
    add = parser.add_argument
    add("out", metavar="OUT", help="the folder to write")
    add("--shuffle", action="store_true", help="put the rows in a uniformly random order")
    add("--seed", type=int, metavar="N", help="decides that order (default 0)")
    add("--memory", metavar="SIZE", help="default 1GiB")
    add("--scratch", metavar="FOLDER", help="holds the decoded rows meanwhile (default: TMPDIR)")
    add("--compression", choices=["zstd", "snappy", "none"], help="default zstd")
    add("--overwrite", action="store_true", help="replace the parts of an earlier run")
    add("--rank", type=int, metavar="N", help="default: RANK, or else 0")
    add("--world-size", type=int, metavar="N", help="default: WORLD_SIZE, or else 1")
    add("--run-id", metavar="NAME", help="the same on every rank; needed to overwrite on several")
    _arguments.add_threads(parser)
    _arguments.add_json(parser)


def run(args: Namespace) -> None:
    dataset = _arguments.dataset_of(args)
    options = _arguments.given(args, *_OPTIONS, "rank", "world_size", "run_id", "storage_options")
    dataset.write(args.out, **options)
    rank, ranks = find_rank(args.rank, args.world_size)
    rows = len(dataset) * (rank + 1) // ranks - len(dataset) * rank // ranks
    if args.json:
        show_json({"rows": rows})
    else:
        show(f"Wrote {counted(rows, 'row')}.")
