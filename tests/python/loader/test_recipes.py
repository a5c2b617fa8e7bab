"""The next-item recipe against a loop in Python, and random transforms across a resume."""

import numpy as np
import pyarrow as pa
import pytest

import rowfeed as rf
from random_columns import number_lists
from rowfeed.recipes import next_item


def rows_of(items, recipe):
    ds = rf.Dataset.from_arrow(pa.table({"items": items}))
    return pa.table(ds.where(recipe.where).select(recipe.columns)).to_pylist()


def test_worked_examples():
    items = [[2, 3, 4, 5, 6, 7, 8], [2, -1, 3, 4], [0, 0, 5, 0]]
    rows = rows_of(items, rf.recipes.next_item("items", 5, 2, drop=-1))
    assert [tuple(row.values()) for row in rows] == [
        ([4, 5, 6, 1, 0], [1, 1, 1, 1, 0], [7, 8], [1, 1], 3),
        ([2, 1, 0, 0, 0], [1, 1, 0, 0, 0], [3, 4], [1, 1], 1),
        ([0, 0, 1, 0, 0], [1, 1, 1, 0, 0], [5, 0], [1, 1], 2),
    ]


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize(("length", "k"), [(1, 1), (4, 1), (5, 2), (3, 3), (20, 4)])
@pytest.mark.parametrize("min_length", [None, 0, 6])
def test_any_list(side, length, k, min_length):
    items = number_lists(np.random.default_rng(length), "int32", wild=False, rows=100)
    expected = []
    for row in items.to_pylist():
        ids = [item for item in row or [] if item not in (None, -1)]
        tokens, labels = [*ids[-length:][:-k], 99], ids[-k:]
        start = length - len(tokens) if side == "left" else 0
        if len(ids) >= (k + 1 if min_length is None else min_length):
            expected.append(
                {
                    "input": ([3] * start + tokens + [3] * length)[:length],
                    "mask": [0 <= at - start < len(tokens) for at in range(length)],
                    "labels": (labels + [3] * k)[:k],
                    "label_mask": [at < len(labels) for at in range(k)],
                    "position": start + len(tokens) - 1,
                }
            )
    options = {"padding": 3, "mask_token": 99, "drop": -1, "side": side, "min_length": min_length}
    assert rows_of(items, next_item("items", length, k, **options)) == expected


def test_strings_to_semantic_codes(write):
    recipe = next_item("index_of(skus, known)", 3, drop=0, mask_token=3)
    codes = np.arange(8).reshape(4, 2)
    ds = rf.Dataset(
        write({"skus": [["b", "new", "a"], ["new", "a"]]}),
        {"codes": f"lookup({recipe.columns['input']}, codes)"},
        recipe.where,
        tables={"known": ["a", "b"], "codes": codes},
    )
    np.testing.assert_array_equal(next(iter(rf.Loader(ds, 2))).codes, codes[None, [2, 3, 0]])


@pytest.mark.parametrize(
    "options",
    [{"items": [1]}, {"length": 0}, {"k": 6}, {"padding": "x"}, {"drop": 0.5}, {"side": "up"}],
)
def test_bad_options_are_named(options):
    with pytest.raises(rf.Error, match=f"^{next(iter(options))} "):
        next_item(**{"items": "items", "length": 5} | options)


LENGTH, NEGATIVES, ITEMS = 3, 4, 1000


def sample(batch):
    random, items = np.random.default_rng(batch.seed), batch["items"]
    target = random.integers(1, items.lengths)  # Any item but a row's first.
    places = target[:, None] + np.arange(-LENGTH, 0)  # The items before it, padded on the left.
    starts, mask = items.offsets[:-1], places >= 0
    label = items.values[starts + target]
    others = random.integers(0, ITEMS - 1, (batch.num_rows, NEGATIVES))
    return {
        "input": np.where(mask, items.values[starts[:, None] + places.clip(0)], 0),
        "mask": mask,
        "label": label,
        "negatives": others + (others >= label[:, None]),  # Uniform over all but the label.
    }


def test_a_random_transform_resumes_identically(write):
    ds = rf.Dataset(write({"items": [10 * n + np.arange(2 + n % 8) for n in range(60)]}))

    def loader(rank):
        options = {"shuffle": True, "epochs": 2, "transform": sample}
        return rf.Loader(ds, 10, rank=rank, world_size=2, **options)

    first = loader(1)
    batches, states = zip(*((batch, first.state_dict()) for batch in first), strict=True)
    for done, state in enumerate(states[:-1], 1):
        resumed = loader(1)
        resumed.load_state_dict(state)
        np.testing.assert_equal(tuple(resumed), batches[done:])
    draws = [batch["negatives"] for batch in [*batches, *loader(0)]]
    for at, negatives in enumerate(draws):
        assert all(np.mean(abs(negatives - other) <= 1) < 0.5 for other in draws[:at])
