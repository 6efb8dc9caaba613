"""`wsod export`: a model file to ONNX, checked against PyTorch before it is kept."""

import logging
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import onnx
import torch
from scipy.special import expit

from wsod_lightning.data.preprocess import to_uint8
from wsod_lightning.errors import WsodError
from wsod_lightning.inference.int8 import as_int8, has_linear_layers
from wsod_lightning.inference.metadata import new_header
from wsod_lightning.inference.model_file import load_model, read_model, save_model
from wsod_lightning.inference.onnx_runtime import OnnxRuntime, graph_checksum, read_export
from wsod_lightning.inference.refiner import choose_refiner
from wsod_lightning.inference.torch_runtime import TorchRuntime
from wsod_lightning.inference.whole_graph import OPSET, whole_graph
from wsod_lightning.outputs import refuse_foreign, refuse_inside, remove_drafts, replacing

# The largest mean difference from PyTorch's maps that an export may show.
FLOAT_TOLERANCE = 1e-4
INT8_TOLERANCE = 0.02


def export(
    model: Path,
    out: Path,
    *,
    int8: bool = False,
    refine: bool | None = None,
    allow: Collection[str] = (),
    overwrite: bool = False,
) -> float:
    """Write `out`, and return the mean absolute difference between its coarse maps and PyTorch's."""
    _prepare(model, out, ".onnx", overwrite)
    original = TorchRuntime(model, "cpu", allow)
    probes, refiner = _probes(original.size, original.uses_depth), choose_refiner(original.refiner, refine)
    with replacing(out) as draft, quiet():
        coarse = _trace(original.network, probes, model)
        if int8 and not has_linear_layers(coarse):
            raise WsodError(f"{model} has no linear layers, which are what --int8 speeds up. Export without it.")
        graph = whole_graph(
            as_int8(coarse) if int8 else coarse, refiner.graph if refiner else None, original.size, original.uses_depth
        )
        header = new_header(int8=int8, refiner=refiner is not None, checksum=graph_checksum(graph))
        onnx.helper.set_model_props(graph, header)
        onnx.save(graph, draft, format="protobuf")

        differences = np.abs(expit(OnnxRuntime(draft, "cpu")(probes)) - expit(original(probes))).mean((1, 2))
        difference = float(np.median(differences))  # rounding can tip one scene that the network is unsure of
        tolerance = INT8_TOLERANCE if int8 else FLOAT_TOLERANCE
        if not difference <= tolerance:  # NaN fails too
            raise WsodError(
                f"The export of {model} differs from PyTorch by {difference:.2g} on average, more than {tolerance}, "
                f"so {out} was not written. {'Export without --int8.' if int8 else 'Use the .safetensors file.'}"
            )
    return difference


def export_trained_parts(
    model: Path,
    out: Path,
    without: str,
    *,
    refine: bool | None = None,
    allow: Collection[str] = (),
    overwrite: bool = False,
) -> None:
    """A small model file, which names the pretrained weights `without` in place of holding them."""
    _prepare(model, out, ".safetensors", overwrite)
    network = load_model(model, allow)
    refiner = choose_refiner(getattr(network, "refiner", None), refine)
    network.refiner = refiner and refiner.graph  # type: ignore[assignment]
    save_model(network, out, without)


def _prepare(model: Path, out: Path, suffix: str, overwrite: bool) -> None:
    if out.suffix.lower() != suffix:
        raise WsodError(f"{out} does not end in {suffix}, by which `wsod predict` knows it. Choose another --out.")
    refuse_inside([out], [model], "Choose another --out.")
    if not overwrite:
        refuse_foreign([out], _is_export)
    remove_drafts([out.parent])


def _is_export(path: Path) -> bool:
    with suppress(WsodError):
        return bool(read_export(path)) if path.suffix.lower() == ".onnx" else "pretrained" in read_model(path)[0]
    return False


def _trace(network: torch.nn.Module, probes: np.ndarray, model: Path) -> onnx.ModelProto:
    try:
        program = torch.onnx.export(
            network,
            (torch.from_numpy(probes) / 255,),
            input_names=["image"],
            output_names=["logits"],
            opset_version=OPSET,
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
def quiet() -> Iterator[None]:
    """The exporter and the quantiser give advice that is meant for programmers."""
    level = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(level)
