"""Show the schema, rows and sizes, and what in the layout will hurt training."""

import dataclasses
import json
import warnings
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from typing import Any

from rowfeed._dataset import Dataset
from rowfeed._errors import NotFoundError, RowfeedWarning
from rowfeed._loader import Loader
from rowfeed._progress import Progress
from rowfeed._recipe import Files
from rowfeed._tables import TITLES
from rowfeed.cli import _arguments, _batches
from rowfeed.cli._output import byte_size, counted, show, show_json, show_table

EXAMPLES = ["inspect logs/", "inspect 's3://logs/day=*/' --columns label,age --json"]

_LEVELS = ("error", "warning", "note")
_SHOWN_COLUMNS = 60
_SHOWN_FINDINGS = 5  # Of each kind.


def add_arguments(parser: ArgumentParser) -> None:
    _arguments.add_dataset(parser)
    _batches.add_arguments(parser, default_size=1)
    _arguments.add_world_size(parser.add_argument)
    _arguments.add_window(parser.add_argument)
    parser.add_argument("--all", action="store_true", help="list every column and finding")
    _arguments.add_json(parser)


def report_on(files: Files) -> dict[str, Any]:
    """The engine's report, from the footers and a few pages."""
    with Progress() as progress:
        return dict(json.loads(files.for_engine(progress=progress).inspect()))


def _open_readable(files: Files, report: dict[str, Any]) -> Dataset | None:
    """The dataset without the columns that cannot be read, if that leaves any."""
    readable = [column["name"] for column in report["columns"] if column["bytes"] is not None]
    if not readable:
        return None
    if len(readable) < len(report["columns"]):
        files = _arguments.with_columns(files, tuple((name, None) for name in readable))
    return Dataset._from_files(files)


def _report_despite_gaps(files: Files) -> tuple[Files, dict[str, Any]]:
    """A column that some file lacks is a finding, and is then described from the other files."""
    report = report_on(files)
    conflicts = [found for found in report["findings"] if found["kind"] == "schemas-differ"]
    if not conflicts or files.missing == "null":
        return files, report
    files = dataclasses.replace(files, missing="null")
    report, told = report_on(files), {found["column"] for found in conflicts}
    others = [found for found in report["findings"] if found["column"] not in told]
    return files, report | {"findings": conflicts + others}


def _soften_nulls(files: Files, report: dict[str, Any]) -> None:
    """The footers cannot tell whether nulls outlast a filter or an expression."""
    outputs = files.query.columns
    as_stored = {expression or name for name, expression in outputs or ()}
    for found in report["findings"]:
        is_computed = outputs is not None and found["column"] not in as_stored
        if found["kind"] == "integer-nulls" and (is_computed or files.query.where):
            found["level"] = "note"
            found["remedy"] = (
                "No harm is done if your filter or expressions remove them, "
                "which `rowfeed scan --format numpy` shows."
            )


def _describe_table(files: Files) -> dict[str, Any] | None:
    """Dead files are Parquet files in the table's folder that this version does not have."""
    if files.table is None:
        return None
    plain = Files(
        (files.table.folder,), storage_options=files.storage_options, retries=files.retries
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RowfeedWarning)
        try:
            stored = json.loads(plain.for_engine().list())
        except NotFoundError:
            stored = []
        every = dataclasses.replace(plain, table=files.table).for_engine().list()
    live = {entry["path"] for entry in json.loads(every)}
    dead = [entry["size"] for entry in stored if entry["path"] not in live]
    return {
        "kind": files.table.kind,
        "version": files.table.version,
        "live_files": files.table.files,
        "dead_files": len(dead),
        "dead_bytes": sum(dead),
    }


def _sum_splits(files: list[tuple[str, int]]) -> list[dict[str, Any]]:
    splits: dict[str, dict[str, Any]] = {}
    for name, rows in files:
        split = splits.setdefault(name, {"name": name, "files": 0, "rows": 0})
        split["files"] += 1
        split["rows"] += rows
    return list(splits.values())


def _show_table_and_splits(report: dict[str, Any]) -> None:
    if table := report["table"]:
        show(
            f"{TITLES[table['kind']]} table at version {table['version']}: "
            f"{counted(table['live_files'], 'live file')}, "
            f"{counted(table['dead_files'], 'dead file')} ({byte_size(table['dead_bytes'])}), "
            f"{counted(report['deleted_rows'], 'deleted row')} in the live ones"
        )
    for split in report["splits"]:
        rows, files = counted(split["rows"], "row"), counted(split["files"], "file")
        show(f"Split {split['name']}: {rows} in {files}")


def _no_rows_finding(report: dict[str, Any]) -> dict[str, Any]:
    cause = "the filter keeps no rows" if report["rows"] else "the files have no rows"
    return {
        "level": "error",
        "kind": "no-rows",
        "column": None,
        "message": f"{cause}, so a loader would have no step.",
        "remedy": "Check the filter." if report["rows"] else "Check what wrote them.",
    }


