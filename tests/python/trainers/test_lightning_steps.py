"""Lightning with global steps, batchings, chains, new weights and data that has changed."""

import inspect
import itertools

import lightning
import pytest
import pytorch_lightning
from lightning.pytorch.callbacks import ModelCheckpoint
from test_lightning_resume import Recorder, make_trainer, pytestmark, saving_everywhere  # noqa: F401

import rowfeed as rf
from rowfeed.lightning import DataModule


def fit(data, *callbacks, resume=None, model=None, **options):
    model = model or Recorder()
    make_trainer(*callbacks, **options).fit(model, data, ckpt_path=resume, weights_only=True)
    return model


def rows(seen, epoch=None):
    return sorted(row for number, _, ids in seen for row in ids if epoch in (None, number))


def keeping_steps(folder):
    return ModelCheckpoint(folder, "{step}", every_n_train_steps=1, save_top_k=-1)


class Stepper(Recorder):
    """It keeps the rows of each of the optimizer's steps. Those of an unfinished step are lost."""

    def __init__(self):
        super().__init__()
        self.pending = []

    def training_step(self, batch, batch_idx):
        self.pending += batch.id.tolist()
        return self.weight.sum()

    def on_before_optimizer_step(self, optimizer):
        self.seen = [*self.seen, sorted(self.pending)]
        self.pending = []


@pytest.mark.parametrize("epochs", [1, None])
def test_steps_are_the_same_from_any_hook_and_with_any_batch_size(numbered, tmp_path, epochs):
    ds, saver = rf.Dataset(numbered(12, 8)), saving_everywhere(tmp_path)
    loader = rf.Loader(ds, global_batch_size=8, shuffle=True, epochs=2)
    expected = [sorted(batch.id.tolist()) for batch in loader][:5]

    def steps(batch_size, *callbacks, **options):
        data = DataModule(ds, batch_size=batch_size, global_batch_size=8, epochs=epochs)
        return fit(data, *callbacks, model=Stepper(), max_steps=5, **options).seen

    assert steps(4, saver) == expected
    for path, batch_size in zip(saver.paths, itertools.cycle([2, 4, 8]), strict=False):
        assert steps(batch_size, resume=path) == expected, (path.name, batch_size)
    with pytest.raises(rf.Error, match="accumulate_grad_batches=3"):
        steps(4, accumulate_grad_batches=3)


def test_a_budget_resumes_and_validates(numbered, tmp_path):
    def data():
        return DataModule(path, path, batching=rf.Budget("id + 1", 60))

    path = numbered(20)
    whole = fit(data(), keeping_steps(tmp_path), max_epochs=2).seen
    assert rows(whole, 0) == rows(whole, 1) == list(range(20))
    assert fit(data(), resume=tmp_path / "step=2.ckpt", max_epochs=2).seen == whole


def test_weights_that_a_callback_set_survive_a_resume(numbered, tmp_path):
    class Reweigh(lightning.Callback):
        def on_train_batch_end(self, trainer, *_):
            if trainer.global_step == 2:
                trainer.train_dataloader.set_weights({"a": 0, "b": 1})

    def seen(*callbacks, **options):
        data = DataModule(mix, batch_size=2, global_batch_size=4)
        return fit(data, Reweigh(), *callbacks, max_epochs=2, **options).seen

    ds = rf.Dataset(numbered(16))
    mix = rf.Mix({"a": ds.where("id < 8"), "b": ds.where("id >= 8")})
    whole = seen(keeping_steps(tmp_path))
    assert len(whole) == 16 and rows(whole[:4])[0] < 8 <= rows(whole[4:])[0]
    for step in (1, 2, 4, 5):
        assert seen(resume=tmp_path / f"step={step}.ckpt") == whole


