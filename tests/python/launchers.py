"""Starts multi-process jobs that reach loopback alone, and ends all of their processes."""

import contextlib
import functools
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from paths import EXAMPLES

JOBS = Path(__file__).parent / "jobs"
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo", "MASTER_ADDR": "127.0.0.1", "OMP_NUM_THREADS": "1"}
SECONDS = 600  # For one launch. Ray takes minutes on two cores that other tests share.


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def run(*command, succeeds=True, cwd=None, **environment):
    """Gives the command's output. It goes to a file, which a stray child cannot hold open."""
    paths = [str(JOBS), str(EXAMPLES), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment |= {"PYTHONUNBUFFERED": "1", "PYTHONPATH": os.pathsep.join(paths)}
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(
            list(map(str, command)),
            stdout=log,
            stderr=subprocess.STDOUT,
            cwd=cwd,
            env=os.environ | LOOPBACK | environment,
        )
        try:
            process.wait(SECONDS)
        finally:
            process.terminate()  # A launcher passes it on to its ranks.
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(10)
            process.kill()
            log.seek(0)
            output = log.read()
            print(output)
    assert (process.returncode == 0) == succeeds, output[-4000:]
    return output


def torchrun(ranks, script, *arguments, **options):
    """The ranks are forked from the launcher, so that torch is imported once."""
    launcher = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}"]
    launcher += ["--run-path", "--start-method=fork"]
    address = ["--master-addr=127.0.0.1", "--local-addr=127.0.0.1", f"--master-port={free_port()}"]
    return run(*launcher, *address, script, *arguments, **options)


@functools.cache
def namespace():
    """A command that runs another with loopback as its whole network, and ends what it leaves."""
    inside = ["--net", "--pid", "--kill-child", "--mount-proc"]
    inside += ["sh", "-c", 'ip link set lo up && "$@"; exit $?', "sh"]
    for command in (["unshare", *inside], ["unshare", "--map-root-user", *inside]):
        tried = shutil.which("unshare") and subprocess.run([*command, "true"], check=False)
        if tried and tried.returncode == 0:
            return command
    return None


def run_with_ray(script, *arguments):
    """Ray probes cloud metadata and public addresses by itself, so it gets no network."""
    if namespace() is None:
        pytest.skip("Ray runs only in a loopback-only network namespace, and none can be made.")
    with tempfile.TemporaryDirectory(dir="/tmp") as home:  # Short, for Ray's socket paths.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}\n")
        return run(
            *("timeout", "--signal=KILL", SECONDS),  # Also if the tests themselves are killed.
            *namespace(),
            sys.executable,
            script,
            *arguments,
            HOME=home,
            RAY_TMPDIR=home,
            RAY_ADDRESS="local",
            RAY_USAGE_STATS_ENABLED="0",
            RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",  # So the node's address is loopback.
            # Each process of Ray's takes seconds to start, so it gets few, and time for them.
            RAY_enable_worker_prestart="0",
            RAY_prestart_worker_first_driver="0",
            RAY_TRAIN_ENABLE_PREEMPTION_WATCHER="0",
            RAY_worker_register_timeout_seconds=str(SECONDS),
            RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S=str(SECONDS),
            RAY_TRAIN_HEALTH_CHECK_INTERVAL_S="0.2",
        )
