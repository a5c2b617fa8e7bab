"""DataModule and PredictionWriter. Resuming has a file of its own."""

import decimal
import json
import pickle
import sys

import lightning
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from test_lightning_resume import Recorder, make_trainer, pytestmark  # noqa: F401

import rowfeed as rf
from launchers import JOBS, free_port, run
from rowfeed.lightning import DataModule, PredictionWriter


class Predictor(lightning.LightningModule):
    def __init__(self, step):
        super().__init__()
        self.step = step

    def predict_step(self, batch, batch_idx, dataloader_idx=0):
        return self.step(batch)


def predict(step, data, writer, **options):
    make_trainer(writer, **options).predict(Predictor(step), data, return_predictions=False)
    return pq.read_table(writer.folder).to_pydict()


def ids(loader):
    return [batch["id"].tolist() for batch in loader]


@pytest.mark.parametrize("plain", [False, True])
def test_predictions_resume(numbered, tmp_path, plain):
    ds, seen = rf.Dataset(numbered(50)), []

    def run(fail_at=None):
        def step(batch):
            if fail_at in batch.id.tolist():
                raise ZeroDivisionError
            seen.extend(batch.id.tolist())
            return -batch.id

        data = rf.Loader(ds, 5, format="torch") if plain else DataModule(predict=ds, batch_size=5)
        return predict(
            step, data, PredictionWriter(tmp_path / "out", "id", resume=True, commit_every=0)
        )

    with pytest.raises(ZeroDivisionError):
        run(fail_at=30)
    assert run() == run() == {"id": list(range(50)), "prediction": list(range(0, -50, -1))}
    assert seen == [*range(30), *range(25, 50)]
    assert (tmp_path / "out/_SUCCESS").exists()


def test_all_stages_on_two_processes(numbered, tmp_path):
    ds = rf.Dataset(numbered(50, 3, 21, 27, folder="data"))
    run(sys.executable, JOBS / "lightning_job.py", tmp_path, MASTER_PORT=str(free_port()))

    def results(name):
        return [json.loads((tmp_path / f"{name}-{rank}.json").read_text()) for rank in (0, 1)]

    def rows(name, index):
        return [
            i for one in results(name) for at, batch in one["seen"] if at == index for i in batch
        ]

    for rank, unbroken in enumerate(results("fit")):
        assert unbroken["seen"] == ids(
            rf.Loader(ds, 8, shuffle=True, epochs=2, rank=rank, world_size=2)
        )
        for name, done in [("middle", 3), ("end", 7)]:
            assert results(name)[rank]["seen"] == unbroken["seen"][done:]
            assert results(name)[rank]["weight"] == unbroken["weight"]
    assert (rows("validate", 0), rows("validate", 1)) == (list(range(50)), list(range(53, 74)))
    assert rows("test", 0) == list(range(101))
    assert all(one["success"] for one in results("predict"))
    out, x = pq.read_table(tmp_path / "out").to_pydict(), np.arange(101)
    assert list(out) == ["id", "standardized", "score"] and out["id"] == x.tolist()
    assert np.allclose(out["standardized"], (x - x.mean()) / x.std(), atol=1e-5)
    for name in ("steps", "groups"):
        seen = [row for one in results(name) for batch in one["seen"] for row in batch]
        assert sorted(seen) == sorted([*range(101)] * 2)
        assert pq.read_table(tmp_path / f"{name}-out")["id"].to_pylist() == x.tolist()


def test_options_go_to_their_stages(numbered):
    path = numbered(10, 15)
    files = sorted(path.iterdir())
    module = DataModule(
        files,
        {"a": files[0], "b": rf.Dataset(files[1])},
        [path],
        str(path),
        config={"test": rf.Role(batch_size=20), "*": rf.Role(seed=4)},
        batch_size=10,
        remainder="drop",
    )
    train, val = module.train_dataloader(), module.val_dataloader()
    assert (train.shuffle, train.format, train.seed, len(train)) == (True, "torch", 4, 2)
    assert {name: len(loader) for name, loader in val.items()} == {"a": 1, "b": 2}
    assert [ids(one) for one in module.test_dataloader()] == [[[*range(20)], [*range(20, 25)]]]
    assert ids(module.predict_dataloader())[-1] == [20, 21, 22, 23, 24]
    assert not DataModule(path, batch_size=1, shuffle=False).train_dataloader().shuffle


