"""rowfeed's Trainer in one process, and a plain Trainer that is given rowfeed's objects."""

import numpy as np
import pytest
import tokenizers
import torch
import transformers
import trl
from accelerate import Accelerator
from torch.utils.data import DataLoader

import rowfeed as rf
from jobs.tiny_models import VOCABULARY, Line, gpt, losses, make_trainer
from rowfeed.accelerate import prepare
from rowfeed.torch import IterableDataset
from rowfeed.transformers import TrainerMixin

pytestmark = pytest.mark.filterwarnings("ignore:The epoch repeats", "ignore:'pin_memory' argument")
WORDS = ["<end>", "user", "assistant", *(f"w{i}" for i in range(VOCABULARY - 3))]
UNSAVED = {"save_strategy": "no"}


def lines(path):
    return rf.Dataset(path, {"id": "id", "labels": "id / 7"})


@pytest.fixture
def ds(numbered):
    return lines(numbered(12, 10))


@pytest.fixture
def documents():
    random = np.random.default_rng(1)
    return [random.integers(1, VOCABULARY, size=2 + i % 13).tolist() for i in range(20)]


@pytest.fixture
def chats(write):
    def chat(i):
        turns = [("user", f"w{i} " * (1 + i % 3)), ("assistant", f"w{i + 1}")]
        return [{"role": role, "content": content} for role, content in turns]

    return rf.Dataset(write({"messages": [chat(i) for i in range(10)]}))


@pytest.fixture
def tokenizer():
    vocabulary = {word: number for number, word in enumerate(WORDS)}
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "<end>"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    template = "{% for m in messages %}{{ m.role }} {{ m.content }} <end> {% endfor %}"
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=words, eos_token="<end>", pad_token="<end>", chat_template=template
    )


def mean_token_loss(model, documents):
    """Of the documents one by one."""
    tensors = [torch.tensor([document]) for document in documents]
    total = sum(model(ids, labels=ids).loss.item() * (ids.numel() - 1) for ids in tensors)
    return total / sum(len(document) - 1 for document in documents)


def llama():
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    config = transformers.LlamaConfig(
        vocab_size=VOCABULARY, num_hidden_layers=1, initializer_range=0.5, **sizes
    )
    return transformers.LlamaForCausalLM(config)


class Sft(TrainerMixin, trl.SFTTrainer):
    pass


def make_sft(kind, folder, tokenizer, settings=None, **options):
    settings = {"per_device_train_batch_size": 32, "num_train_epochs": 1} | (settings or {})
    quiet = {"use_cpu": True, "bf16": False, "report_to": "none", "disable_tqdm": True}
    args = trl.SFTConfig(str(folder), logging_steps=1, **quiet, **UNSAVED, **settings)
    return kind(gpt(), args, processing_class=tokenizer, **options)


# Packing


@pytest.mark.parametrize("kind", ["gpt", "llama", "collator", "trl"])
def test_a_packed_step_has_the_loss_of_its_documents_one_by_one(
    kind, documents, write, tmp_path, tokenizer
):
    options = {
        "train_dataset": rf.Dataset(write({"input_ids": documents, "id": range(20)})),
        "loader_options": {"batching": rf.Pack("input_ids", 32, "fit")},
    }
    model = llama() if kind == "llama" else gpt()
    expected = mean_token_loss(model, documents)
    if kind == "collator":
        options["data_collator"] = transformers.DataCollatorForLanguageModeling(tokenizer, False)
    arguments = {"gradient_accumulation_steps": 4, "num_train_epochs": 1, "use_cache": True}
    if kind == "trl":
        trainer = make_sft(Sft, tmp_path, tokenizer, **options)
    else:
        trainer = make_trainer(model, tmp_path, 2, arguments=arguments | UNSAVED, **options)
    trainer.train()
    assert losses(trainer) == pytest.approx([expected], rel=1e-5)


def test_a_model_gets_only_the_packed_inputs_that_it_takes(write, tmp_path):
    class Plain(Line):
        def forward(self, input_ids, labels):
            self.seen.append(labels.tolist())
            return {"loss": self.slope.sum()}

    ds = rf.Dataset(write({"input_ids": [[1, 2, 3], [4, 5]], "labels": [[1, -100, 3], [4, 5]]}))
    options = {"batching": rf.Pack(["input_ids", "labels"], 6, "fit"), "shuffle": False}
    trainer = make_trainer(Plain(), tmp_path, 1, train_dataset=ds, loader_options=options)
    with pytest.warns(rf.RowfeedWarning, match="neither position_ids nor segment_ids"):
        trainer.train()
    assert trainer.model.seen[0] == [[-100, -100, 3, -100, 5, -100]]
    trainer.loader_options["batching"] = rf.Pack("input_ids", 6)
    with pytest.raises(rf.Error, match='"labels" must be packed too'):
        trainer.train()


