"""Orders, states and files of released versions. These must never change: add cases instead."""

import hashlib
import itertools
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rowfeed as rf
from paths import GOLDEN

CASES = json.loads((GOLDEN / "loaders-v1.json").read_text())


def loader_of(case, **changes):
    ds = rf.Dataset(GOLDEN / "rows", ["id"], case.get("where"))
    if "mix" in case:
        ds = rf.Mix({"all": ds, "few": ds.where("id % 100 = 0")}, case["mix"], rows=1000)
    return rf.Loader(ds, **case["options"] | changes)


def summary(batches):
    rows = [(batch.id.tolist(), batch.seed) for batch in itertools.islice(batches, 400)]
    digest = hashlib.sha256(json.dumps(rows).encode()).hexdigest()[:32]
    return {"first": rows[0][0][:6], "steps": len(rows), "sha256": digest}


@pytest.mark.parametrize("name", CASES)
def test_the_order_is_unchanged(name):
    assert summary(loader_of(CASES[name])) == CASES[name]["order"]


@pytest.mark.parametrize("name", CASES)
def test_saved_states_resume_as_they_did(name):
    for resume in CASES[name]["resumes"]:
        loader = loader_of(CASES[name], **resume["changes"])
        loader.load_state_dict(resume["state"])
        assert summary(loader) == resume["rest"]


def test_a_written_file_reads_whole():
    path = GOLDEN / "written-v1.parquet"
    assert pa.table(rf.Dataset(path)).to_pylist() == pq.read_table(path).to_pylist()
    assert rf.Dataset(path)[2]["items"].tolist() == [0, 1]
