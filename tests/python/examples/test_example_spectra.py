"""The example of spectra, run as a user would."""

import re
import subprocess
import sys

from paths import ROOT

EXAMPLE = ROOT / "examples" / "spectra.py"


def test_the_model_learns(tmp_path):
    output = subprocess.check_output([sys.executable, EXAMPLE, tmp_path], text=True, timeout=300)
    untrained, *_, validation, test = map(float, re.findall(r"accuracy (\S+)", output))
    assert untrained < 0.1
    assert min(validation, test) > 0.9
    assert re.search(r"is compound (\d+), predicted \1$", output)
    assert len(list((tmp_path / "cache").iterdir())) == 3
