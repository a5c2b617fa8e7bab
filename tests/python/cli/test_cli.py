"""The command line, run in this process except where the process itself is the subject."""

import datetime
import decimal
import json
import os
import pty
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rowfeed as rf
from paths import ROOT
from rowfeed.cli import _COMMANDS, _parse, _plot, main

COMMANDS = ["inspect", "head", "scan", "plan", "check", "write", "convert", "serve"]
ROWFEED = [sys.executable, "-m", "rowfeed"]


@pytest.fixture
def cli(capsys):
    """Runs a command, checks its status, and gives what it printed: parsed, if that is JSON."""

    def cli(*arguments, status=0):
        try:
            returned = main(list(map(str, arguments)))
        except SystemExit as exit:
            returned = exit.code
        out, err = capsys.readouterr()
        assert returned == status, err
        assert not (out and err)
        return json.loads(out) if "--json" in arguments and out else out + err

    return cli


def findings(report):
    return {(finding["kind"], finding["column"]): finding for finding in report["findings"]}


# ---- All commands ----


@pytest.mark.parametrize("command", [[], *([name] for name in COMMANDS)])
def test_help_has_examples_and_version_names_codecs(cli, command):
    assert f"examples:\n  rowfeed {''.join(command)}" in cli(*command, "--help")
    version = cli(*command, "--version")
    assert version.startswith(f"rowfeed {rf.__version__}\n")
    assert "zstd" in version


@pytest.mark.parametrize(
    ("arguments", "status", "says"),
    [
        (["head", "--columns", "idd"], 1, '"id"'),
        (["head", "--columns", "id,id"], 1, "twice"),
        (["head", "--where", "id >"], 1, "id >"),
        (["head", "-n", "-1"], 1, "--rows"),
        (["head", "--table", "t=absent.npy"], 2, "absent.npy"),
        (["head", "--table", "absent.npy"], 2, "NAME=FILE.npy, not absent.npy"),
        (["head", "--table", f"t={__file__}"], 2, "not a .npy file"),
        (["head", "--columns", ""], 1, "names no column"),
        (["scan", "--window", "large"], 1, "window"),
        (["scan", "--rank", "2"], 1, "world_size"),
        (["scan", "--batch-size", "many"], 2, "--batch-size"),
        (["scan", "--storage-options", "anon"], 2, "JSON"),
        (["plan", "--world-size", "0"], 1, "--world-size"),
        (["plan", "--plot", "plan.unknown"], 1, "plan.unknown"),
        (["plan", "--plot", "/absent/plan.png"], 1, "/absent/plan.png: cannot write"),
        (["check", "--threads", "0"], 1, "--threads"),
        (["frob"], 2, "frob"),
    ],
)
def test_an_error_is_one_line(cli, numbered, arguments, status, says):
    message = cli(*arguments, numbered(20), status=status)
    assert says in message
    assert message.count("\n") == 1 and "\\n" not in message


def test_the_commands_in_the_manual_and_the_help_work(cli, write, tmp_path, monkeypatch):
    """All are parsed, and those that read logs/ are run."""
    pages = [page.read_text() for page in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]]
    blocks = re.findall(r"^```sh\n(.*?)^```$", "".join(pages), re.MULTILINE | re.DOTALL)
    lines = re.findall(r"^rowfeed (\w.*)", "".join(blocks).replace("\\\n", ""), re.MULTILINE)
    lines += [example for command in _COMMANDS for example in command.EXAMPLES]
    columns = {"label": [0, 1], "age": [30, 40], "i0": [None, 1.0], "country": ["DE", "FR"]}
    write({name: values * 50 for name, values in columns.items()}, "logs/0.parquet")
    monkeypatch.chdir(tmp_path)
    commands = [shlex.split(line, comments=True) for line in lines]
    runnable = [words for words in commands if getattr(_parse(words), "paths", []) == ["logs/"]]
    assert len(runnable) >= 10
    assert not any("://" in word for words in runnable for word in words)  # No real stores.
    for words in runnable:
        assert cli(*words)


def test_no_command_shows_the_help(cli):
    assert cli() == cli("--help")


def test_remedies_name_flags(cli, write, tmp_path):
    write({"a": [1], "b": [2]}, "0.parquet")
    write({"a": [1]}, "1.parquet")
    assert "Pass --missing null " in cli("head", tmp_path, status=1)


@pytest.mark.parametrize("command", COMMANDS[:5])
def test_no_such_files(cli, command, tmp_path):
    assert "absent" in cli(command, tmp_path / "absent", status=1)


