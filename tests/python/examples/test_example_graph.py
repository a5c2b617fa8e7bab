"""The graph example learns, and loses no edge with its reader."""

import re

from paths import ROOT

EXAMPLE = ROOT / "examples/graph.py"


def test_the_graph_is_learned_from_readers(run_python):
    output = run_python(EXAMPLE.read_text(), timeout=280).stdout
    before, *after = map(float, re.findall(r"AUC (\S+)", output))
    assert 0.45 < before < 0.55
    assert after[-1] > 0.85
    assert re.findall(r"(\d+) different edges", output) == ["54000", "54000"]