def test_flash_attention_is_told_where_documents_start(documents, write, tmp_path):
    ds, pack = rf.Dataset(write({"input_ids": documents})), rf.Pack("input_ids", 20, "fit")
    options = {"batching": pack, "shuffle": False}
    trainer = make_trainer(llama(), tmp_path, 4, train_dataset=ds, loader_options=options)
    trainer.model.config._attn_implementation_internal = "flash_attention_2"
    batches = rf.Loader(ds, global_batch_size=4, batching=pack)
    for inputs, batch in zip(trainer.get_train_dataloader(), batches, strict=True):
        assert inputs["cu_seq_lens_q"].tolist() == batch.cu_seqlens.tolist()
        assert inputs["max_length_k"] == batch.max_seqlen


# Rows


def test_a_collator_gets_plain_rows(chats, tmp_path):
    options = {"data_collator": list, "loader_options": {"shuffle": False}}
    trainer = make_trainer(gpt(), tmp_path, 10, train_dataset=chats, **options)
    assert list(trainer.get_train_dataloader()) == [chats.take(range(10), format="python")]


def test_sft_treats_chats_as_it_treats_its_own_datasets(chats, tmp_path, tokenizer):
    import datasets

    theirs = datasets.Dataset.from_list(chats.take(range(10), format="python"))
    results = []
    for kind, data in [(trl.SFTTrainer, theirs), (Sft, chats)]:
        settings = {"num_train_epochs": 2, "learning_rate": 0.01, "max_length": 7}
        trainer = make_sft(kind, tmp_path, tokenizer, settings, train_dataset=data)
        trainer.train()
        results.append([*losses(trainer), trainer.evaluate({"a": data})["eval_a_loss"]])
    assert results[1] == pytest.approx(results[0], rel=1e-4)
    with pytest.raises(rf.Error, match="rf.Pack"):
        make_sft(Sft, tmp_path, tokenizer, {"packing": True}, train_dataset=chats)


@pytest.mark.parametrize(
    "options", [{"format": "torch"}, {"remainder": "pad"}, {"batching": rf.Budget("id + 1", 50)}]
)
def test_each_row_once(ds, tmp_path, options):
    data = rf.Chain({"a": ds.where("id < 7"), "b": ds.where("id >= 7")})
    settings = {"train_dataset": data, "eval_dataset": ds, "loader_options": options}
    arguments = {"eval_strategy": "epoch", "per_device_eval_batch_size": 2, "learning_rate": 0}
    trainer = make_trainer(Line(), tmp_path, 4, arguments=arguments | UNSAVED, **settings)
    trainer.train()
    assert sorted(trainer.model.seen) == sorted([*range(22)] * 2)
    assert trainer.evaluate()["eval_loss"] == pytest.approx(np.mean(np.arange(22) ** 2) / 49)
    assert (np.diff(trainer.predict(ds).label_ids) > 0).all()


def test_options_that_the_arguments_decide_are_refused(ds, tmp_path):
    for options, message in [({"batch_size": 2}, "TrainingArguments"), ({"shufle": 1}, "shuffle")]:
        with pytest.raises(rf.Error, match=message):
            make_trainer(Line(), tmp_path, 4, train_dataset=ds, loader_options=options)


# Resuming


def seen_by(folder, batch_size, step=None, **options):
    trainer = make_trainer(Line(), folder, batch_size, **options)
    trainer.train(step if step in (None, True) else f"{folder}/checkpoint-{int(step)}")
    return trainer.model.seen


def test_it_resumes_at_every_step_with_the_weights_that_were_set(ds, tmp_path):
    class Reweigh(transformers.TrainerCallback):
        def on_step_end(self, args, state, control, train_dataloader, **_):
            if state.global_step == 2:
                train_dataloader.set_weights({"a": 0, "b": 1})

    mix = rf.Mix({"a": ds.where("id < 11"), "b": ds.where("id >= 11")}, rows=24)
    options = {"train_dataset": mix, "callbacks": [Reweigh()]}
    whole = seen_by(tmp_path, 8, **options)
    assert len(whole) == 48 and min(whole[:16]) < 11 <= min(whole[16:])
    for step in "123456":
        assert seen_by(tmp_path, 8, step, **options) == whole[8 * int(step) :]