def _sorted_findings(report: dict[str, Any]) -> Iterator[dict[str, Any]]:
    spread, fits = report["spread"], report["window_rows"] >= report["kept_rows"]
    for column in report["columns"]:
        if (runs := column["sorted_runs"]) <= spread:
            continue
        effect = (
            "It fits in one window, so it is still mixed fully; a smaller window or more data "
            "would see only some values at a time."
            if fits
            else "Each batch will hold only some of its values."
        )
        yield {
            "level": "note" if fits else "warning",
            "kind": "sorted",
            "column": column["name"],
            "message": f'the data is sorted by "{column["name"]}" into about {runs:,} runs, but a '
            f"window draws from {counted(spread, 'place')}. {effect}",
            "remedy": f"If the model depends on this column, pass spread={runs}, use "
            'shuffle="global" over a cache, or run `rowfeed write --shuffle` once.',
        }


def _with_advice(findings: list[dict[str, Any]], loader: Loader) -> list[dict[str, Any]]:
    """Adds the loader's warnings. One about a sorted column replaces what was said of that."""
    for message in _batches.advice_of(loader):
        same = [found for found in findings if f'sorted by "{found["column"]}"' in message]
        if not same:
            findings.append({"kind": "loader", "column": None})
        (same or findings)[-1] |= {"level": "warning", "message": message, "remedy": None}
    return findings


def _show_columns(columns: list[dict[str, Any]], limit: int | None) -> None:
    rows = [
        [
            column["name"],
            column["type"] or "unreadable",
            "" if column["bytes"] is None else byte_size(column["bytes"]),
            "" if column["nulls"] is None else f"{column['nulls']:,}",
            "sorted" if column["sorted_runs"] else "",
        ]
        for column in columns[:limit]
    ]
    show_table(["column", "type", "size", "nulls", ""], rows, "<<>>")
    if len(rows) < len(columns):
        show(f"... and {len(columns) - len(rows):,} more; --all lists them.")


def _show_findings(findings: list[dict[str, Any]], limit: int | None) -> None:
    if not findings:
        show("Nothing was found that will hurt training.")
    for kind in dict.fromkeys(finding["kind"] for finding in findings):
        alike = [finding for finding in findings if finding["kind"] == kind]
        for finding in alike[:limit]:
            show(f"{finding['level']}: {finding['message']}")
            if finding["remedy"]:
                show(f"    {finding['remedy']}")
        if limit and len(alike) > limit:
            show(f"... and {len(alike) - limit:,} more like these; --all lists them.")


def _show_report(report: dict[str, Any], everything: bool) -> None:
    show(
        f"{counted(report['rows'], 'row')} in {counted(report['files'], 'file')} and "
        f"{counted(report['row_groups'], 'row group')}, {byte_size(report['bytes'])} "
        f"({', '.join(report['codecs']) or 'no readable pages'})"
    )
    _show_table_and_splits(report)
    if report["kept_rows"] not in (None, report["rows"]):
        show(f"The filter keeps {counted(report['kept_rows'], 'row')}.")
    if report["spread"] and report["window_rows"] >= report["kept_rows"]:
        show("A shuffle mixes all rows at once, since they fit in one window.")
    elif report["spread"]:
        window, places = counted(report["window_rows"], "row"), counted(report["spread"], "place")
        show(f"A shuffle mixes {window} at a time, drawn from {places}.")
    show("")
    _show_columns(report["columns"], None if everything else _SHOWN_COLUMNS)
    show("")
    _show_findings(report["findings"], None if everything else _SHOWN_FINDINGS)


def _examine(args: Namespace) -> dict[str, Any]:
    files, report = _report_despite_gaps(_arguments.files_of(args))
    report |= {"table": _describe_table(files), "splits": _sum_splits(report["splits"])}
    report |= dict.fromkeys(["kept_rows", "window_rows", "spread"])
    _soften_nulls(files, report)
    if (dataset := _open_readable(files, report)) is not None:
        report["kept_rows"] = len(dataset)
    if report["kept_rows"] == 0:
        report["findings"].append(_no_rows_finding(report))
    if dataset:
        options = _arguments.loader_options(args)
        options |= {"shuffle": True, "rank": 0, "world_size": args.world_size, "format": "arrow"}
        loader = Loader(dataset, **options)
        window_rows = loader.window_rows * len(dataset) // _batches.fill_of(loader)["units"]
        report |= {"window_rows": window_rows, "spread": loader.spread}
        report["findings"] += _with_advice(list(_sorted_findings(report)), loader)
    return report


def run(args: Namespace) -> None:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", RowfeedWarning)
        report = _examine(args)
    ours = (str(one.message) for one in caught if issubclass(one.category, RowfeedWarning))
    told = [finding["message"] for finding in report["findings"]]
    for message in dict.fromkeys(ours):
        if any(message.startswith(known) for known in told):
            continue
        found = {"level": "warning", "kind": "opening", "column": None}
        report["findings"].append(found | {"message": message, "remedy": None})
    report["findings"].sort(key=lambda finding: _LEVELS.index(finding["level"]))
    if args.json:
        show_json(report)
    else:
        _show_report(report, args.all)