def test_control_characters_are_escaped(cli, write):
    path = write({"na\x1b[2Jme": ["a\nb\x07\x9b\u202e"]}, "odd\x1b.parquet")
    assert cli("head", path).split() == [r"na\x1b[2Jme", r"a\nb\x07\x9b\u202e"]
    assert r"na\x1b[2Jme" in cli("inspect", path)
    path.write_bytes(b"not Parquet")
    for command in ["head", "check"]:
        assert r"odd\x1b.parquet" in cli(command, path, status=1)


def test_tables_line_up_in_any_script(cli, write):
    path = write({"city": ["東京", "Ko\u0308ln", "a\u00a0b"], "n": [1, 2, 3]})
    assert cli("head", path).splitlines() == [
        "city  n", "東京  1", "Ko\u0308ln  2", "a\u00a0b   3"
    ]  # fmt: skip


@pytest.mark.parametrize(("name", "status"), [("head", 0), ("check", 1)])
def test_a_closed_pipe_is_no_error_and_hides_no_damage(numbered, name, status):
    folder = numbered(30)
    for k in range(100 * status):  # More to say than a buffer holds.
        (folder / f"damaged-{k}.parquet").write_bytes(b"PAR1")
    reader, writer = os.pipe()
    os.close(reader)
    command = [*ROWFEED, name, folder]
    result = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, check=False)
    os.close(writer)
    assert (result.returncode, result.stderr) == (status, b"")


def test_a_terminal_gets_a_bar_and_ctrl_c_is_quiet(numbered):
    ours, theirs = pty.openpty()
    command = [*ROWFEED, "scan", numbered(1000), "--batch-size", "1", "--epochs", "1000000"]
    with subprocess.Popen(
        command, stderr=theirs, env=os.environ | {"TQDM_NCOLS": "80", "TQDM_NROWS": "20"}
    ) as process:
        try:
            drawn = b""
            while drawn.count(b"\r") < 2:  # tqdm draws the first from its constructor.
                drawn += os.read(ours, 4096)
            assert b"rows" in drawn
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 130
        finally:
            process.kill()
    os.write(theirs, b".")
    assert b"Traceback" not in os.read(ours, 1 << 16)
    os.close(ours)
    os.close(theirs)


# ---- inspect ----


def test_inspect_agrees_with_pyarrow(cli, write):
    values = np.random.default_rng(0).random(1000)
    columns = {"id": np.arange(1000), "x": pa.array(values, mask=values < 0.1), "l": [[1]] * 1000}
    path = write(columns, row_group_size=250, compression="zstd")
    report = cli("inspect", path, "--where", "id < 10", "--json")
    totals = [
        report[key] for key in ["rows", "kept_rows", "files", "row_groups", "bytes", "codecs"]
    ]
    assert totals == [1000, 10, 1, 4, path.stat().st_size, ["zstd"]]
    groups = [pq.read_metadata(path).row_group(k) for k in range(4)]
    for k, column in enumerate(report["columns"]):
        assert column["bytes"] == sum(group.column(k).total_compressed_size for group in groups)
    assert [column["nulls"] for column in report["columns"]] == [0, (values < 0.1).sum(), None]
    assert [column["sorted_runs"] for column in report["columns"]] == [1, 0, 0]
    assert report["findings"] == []
    assert cli("inspect", path).startswith("1,000 rows in 1 file and 4 row groups")
    selected = cli("inspect", path, "--columns", "y=x * 2", "--json")["columns"]
    assert [column["name"] for column in selected] == ["x"]


def test_inspect_finds_integer_nulls_at_any_depth(cli, write):
    path = write({
        "age": [1, None], "flag": [None, True], "score": [None, 0.5],
        "holes": [[1, None], []], "whole": [[1], None], "user": [{"age": None}, {"age": 2}],
    })  # fmt: skip
    found = findings(cli("inspect", path, "--json"))
    assert set(found) == {("integer-nulls", name) for name in ["age", "flag", "holes", "user"]}
    assert "fill_null" in cli("inspect", path)


@pytest.mark.parametrize(
    ("flags", "level"),
    [
        (["-c", "age"], "error"),
        (["-c", "years=age"], "error"),
        (["-c", "age, filled=fill_null(age, 0)"], "error"),
        (["-c", "age=fill_null(age, 0)"], "note"),
        (["--where", "age is not null"], "note"),
    ],
)
def test_inspect_calls_nulls_an_error_only_if_training_must_fail(cli, write, flags, level):
    path = write({"age": [1, None]})
    assert (
        findings(cli("inspect", path, *flags, "--json"))["integer-nulls", "age"]["level"] == level
    )
    cli("scan", path, *flags, "--format", "numpy", status=int(level == "error"))


