"""tools/system-packages on made-up machines, where no command but those given here exists."""

import shutil
import subprocess
import sys

import pytest

from paths import ROOT

LACKS_SPNG = 'read -r line; [ "$line" != "#include <spng.h>" ]'
NOTES = 'echo "${0##*/} $*" >> "$LOG"'


@pytest.fixture
def machine(tmp_path):
    """Runs the script as a user who is not root. Gives its result, and what it asked to install."""

    def machine(target, system="Linux", **scripts):
        (folder := tmp_path / "bin").mkdir()
        (log := tmp_path / "log").touch()
        defaults = {"cc": LACKS_SPNG, "id": "echo 1000", "uname": f"echo {system}"}
        for name, script in (defaults | scripts).items():
            path = folder / name.replace("_", "-")
            path.write_text(f"#!/bin/sh\n{script}\n")
            path.chmod(0o755)
        (folder / "env").symlink_to(shutil.which("env"))
        command = [shutil.which("bash"), ROOT / "tools/system-packages", target]
        variables = {"PATH": folder, "PYTHON": sys.executable, "LOG": log}
        result = subprocess.run(command, env=variables, capture_output=True, text=True, check=False)
        return result, log.read_text()

    return machine


def test_with_sudo_what_is_missing_is_installed(machine):
    result, log = machine("build", apt_get=NOTES, sudo='"$@"')
    assert (result.returncode, result.stderr) == (0, "")
    assert log.endswith("apt-get install -qq --no-install-recommends libspng-dev\n")


@pytest.mark.parametrize("sudo", [{}, {"sudo": "exit 1"}], ids=["no sudo", "sudo refuses"])
def test_without_rights_a_build_goes_on_and_gives_the_command(machine, sudo):
    result, log = machine("build", apt_get=NOTES, **sudo)
    assert (result.returncode, log) == (0, "")
    assert "    apt-get install libspng-dev\n" in result.stderr


def test_without_rights_the_tests_stop_and_name_all_that_they_lack(machine):
    result, _ = machine("test", apt_get=NOTES, git="", ip="")
    assert result.returncode == 1
    (command,) = (line.split() for line in result.stderr.splitlines() if "apt-get install " in line)
    assert {"libspng-dev", "g++", "pkg-config"} <= set(command) and "git" not in command


def test_a_build_stops_without_a_compiler(machine):
    result, _ = machine("build", cc="exit 1")
    assert result.returncode == 1
    assert "install build-essential\nor install this system's equivalents" in result.stderr


def test_macos_uses_homebrew(machine):
    result, log = machine("build", "Darwin", brew=NOTES)
    assert (result.returncode, log) == (0, "brew install --quiet libspng\n")
