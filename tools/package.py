"""Builds an sdist, then from it a wheel with its libraries bundled: package.py OUT_DIR."""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from auditwheel.wheeltools import InWheel

ROOT = Path(__file__).resolve().parent.parent


def run_module(*arguments: str | Path) -> None:
    subprocess.run([sys.executable, "-m", *map(str, arguments)], check=True)


def licence_files(package: str) -> list[Path]:
    """A system package's licence texts, where Debian keeps them, or Fedora and Alpine."""
    share = Path("/usr/share")
    return [*share.glob(f"doc/{package}/copyright"), *share.glob(f"licenses/{package}/*")]


def add_licences(tree: Path) -> None:
    """Gives an unpacked wheel the licences of the packages that auditwheel took libraries from."""
    (info,) = tree.glob("*.dist-info")
    packages = [  # One for each library, after the wheel's own entry.
        component["name"]
        for bill in info.glob("sboms/auditwheel.cdx.json")
        for component in json.loads(bill.read_text())["components"][1:]
    ]
    licensed = [package for package in packages if licence_files(package)]
    for package in set(licensed):
        folder = info / "licenses" / package
        folder.mkdir(parents=True)
        for file in licence_files(package):
            shutil.copy(file, folder)
    if unlicensed := len(list(tree.glob("*.libs/*"))) - len(licensed):
        print(
            f"warning: this system has no licence text for {unlicensed} of the bundled libraries. "
            f"Add them to {info.name}/licenses before you pass the wheel on.",
            file=sys.stderr,
        )


def main(out: Path) -> None:
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        run_module("build", "--no-isolation", "--outdir", scratch, ROOT)
        (wheel,), (sdist,) = scratch.glob("*.whl"), scratch.glob("*.tar.gz")
        run_module("auditwheel", "repair", "--wheel-dir", scratch / "bundled", wheel)
        (bundled,) = scratch.glob("bundled/*.whl")
        out.mkdir(parents=True, exist_ok=True)
        with InWheel(bundled, out / bundled.name) as tree:
            add_licences(tree)
        shutil.copy(sdist, out)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
