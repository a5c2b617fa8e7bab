"""A Batch works in torch wherever a dict does, and keeps its members."""

import pytest
import torch
from torch.distributed.utils import _cast_forward_inputs, _to_kwargs
from torch.utils import _pytree as pytree

import rowfeed as rf


@pytest.fixture
def batches(write):
    rows = range(10)
    ds = rf.Dataset(write({"x": [float(i) for i in rows], "items": [[0.5, i] for i in rows]}))
    return list(rf.Loader(rf.Mix({"a": ds}), 4, remainder="pad", format="torch"))


@pytest.mark.parametrize(
    "function",
    [
        lambda batch: batch["x"] * 2,
        lambda batch: batch.x * batch.valid + batch.source + batch.num_rows,
        lambda batch: batch["items"].values.sum() + batch["items"].lengths,
        lambda batch: batch.get("absent", 1) + batch.get("x") + ("x" in batch) + len(batch),
        lambda batch: [column * 2 for name, column in batch.items() if name == "x"].pop(),
        lambda batch: (lambda x, items: x + 1)(**batch),
        lambda batch: pytree.tree_map(torch.clone, batch).x,
    ],
)
def test_it_compiles_whole_and_once(batches, function):
    graphs = []
    torch._dynamo.reset()
    backend = lambda graph, _: graphs.append(graph) or graph  # noqa: E731
    compiled = torch.compile(function, backend=backend, fullgraph=True)
    for batch in batches:
        assert torch.equal(compiled(batch), function(batch))
    assert len(graphs) == 1


def test_its_leaves_are_its_tensors(batches):
    paths = [pytree.keystr(path) for path, _ in pytree.tree_leaves_with_path(batches[0])]
    assert paths == ["['x']", "['items'].values", "['items'].offsets", ".valid", ".source"]
    joined = pytree.tree_map(lambda *parts: torch.cat(parts), *batches)
    assert joined.x[joined.valid].tolist() == list(range(10))
    assert (joined.num_rows, joined.seed) == (12, batches[0].seed)


def test_fsdp_casts_its_floats(batches):
    (batch,), _ = _cast_forward_inputs(torch.bfloat16, batches[-1])
    assert batch.x.dtype == batch["items"].values.dtype == torch.bfloat16
    assert batch.valid.tolist() == [True, True, False, False]
    assert (batch.seed, batch.source.tolist()) == (batches[-1].seed, [0] * 4)
    assert batches[-1].x.dtype == torch.float64


def test_ddp_moves_its_tensors(batches):
    inputs = (batches[0], torch.ones(1)), {"more": [batches[1]]}
    ((batch, plain),), (options,) = _to_kwargs(*inputs, torch.device("meta"), False)
    assert all(leaf.is_meta for leaf in pytree.tree_leaves((batch, plain, options)))
    assert (batch.seed, batch.valid.shape) == (batches[0].seed, (4,))
    assert type(options["more"][0]) is rf.Batch
