"""Pre-trains a tiny GPT from raw text, with packing and a mix of two sources.

python examples/pretrain_gpt.py FOLDER
torchrun --nproc-per-node 2 examples/pretrain_gpt.py FOLDER

Both take the same steps. Stop either, and the other goes on from its checkpoint.
"""

import argparse
import os
import random
from pathlib import Path

import tokenizers
import torch
import torch.distributed as dist
from torch import nn

import rowfeed as rf
from rowfeed.torch import measure_together, open_together

LENGTH, WIDTH, SAVE_EVERY = 64, 64, 50


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.project = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH))
        self.merge = nn.Linear(WIDTH, WIDTH)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 2 * WIDTH), nn.GELU(), nn.Linear(2 * WIDTH, WIDTH)
        )

    def forward(self, x, visible):
        query, key, value = self.project(x).unflatten(2, (3, 4, -1)).permute(2, 0, 3, 1, 4)
        heads = nn.functional.scaled_dot_product_attention(query, key, value, visible)
        x = x + self.merge(heads.transpose(1, 2).flatten(2))
        return x + self.feed_forward(x)


class Gpt(nn.Module):
    def __init__(self, vocabulary):
        super().__init__()
        self.tokens, self.positions = nn.Embedding(vocabulary, WIDTH), nn.Embedding(LENGTH, WIDTH)
        self.blocks = nn.ModuleList([Block(), Block()])
        self.head = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, vocabulary))

    def forward(self, batch):
        """The summed loss of the next tokens, and their number. Documents stay apart."""
        ids, segments = batch.input_ids.long(), batch.segment_ids
        visible = (segments[:, None, :, None] == segments[:, None, None, :]).tril()
        x = self.tokens(ids) + self.positions(batch.position_ids)
        for block in self.blocks:
            x = block(x, visible)
        counts = (segments[:, 1:] == segments[:, :-1]) & (segments[:, 1:] > 0)
        if batch.valid is not None:
            counts &= batch.valid[:, None]
        logits, targets = self.head(x[:, :-1][counts]), ids[:, 1:][counts]
        return nn.functional.cross_entropy(logits, targets, reduction="sum"), counts.sum()


def write_corpus(folder):
    """Made-up stories and sums, and a tokenizer for them."""
    draw = random.Random(0)
    names, things = ["Ada", "Ben", "Cleo", "Dev"], ["a kite", "an apple", "the map", "some bread"]

    def story():
        name = draw.choice(names)
        events = (f"{name} {draw.choice(['found', 'lost'])} {draw.choice(things)}." for _ in "123")
        return " ".join(events)

    def addition():
        a, b = draw.randrange(10), draw.randrange(10)
        return f"{a} plus {b} is {a + b}."

    texts = {"stories": [story() for _ in range(8000)], "sums": [addition() for _ in range(8000)]}
    for name, rows in texts.items():
        with rf.Writer(folder / name, rank=0, world_size=1, overwrite=True) as writer:
            writer.write({"text": rows})
    tokenizer = tokenizers.ByteLevelBPETokenizer()
    sample = texts["stories"][:500] + texts["sums"][:500]
    tokenizer.train_from_iterator(sample, 320, special_tokens=["<end>"], show_progress=False)
    tokenizer.save(str(folder / "tokenizer.json"))


def make_loader(folder, tokenizer):
    columns = {"input_ids": f"append(tokenize(text), {tokenizer.token_to_id('<end>')})"}
    functions = {"tokenize": rf.tokenizer(tokenizer)}
    weights = {"stories": 3, "sums": 1}  # Shares of the tokens.
    sources = {name: open_together(folder / name, columns, functions=functions) for name in weights}
    loader = rf.Loader(
        rf.Mix(sources, weights),
        global_batch_size=16,
        batching=rf.Pack("input_ids", LENGTH),
        shuffle=True,
        epochs=None,
        format="torch",
    )
    return measure_together(loader)  # The ranks share the counting of tokens.


def train(folder, steps):
    tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    loader, path = make_loader(folder, tokenizer), folder / "checkpoint.pt"
    torch.manual_seed(0)
    model, done = Gpt(tokenizer.get_vocab_size()), 0
    optimizer = torch.optim.AdamW(model.parameters(), 3e-3)
    parts = {"model": model, "optimizer": optimizer, "loader": loader}
    if path.exists():
        done, states = torch.load(path)
        for name, part in parts.items():
            part.load_state_dict(states[name])
    parallel = nn.parallel.DistributedDataParallel(model) if dist.is_initialized() else model
    for step, batch in zip(range(done + 1, steps + 1), loader, strict=False):
        loss, tokens = parallel(batch)
        totals = torch.tensor([loss.item(), tokens])
        if dist.is_initialized():
            dist.all_reduce(totals)
        optimizer.zero_grad()
        (loss * loader.world_size / totals[1]).backward()  # DDP divides by the number of ranks.
        optimizer.step()
        if step % SAVE_EVERY == 0 and loader.rank == 0:
            print(f"step {step}  loss {totals[0] / totals[1]:.3f}")
            states = {name: part.state_dict() for name, part in parts.items()}
            torch.save((step, states), path.with_suffix(".new"))
            path.with_suffix(".new").replace(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--steps", type=int, default=300)
    arguments = parser.parse_args()
    if "RANK" in os.environ:
        dist.init_process_group("gloo")
    if os.environ.get("RANK", "0") == "0" and not (arguments.folder / "tokenizer.json").exists():
        write_corpus(arguments.folder)
    if dist.is_initialized():
        dist.barrier()
    train(arguments.folder, arguments.steps)
    if dist.is_initialized():
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
