"""The `rowfeed` command. Each subcommand is a module with `EXAMPLES`, `add_arguments` and `run`."""

import argparse
import io
import os
import re
import sys
import textwrap
import warnings
from collections.abc import Sequence
from typing import NoReturn

from rowfeed import _engine
from rowfeed._errors import Error
from rowfeed.cli import check, convert, head, inspect, plan, scan, serve, write
from rowfeed.cli._output import escape

_COMMANDS = (inspect, head, scan, plan, check, write, convert, serve)
_CODECS = ("snappy", "zstd", "gzip", "brotli", "lz4")
_FAILED, _MISUSED, _INTERRUPTED = 1, 2, 130
# What the library's messages say in Python's terms, or on lines of their own.
_KEYWORD = re.compile(r'\b(?:(missing|remainder|method)="(\w+)"|(overwrite)=True)')
_POINTER = re.compile(r"\n {4}(.*)\n +\^")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(_MISUSED, f"{self.prog}: {escape(message)} (see {self.prog} --help)\n")


def _version() -> str:
    lines = [f"rowfeed {_engine.version()}", f"vector instructions: {_engine.instruction_set()}"]
    for title, native in [("native codecs", True), ("through cramjam", False)]:
        if names := [name for name in _CODECS if _engine.codec_is_native(name) == native]:
            lines.append(f"{title}: {', '.join(names)}")
    return "\n".join(lines)


def _examples(lines: Sequence[str]) -> str:
    return "examples:\n" + textwrap.indent("\n".join(lines), "  rowfeed ")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="rowfeed",
        description="Parquet files to shuffled, sharded, resumable training batches.",
        epilog=_examples([command.EXAMPLES[0] for command in _COMMANDS]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=_version())
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for command in _COMMANDS:
        subparser = commands.add_parser(
            command.__name__.rpartition(".")[2],
            help=command.__doc__,
            description=command.__doc__,
            epilog=_examples(command.EXAMPLES),
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        command.add_arguments(subparser)
        subparser.set_defaults(run=command.run)
    return parser


def _tell(message: object, *_: object, **__: object) -> None:
    text = _KEYWORD.sub(lambda found: "--" + " ".join(filter(None, found.groups())), str(message))
    text = _POINTER.sub(r" In: \1", text)
    print(f"rowfeed: {escape(text)}", file=sys.stderr)


def _parse(words: Sequence[str]) -> argparse.Namespace:
    # --shuffle takes no value, or it would swallow a path that follows it.
    joined = list(words or ["--help"])
    for at in reversed(range(len(joined))):
        if joined[at : at + 2] == ["--shuffle", "global"]:
            joined[at : at + 2] = ["--shuffle=global"]
    if joined[-1] == "--version":  # With a value, it is a table's.
        joined = ["--version"]
    return _parser().parse_args(joined)


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command line, and returns its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    status = 0
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _tell
            try:
                args = _parse(sys.argv[1:] if argv is None else argv)
                status = args.run(args) or 0
            finally:
                print(end="", flush=True)
    except BrokenPipeError:
        _discard_output()
    except (Error, OSError, MemoryError) as error:
        _tell(str(error) or "out of memory.")
        _discard_output()
        return _FAILED
    except KeyboardInterrupt:
        return _INTERRUPTED
    return status


def _discard_output() -> None:
    """Drops what could not be written, over which Python would complain again as it exits."""
    try:
        print(end="", flush=True)
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
