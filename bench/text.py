"""Text to GPT-2's ids, and a transform in worker processes.

rowfeed reads and shuffles Parquet in the time that is measured. The bare library is handed the
texts as strings in memory, and tokenizes them on its own threads. The other peers read the files.
"""

import sys

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from measure import CORES, Result, call, consume, versus

MODEL, BATCH = "openai-community/gpt2", 256
FILES, ROWS = 32, 4000  # About 11 MB of text in each.
FILES_READ = {"gigatoken": FILES, "tokenizers": 2}  # For a few seconds each.


def load(library, path):
    if library == "gigatoken":
        import gigatoken

        tokenizer = gigatoken.Tokenizer(path)
        tokenizer.encode_batch(["It imports more at its first call."])
        return tokenizer
    import tokenizers

    return tokenizers.Tokenizer.from_file(path)


def write_corpus(folder, vocabulary):
    """Documents of log-normal lengths, whose tokens follow Zipf's law."""
    tokens = load("gigatoken", vocabulary).vocab.values()
    pieces = pa.array([token.decode() for token in tokens if len(token) > 1 and token.isascii()])
    rng, weights = np.random.default_rng(0), 1 / (np.arange(len(pieces)) + 10)
    weights[pc.utf8_is_alpha(pieces).to_numpy(False)] /= 10  # Most words are one token.
    for k in range(FILES):
        offsets = np.r_[0, rng.lognormal(np.log(400), 1, ROWS).astype(int).cumsum()]
        drawn = pieces.take(rng.choice(len(pieces), offsets[-1], p=weights / weights.sum()))
        texts = pc.binary_join(pa.ListArray.from_arrays(offsets, drawn), "")
        pq.write_table(pa.table({"text": texts}), folder / f"{k:02}.parquet", row_group_size=1000)


def tokenized(function, files):
    import rowfeed as rf

    return rf.Dataset(files, {"ids": "tokenize(text)"}, functions={"tokenize": function})


def with_rowfeed(library, vocabulary, files, batch_size=BATCH):
    import rowfeed as rf

    function = rf.tokenizer(load(library, vocabulary))
    return consume(
        lambda: rf.Loader(tokenized(function, files), batch_size, shuffle=True),
        lambda batch: len(batch.ids.values),
    )


def bare(library, vocabulary, files, reads=False):
    tokenizer = load(library, vocabulary)
    chunks = (pq.read_table(path)["text"].to_pylist() for path in files)
    chunks = chunks if reads else list(chunks)

    def count(texts):
        if library == "gigatoken":
            return len(tokenizer.encode_batch(texts).layout.content)
        return sum(len(row.ids) for row in tokenizer.encode_batch_fast(texts))

    return consume(lambda: chunks, count)


def with_datasets(library, vocabulary, files):
    """Streaming, so that nothing is written first, and without a shuffle."""
    import datasets

    tokenizer = load(library, vocabulary)

    def encode(batch):
        if library == "gigatoken":
            return {"ids": tokenizer.encode_batch_list(batch["text"])}
        return {"ids": [row.ids for row in tokenizer.encode_batch_fast(batch["text"])]}

    def batches():
        rows = datasets.IterableDataset.from_parquet(files)
        return rows.map(encode, batched=True, remove_columns="text").iter(BATCH)

    return consume(batches, lambda batch: sum(map(len, batch["ids"])))


def check_ids(library, vocabulary, path):
    import rowfeed as rf

    ours = tokenized(rf.tokenizer(load(library, vocabulary)), path)[:BATCH].ids.tolist()
    texts = pq.read_table(path)["text"][:BATCH].to_pylist()
    theirs = [row.ids for row in load("tokenizers", vocabulary).encode_batch(texts)]
    assert ours == theirs, f"tokenize: {library} gave other ids"


def text(bench):
    from huggingface_hub import hf_hub_download

    from workloads import files_in, once

    try:
        vocabulary = hf_hub_download(MODEL, "tokenizer.json")
    except OSError:
        print(f"skipped: tokenize, since no hub gave {MODEL}", file=sys.stderr)
        return
    corpus = files_in(once(bench.data / "corpus", lambda folder: write_corpus(folder, vocabulary)))
    for library, count in FILES_READ.items():
        check_ids(library, vocabulary, corpus[0])
        job = library, vocabulary, corpus[:count]
        peers = {
            "the bare library": call(bare, *job),
            "the library after pyarrow": call(bare, *job, reads=True),
            "datasets": call(with_datasets, *job),
        }
        runs = bench.race(rowfeed=call(with_rowfeed, *job), **peers)
        for peer, target in zip(peers, [0.85, None, None], strict=True):
            pair = {name: runs[name] for name in ["rowfeed", peer]}
            yield versus(f"tokenize: {library}", pair, target)
        small = bench.race(rowfeed=call(with_rowfeed, *job, batch_size=8))
        busy = small["rowfeed"]["cpu_s"] / small["rowfeed"]["wall_s"]
        what = f"tokenize: {library}, cores busy at a batch size of 8"
        yield Result(what, busy, "", at_least=0.8 * min(CORES, 2), runs=small)


def plain_python(batch):
    """Holds the GIL for milliseconds, and returns as much as a batch of images."""
    total = sum(i * i for i in range(200_000))
    return np.full((len(batch.row), 3, 224, 224), total % 256, np.uint8)


def with_workers(count):
    import rowfeed as rf

    rows = rf.Dataset.from_arrow(pa.table({"row": np.arange(32 * 400)}))
    return consume(lambda: rf.Loader(rows, 32, transform=plain_python, workers=count), len)


def workers(bench):
    runs = bench.race(rowfeed=call(with_workers, 2), **{"one thread": call(with_workers, 0)})
    yield versus("workers: a Python transform in two", runs, 1.3 if CORES > 1 else None)


BENCHMARKS = {"tokenize": text, "workers": workers}
