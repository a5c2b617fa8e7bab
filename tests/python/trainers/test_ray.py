"""One real Ray cluster, as they are slow to start: the example, restarts, and readers as actors."""

import json
import re

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rowfeed as rf
from launchers import JOBS, SECONDS, run_with_ray
from paths import EXAMPLES

pytestmark = pytest.mark.timeout(SECONDS + 30)
ROWS = 257


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ray")
    (folder / "data").mkdir()
    for index, ids in enumerate(np.split(np.arange(ROWS), [140, 147])):
        pq.write_table(
            pa.table({"id": ids}), folder / f"data/{index:03}.parquet", row_group_size=30
        )
    output = run_with_ray(JOBS / "ray_job.py", folder, EXAMPLES / "prices_ray_train.py")
    (folder / "output.txt").write_text(output)
    return folder


@pytest.fixture(scope="module")
def report(folder):
    return json.loads((folder / "report.json").read_text())


def test_the_example_learns(folder):
    output = (folder / "output.txt").read_text()
    error, variance = re.search(r"error (\S+), against a variance of (\S+)", output).groups()
    assert float(error) < 0.05 * float(variance)
    saved = next(folder.glob("example/runs/*/checkpoint*/preprocessor.json"))
    assert rf.Preprocessor.from_json(saved.read_text()).is_fitted


def test_each_row_is_seen_once_through_two_restarts(folder, report):
    """Two workers fail, are restarted by Ray, and fail again. One then finishes the epoch."""
    assert report["two workers"].startswith("WorkerGroupError")
    workers = [json.loads(path.read_text()) for path in folder.glob("worker-*.json")]
    assert [(one["start"], one["end"]) for one in workers] == [(6, 13)]
    seen = sorted(row for one in workers for row in one["seen"])
    assert seen == [[row, row / (ROWS - 1)] for row in range(ROWS)]
    assert [one["val"] for one in workers] == [[list(range(140, 147))]]


def test_shard_needs_a_worker(report):
    assert "InvalidError: shard works inside a Ray Train worker" in report["outside"]


def test_readers_give_the_local_batches(report):
    assert len(set(report["addresses"])) == 2 and len(report["local"]) == 17
    assert report["remote"] == report["pickled"] == report["restarted"] == report["local"]


def test_readers_ask_for_their_token(report):
    assert report["without token"].startswith("DeniedError")


def test_readers_that_cannot_start_say_why(report):
    assert report["no root"].startswith("NotFoundError") and "absent" in report["no root"]
    assert "TimedOutError" in report["no room"] and "no room for 5 readers" in report["no room"]
