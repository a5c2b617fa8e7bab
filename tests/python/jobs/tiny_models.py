"""Small real models and their trainers, for the tests and for the jobs that they start."""

import torch
import transformers

import rowfeed as rf
from rowfeed.transformers import Trainer

transformers.logging.set_verbosity_error()
VOCABULARY = 64


def gpt():
    torch.manual_seed(0)
    sizes = {"vocab_size": VOCABULARY, "n_positions": 64, "n_embd": 16, "n_layer": 1, "n_head": 2}
    no_dropout = dict.fromkeys(["resid_pdrop", "embd_pdrop", "attn_pdrop"], 0)
    tokens = {"bos_token_id": 0, "eos_token_id": 0}
    config = transformers.GPT2Config(**sizes, **no_dropout, **tokens, initializer_range=0.3)
    return transformers.GPT2LMHeadModel(config)


class Line(torch.nn.Module):
    """Its loss is a mean over rows. It notes the rows that it is trained on."""

    def __init__(self):
        super().__init__()
        self.slope = torch.nn.Parameter(torch.zeros(1))
        self.seen = []

    def forward(self, id, labels=None):
        if self.training:
            self.seen += id.tolist()
        return {"loss": (self.slope * id / 50 - labels).square().mean(), "logits": id}


def make_trainer(model, folder, batch_size, kind=Trainer, arguments=None, **options):
    settings = {
        "per_device_train_batch_size": batch_size,
        "per_device_eval_batch_size": 4,
        "num_train_epochs": 2,
        "learning_rate": 0.05,
        "optim": "sgd",
        "logging_steps": 1,
        "save_steps": 1,
        "use_cpu": True,
        "report_to": "none",
        "disable_tqdm": True,
    }
    args = transformers.TrainingArguments(str(folder), **settings | (arguments or {}))
    trainer = kind(model, args, **options)
    trainer.remove_callback(transformers.PrinterCallback)
    return trainer


def losses(trainer):
    return [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]


def train(name, data, folder, batch_size, accumulation, resume=None, **options):
    """Steps of 8 on any number of ranks. Both kinds of data end in a step that is short."""
    if name == "gpt":
        options["loader_options"] = {"batching": rf.Pack("input_ids", 16)}
    model = gpt() if name == "gpt" else Line()
    arguments = {"gradient_accumulation_steps": accumulation}
    options |= {"train_dataset": rf.Dataset(data), "arguments": arguments}
    trainer = make_trainer(model, folder, batch_size, **options)
    trainer.train(resume and str(resume))
    return trainer