def test_inspect_finds_that_there_are_no_rows(cli, write):
    assert "error: the filter keeps no rows" in cli("inspect", write({"x": [1]}), "-w", "x < 0")
    assert "error: the files have no rows" in cli("inspect", write({"x": pa.array([], pa.int8())}))


def test_inspect_finds_schemas_that_differ(cli, write, tmp_path):
    write({"a": pa.array([1], pa.int32()), "b": [1], "c": [1]}, "0.parquet")
    write({"a": [1], "b": ["one"]}, "1.parquet")
    report = cli("inspect", tmp_path, "--json")
    assert [column["type"] for column in report["columns"]] == ["int64", None, "int64"]
    found = findings(report)
    assert set(found) == {("widened", "a"), ("schemas-differ", "b"), ("schemas-differ", "c")}
    assert "1.parquet" in found["schemas-differ", "c"]["message"]
    assert ("integer-nulls", "c") in findings(
        cli("inspect", tmp_path, "--missing", "null", "--json")
    )


def test_inspect_finds_tiny_parts_and_huge_pages(cli, numbered, write):
    assert ("tiny-files", None) in findings(cli("inspect", numbered(*[5] * 20), "--json"))
    assert ("tiny-row-groups", None) in findings(
        cli("inspect", numbered(500, folder="b"), "--json")
    )
    zeros, layout = {"x": np.zeros(1_000_000, "S12")}, {"use_dictionary": False}
    layout["max_rows_per_page"] = 1 << 30
    zeros["x"][:] = b"twelve bytes"
    assert not findings(cli("inspect", write(zeros, **layout), "--json"))
    huge = write(zeros, data_page_size=1 << 30, **layout)
    assert set(findings(cli("inspect", huge, "--json"))) == {("huge-pages", "x")}


