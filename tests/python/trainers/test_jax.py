"""Batches as pytrees and as global arrays. JAX's threads stay out of this process, which forks."""

import sys

from launchers import JOBS, free_port, run


def test_on_four_devices_and_then_in_two_processes(write):
    rows = range(50)
    columns = {"id": rows, "x": [[i, 0.5] for i in rows], "name": [*map(str, rows)]}
    path = write(columns | {"hash": [2**40] * 50})
    run(sys.executable, JOBS / "jax_job.py", path, free_port(), JAX_PLATFORMS="cpu")
