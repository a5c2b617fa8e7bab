"""Tokenizers give their library's ids."""

import json
import pickle

import pyarrow as pa
import pytest
import tokenizers

import rowfeed as rf

GPT2, BERT = "openai-community/gpt2", "google-bert/bert-base-uncased"
TEXTS = [
    "Hello, world!  It's 2024.\r\n",
    "",
    " ",
    "Привет, мир. Γειά σου. 你好，世界。こんにちは 안녕하세요",
    "مرحبا بالعالم שלום नमस्ते สวัสดี 👩‍👩‍👧 e\u0301 \0 \ufeff",
    "one<|endoftext|>two [SEP] </s> three",
    "long " * 1500,
]


def ids_of(function, texts=TEXTS):
    ds = rf.Dataset.from_arrow(pa.table({"text": pa.array([None, *texts, None], pa.string())}))
    ds = ds.select({"ids": "tokenize(text)"}, functions={"tokenize": function})
    assert ds.schema.types == ["list<int32>"]
    assert ds.take([0], "python") == [{"ids": None}]
    first, *rows, last = [
        row["ids"] for batch in rf.Loader(ds, 4, format="python") for row in batch
    ]
    assert first is None and last is None
    return rows


def words(**vocabulary):
    made = tokenizers.Tokenizer(tokenizers.models.WordLevel({"?": 0, **vocabulary}, "?"))
    made.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    return made


@pytest.mark.parametrize("model", [GPT2, BERT, "FacebookAI/xlm-roberta-base"])
def test_by_name(from_hub, model):
    theirs = tokenizers.Tokenizer.from_file(from_hub(model))
    assert ids_of(rf.tokenizer(model)) == [theirs.encode(text).ids for text in TEXTS]


@pytest.mark.parametrize("special", [True, False])
def test_transformers(from_hub, special):
    import transformers

    from_hub(BERT)
    fast = transformers.AutoTokenizer.from_pretrained(BERT)
    fast(["a", "b c d"], truncation=True, max_length=3, padding=True)  # These stay in its backend.
    for theirs in (fast, transformers.ByT5Tokenizer()):
        ours = pickle.loads(pickle.dumps(rf.tokenizer(theirs, special)))
        assert ids_of(ours) == theirs(TEXTS, add_special_tokens=special)["input_ids"]


def test_tiktoken(from_hub):
    gigatoken, tiktoken = pytest.importorskip("gigatoken"), pytest.importorskip("tiktoken")
    from tiktoken_ext.openai_public import r50k_pat_str

    ranks = {token: i for i, token in gigatoken.Tokenizer(from_hub(GPT2)).vocab.items()}
    specials = {"<|endoftext|>": ranks.pop(b"<|endoftext|>")}
    theirs = tiktoken.Encoding(
        "mine", pat_str=r50k_pat_str, mergeable_ranks=ranks, special_tokens=specials
    )
    ours = pickle.loads(pickle.dumps(rf.tokenizer(theirs)))
    assert ids_of(ours) == theirs.encode_batch(TEXTS, allowed_special="all")
    assert ids_of(rf.tokenizer(theirs, False)) == theirs.encode_ordinary_batch(TEXTS)


def test_gigatoken(from_hub):
    gigatoken = pytest.importorskip("gigatoken")
    reference = tokenizers.Tokenizer.from_file(from_hub(GPT2))
    reference.post_processor = tokenizers.processors.TemplateProcessing(
        "<s> $0 <x> </s>", special_tokens=[("<s>", 1), ("<x>", 2), ("</s>", 3)]
    )
    theirs = gigatoken.Tokenizer(reference)
    assert ids_of(rf.tokenizer(theirs, False)) == theirs.encode_batch_list(TEXTS)
    ours = pickle.loads(pickle.dumps(rf.tokenizer(theirs)))
    assert ids_of(ours) == [reference.encode(text).ids for text in TEXTS]


def test_a_row_is_never_padded_to_its_neighbours_and_a_file_never_cuts(tmp_path):
    theirs, texts = words(a=1, b=2), ["a b a b", "b"]
    theirs.enable_padding()
    theirs.enable_truncation(3)
    ours = rf.tokenizer(theirs)
    theirs.save(str(tmp_path / "tokenizer.json"))
    theirs.enable_truncation(1)
    assert ids_of(ours, texts) == [[1, 2, 1], [2]]
    assert ids_of(rf.tokenizer(tmp_path), texts) == [[1, 2, 1, 2], [2]]


def test_the_key_follows_from_the_vocabulary(tmp_path, run_python):
    words(a=1, b=2).save(path := str(tmp_path / "t.json"))
    elsewhere = run_python("import sys, rowfeed; print(rowfeed.tokenizer(sys.argv[1]).key)", path)
    assert rf.tokenizer(words(b=2, a=1)).key == elsewhere.stdout.strip()
    others = [rf.tokenizer(path), rf.tokenizer(path, False), rf.tokenizer(words(a=2, b=1))]
    assert len({function.key for function in others}) == 3


def test_mistakes(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"vocab_size": 1}))
    for t, message in [
        (tmp_path, "tokenizer.json: there is no such file"),
        (tmp_path / "config.json", "is not a tokenizer.json"),
        (str.split, "Wrap any other"),
        (tokenizers.Tokenizer(tokenizers.models.BPE(dropout=0.1)), "dropout"),
    ]:
        with pytest.raises(rf.Error, match=message):
            rf.tokenizer(t)
    ds = rf.Dataset.from_arrow(pa.table({"n": [1], "raw": [b"a"]}))
    for call, message in [("t(n)", "needs text, not int"), ("t(raw)", "cast"), ("t(n, n)", "one")]:
        with pytest.raises(rf.Error, match=message):
            ds.select({"ids": call}, functions={"t": rf.tokenizer(words())})[0]
