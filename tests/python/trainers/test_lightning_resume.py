"""Whichever hook saved a checkpoint, a resumed fit sees the batches of an unbroken one."""

import itertools
import logging

import lightning
import pytest
import torch
from lightning.pytorch.callbacks import Checkpoint, ModelCheckpoint, OnExceptionCheckpoint

import rowfeed as rf
from rowfeed.lightning import DataModule

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*LeafSpec",
    "ignore:.*no `val_dataloader`",
    "ignore:Checkpoint directory",
    "ignore:Be aware that when using",
    "ignore:.*ckpt_path=",
)
logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
WEIGHTS_ONLY = {} if lightning.__version__.startswith("2.5.") else {"weights_only": True}
ROWS = 38  # Four steps.
HOOKS = [
    "on_train_epoch_start",
    "on_train_batch_start",
    "on_train_batch_end",
    "on_validation_end",
    "on_train_epoch_end",
    "on_train_end",
]


class Recorder(lightning.LightningModule):
    """Its checkpoints hold what it has been trained on, so a resumed run has the whole list."""

    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(1))
        self.seen = []

    def training_step(self, batch, batch_idx):
        self.seen.append([self.current_epoch, batch_idx, batch.id.tolist()])
        return self.weight.sum()

    def validation_step(self, batch):
        pass

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)

    def on_save_checkpoint(self, checkpoint):
        checkpoint["seen"] = self.seen

    def on_load_checkpoint(self, checkpoint):
        self.seen = checkpoint["seen"]


def saving_everywhere(folder):
    """A callback that saves in each of the hooks, and lists the files in `paths`."""

    def hook(name):
        def save(self, trainer, *_):
            if not trainer.sanity_checking:
                self.paths.append(folder / f"{len(self.paths)}-{name}.ckpt")
                trainer.save_checkpoint(self.paths[-1])

        return save

    return type("Saver", (lightning.Callback,), {"paths": []} | {h: hook(h) for h in HOOKS})()


def make_trainer(*callbacks, **options):
    return lightning.Trainer(
        accelerator="cpu",
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        enable_checkpointing=any(isinstance(one, Checkpoint) for one in callbacks),
        callbacks=list(callbacks),
        **options,
    )


@pytest.fixture
def ds(numbered):
    return rf.Dataset(numbered(20, 18))


@pytest.fixture
def fit(ds):
    def fit(*callbacks, resume=None, data=None, **options):
        model = Recorder()
        module = DataModule(**{"train": ds, "batch_size": 10} | (data or {}))
        make_trainer(*callbacks, **options).fit(model, module, ckpt_path=resume, **WEIGHTS_ONLY)
        return model.seen

    return fit


def epochs_of(ds, count, steps=None, batch_size=10):
    loader = rf.Loader(ds, batch_size, shuffle=True)
    seen = []
    for epoch in range(count):
        loader.set_epoch(epoch)
        seen += [[epoch, i, b.id.tolist()] for i, b in enumerate(itertools.islice(loader, steps))]
    return seen


