"""The language models' examples run, and their models learn."""

import re
import runpy
import sys

import numpy as np
import pytest
import torch

import rowfeed as rf
from paths import EXAMPLES

pytestmark = pytest.mark.filterwarnings("ignore:'pin_memory' argument")


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, str(tmp_path), *arguments])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr().out

    return run


def test_pretraining_learns_and_resumes(run):
    outputs = [run("pretrain_gpt.py", "--steps", steps) for steps in ("50", "100")]
    (first,), (second,) = (re.findall(r"step (\d+)  loss (\S+)", output) for output in outputs)
    assert (first[0], second[0]) == ("50", "100")
    assert float(second[1]) < float(first[1]) < 1.5  # Guessing gives 5.8.


@pytest.mark.parametrize("method", ["concatenate", "fit"])
def test_a_packed_batch_has_the_loss_of_its_documents_one_by_one(write, method):
    torch.manual_seed(0)
    model = runpy.run_path(str(EXAMPLES / "pretrain_gpt.py"))["Gpt"](50).double()
    random = np.random.default_rng(0)
    documents = [random.integers(50, size=size) for size in random.integers(1, 30, size=25)]
    ds = rf.Dataset(write({"input_ids": documents}))
    options = {"batching": rf.Pack("input_ids", 32, method), "remainder": "pad", "format": "torch"}
    packed = sum(model(batch)[0].item() for batch in rf.Loader(ds, 5, **options))

    def alone(document):
        ids = torch.tensor(document)[None]
        positions = torch.arange(len(document))[None]
        columns = {"input_ids": ids, "position_ids": positions, "segment_ids": torch.ones_like(ids)}
        return model(rf.Batch(columns))[0].item()

    if method == "concatenate":  # A document that is cut counts as its pieces.
        batches = list(rf.Loader(ds, 5, **options))
        documents = [
            ids[segments == number].numpy()
            for batch in batches
            for row, (ids, segments) in enumerate(
                zip(batch.input_ids, batch.segment_ids, strict=True)
            )
            if batch.valid is None or batch.valid[row]
            for number in range(1, segments.max() + 1)
        ]
        assert sum(map(len, documents)) == len(ds.column("input_ids").values)
    assert packed == pytest.approx(sum(map(alone, documents)), rel=1e-10)


def test_fine_tuning_learns_the_answers(run):
    output = run("finetune_chats.py")
    assert "Japan: It is Tokyo" in output and "Peru: It is Lima" in output
