"""The benchmarks' harness notices wrong values and missed targets. Nothing is timed here."""

import shutil
import subprocess
import sys

import numpy as np
import pytest

from paths import ROOT

ROWS = {
    "row": np.arange(1000),
    "ids": np.arange(3000, dtype=np.int32).reshape(1000, 3),
    "x": np.random.default_rng(0).standard_normal((1000, 64), np.float32),
    "text": np.array([f"row {i}" for i in range(1000)], object),
}
CASES = """
from measure import Result, call
from values import check_values
import numpy as np

def version():
    import rowfeed
    return rowfeed.__version__

BENCHMARKS = {
    "fine": lambda bench: [Result("a fine speed", 2, at_least=1)],
    "slow": lambda bench: [Result("a low speed", 0.5, at_least=1)],
    "wrong": lambda bench: check_values("sums", {n: [{"x": np.array([ord(n)])}] for n in "ab"}),
}
BESIDE = {"version": lambda bench: [Result(call(version, build=bench.other_build)(), 1)]}
"""


@pytest.fixture
def check_values(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "bench")
    return __import__("values").check_values


def shuffled_batches(columns):
    order = np.random.default_rng(1).permutation(len(columns["row"]))
    return [{name: columns[name][rows] for name in columns} for rows in np.array_split(order, 7)]


def changed(name, place, value):
    column = ROWS[name].copy()
    column[place] = value
    return ROWS | {name: column}


def test_order_batches_and_rounding_make_no_difference(check_values):
    rounded = ROWS | {"x": np.nextafter(ROWS["x"], np.float32(9))}
    check_values("job", {"ours": shuffled_batches(rounded), "theirs": [ROWS]})


@pytest.mark.parametrize(
    "columns",
    [
        changed("ids", (500, 1), 0),
        changed("ids", 500, ROWS["ids"][500, ::-1]),
        changed("x", (500, 7), 9),
        changed("x", (500, 7), np.nan),
        changed("x", [3, 4], ROWS["x"][[4, 3]]),
        changed("text", 500, "row 501"),
        ROWS | {"ids": ROWS["ids"].astype(np.int64)},
        {name: column[1:] for name, column in ROWS.items()},
        {name: column[[1, *range(1, 1000)]] for name, column in ROWS.items()},
    ],
)
def test_one_wrong_value_or_row_is_noticed(check_values, columns):
    with pytest.raises(AssertionError, match="job: ours and theirs give different"):
        check_values("job", {"ours": shuffled_batches(columns), "theirs": [ROWS]})


def test_a_run_fails_with_the_names_of_what_went_wrong(tmp_path):
    for name in ["run.py", "measure.py", "values.py"]:
        shutil.copy(ROOT / "bench" / name, tmp_path)
    (tmp_path / "cases.py").write_text(CASES)
    (tmp_path / "other/rowfeed").mkdir(parents=True)
    (tmp_path / "other/rowfeed/__init__.py").write_text("__version__ = 'the other build'")

    def run(*arguments):
        command = [sys.executable, "run.py", "data", *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)

    assert run("fine").returncode == 0
    assert "the other build" in run("--beside", "other").stdout
    result = run()
    assert result.returncode == 1
    assert result.stderr.splitlines()[-2:] == [
        "MISSED slow: a low speed is 0.50",
        "FAILED wrong: sums: a and b give different values",
    ]


def test_every_benchmark_can_be_imported():
    command = [sys.executable, ROOT / "bench/run.py", "--help"]
    assert "clicks" in subprocess.check_output(command, text=True)
