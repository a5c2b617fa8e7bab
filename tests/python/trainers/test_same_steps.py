"""A real model under torchrun is killed on four ranks and on two, and finishes on one."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch

from jobs.same_steps_job import train
from launchers import JOBS, SECONDS, torchrun

pytestmark = pytest.mark.timeout(2 * SECONDS + 30)
ROWS = 115  # Eight steps, of which the last has fewer rows than ranks.


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("same_steps")
    a, b = np.random.default_rng(0).normal(size=(2, ROWS))
    table = pa.table({"a": a, "b": b, "y": a - 2 * b, "n": np.arange(ROWS) % 5})
    for name in ("data", "growing"):
        (folder / name).mkdir()
    for start in range(0, ROWS, 40):
        pq.write_table(table.slice(start, 40), folder / f"data/{start}.parquet", row_group_size=9)
    return folder


@pytest.fixture(scope="module")
def unbroken(folder):
    return train(folder, 16)


@pytest.fixture(scope="module")
def reports(folder, unbroken):
    assert "SIGKILL" in torchrun(4, JOBS / "same_steps_job.py", folder, 4, 10, succeeds=False)
    return [json.loads((folder / f"report-{rank}.json").read_text()) for rank in range(4)]


def test_the_losses_are_those_of_an_unbroken_run(folder, unbroken, reports):
    assert len(torch.load(folder / "checkpoint.pt")[0]) == 9
    assert "SIGKILL" in torchrun(2, JOBS / "same_steps_job.py", folder, 2, 14, succeeds=False)
    assert len(torch.load(folder / "checkpoint.pt")[0]) == 12
    assert train(folder, 16) == pytest.approx(unbroken, rel=1e-9)
    assert len(unbroken) == 16 and unbroken[-2] < unbroken[0] / 2


def test_ranks_share_the_counting_pass(reports):
    steps, rows = zip(*(report["measured"] for report in reports), strict=True)
    assert steps == (6,) * 4 and sorted(rows) == [28, 29, 29, 29]  # 230 tokens, and 40 a step.


def test_ranks_agree_on_one_listing_of_a_growing_folder(reports):
    files, ids, own_rows, agreed_rows = zip(*(report["opened"] for report in reports), strict=True)
    assert files == files[:1] * 4 and ids == ids[:1] * 4
    assert len(set(own_rows)) == 4 and agreed_rows == own_rows[:1] * 4