@pytest.mark.parametrize("batch_size", [3, 16])
def test_another_batch_size_finishes_the_epochs(ds, tmp_path, batch_size):
    before = seen_by(tmp_path, 4, train_dataset=ds)[:8]
    after = seen_by(tmp_path, batch_size, "2", train_dataset=ds)
    assert sorted(before + after[:14]) == sorted(after[14:]) == list(range(22))


def test_new_files_join_at_the_next_epoch(numbered, tmp_path):
    options = {"loader_options": {"on_change": "continue"}}
    before = seen_by(tmp_path, 4, train_dataset=lines(numbered(12)), **options)[:4]
    after = seen_by(tmp_path, 4, "1", train_dataset=lines(numbered(12, 10)), **options)
    assert (sorted(before + after[:8]), sorted(after[8:])) == ([*range(12)], [*range(22)])


def test_a_finished_chain_goes_on_with_a_new_link(ds, tmp_path):
    links = {"monday": ds.where("id < 12"), "tuesday": ds.where("id >= 12")}
    first, once = rf.Chain({"monday": links["monday"]}), {"num_train_epochs": 1}
    assert sorted(seen_by(tmp_path, 4, train_dataset=first, arguments=once)) == [*range(12)]
    assert seen_by(tmp_path, 4, True, train_dataset=first, arguments=once) == []
    after = seen_by(tmp_path, 4, True, train_dataset=rf.Chain(links), arguments=once)
    assert sorted(after) == [*range(12, 22)]


# Without the adapters


@pytest.mark.parametrize("wrapped", [False, True])
def test_a_plain_trainer_resumes_a_loader_in_any_epoch(ds, tmp_path, wrapped):
    class Plain(transformers.Trainer):
        def get_train_dataloader(self):
            loader = rf.Loader(ds, self.args.train_batch_size, shuffle=True, format="torch")
            return DataLoader(IterableDataset(loader), batch_size=None) if wrapped else loader

    whole = seen_by(tmp_path, 8, kind=Plain)
    assert whole[:22] != whole[22:]
    for step, rows in [("1", 8), ("3", 22), ("4", 30)]:
        assert seen_by(tmp_path, 8, step, kind=Plain) == whole[rows:]
    with pytest.raises(rf.Error, match="rowfeed.transformers.Trainer"):
        seen_by(tmp_path, 4, "4", kind=Plain)
    with pytest.raises(rf.Error, match="ignore_data_skip"):
        seen_by(tmp_path, 8, "4", train_dataset=ds)


def test_a_plain_trainer_takes_rows_and_refuses_the_rest(ds, chats, tmp_path):
    plain = {"kind": transformers.Trainer, "arguments": UNSAVED | {"remove_unused_columns": False}}
    assert sorted(seen_by(tmp_path, 8, train_dataset=ds, **plain)) == sorted([*range(22)] * 2)
    make_trainer(Line(), tmp_path, 8, **plain).get_test_dataloader(chats.with_format("python"))
    loader = rf.Loader(ds, 4, format="torch")
    for data in [loader, IterableDataset(loader), rf.Mix({"a": ds}), rf.Chain({"a": ds}), chats]:
        with pytest.raises(rf.Error, match="rowfeed.transformers.Trainer"):
            seen_by(tmp_path, 8, train_dataset=data, **plain)


def test_other_misuses_name_the_remedy(ds):
    accelerator, loader = Accelerator(cpu=True), rf.Loader(ds, 4, format="torch")
    accumulating = rf.Loader(ds, 2, global_batch_size=8, format="torch")
    elsewhere = rf.Loader(ds, 4, rank=1, world_size=2, format="torch")
    for attempt, message in [
        (lambda: DataLoader(loader, batch_size=None), "rowfeed.torch.IterableDataset"),
        (lambda: accelerator.skip_first_batches(prepare(accelerator, loader), 1), "loader.skip"),
        (lambda: prepare(accelerator, accumulating), "gradient_accumulation_steps = 4"),
        (lambda: prepare(accelerator, elsewhere), "Leave out rank"),
        (lambda: prepare(accelerator, ds), "needs a Loader"),
    ]:
        with pytest.raises(rf.Error, match=message):
            attempt()
