"""Loaders over the shards that a `split_fn` made, one for each rank.

Shards of equal steps are at the same step at the same time. So a state is one shard's, with a hash
of all of them, and any rank can follow it.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import Any

from rowfeed._dataset import Dataset
from rowfeed._errors import InvalidError
from rowfeed._loader import Loader
from rowfeed._mix import Mix
from rowfeed._options import integer

_SEED_STEP = 0x9E3779B97F4A7C15  # Ranks must not share an order, nor `batch.seed`.


class ShardLoader(Loader):
    """The whole of `own`, which has the rows of `shards[rank]`."""

    def __init__(
        self,
        own: Dataset | Mix,
        shards: Sequence[Dataset | Mix],
        rank: int,
        options: Mapping[str, Any],
    ) -> None:
        seed = integer("seed", options.get("seed", 0), 0, 2**64 - 1)
        _check_options(options)
        _check_steps(shards, options)
        self._shard = rank
        self._shards = {"world_size": len(shards), "seed": str(seed), "hash": _hash(shards)}
        own_options: dict[str, Any] = {**options, "seed": (seed + rank * _SEED_STEP) % 2**64}
        super().__init__(own, rank=0, world_size=1, **own_options)

    @property
    def rank(self) -> int:
        return self._shard

    @property
    def world_size(self) -> int:
        return int(str(self._shards["world_size"]))

    def __repr__(self) -> str:
        return super().__repr__().replace("rank 0 of 1", f"shard {self.rank} of {self.world_size}")

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"shards": dict(self._shards)}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Moves the mark to a state that any rank saved, with the same shards and batch size."""
        if isinstance(state, Mapping):
            self._check_shards(state.get("shards"))
        super().load_state_dict(state)

    def set_weights(self, weights: Mapping[str, float]) -> None:
        raise InvalidError("With split_fn a state cannot carry new weights. Leave split_fn out.")

    def _move(self, move: int | str) -> None:
        if isinstance(move, str):
            self._handle().follow(move)
        else:
            super()._move(move)

    def _check_shards(self, saved: Any) -> None:
        if not isinstance(saved, Mapping):
            raise InvalidError("The state was saved without split_fn, so it does not fit shards.")
        for key, now in self._shards.items():
            if saved.get(key) != now:
                what = "the hash of the shards' files and filters" if key == "hash" else key
                raise InvalidError(
                    f"The state does not fit this loader: {what} was {saved.get(key)} and is now "
                    f"{now}. With split_fn, a run resumes only with the same world_size, shards "
                    "and seed."
                )

    def __getstate__(self) -> tuple[Any, ...]:
        return self._shard, self._shards, *super().__getstate__()

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        if not hasattr(self, "_shard"):
            self._shard, self._shards, state = state[0], state[1], state[2:]
        super().__setstate__(state)


def _check_options(options: Mapping[str, Any]) -> None:
    """These rest on one order over all the data, or give shards steps that no one can even out."""
    unfit = [name for name in ("global_batch_size", "batching") if options.get(name) is not None]
    if options.get("on_change", "error") != "error":
        unfit.append("on_change")
    if unfit:
        raise InvalidError(
            f"{unfit[0]} cannot work with split_fn, under which each rank has data of its own. "
            "Leave out one of the two."
        )


def _check_steps(shards: Sequence[Dataset | Mix], options: Mapping[str, Any]) -> None:
    batch_size = integer("batch_size", options["batch_size"], 1)
    spare = 0 if options.get("remainder") == "drop" else batch_size - 1
    steps = [(len(shard) + spare) // batch_size for shard in shards]
    fewest, most = steps.index(min(steps)), steps.index(max(steps))
    if steps[fewest] != steps[most]:
        raise InvalidError(
            f"split_fn must give every rank equal steps, or some would wait for ever. With "
            f"batch_size {batch_size}, rank {fewest} has {steps[fewest]} steps "
            f"({len(shards[fewest])} rows) and rank {most} has {steps[most]} "
            f"({len(shards[most])} rows). Even out the shards, or leave out split_fn."
        )


def _hash(shards: Sequence[Dataset | Mix]) -> str:
    identities = []
    for shard in shards:
        state = Loader(shard, 1, rank=0, world_size=1).state_dict()
        identities.append([state["rows"], state["weights_hash"]])
        identities += [[one["files_hash"], one["filter_hash"]] for one in state["sources"]]
    return hashlib.sha256(json.dumps(identities).encode()).hexdigest()[:16]
