"""Real ranks under torchrun: two are killed in mid-epoch, and four go on from their checkpoint."""

import itertools
import json
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from launchers import JOBS, SECONDS, torchrun

pytestmark = pytest.mark.timeout(2 * SECONDS + 30)
SIZES = [301, 5, 0, 250, 97, 144, 33, 171]
ROWS = sum(SIZES)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("torchrun")
    (folder / "data").mkdir()
    for index, ids in enumerate(np.split(np.arange(ROWS), np.cumsum(SIZES)[:-1])):
        pq.write_table(pa.table({"id": ids}), folder / f"data/{index}.parquet", row_group_size=40)
    shutil.copytree(folder / "data", folder / "damaged")
    (folder / "damaged/5.parquet").write_bytes(b"PAR1" + bytes(100))
    job = JOBS / "torchrun_job.py"
    assert "SIGKILL" in torchrun(2, job, folder, "die", succeeds=False)
    torchrun(4, job, folder, "resume", "predict", "open_files", "workers")
    return folder


def notes(folder, name):
    """A list for each rank."""
    paths = sorted(folder.glob(f"{name}-*.jsonl"))
    return [list(map(json.loads, path.read_text().splitlines())) for path in paths]


def test_every_row_is_trained_on_once(folder):
    before, after = notes(folder, "before"), notes(folder, "after")
    assert [[step for step, _ in rank] for rank in before] == [list(range(1, 14))] * 2
    steps = -(-(ROWS - 10 * 2 * 16) // (4 * 11))
    assert [[step for step, _ in rank] for rank in after] == [list(range(11, 11 + steps))] * 4
    kept = [ids for rank in before for step, ids in rank if step <= 10]
    kept += [ids for rank in after for _, ids in rank]
    assert sorted(itertools.chain(*kept)) == list(range(ROWS))
    assert notes(folder, "counts") == [[[1] * ROWS]] * 4


def test_predictions_have_every_row_in_order(folder):
    names = sorted(path.name for path in (folder / "predictions").iterdir())
    assert names == ["_SUCCESS", *(f"part-{rank:05}.parquet" for rank in range(4))]
    assert pq.read_table(folder / "predictions").to_pydict() == {
        "id": list(range(ROWS)),
        "score": list(range(1, 2 * ROWS, 2)),
    }


def test_opening_together_leaves_no_rank_anything_more_to_read(folder):
    opened = notes(folder, "opened")
    assert len(opened) == 4
    for ((ids, read, read_alone, same_state),) in opened:
        assert ids == list(range(0, ROWS, 3)) and same_state
        assert read == 0 < read_alone
    assert notes(folder, "pair") == [[ROWS]] * 2


def test_an_error_on_one_rank_is_raised_on_all(folder):
    errors = notes(folder, "errors")
    assert len(errors) == 4
    for rank, (damaged, absent, option, other, column) in enumerate(errors):
        assert damaged[0] == "DamagedError" and "5.parquet" in damaged[1]
        assert absent[0] == "NotFoundError"
        assert absent[2] == ([] if rank == 2 else ["This happened on rank 2 of 4."])
        assert "limit_files must be at least 0" in option[1]
        assert "rank 3 has 2 and 306" in other[1]
        assert column[0] == "ColumnError" and "age" in column[1]


def test_workers_know_their_parents_rank(folder):
    ranks = notes(folder, "workers")
    assert [len(batches) for batches in ranks] == [6] * 4
    assert sorted(row for batches in ranks for ids in batches for row in ids) == list(range(ROWS))