def test_the_preprocessor_is_fitted_once_and_comes_from_the_checkpoint(
    numbered, tmp_path, monkeypatch
):
    fits, fit = [], rf.Preprocessor.fit
    monkeypatch.setattr(rf.Preprocessor, "fit", lambda *both: fits.append(1) or fit(*both))

    def module(train, **options):
        preprocessor = rf.Preprocessor({"id": "max_abs(id)"})
        return DataModule(train, val, preprocessor=preprocessor, batch_size=9, **options)

    val = numbered(2, folder="val")
    first, trainer = module(numbered(5)), make_trainer(max_epochs=2)
    trainer.fit(Recorder(), first)
    trainer.save_checkpoint(tmp_path / "last.ckpt")
    assert ids(pickle.loads(pickle.dumps(first)).val_dataloader()) == [[0, 0.25]]
    for second in (module(None), module(numbered(9, folder="other"))):
        make_trainer().validate(Recorder(), second, ckpt_path=tmp_path / "last.ckpt")
        assert ids(second.val_dataloader()) == [[0, 0.25]]
    assert ids(module(val, config={"val": rf.Role(preprocess=False)}).val_dataloader()) == [[0, 1]]
    assert len(fits) == 1
    with pytest.raises(rf.Error, match="no train data to fit it on"):
        make_trainer().validate(Recorder(), module(None))


def test_overfitting_repeats_the_same_batches(numbered):
    path, model = numbered(30), Recorder()
    make_trainer(max_epochs=2, overfit_batches=2).fit(model, DataModule(path, path, batch_size=2))
    assert [one for *_, one in model.seen] == [[0, 1], [2, 3]] * 2


def test_without_a_trainer_the_state_has_the_position(numbered):
    first, second = (DataModule(numbered(30), batch_size=10) for _ in range(2))
    first.setup()
    batches = iter(first.train_dataloader())
    next(batches)
    second.load_state_dict(first.state_dict())
    assert ids(second.train_dataloader()) == ids(batches)


