"""Small fixtures that many test files share."""

import os
import signal
import subprocess
import sys
import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

SLOW_FILES = ("packages", "ray", "lightning", "torch", "example", "docs", "readers", "stores")


def pytest_configure() -> None:
    """Undoes what the tests' surroundings may have set, before any fixture starts a server."""
    # A shell's background job ignores Ctrl-C, and so would the processes that tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for name in list(os.environ):
        if name.startswith(("ROWFEED_TOKEN", "ROWFEED_READER", "ROWFEED_TLS", "AWS_", "TQDM_")):
            del os.environ[name]
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    # gcsfs would ask Google for a bucket's type, and whether this is one of its machines.
    os.environ.update(GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT="false", NO_GCE_CHECK="true")
    os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_IMPLICIT_TOKEN="1")
    # gRPC and botocore would go through a proxy even to loopback.
    direct = [os.environ.get("no_proxy") or os.environ.get("NO_PROXY"), "127.0.0.1"]
    os.environ["no_proxy"] = os.environ["NO_PROXY"] = ",".join(filter(None, direct))


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    """Starts the slow files first, so that parallel workers end together."""
    items.sort(key=lambda item: not item.path.stem.removeprefix("test_").startswith(SLOW_FILES))


@pytest.fixture(autouse=True)
def no_launcher(monkeypatch: pytest.MonkeyPatch) -> None:
    """Hides the ranks of whatever job runs the tests."""
    for name in ("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE", "SLURM_PROCID"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def write(tmp_path: Path) -> Callable[..., Path]:
    """`write(table or dict, name, **pyarrow's options)` makes a file and gives its path."""

    def write(columns: Any, name: str = "data.parquet", **options: Any) -> Path:
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table(columns), path, **options)
        return path

    return write


@pytest.fixture
def numbered(write: Callable[..., Path]) -> Callable[..., Path]:
    """`numbered(rows of each file...)` makes a folder whose column `id` counts from 0."""

    def numbered(*sizes: int, folder: str = "numbered", row_group_size: int = 10) -> Path:
        start = 0
        for index, size in enumerate(sizes):
            columns = {"id": np.arange(start, start + size)}
            path = write(columns, f"{folder}/{index:03}.parquet", row_group_size=row_group_size)
            start += size
        return path.parent

    return numbered


@pytest.fixture
def run_python() -> Callable[..., subprocess.CompletedProcess[str]]:
    """`run_python(source, *argv)` runs a script in a new interpreter, which must succeed."""

    def run_python(
        source: str, *argv: object, timeout: float = 120, **environment: str
    ) -> subprocess.CompletedProcess[str]:
        result = subprocess.run(
            [sys.executable, "-c", textwrap.dedent(source), *map(str, argv)],
            capture_output=True,
            text=True,
            timeout=timeout,
            env=os.environ | environment,
            check=False,
        )
        assert result.returncode == 0, result.stderr
        return result

    return run_python
