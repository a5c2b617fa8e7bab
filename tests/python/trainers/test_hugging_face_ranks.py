"""Real transformers and Accelerate on two ranks, against one process."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from jobs.tiny_models import VOCABULARY, losses, train
from launchers import JOBS, SECONDS, torchrun

pytestmark = [
    pytest.mark.timeout(SECONDS + 60),
    pytest.mark.filterwarnings("ignore:The epoch repeats"),
]
ROWS = 41  # Six steps of 8, whose last has one row.
ALL = list(range(ROWS))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("hugging_face"), np.random.default_rng(0)
    table = pa.table({"id": ALL, "labels": np.arange(ROWS) / 7, "unused": ["text"] * ROWS})
    pq.write_table(table, folder / "data.parquet", row_group_size=10)
    tokens = [random.integers(VOCABULARY, size=1 + i % 19).tolist() for i in ALL]
    pq.write_table(pa.table({"input_ids": tokens, "id": ALL}), folder / "tokens.parquet")
    return folder


@pytest.fixture(scope="module")
def unbroken(folder):
    files = {"line": folder / "data.parquet", "gpt": folder / "tokens.parquet"}
    return {name: train(name, files[name], folder / f"{name}-alone", 8, 1) for name in files}


@pytest.fixture(scope="module")
def reports(folder, unbroken):
    assert "SIGKILL" in torchrun(2, JOBS / "hugging_face_job.py", folder, succeeds=False)
    return [json.loads((folder / f"report-{rank}.json").read_text()) for rank in range(2)]


@pytest.mark.parametrize("name", ["line", "gpt"])
def test_two_ranks_resume_to_the_losses_of_one(reports, unbroken, name):
    assert reports[0][name] == pytest.approx(losses(unbroken[name]), rel=1e-4)


def test_a_run_killed_in_its_second_epoch_resumes_on_one_rank(folder, reports, unbroken):
    first_epoch = reports[0]["seen"][:21] + reports[1]["seen"][:20]
    assert sorted(first_epoch) == ALL
    killed = folder / "killed"
    resumed = train("line", folder / "data.parquet", killed, 2, 4, killed / "checkpoint-8")
    assert losses(resumed) == pytest.approx(losses(unbroken["line"]), rel=1e-4)


def test_metrics_and_predictions_have_each_row_once_in_order(reports):
    for report in reports:
        assert report["metrics"]["eval_ids"] == report["predictions"] == ALL
        assert report["metrics"]["eval_loss"] == pytest.approx(np.mean(np.square(ALL)) / 49)


def test_gather_for_metrics_gives_each_row_once(reports):
    assert [sorted(ids) for ids in reports[0]["gathered"]] == [ALL] * 5
    assert reports[0]["gathered"] == reports[1]["gathered"]


def test_accumulation_steps_at_an_epochs_end(reports):
    assert reports[1]["syncs"] == [False, False, False, True, False, False, True] * 2


def test_save_state_keeps_the_position(reports):
    assert [(epoch, sorted(ids)) for epoch, ids in reports[1]["resumed"]] == [(1, ALL)] * 2


def test_what_would_be_wrong_without_an_adapter_names_it(reports):
    for report in reports:
        dispatched, sharded, evaluated = report["refusals"]
        assert "rowfeed.accelerate.prepare" in dispatched and sharded == dispatched
        assert "rowfeed.transformers.Trainer" in evaluated