def test_plain_loaders_serve_too(numbered):
    ds, model = rf.Dataset(numbered(30)), Recorder()
    train, val = (rf.Loader(ds, 10, shuffle=one, format="torch") for one in (True, False))
    make_trainer(max_epochs=2).fit(model, train, val)
    assert [one for *_, one in model.seen] == ids(rf.Loader(ds, 10, shuffle=True, epochs=2))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"train": 5}, "train must be a path or a Dataset"),
        ({"val": []}, "val must be a path or a Dataset"),
        ({"config": {"valid": rf.Role()}}, "config has 'valid'"),
        ({"config": {"val": {}}}, "must be a Role"),
        ({"config": {"test": rf.Role(required=True)}}, '"test" is required'),
        ({"val": "v", "config": {"val": rf.Role(fit=True)}}, '"train" and "val" are each'),
        ({"preprocessor": {}}, "must be a Preprocessor"),
        ({"batchsize": 1}, "Did you mean batch_size"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(rf.Error, match=message):
        DataModule(**{"train": "t"} | arguments)


def test_a_missing_stage_is_named(numbered):
    with pytest.raises(rf.Error, match="no val data"):
        make_trainer().validate(Recorder(), DataModule(numbered(3), batch_size=1))


def test_a_true_precision_keeps_valid_and_the_written_inputs(write, tmp_path):
    columns = {"price": [0.1, 1234.567, 3.3], "list": [[0.1], [], [0.2]], "name": ["a", "b", None]}
    module = DataModule(
        predict=write(columns), batch_size=2, config={"predict": rf.Role(remainder="pad")}
    )

    def step(batch):
        assert batch.price.dtype == batch.list.values.dtype == torch.bfloat16
        return batch.valid

    writer = PredictionWriter(tmp_path / "out", columns)
    written = predict(step, module, writer, precision="bf16-true")
    assert written == columns | {"prediction": [True] * 3}


@pytest.mark.parametrize("format", ["torch", "arrow", "pandas"])
def test_inputs_and_repeats_are_known_behind_a_transform(numbered, tmp_path, format):
    role = rf.Role(
        remainder="pad", transform=lambda b: torch.tensor(np.array(b["id"].tolist()) * 2)
    )
    module = DataModule(predict=numbered(5), batch_size=3, format=format, config={"*": role})
    written = predict(lambda x: (x, x[:, None]), module, PredictionWriter(tmp_path / "out", "id"))
    assert written == {
        "id": [0, 1, 2, 3, 4],
        "prediction_0": [0, 2, 4, 6, 8],
        "prediction_1": [[0], [2], [4], [6], [8]],
    }


@pytest.mark.parametrize("format", ["torch", "numpy", "pandas"])
def test_inputs_keep_their_types_and_survive_changes_in_place(write, tmp_path, format):
    kinds = {"at": pa.timestamp("ms", "Europe/Oslo"), "day": pa.date32(), "for": pa.duration("us")}
    table = pa.table({name: pa.array([1, None, 3], kind) for name, kind in kinds.items()})
    table = table.append_column("x", [[0.5, 1.5, 2.5]])

    def step(batch):
        batch["x"] *= 2
        return batch["x"]

    module = DataModule(predict=write(table), batch_size=2, format=format)
    written = predict(step, module, PredictionWriter(tmp_path / "out", table.column_names))
    assert written == table.to_pydict() | {"prediction": [1, 3, 5]}
    assert pq.read_table(tmp_path / "out")["at"].type == kinds["at"]


@pytest.mark.parametrize(
    "order",
    [{}, {"shuffle": True, "window": "1KiB"}, {"sample_weights": "x"}, {"remainder": "pad"}],
    ids=str,
)
def test_inputs_that_tensors_cannot_hold_are_written_exactly(write, tmp_path, order):
    keys = [decimal.Decimal(10**24 + i) for i in range(100)]
    table = pa.table(
        {
            "key": pa.array(keys, pa.decimal128(25, 0)),
            "keys": pa.array([None, [keys[1], None]] * 50, pa.list_(pa.decimal128(25, 0))),
            "x": np.arange(100.0),
        }
    )
    path = write(table, row_group_size=10)
    module = DataModule(predict=path, batch_size=32, config={"*": rf.Role(**order)})
    writer = PredictionWriter(tmp_path / "out", ["key", "keys"])
    written = predict(lambda batch: batch.x.long(), module, writer)
    rows = written.pop("prediction")
    assert len(rows) == 100
    assert written == table.take(rows).drop_columns("x").to_pydict()


def test_several_loaders_of_any_kind_get_a_folder_each(numbered, tmp_path):
    ds = rf.Dataset(numbered(5))
    loaders = [rf.Loader(ds, 3, remainder="pad"), torch.utils.data.DataLoader(ds, batch_size=2)]
    predict(lambda batch: batch["id"] + 1, loaders, PredictionWriter(tmp_path / "out", ["id"]))
    for index in "01":
        assert pq.read_table(tmp_path / "out" / index)["prediction"].to_pylist() == [1, 2, 3, 4, 5]


def test_earlier_output_needs_overwrite(numbered, tmp_path):
    module, out = DataModule(predict=numbered(2), batch_size=3), tmp_path / "out"
    predict(lambda batch: batch.id, module, PredictionWriter(out))
    with pytest.raises(FileExistsError, match="overwrite"):
        predict(lambda batch: batch.id, module, PredictionWriter(out))
    written = predict(lambda batch: -batch.id, module, PredictionWriter(out, overwrite=True))
    assert written == {"prediction": [0, -1]}


@pytest.mark.parametrize(
    ("step", "columns", "message"),
    [
        (lambda batch: batch.id, ["key"], 'column "key", but the batch has id'),
        (lambda batch: {"id": batch.id}, ["id"], '"id" is both an output'),
        (lambda batch: {"few": batch.id[:2]}, [], "2 rows"),
        (lambda batch: batch.id if batch.id[0] == 0 else None, [], "returned None"),
    ],
)
@pytest.mark.filterwarnings("ignore:predict returned None")
def test_a_failure_leaves_nothing(numbered, tmp_path, step, columns, message):
    module = DataModule(predict=numbered(6), batch_size=3)
    with pytest.raises(rf.Error, match=message):
        predict(step, module, PredictionWriter(tmp_path / "out", columns))
    assert list(tmp_path.glob("out/[!.]*")) == []
