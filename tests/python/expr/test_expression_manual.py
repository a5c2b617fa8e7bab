"""The examples in the manual's tables give the results beside them."""

import json
import re

import pyarrow as pa

import rowfeed as rf
from paths import ROOT

PAGE = (ROOT / "docs/expressions.md").read_text()
EXAMPLES = re.findall(r"\| `([^`]+)` \| `(\[[^`]+)` \|$", PAGE, re.MULTILINE)


def rounded(value):
    if isinstance(value, list):
        return [rounded(item) for item in value]
    return round(value, 3) if isinstance(value, float) else value


def test_each_example_gives_its_result(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1], names)
    for expression, result in EXAMPLES:
        ds = rf.Dataset("users.parquet", {"out": expression}, tables=names["tables"])
        assert rounded(pa.table(ds)["out"].to_pylist()) == json.loads(result), expression


def test_each_function_has_an_example():
    paths = ROOT.glob("src/expr/functions/*.c")
    # Those two have pages of their own.
    sources = [path.read_text() for path in paths if path.stem not in ("fitted", "images")]
    functions = set(re.findall(r'\{"(\w+)",\s+\{"', "".join(sources)))
    shown = set(re.findall(r"(\w+)\(", " ".join(expression for expression, _ in EXAMPLES)))
    assert "bin" in functions and functions == shown
