"""The trainers' examples run, and their models learn. Ray's is in test_ray.py."""

import os
import re
import runpy
import sys
from unittest import mock

import numpy as np
import pyarrow.parquet as pq
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import OneHotEncoder

from launchers import SECONDS, torchrun
from paths import EXAMPLES


def area_of_scikit_learn(folder):
    """Under the ROC curve, for a logistic regression on the same rows and features."""
    logs = pq.read_table(folder).to_pandas()
    counters = np.log1p(logs.filter(regex=r"^i\d").fillna(0)) - 2
    encoder = make_column_transformer(
        (OneHotEncoder(), list(logs.filter(like="c"))), remainder="passthrough"
    )
    features = encoder.fit_transform(counters.join(logs.filter(like="c")))
    held_out = (logs["id"] % 10 == 0).to_numpy()
    model = LogisticRegression(solver="liblinear").fit(features[~held_out], logs.label[~held_out])
    return roc_auc_score(logs.label[held_out], model.decision_function(features[held_out]))


@pytest.mark.timeout(2 * SECONDS + 30)
def test_clicks_under_torchrun(tmp_path):
    script = EXAMPLES / "clicks_torchrun.py"
    first = torchrun(2, script, tmp_path, "--rows", 40_000, "--stop-after", 25)
    assert re.findall(r"step (\d+)  ranks 2", first) == ["10", "20"]
    assert not (tmp_path / "predictions").exists()
    second = torchrun(1, script, tmp_path)
    # 15,520 rows were left of the first epoch: 31 steps, and then 71 for the second.
    assert re.findall(r"step (\d+)  ranks 1", second) == [str(n) for n in range(30, 123, 10)]
    predictions = pq.read_table(tmp_path / "predictions")
    assert predictions["id"].to_pylist() == list(range(0, 40_000, 10))
    area = roc_auc_score(predictions["label"], predictions["score"])
    # Seeds move the area by 0.001, and a model that misses the ids or the counters loses 0.1.
    assert area > area_of_scikit_learn(tmp_path / "logs") - 0.02


@pytest.mark.filterwarnings("ignore:.*LeafSpec", "ignore:.*tensorboardX", "ignore:The number of")
def test_next_item_under_lightning(tmp_path, monkeypatch, capsys):
    script = str(EXAMPLES / "next_item_lightning.py")
    monkeypatch.setattr(sys, "argv", [script, str(tmp_path), "--sessions", "12000"])
    with mock.patch.dict(os.environ):  # Lightning leaves its seed there.
        runpy.run_path(script, run_name="__main__")
    output = capsys.readouterr().out
    predictions = pq.read_table(tmp_path / "predictions").to_pydict()
    sessions = pq.read_table(tmp_path / "sessions").to_pydict()["history"]
    assert predictions["labels"] == [items[-1:] for items in sessions[::10] if len(items) > 1]
    hit_rate = (np.array(predictions["top"]) == predictions["labels"]).any(axis=1).mean()
    assert hit_rate > 0.5  # Chance is 0.025, and the best possible about 0.7.
    assert f"hit rate at 5: {hit_rate:.3f}" in output
