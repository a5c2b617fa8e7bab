"""The example of images, run as a user would."""

import re
import subprocess
import sys

from paths import ROOT


def test_the_resnet_learns(tmp_path):
    command = [sys.executable, ROOT / "examples/images_resnet.py", tmp_path / "photos"]
    output = subprocess.check_output(command, text=True, timeout=300)
    assert float(re.findall(r"accuracy (\S+)", output)[-1]) > 0.9
