"""The source keeps the shape that docs/architecture.md describes."""

import re
import subprocess

from paths import ROOT

SOURCE = ROOT / "src"


def includes(path):
    return [SOURCE / name for name in re.findall(r'#include "(\w+/.*)"', path.read_text())]


def test_folders_use_only_those_above_them():
    table = (ROOT / "docs/architecture.md").read_text().split("## Folders")[1].split("\n## ")[0]
    rows = [re.findall(r"`(\w+)`", row) for row in re.findall(r"^\| (`.*?) \|", table, re.M)]
    level = {name: number for number, name in enumerate(name for row in rows for name in row)}
    assert level.keys() == {path.name for path in SOURCE.iterdir()}
    for path in SOURCE.rglob("*.[ch]"):
        own = level[path.relative_to(SOURCE).parts[0]]
        upward = [h for h in includes(path) if level[h.relative_to(SOURCE).parts[0]] > own]
        assert not upward, path


def test_no_two_files_include_each_others_headers():
    uses = {
        (str(path.with_suffix("")), str(header.with_suffix("")))
        for path in SOURCE.rglob("*.[ch]")
        for header in includes(path)
    }
    assert [(a, b) for a, b in sorted(uses) if a < b and (b, a) in uses] == []


def test_all_headers_compile_in_one_file():
    headers = [path for path in sorted(SOURCE.rglob("*.h")) if "_avx" not in path.name]
    text = "".join(f'#include "{path}"\n' for path in headers)
    flags = ["-std=gnu11", "-D_GNU_SOURCE", "-Werror", "-I", SOURCE, "-I", ROOT / "include"]
    subprocess.run(["cc", *flags, "-fsyntax-only", "-xc", "-"], input=text, text=True, check=True)