@pytest.mark.parametrize("sizes", [{"batch_size": 4}, {"global_batch_size": 4}])
@pytest.mark.parametrize("on_change", ["continue", "restart"])
def test_yesterdays_checkpoints_start_todays_data(numbered, tmp_path, on_change, sizes):
    def data(*files):
        preprocessor = rf.Preprocessor({"x": "standardize(id)"})
        return DataModule(numbered(*files), preprocessor=preprocessor, on_change=on_change, **sizes)

    yesterday, at_the_end = data(12), ModelCheckpoint(tmp_path, "finished")
    fit(yesterday, keeping_steps(tmp_path), at_the_end, max_epochs=1)
    for name, old_rows in [("finished", 12), ("step=3", 12), ("step=1", 4)]:
        today = data(12, 10)
        seen = fit(today, resume=tmp_path / f"{name}.ckpt", max_epochs=2).seen
        assert len({*rows(seen, 0)}) == (old_rows if on_change == "restart" else 12)
        assert len({*rows(seen, 0)}) == len(rows(seen, 0)) and rows(seen, 1) == list(range(22))
        assert today.preprocessor.to_json() == yesterday.preprocessor.to_json()


def test_an_epoch_that_began_over_more_files_is_finished(numbered, tmp_path):
    path, options = numbered(4, 20), {"global_batch_size": 4, "on_change": "continue"}
    fit(DataModule(path, **options), keeping_steps(tmp_path), max_steps=1)
    (path / "001.parquet").unlink()
    with pytest.warns(rf.RowfeedWarning):
        model = fit(DataModule(path, **options), resume=tmp_path / "step=1.ckpt", max_epochs=2)
    assert {*rows(model.seen, 0)} >= {*range(4)} and rows(model.seen, 1) == list(range(4))


def test_a_finished_chain_goes_on_with_its_new_links(numbered, tmp_path):
    def data(days):
        links = {day: ds.where(f"id >= {day * 10} and id < {day * 10 + 10}") for day in range(days)}
        return DataModule(rf.Chain(links), global_batch_size=4, preprocessor=fitted)

    ds = rf.Dataset(numbered(30))
    fitted = rf.Preprocessor({"x": "standardize(id)"}).fit(ds)
    fit(data(2), keeping_steps(tmp_path), ModelCheckpoint(tmp_path, "finished"), max_epochs=1)
    for name, (days, epochs) in itertools.product(
        ["step=4", "step=6", "finished"], [(3, 1), (2, 2)]
    ):
        seen = fit(data(days), resume=tmp_path / f"{name}.ckpt", max_epochs=epochs).seen
        assert rows(seen) == sorted([*range(days * 10)] * epochs), (name, days)


def test_options_reach_datasets_and_loaders(numbered):
    options = {"dataset_options": {"where": "id < 7", "columns": {"id": "id * 2"}}}
    data = DataModule(predict=numbered(20), global_batch_size=4, rank=1, world_size=2, **options)
    assert [batch.id.tolist() for batch in data.predict_dataloader()] == [[8, 10], [12]]
    with pytest.raises(rf.Error, match="columns"):
        DataModule(dataset_options={"colums": ["id"]})


@pytest.mark.parametrize("argument", ["train_dataloaders", "datamodule"])
def test_the_other_namespace_is_told_which_to_use(numbered, argument):
    trainer = pytorch_lightning.Trainer(accelerator="cpu", logger=False)
    model = type("Model", (pytorch_lightning.LightningModule,), {})()
    with pytest.raises(rf.Error, match="import lightning.pytorch"):
        trainer.fit(model, **{argument: DataModule(numbered(4), batch_size=2)})


def test_lightning_still_has_the_internals_that_we_rely_on():
    trainer = make_trainer()
    stages = ["ready", "started", "processed", "completed"]
    counters = ["fit_loop.epoch_progress", "fit_loop.epoch_loop.batch_progress"]
    paths = [*map(".".join, itertools.product(counters, ["current", "total"], stages))]
    paths += [f"{counters[1]}.{name}" for name in ("is_last_batch", "reset_on_run")]
    paths += [f"fit_loop.{name}" for name in ("restarting", "load_state_dict", "_combined_loader")]
    paths += ["fit_loop.epoch_loop.restarting", "predict_loop._combined_loader"]
    paths += ["accumulate_grad_batches", "strategy.handles_gradient_accumulation"]
    remedy = f"Adapt rowfeed/lightning to Lightning {lightning.__version__}."
    for path in paths:
        owner = trainer
        for name in path.split("."):
            assert hasattr(owner, name), f"trainer.{path} is gone. {remedy}"
            owner = getattr(owner, name)
    restoring = inspect.getsource(trainer._checkpoint_connector.restore_loops)
    assert "fit_loop.load_state_dict(" in restoring, f"Loops are restored otherwise. {remedy}"