@pytest.mark.parametrize(
    ("options", "validates", "steps"),
    [
        ({"max_epochs": 3}, False, None),
        ({"max_epochs": 3, "val_check_interval": 2}, True, None),
        ({"max_steps": 12}, False, None),
        ({"max_steps": 12}, True, None),
        ({"max_epochs": 3, "limit_train_batches": 2}, True, 2),
        ({"max_epochs": 3, "reload_dataloaders_every_n_epochs": 1}, False, None),
    ],
    ids=str,
)
def test_from_every_hook(ds, fit, tmp_path, options, validates, steps):
    options |= {"data": {"val": ds.where("id < 5")} if validates else None}
    saver = saving_everywhere(tmp_path)
    unbroken = fit(saver, **options)
    assert unbroken == epochs_of(ds, 3, steps)
    for path in saver.paths[: len(saver.paths) // 2]:
        assert fit(resume=path, **options) == unbroken, path.name


@pytest.mark.parametrize("options", [{"max_epochs": 5}, {"max_steps": 20}], ids=str)
@pytest.mark.parametrize("stride", [2, 7])
def test_chains_of_resumes(ds, fit, tmp_path, options, stride):
    path = None
    for link in range(5):
        saver = saving_everywhere(tmp_path / str(link))
        assert fit(saver, resume=path, **options) == epochs_of(ds, 5), path
        path = saver.paths[min(stride + link, len(saver.paths) - 1)]


@pytest.mark.parametrize("stop", [3, 4, 6])
@pytest.mark.parametrize("options", [{"max_epochs": 3}, {"max_steps": 12}], ids=str)
def test_after_max_steps_ended_a_run(ds, fit, tmp_path, stop, options):
    default = ModelCheckpoint(tmp_path)
    fit(default, max_steps=stop)
    assert fit(resume=default.best_model_path, **options) == epochs_of(ds, 3)


@pytest.mark.parametrize("stop", [3, 4])
@pytest.mark.parametrize("epochs", [1, None])
def test_a_model_that_asks_how_many_steps_there_will_be(fit, tmp_path, monkeypatch, stop, epochs):
    def configure_optimizers(self):
        assert self.trainer.estimated_stepping_batches == self.trainer.max_steps
        return torch.optim.SGD(self.parameters(), 0.1)

    monkeypatch.setattr(Recorder, "configure_optimizers", configure_optimizers)
    data = {"epochs": epochs}
    fit(ModelCheckpoint(tmp_path, "at"), data=data, max_steps=stop)
    assert fit(resume=tmp_path / "at.ckpt", data=data, max_steps=9) == fit(data=data, max_steps=9)


def test_one_trainer_fits_on(ds):
    model, module, trainer = Recorder(), DataModule(ds, batch_size=10), make_trainer(max_steps=3)
    for steps in (3, 4, 10, 12):
        trainer.fit_loop.epoch_loop.max_steps = steps
        trainer.fit(model, module)
    assert model.seen == epochs_of(ds, 3)
    again = Recorder()
    make_trainer(max_epochs=1).fit(again, module)
    assert again.seen == epochs_of(ds, 1)


def test_the_learning_rate_finder_uses_up_no_rows(ds, tmp_path):
    model, module = Recorder(), DataModule(ds, batch_size=10)
    model.lr = 0.1
    trainer = make_trainer(max_epochs=2, default_root_dir=tmp_path)
    lightning.pytorch.tuner.Tuner(trainer).lr_find(model, datamodule=module, num_training=6)
    trainer.fit(model, module)
    assert model.seen == epochs_of(ds, 2)


def test_the_batch_that_an_exception_met_comes_again(ds, fit, tmp_path):
    class Failing(lightning.Callback):
        def on_train_batch_start(self, trainer, *_):
            if trainer.global_step == 7:
                raise MemoryError

    with pytest.raises(MemoryError):
        fit(Failing(), OnExceptionCheckpoint(tmp_path), max_epochs=3)
    assert fit(resume=tmp_path / "on_exception.ckpt", max_epochs=3) == epochs_of(ds, 3)


@pytest.mark.parametrize(
    "kind", ["endless", "endless and limited", "two epochs", "mix", "one step"]
)
def test_other_loaders(ds, fit, tmp_path, kind):
    mix = rf.Mix({"a": ds.where("id < 9"), "b": ds.where("id >= 9")}, {"a": 1, "b": 1})
    data, options = {
        "endless": ({"epochs": None}, {}),
        "endless and limited": ({"epochs": None}, {"limit_train_batches": 3}),
        "two epochs": ({"epochs": 2}, {}),
        "mix": ({"train": mix}, {}),
        "one step": ({"batch_size": 50}, {}),
    }[kind]
    saver = saving_everywhere(tmp_path)
    unbroken = fit(saver, data=data, max_steps=10, **options)
    stream = rf.Loader(data.get("train", ds), data.get("batch_size", 10), shuffle=True, epochs=None)
    assert [ids for *_, ids in unbroken] == [b.id.tolist() for b in itertools.islice(stream, 10)]
    for path in saver.paths[:-2:3]:
        assert fit(resume=path, data=data, max_steps=10, **options) == unbroken, path.name


@pytest.mark.parametrize("batch_size", [3, 25])
@pytest.mark.parametrize("step", [3, 4])
def test_another_batch_size_sees_each_row_once(ds, fit, tmp_path, recwarn, batch_size, step):
    fit(ModelCheckpoint(tmp_path, "at", every_n_train_steps=step), max_steps=step)
    seen = fit(resume=tmp_path / "at.ckpt", data={"batch_size": batch_size}, max_epochs=2)
    first = [row for epoch, _, ids in seen if epoch == 0 for row in ids]
    assert sorted(first) == list(range(ROWS))
    expected = epochs_of(ds, 2, batch_size=batch_size)
    assert [one for one in seen if one[0] == 1] == [one for one in expected if one[0] == 1]
    warned = any("batch_size 10; they are now" in str(one.message) for one in recwarn)
    assert warned == (step == 3)


def test_a_checkpoint_of_other_data_is_refused(fit, tmp_path):
    fit(ModelCheckpoint(tmp_path, "at"), max_epochs=1)
    with pytest.raises(rf.Error, match="seed was 0 and is now 1"):
        fit(resume=tmp_path / "at.ckpt", data={"seed": 1}, max_epochs=2)
