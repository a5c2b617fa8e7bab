"""The example of ranking, run as a user would."""

import re
import subprocess
import sys

from paths import ROOT

EXAMPLE = ROOT / "examples" / "ranking.py"


def test_the_model_finds_the_weights_that_made_the_clicks(tmp_path):
    output = subprocess.check_output([sys.executable, EXAMPLE, tmp_path], text=True, timeout=300)
    assert float(re.findall(r"accuracy (\S+)", output)[-1]) > 0.4  # Chance is 1 in 12.
    price, topic = map(float, re.search(r"price (\S+), topic (\S+)", output).groups())
    assert -1.3 < price < -0.6 and 2 < topic < 3.5
