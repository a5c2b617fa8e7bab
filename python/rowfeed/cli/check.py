"""Decode every page, and list each file that is damaged or cannot be read."""

import contextlib
import json
import warnings
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from typing import Any

from rowfeed._dataset import Dataset
from rowfeed._errors import Error, MissingPackageError, RowfeedWarning
from rowfeed._options import INT32_MAX, integer
from rowfeed._progress import Progress
from rowfeed._recipe import Files
from rowfeed.cli import _arguments, _batches
from rowfeed.cli._output import counted, show, show_json
from rowfeed.cli.scan import discarding_loader

EXAMPLES = ["check logs/", "check 's3://logs/day=2031-*/' --json"]

_BATCH_ROWS = 1024


def add_arguments(parser: ArgumentParser) -> None:
    _arguments.add_files(parser)
    _batches.add_arguments(parser, default_size=_BATCH_ROWS)
    _arguments.add_threads(parser)
    _arguments.add_json(parser)


def _decode(files: Files, options: dict[str, Any], report: Callable[[float], None]) -> int:
    dataset = Dataset._from_files(files)
    if len(dataset):
        loader = discarding_loader(dataset, rank=0, world_size=1, **options)
        steps = len(loader)
        for step, _ in enumerate(loader):
            report(step / steps)
    return len(dataset)


def _alone(files: Files, path: str) -> Files:
    """One file as it is stored, with any rows that its table has deleted."""
    return Files(
        (path,),
        storage_options=files.storage_options,
        retries=files.retries,
        schema=files.schema,
        missing="null",
        is_planned=True,
    )


def _check(files: Files, options: dict[str, Any]) -> dict[str, Any]:
    entries = json.loads(files.for_engine().list())
    rows, damaged = 0, []
    total, before, size = sum(entry["size"] for entry in entries), 0, 0
    with Progress() as progress:

        def report(share: float) -> None:
            progress("bytes", before + int(share * size), total)

        for entry in entries:
            path, before, size = entry["path"], before + size, entry["size"]
            try:
                with warnings.catch_warnings():  # The listing has said it all.
                    warnings.simplefilter("ignore", RowfeedWarning)
                    rows += _decode(_alone(files, path), options, report)
            except MissingPackageError:
                raise
            except Error as error:
                damaged.append({"path": path, "error": str(error).removeprefix(f"{path}: ")})
    return {"files": len(entries), "rows": rows, "damaged": damaged}


def _show_result(result: dict[str, Any]) -> None:
    damaged, files = result["damaged"], counted(result["files"], "file")
    if damaged:
        show(*(f"{file['path']}: {file['error']}" for file in damaged))
        show(f"{len(damaged):,} of {files} cannot be read.")
    else:
        show(f"{files}, {counted(result['rows'], 'row')}: every page decodes.")


def run(args: Namespace) -> int:
    threads = None if args.threads is None else integer("--threads", args.threads, 1, INT32_MAX)
    options = _batches.options_of(args) | {"threads": threads}
    result = _check(_arguments.files_of(args), options)
    with contextlib.suppress(BrokenPipeError):  # The status tells of damage, also after `| head`.
        (show_json if args.json else _show_result)(result)
    return int(bool(result["damaged"]))
