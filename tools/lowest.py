"""Prints the package's requirements, pinned to their lower bounds: lowest.py [EXTRA...]."""

import re
import sys
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
extras = [project["optional-dependencies"][name] for name in sys.argv[1:]]
for requirements in project["dependencies"], *extras:
    for requirement in requirements:
        print(re.sub(r">=([\w.]+)(,[^;]*)?", r"==\1", requirement))
