"""The example of speech, run as a user would."""

import re
import subprocess
import sys

import pytest

from paths import ROOT

pytest.importorskip("soundfile")


def test_the_model_learns(tmp_path):
    command = [sys.executable, ROOT / "examples" / "speech_budget.py", tmp_path]
    output = subprocess.check_output(command, text=True, timeout=300)
    untrained, *_, trained = map(float, re.findall(r"accuracy (\S+)", output))
    assert untrained < 0.1 and trained > 0.8