def test_inspect_finds_sorting_that_the_spread_cannot_mix(cli, write):
    rows = np.arange(40_000)
    path = write(
        {
            "row": rows,
            "fine": rows // 20,
            "falling": -(rows // 20),
            "names": np.char.add("n", (rows // 100).astype(str)),
            "coarse": rows // 10_000,
            "mixed": np.random.default_rng(0).integers(0, 5000, len(rows)),
        },
        row_group_size=100,
    )
    report = cli("inspect", path, "--window", "4000", "--json")
    assert [column["sorted_runs"] for column in report["columns"]] == [1, 2000, 2000, 400, 4, 0]
    levels = {name: f["level"] for (kind, name), f in findings(report).items() if kind == "sorted"}
    assert levels == dict.fromkeys(["fine", "falling", "names"], "warning")
    assert findings(cli("inspect", path, "--json"))["sorted", "fine"]["level"] == "note"
    wider = findings(cli("inspect", path, "--window", "4000", "--spread", "400", "--json"))
    assert ("sorted", "names") not in wider


def test_inspect_finds_files_that_are_each_sorted(cli, write, tmp_path):
    rows, random = np.arange(6000), np.random.default_rng(0)
    for part in range(3):
        columns = {
            "row": rows,
            "label": pa.array(rows // 20, mask=rows % 1000 > 399),
            "name": np.char.add("n", (9000 - rows // 10).astype(str)),
            "score": np.where(rows % 7 == 0, np.nan, rows // 3000),
            "nearly": np.where(rows == 5999, 0, rows // 20),
            "same": np.ones(6000),
            "mixed": random.random(6000),
        }
        write(columns, f"{part}.parquet", write_statistics=part > 0)
    report = cli("inspect", tmp_path, "--window", "1000", "--spread", "16", "--json")
    assert [column["sorted_runs"] for column in report["columns"]] == [1, 120, 600, 2, 0, 0, 0]
    assert {name for kind, name in findings(report) if kind == "sorted"} == {"label", "name"}


def test_inspect_counts_folders_as_runs_and_takes_empty_files(cli, write, tmp_path):
    for day in range(12):
        write({"x": [1.0]}, f"logs/day={day}/part.parquet")
    assert cli("inspect", tmp_path / "logs", "--json")["columns"][1]["sorted_runs"] == 12
    assert cli("inspect", write({"x": pa.array([], pa.int8())})).startswith("0 rows")


# ---- head ----


def test_head_applies_columns_filter_and_tables(cli, numbered, tmp_path):
    np.save(tmp_path / "squares.npy", np.arange(30) ** 2)
    columns = ["--columns", "id, pair=stack(id, id + 1)", "-c", "square=lookup(id, squares)"]
    options = [*columns, "--table", f"squares={tmp_path}/squares.npy", "--where", "id % 4 = 0"]
    rows = cli("head", numbered(5, 25), *options, "-n", "5", "--json")
    assert rows == [{"id": k, "pair": [k, k + 1], "square": k * k} for k in range(0, 20, 4)]
    assert cli("head", numbered(5, 25), "-n", "2") == "id\n0\n1\n"
    assert cli("head", numbered(5, 25), "--where", "id < 0") == "id\n"


def test_head_takes_odd_names(cli, write):
    path = write({"a,b": [1], "x=y": [2], "c.d e": [3]})
    rows = cli("head", path, "-c", '"a,b", "x=y", c.d e', "--json")
    assert rows == [{"a,b": 1, "x=y": 2, "c.d e": 3}]
    path = write({"max(x)": [1], "x": [[5]]})
    assert cli("head", path, "-c", '"max(x)", len(x)', "--json") == [{"max(x)": 1, "len(x)": 1}]


def test_head_shows_every_type_and_nulls(cli, write):
    cases = {
        "int": (pa.int8(), -128, -128),
        "unsigned": (pa.uint64(), 2**64 - 1, 2**64 - 1),
        "bool": (pa.bool_(), True, True),
        "half": (pa.float16(), np.float16(-0.375), -0.375),
        "infinite": (pa.float32(), -np.inf, "-inf"),
        "decimal": (pa.decimal128(9, 4), decimal.Decimal("-0.0256"), "-0.0256"),
        "wide": (pa.decimal256(60, 0), decimal.Decimal(10**59), str(10**59)),
        "time": (pa.time32("ms"), datetime.time(1, 2, 3, 4000), "01:02:03.004"),
        "instant": (pa.timestamp("ns", "UTC"), -1, "1969-12-31T23:59:59.999999999Z"),
        "span": (pa.duration("ms"), 1500, "1500 ms"),
        "bytes": (pa.binary(), b"\x00\xff", "0x00ff"),
        "fixed": (pa.binary(1), b"a", "0x61"),
        "list": (pa.list_(pa.int32()), [1, None], [1, None]),
        "map": (pa.map_(pa.string(), pa.int32()), [("k", 1)], [{"key": "k", "value": 1}]),
        "struct": (pa.struct({"s": pa.string()}), {"s": "é"}, {"s": "é"}),
        "null": (pa.null(), None, None),
    }
    path = write({name: pa.array([value, None], type) for name, (type, value, _) in cases.items()})
    expected = {name: shown for name, (_, _, shown) in cases.items()}
    assert cli("head", path, "--json") == [expected, dict.fromkeys(cases)]
    assert "[1, null]" in cli("head", path)


def test_inspect_spells_types_as_the_schema_does(cli, write):
    types = [pa.list_(pa.int32(), 1), pa.binary(1), pa.decimal128(9, 4), pa.timestamp("ms", "UTC")]
    types += [pa.map_(pa.string(), pa.date32()), pa.struct({"t": pa.list_(pa.time64("us"))})]
    path = write({f"c{k}": pa.array([None], type) for k, type in enumerate(types)})
    columns = cli("inspect", path, "--json")["columns"]
    assert [column["type"] for column in columns] == rf.Dataset(path).schema.types


def test_head_dates_agree_with_numpy(cli, write):
    days = np.random.default_rng(0).integers(-700_000, 2_900_000, 3000).astype("datetime64[D]")
    rows = cli("head", write({"day": days}), "-n", len(days), "--json")
    assert [row["day"] for row in rows] == list(days.astype(str))


# ---- scan and plan ----


def test_scan_takes_any_nulls_unless_a_format_cannot(cli, write):
    path = write({"age": [1, None] * 50})
    result = cli("scan", "--shuffle", path, "--batch-size", "8", "--epochs", "2", "--json")
    assert (result["rows"], result["batches"]) == (200, 26)
    assert min(result[key] for key in ["bytes_read", "rows_per_second", "peak_memory_bytes"]) > 0
    assert cli("scan", path, "--shuffle", "global", "--world-size", "4").startswith(
        "25 rows in 1 step"
    )
    assert "fill_null" in cli("scan", path, "--format", "numpy", status=1)


@pytest.mark.parametrize("remainder", ["keep", "drop", "pad"])
def test_plan_foretells_what_the_loaders_do(cli, numbered, remainder):
    folder = numbered(700, 303)
    flags = ["--world-size", 3, "--batch-size", 16, "--shuffle", "--window", 100]
    plan = cli("plan", folder, *flags, "--remainder", remainder, "--json")
    assert plan["dropped_rows"] == (1003 % 48 if remainder == "drop" else 0)
    for share in plan["ranks"]:
        options = {"rank": share["rank"], "world_size": 3, "remainder": remainder, "window": 100}
        batches = list(rf.Loader(rf.Dataset(folder), 16, shuffle=True, **options))
        rows = sum(b.num_rows if b.valid is None else b.valid.sum() for b in batches)
        assert (share["steps"], share["rows"]) == (len(batches), rows)
        assert rows <= share["decoded_rows"] <= rows + 200
        assert share["bytes"] > 0


def test_the_plot_shows_the_real_batches(cli, numbered, tmp_path):
    folder = numbered(300)
    loader = rf.Loader(rf.Dataset(folder), 10, shuffle=True, window=60, rank=1, world_size=2)
    drawn = [np.flatnonzero(step).tolist() for step in _plot.origins(loader).T]
    assert drawn == [sorted(batch.id) for batch in loader]
    text = cli("plan", folder, "--world-size", 20, "-b", 4, "--plot", tmp_path / "plan.png")
    assert text.startswith("300 rows on 20 ranks: 4 steps")
    assert (tmp_path / "plan.png").read_bytes().startswith(b"\x89PNG")


# ---- check, convert and serve ----


def test_check_lists_each_damaged_file_and_goes_on(cli, write, tmp_path):
    columns = {"x": np.random.default_rng(0).random(5000), "n": [None, 1] * 2500}
    paths = [write(columns, f"{k},[{k}].parquet", write_page_checksum=True) for k in range(5)]
    write({"other": pa.array([], pa.string())}, "empty.parquet")
    assert cli("check", tmp_path) == "6 files, 25,000 rows: every page decodes.\n"
    data = paths[0].read_bytes()
    paths[0].write_bytes(data[:-100])
    paths[2].write_bytes(data[:20_000] + bytes(8) + data[20_008:])
    paths[3].write_bytes(b"")
    result = cli("check", tmp_path, "--json", status=1)
    assert [Path(file["path"]) for file in result["damaged"]] == [paths[0], paths[2], paths[3]]
    assert result["rows"] == 10_000
    assert cli("check", tmp_path, status=1).endswith("3 of 6 files cannot be read.\n")


def test_convert(cli, tmp_path):
    from tfrecord.writer import TFRecordWriter

    writer = TFRecordWriter(str(tmp_path / "a.tfrecord"))
    for k in range(10):
        writer.write({"id": (k, "int")})
    writer.close()
    arguments = ["convert", tmp_path / "a.tfrecord", tmp_path / "out"]
    assert cli(*arguments) == "Wrote 10 rows.\n"
    assert pq.read_table(tmp_path / "out")["id"].to_pylist() == list(range(10))
    assert "overwrite" in cli(*arguments, status=1)
    assert cli(*arguments, "--overwrite", "--json") == {"rows": 10}


def test_serve_prints_its_address_and_feeds_a_scan(cli, numbered, tmp_path):
    numbered(40, 60)
    command = [*ROWFEED, "serve", tmp_path, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as reader:
        try:
            address = reader.stdout.readline().strip()
            assert address.startswith("grpc://127.0.0.1:")
            assert cli("scan", "numbered", "--readers", address, "--json")["rows"] == 100
        finally:
            reader.terminate()
    assert reader.returncode == 0


def test_the_demo_learns_and_the_readme_reads_its_data(tmp_path):
    demo = ROOT / "examples" / "demo.py"
    output = subprocess.check_output(
        [sys.executable, demo, tmp_path / "build/demo-data", "--rows", "400000"], text=True
    )
    losses = [
        float(line.split("loss")[1].split()[0]) for line in output.splitlines() if "loss" in line
    ]
    assert losses[-1] < 0.75 * losses[0]
    example = (ROOT / "README.md").read_text().split("```python")[1].split("```")[0]
    output = subprocess.check_output([sys.executable, "-c", example], cwd=tmp_path, text=True)
    assert output.startswith("(8192, 3)")
