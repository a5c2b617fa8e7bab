"""Ray: a Ray Train worker's loader, and readers as actors."""

from __future__ import annotations

import os
import secrets
import socket
from collections.abc import Iterable
from typing import Any, Self

from rowfeed._errors import Error, InvalidError, InvalidTypeError, TimedOutError, require
from rowfeed._ingest import Ingest
from rowfeed._loader import Loader
from rowfeed._options import integer, to_path
from rowfeed._ranks import live_rank

ray = require("ray", "rowfeed.ray", "ray")

__all__ = ["Readers", "shard", "start_readers"]

# Ray ends an actor when its last handle goes, and a dataset keeps only the addresses.
_running: dict[str, list[Any]] = {}


def shard(ingest: Ingest, name: str, **loader_options: Any) -> Loader:
    """In a Ray Train worker: its loader of the dataset `name`, which reads its rows directly.

    With a `batching`, the workers of a `TorchTrainer` share its counting pass, so all must call it.
    """
    if not isinstance(ingest, Ingest):
        raise InvalidTypeError(
            f"shard needs an Ingest, not {type(ingest).__name__}. "
            'Make one with rf.Ingest({"train": ds}).'
        )
    train = require("ray.train", "rowfeed.ray.shard", "ray")
    try:
        context = train.get_context()
        rank, world_size = context.get_world_rank(), context.get_world_size()
    except RuntimeError:
        rank = world_size = None
    if rank is None:
        raise InvalidError(
            "shard works inside a Ray Train worker's training function. Elsewhere, use "
            "ingest.loader(name, rank=, world_size=)."
        )
    loader = ingest.loader(name, rank=rank, world_size=world_size, **loader_options)
    if loader.batching is not None and live_rank() == (loader.rank, loader.world_size):
        require("rowfeed.torch", "rowfeed.ray.shard").measure_together(loader)
    if "LOCAL_WORLD_SIZE" not in os.environ:  # TorchTrainer sets it, and other trainers do not.
        loader._share_threads(context.get_local_world_size())
    return loader


class Readers(list[str]):
    """The addresses of running readers, for `rf.Dataset(paths, readers=...)`.

    Each carries the readers' token, also when it is pickled. They run until `stop`, the end of a
    `with` block, or the end of the Ray job.
    """

    def __init__(self, addresses: Iterable[str], actors: list[Any], group: Any) -> None:
        super().__init__(addresses)
        self.actors = actors
        self._group = group

    def stop(self) -> None:
        """Ends the readers, and frees their CPUs."""
        actors, self.actors = self.actors, []
        _running.pop(self._group.id.hex(), None)
        if ray.is_initialized():
            for actor in actors:
                ray.kill(actor)
            ray.util.remove_placement_group(self._group)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy has the addresses alone, so that it needs no Ray."""
        return list, (list(self),)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()


def start_readers(
    root: str | os.PathLike[str],
    n: int,
    *,
    num_cpus: float = 1,
    resources: dict[str, float] | None = None,
    timeout: float = 300,
    **server_options: Any,
) -> Readers:
    """Starts `n` readers of `root` as actors, spread over the cluster, and waits until they listen.

    Each listens on its node's address, and asks for a token that is generated here. One that dies
    is started again at the same address.

    Args:
        root: A URL, or a folder that every node has at the same path.
        num_cpus: Reserved for each reader. It decodes on as many threads.
        resources: Ray's custom resources for each reader, to choose their nodes.
        timeout: Seconds to wait for the cluster to have room.
        **server_options: For `rowfeed.flight.Server`, such as `storage_options`.
    """
    address_type = require("rowfeed.flight", "start_readers", "flight").Address
    folder = to_path("root", root)
    folder = folder if "://" in folder else os.path.abspath(folder)
    if not num_cpus > 0:
        raise InvalidError(f"num_cpus must be above 0, not {num_cpus}.")
    options = {"token": secrets.token_urlsafe(32), "threads": max(int(num_cpus), 1)}
    options |= server_options
    group = _reserve(integer("n", n, 1), {"CPU": num_cpus, **(resources or {})}, timeout)
    readers = Readers([], [], group)
    try:
        places = [
            {"num_cpus": num_cpus, "resources": resources, "scheduling_strategy": _in(group, index)}
            for index in range(n)
        ]
        # A restarted actor gets the arguments that it first had, so they must name the port.
        ports = ray.get([ray.remote(**place)(_free_port).remote() for place in places])
        for place, port in zip(places, ports, strict=True):
            actor = ray.remote(max_restarts=-1, **place)(_Reader)
            readers.actors.append(actor.remote(folder, {"port": port} | options))
        for address in ray.get([actor.address.remote() for actor in readers.actors]):
            if isinstance(address, Exception):
                raise address
            readers.append(address_type(address, options["token"]))
    except BaseException:
        readers.stop()
        raise
    _running[group.id.hex()] = readers.actors
    return readers


def _reserve(count: int, needs: dict[str, float], timeout: float) -> Any:
    group = ray.util.placement_group([needs] * count, strategy="SPREAD")
    if not group.wait(timeout):
        ray.util.remove_placement_group(group)
        raise TimedOutError(
            f"After {timeout:g} s the Ray cluster has no room for {count} readers that each need "
            f"{needs}. Add nodes, or lower n or num_cpus."
        )
    return group


def _in(group: Any, index: int) -> Any:
    return ray.util.scheduling_strategies.PlacementGroupSchedulingStrategy(group, index)


def _free_port() -> int:
    host = ray.util.get_node_ip_address()
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with socket.create_server((host, 0), family=family) as probe:
        return int(probe.getsockname()[1])


class _Reader:
    def __init__(self, root: str, options: dict[str, Any]) -> None:
        from rowfeed.flight import Server

        self._failure: Exception | None = None
        try:
            self._server = Server(root, **{"host": ray.util.get_node_ip_address()} | options)
        except (Error, TypeError) as error:
            self._failure = error  # Ray would turn it into the text of an error of its own.

    def address(self) -> str | Exception:
        return self._failure or self._server.address
