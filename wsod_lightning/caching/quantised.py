"""A frozen transformer in int8, for filling a cache on a CPU."""

import threading
from collections.abc import Callable

import torch
from torch import Tensor, nn

from wsod_lightning.inference.int8 import as_int8
from wsod_lightning.inference.sessions import Graph
from wsod_lightning.inference.tracing import Stage, trace
from wsod_lightning.networks.stages import Features


class Quantised:
    """Stands in for `compute`, which runs `network`. It is converted at the first call, which a full cache spares."""

    def __init__(self, compute: Callable[[Tensor], Features], network: nn.Module, by_token: bool) -> None:
        self._compute, self._network, self._by_token = compute, network, by_token
        self._graph: Graph | None = None
        self._lock = threading.Lock()

    def __call__(self, photos: Tensor) -> Features:
        with self._lock:
            graph = self._graph = self._graph or self._convert(photos[:1])
        # One at a time, or the photos of a batch would share their scales.
        each = [graph.outputs(False, photo=photo[None].contiguous().numpy()) for photo in photos]
        outputs = {name: torch.cat([torch.from_numpy(own[name]) for own in each]) for name in each[0]}
        tokens = outputs.pop("tokens", None)
        return Features(list(outputs.values()), tokens)

    def _convert(self, photo: Tensor) -> Graph:
        def named(photo: Tensor) -> dict[str, Tensor]:
            maps, tokens = self._compute(photo)
            levels = {f"map{level}": each for level, each in enumerate(maps)}
            return levels if tokens is None else levels | {"tokens": tokens}

        name = type(self._network).__name__
        stage = Stage(lambda photo: tuple(named(photo).values()), self._network)
        graph = trace(stage, {"photo": photo}, list(named(photo)), name, quick=True)
        return Graph(as_int8(graph, self._by_token).SerializeToString(), name)
