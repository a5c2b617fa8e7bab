"""Packs, budgets and groups keep the promises that rows do."""

import itertools
from collections import Counter
from random import Random

import numpy as np
import pyarrow as pa
import pytest

import rowfeed as rf
from jobs_in_turn import as_sets, ids, run, write_files


def tokens_of(row):
    """Each token names its row and its place there."""
    length = Random(row).choice([0, 1, 3, 10, 20, 40, 150])
    return [1 + 1000 * row + place for place in range(length)]


def corpus(folder, random):
    write_files(folder, random, files=3, tokens=tokens_of, query=lambda i: i // 3 - i % 7 // 6)
    return rf.Dataset(folder, where=random.choice([None, None, "id % 4 != 0"]))


def resumed_at_random(ds, random, options, total):
    steps, state = [], None
    while len(steps) < total:
        more, state = run(ds, random.choice([1, 2, 3, 6]), state, random.randint(1, 12), **options)
        steps += more
    return steps


def random_options(random):
    return {
        "global_batch_size": 6,
        "shards": random.choice([1, 4, 16]),
        "shuffle": random.choice([True, True, False, "global"]),
        "remainder": random.choice(["keep", "pad"]),
        "on_change": random.choice(["error", "continue"]),
    }


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("method", ["concatenate", "fit"])
def test_a_pack_holds_each_token_once_in_the_same_steps(tmp_path, method, seed):
    random = Random(seed)
    ds = corpus(tmp_path, random)
    options = random_options(random) | {"batching": rf.Pack("tokens", 64, method)}
    whole, _ = run(ds, 1, **options)
    found = Counter()
    for sequence in itertools.chain(*whole):
        places = zip(
            sequence["segment_ids"], sequence["position_ids"], sequence["tokens"], strict=True
        )
        for number, (segment, run_of) in enumerate(itertools.groupby(places, lambda x: x[0])):
            _, positions, tokens = zip(*run_of, strict=True)
            if segment == 0:
                assert set(tokens) == {0}
                continue
            assert segment == number + 1
            assert positions == tuple(range(len(tokens)))
            assert tokens == tuple(range(tokens[0], tokens[0] + len(tokens)))
            assert sequence["id"][number] == tokens[0] // 1000
            if method == "fit" and len(tokens_of(tokens[0] // 1000)) <= 64:
                assert list(tokens) == tokens_of(tokens[0] // 1000)
            found.update(tokens)
    assert found == Counter(token for row in ds.column("id") for token in tokens_of(int(row)))
    assert as_sets(resumed_at_random(ds, random, options, len(whole))) == as_sets(whole)


@pytest.mark.parametrize("method", ["concatenate", "fit"])
def test_a_packed_batch_has_its_members_and_rows(tmp_path, method):
    ds = corpus(tmp_path, Random(1))
    loader = rf.Loader(ds, 4, batching=rf.Pack("tokens", 64, method), shuffle=True)
    expected = [loader.rows_at(n) for n in range(len(loader))]
    for batch, rows in zip(loader, expected, strict=True):
        assert batch.tokens.shape == (batch.num_rows, 64)
        segments = batch.segment_ids + 1000 * np.arange(batch.num_rows)[:, None]
        starts = np.flatnonzero(np.diff(segments.ravel(), prepend=-1, append=-1))
        assert batch.cu_seqlens.dtype == np.int32
        assert batch.cu_seqlens.tolist() == starts.tolist()
        assert batch.max_seqlen == np.diff(starts).max()
        assert ds.column("id")[rows].tolist() == batch.id.values.tolist()


@pytest.mark.parametrize("seed", range(12))
def test_groups_stay_whole_in_the_same_steps(tmp_path, seed):
    random = Random(seed)
    ds = corpus(tmp_path, random).select(["id", "query"])
    options = random_options(random) | {"batching": rf.Groups("query")}
    runs = itertools.groupby(zip(ds.column("query"), ds.column("id"), strict=True), lambda x: x[0])
    expected = [[row for _, row in group] for _, group in runs]
    found = []
    for batch in rf.Loader(ds, **options):
        groups = itertools.pairwise(batch.group_offsets)
        found += [
            batch.id[a:b].tolist() for a, b in groups if batch.valid is None or batch.valid[a]
        ]
    assert sorted(found) == expected
    whole, _ = run(ds, 1, **options)
    assert len(whole) == -(-len(expected) // 6)
    assert as_sets(resumed_at_random(ds, random, options, len(whole))) == as_sets(whole)


def test_arrow_batches_and_streams_number_their_groups():
    ds = rf.Dataset.from_arrow(pa.table({"query": ["a", "a", "b", None, None, "a"]}))
    loader = rf.Loader(ds, 3, batching=rf.Groups("query"), shards=1, format="arrow")
    assert [batch["_group"].to_pylist() for batch in loader] == [[0, 0, 1, 2, 2], [0]]
    assert pa.table(loader)["_group"].to_pylist() == [0, 0, 1, 2, 2, 0]


@pytest.mark.parametrize("seed", range(8))
def test_a_budget_holds_each_row_once_within_its_limit(tmp_path, seed):
    random = Random(seed)
    ds = corpus(tmp_path, random)
    options = {"batching": rf.Budget("len(tokens)", 300), "shuffle": seed % 4 > 0}
    padded = ds.select({"tokens": "tokens", "padded": "pad(tokens)"})
    for batch in rf.Loader(padded, **options):
        assert batch.padded.shape[1] == batch.tokens.lengths.max()
        assert batch.padded.size <= 300
    first, state = run(ds, 3, steps=2, **options)
    rest, _ = run(ds, 2, state, **options)
    assert sorted(ids(first + rest)) == ds.column("id").tolist()


def test_rows_that_fit_no_batch_are_named(tmp_path):
    write_files(tmp_path, Random(0), files=1, a=lambda i: [1] * i, b=lambda i: [1] * (i + (i == 5)))
    ds = rf.Dataset(tmp_path)
    with pytest.raises(rf.Error, match=r"(?s)(?=.*part-0.parquet)(?=.*row 11\b)"):
        len(rf.Loader(ds, batching=rf.Budget("len(a)", 10)))
    with pytest.raises(rf.Error, match=r"(?s)(?=.*part-0.parquet)(?=.*row 11\b)"):
        len(rf.Loader(ds, 2, batching=rf.Pack("a", 10, "fit", too_long="error")))
    with pytest.raises(rf.Error, match=r"(?s)(?=.*equal lengths)(?=.*row 5\b)"):
        list(rf.Loader(ds, 2, batching=rf.Pack(["a", "b"], 10)))


def test_a_mix_shares_out_tokens_by_weight():
    def documents(token, length):
        return rf.Dataset.from_arrow(pa.table({"tokens": [[token] * length] * 400}))

    sources = {"short": documents(1, 5), "long": documents(2, 500)}
    pack = rf.Pack("tokens", 50)
    mix = rf.Mix(sources, {"short": 3, "long": 1}, rows=400)
    tokens = np.concatenate([batch.tokens for batch in rf.Loader(mix, 8, batching=pack)])
    assert (tokens == 1).mean() == 0.75
    tokens = np.concatenate(
        [batch.tokens for batch in rf.Loader(rf.Mix(sources), 8, batching=pack)]
    )
    assert Counter(tokens.ravel().tolist()) == {1: 2000, 2: 200000}
