"""A model's coarse network as an ONNX graph, and the check that it still gives PyTorch's maps."""

from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from wsod_lightning.data.preprocess import to_uint8
from wsod_lightning.errors import NotConvertible
from wsod_lightning.inference.graph_runtime import GraphRuntime
from wsod_lightning.inference.int8 import as_int8
from wsod_lightning.inference.sessions import Graph
from wsod_lightning.inference.torch_runtime import TorchRuntime
from wsod_lightning.inference.tracing import Stage, trace
from wsod_lightning.networks.sod import SodNetwork
from wsod_lightning.networks.stages import Inputs

# The largest mean difference from PyTorch's maps that a graph may show.
FLOAT_TOLERANCE = 1e-4
INT8_TOLERANCE = 0.02


def convert_model(path: Path) -> dict[str, bytes]:
    """For the fast runtime: one photo at a time, in int8."""
    original = TorchRuntime(path, "cpu")
    scenes, network = probes(original.size, original.uses_depth), original.network
    expected = original(scenes)
    content = as_int8(coarse_graph(network, scenes[:1], path)).SerializeToString()
    converted = GraphRuntime(Graph(content, path), original.size, original.uses_depth, None, None)
    check(converted(scenes), expected, INT8_TOLERANCE, path)
    return {"network": content, "refiner": original.refiner or b""}


def coarse_graph(network: nn.Module, scenes: np.ndarray, name: object) -> onnx.ModelProto:
    """From `image` to `logits`, and of a `SodNetwork` also to `tokens`. Given several scenes, it takes any batch."""

    def encode(image: Tensor) -> tuple[Tensor, ...]:
        return (
            tuple(network.encode(Inputs.from_channels(image))) if isinstance(network, SodNetwork) else (network(image),)
        )

    outputs = ["logits", "tokens"] if isinstance(network, SodNetwork) else ["logits"]
    free = {"image": "batch"} if len(scenes) > 1 else None
    return trace(
        Stage(encode, network), {"image": torch.from_numpy(scenes) / 255}, outputs, name, free=free, quick=not free
    )


def check(logits: np.ndarray, expected: np.ndarray, tolerance: float, name: object) -> float:
    """The mean absolute difference of their maps, in the median scene: rounding can tip one that is in doubt."""
    differences = np.abs(np.tanh(logits / 2) - np.tanh(expected / 2)).reshape(len(logits), -1).mean(1) / 2
    difference = float(np.median(differences))
    if not difference <= tolerance:  # NaN fails too
        raise NotConvertible(
            f"In ONNX, {name} differs from PyTorch by {difference:.2g} on average, more than {tolerance}."
        )
    return difference


def probes(size: int, uses_depth: bool) -> np.ndarray:
    """A few grainy discs on shaded ground. Unlike noise, they give a trained network something to find."""
    random = np.random.default_rng(0)
    rows, columns = np.mgrid[:size, :size] / size
    scenes = []
    for row, column in random.uniform(0.35, 0.65, (3, 2)):
        disc = np.hypot(rows - row, columns - column) < 0.25
        figure, ground = random.uniform(0.6, 1, (4, 1, 1)), random.uniform(0, 0.3, (4, 1, 1)) + 0.2 * rows
        scenes.append(np.where(disc, figure, ground) + random.normal(0, 0.02, (4, size, size)))
    return to_uint8(np.stack(scenes)[:, : 3 + uses_depth])
