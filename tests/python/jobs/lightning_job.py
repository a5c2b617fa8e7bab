"""Run by test_lightning.py: all four stages on two processes, which Lightning itself launches."""

import json
import sys
from pathlib import Path

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint

import rowfeed as rf
from rowfeed.lightning import DataModule, PredictionWriter

FOLDER = Path(sys.argv[1])


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(1, 1)
        self.seen = []

    def forward(self, batch):
        return self.layer(batch.x.float()[:, None])[:, 0]

    def training_step(self, batch):
        self.seen.append((batch.id if batch.valid is None else batch.id[batch.valid]).tolist())
        return self(batch).square().mean()

    def validation_step(self, batch, batch_idx, dataloader_idx=0):
        if self.trainer.state.fn != "fit":
            self.seen.append([dataloader_idx, batch.id.tolist()])
        self.log("mean", self(batch).mean(), batch_size=batch.num_rows, sync_dist=True)

    test_step = validation_step

    def predict_step(self, batch):
        return {"standardized": batch.x, "score": self(batch)}

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


def run(name, stage, *callbacks, train="data", options=None, **arguments):
    lightning.seed_everything(0)
    trainer = lightning.Trainer(
        accelerator="cpu",
        devices=2,
        strategy="ddp",
        max_epochs=2,
        logger=False,
        enable_progress_bar=False,
        default_root_dir=FOLDER / name,
        callbacks=list(callbacks),
    )
    data = DataModule(
        train=train and FOLDER / train,
        val=[FOLDER / "data/000.parquet", FOLDER / "data/002.parquet"],
        test=FOLDER / "data",
        predict=FOLDER / "data",
        preprocessor=rf.Preprocessor({"x": "standardize(id)"}),
        config={"predict": rf.Role(remainder="pad")},
        **options or {"batch_size": 8},
    )
    model = Model()
    getattr(trainer, stage)(model, datamodule=data, **arguments)
    result = {"seen": model.seen, "weight": model.layer.weight.item()}
    result["success"] = (FOLDER / "out/_SUCCESS").exists()
    (FOLDER / f"{name}-{trainer.global_rank}.json").write_text(json.dumps(result))


if __name__ == "__main__":
    steps = ModelCheckpoint(FOLDER, "{step}", every_n_train_steps=3, save_top_k=-1)
    run("fit", "fit", steps, ModelCheckpoint(FOLDER, "{epoch}", save_top_k=-1))
    run("middle", "fit", ckpt_path=FOLDER / "step=3.ckpt")
    run("end", "fit", ckpt_path=FOLDER / "epoch=0.ckpt")
    trained = {"train": None, "ckpt_path": FOLDER / "epoch=1.ckpt"}
    run("validate", "validate", **trained)
    run("test", "test", **trained)
    run("predict", "predict", PredictionWriter(FOLDER / "out", ["id"]), **trained)
    for name, batching in [("steps", None), ("groups", rf.Groups("id % 4 = 0"))]:
        options = {"batch_size": 2, "global_batch_size": 8, "batching": batching}
        run(name, "fit", options=options)
        writer = PredictionWriter(FOLDER / f"{name}-out", ["id"])
        run("predict", "predict", writer, options=options, **trained)
    torch.distributed.barrier()
