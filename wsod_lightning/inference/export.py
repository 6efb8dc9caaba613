"""`wsod export`: a model file to ONNX, checked against PyTorch before it is kept."""

import logging
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx
import torch
from scipy.special import expit

from wsod_lightning.data.preprocess import to_uint8
from wsod_lightning.errors import WsodError
from wsod_lightning.inference.int8 import has_linear_layers, save_int8
from wsod_lightning.inference.metadata import new_header
from wsod_lightning.inference.onnx_runtime import INPUT, OUTPUT, OnnxRuntime
from wsod_lightning.inference.torch_runtime import TorchRuntime
from wsod_lightning.outputs import replacing

# The largest mean difference from PyTorch's maps that an export may show.
FLOAT_TOLERANCE = 1e-4
INT8_TOLERANCE = 0.02


def export(
    model: Path, out: Path, *, int8: bool = False, allow: Collection[str] = (), overwrite: bool = False
) -> float:
    """Write `out`, and return the mean absolute difference between its maps and PyTorch's."""
    if out.suffix.lower() != ".onnx":
        raise WsodError(f"{out} does not end in .onnx, by which `wsod predict` knows an export. Choose another --out.")
    original = TorchRuntime(model, "cpu", allow)
    probes = _probes(original.size, original.uses_depth)
    with replacing(out) as draft, _quiet():
        graph = _trace(original.network, probes, model)
        onnx.helper.set_model_props(graph, new_header(int8=int8, **_processing(original.size, original.uses_depth)))
        if not int8:
            onnx.save(graph, draft, format="protobuf")
        elif has_linear_layers(graph):
            save_int8(graph, draft)
        else:
            raise WsodError(f"{model} has no linear layers, which are what --int8 speeds up. Export without it.")

        difference = float(np.abs(expit(OnnxRuntime(draft, "cpu")(probes)) - expit(original(probes))).mean())
        tolerance = INT8_TOLERANCE if int8 else FLOAT_TOLERANCE
        if not difference <= tolerance:  # NaN fails too
            raise WsodError(
                f"The export of {model} differs from PyTorch by {difference:.2g} on average, more than {tolerance}, "
                f"so {out} was not written. {'Export without --int8.' if int8 else 'Use the .safetensors file.'}"
            )
    return difference


def _trace(network: torch.nn.Module, probes: np.ndarray, model: Path) -> onnx.ModelProto:
    try:
        program = torch.onnx.export(
            network,
            (torch.from_numpy(probes) / 255,),
            input_names=[INPUT],
            output_names=[OUTPUT],
            dynamic_shapes=({0: "batch"},),
            dynamo=True,
            verbose=False,
        )
    except torch.onnx.OnnxExporterError as error:
        reason = str(error.__cause__ or error).strip().partition("\n")[0]
        raise WsodError(f"PyTorch cannot export {model}; use the .safetensors file. ({reason})") from error
    assert program is not None
    graph = program.model_proto
    for node in graph.graph.node:
        del node.metadata_props[:]  # stack traces, with this computer's paths in them
    return graph


def _processing(size: int, uses_depth: bool) -> dict[str, dict[str, object]]:
    """What a program other than `wsod predict` must do before and after the graph."""
    return {
        "preprocessing": {
            "size": size,
            "channels": ["red", "green", "blue", "depth"][: 3 + uses_depth],
            "resize": "to size x size, ignoring the aspect ratio: each axis by area if it shrinks, else bilinear",
            "range": "float32 in [0, 1]; the graph applies the backbone's mean and deviation itself",
            **({"depth": "near is bright, as wsod_lightning.data.depth.read_depth gives it"} if uses_depth else {}),
        },
        "postprocessing": {"resize": "the logits, bilinear, to the photo's size", "activation": "sigmoid"},
    }


def _probes(size: int, uses_depth: bool) -> np.ndarray:
    """A few grainy discs on shaded ground. Unlike noise, they give a trained network something to find."""
    random = np.random.default_rng(0)
    rows, columns = np.mgrid[:size, :size] / size
    scenes = []
    for row, column in random.uniform(0.35, 0.65, (3, 2)):
        disc = np.hypot(rows - row, columns - column) < 0.25
        figure, ground = random.uniform(0.6, 1, (4, 1, 1)), random.uniform(0, 0.3, (4, 1, 1)) + 0.2 * rows
        scenes.append(np.where(disc, figure, ground) + random.normal(0, 0.02, (4, size, size)))
    return to_uint8(np.stack(scenes)[:, : 3 + uses_depth])


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter and the quantiser give advice that is meant for programmers."""
    level = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(level)
