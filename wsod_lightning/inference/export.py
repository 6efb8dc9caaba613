"""`wsod export`: a model file to ONNX, checked against PyTorch before it is kept."""

import base64
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from wsod_lightning.errors import NotConvertible, WsodError
from wsod_lightning.inference.conversion import FLOAT_TOLERANCE, INT8_TOLERANCE, check, coarse_graph, probes
from wsod_lightning.inference.int8 import as_int8, has_linear_layers
from wsod_lightning.inference.metadata import new_header
from wsod_lightning.inference.model_file import load_model, read_model, save_model
from wsod_lightning.inference.onnx_runtime import OnnxRuntime, graph_checksum, read_export
from wsod_lightning.inference.predictor import Predictor, Runtime
from wsod_lightning.inference.refiner import choose_refiner
from wsod_lightning.inference.torch_runtime import TorchRuntime
from wsod_lightning.inference.whole_graph import WordStages, whole_graph
from wsod_lightning.outputs import refuse_foreign, refuse_inside, remove_drafts, replacing

_FLATTENING = 200  # about the lowest logit of an absent word


def export(
    model: Path,
    out: Path,
    *,
    int8: bool = False,
    prompts: Sequence[str] = (),
    refine: bool | None = None,
    allow: Collection[str] = (),
    overwrite: bool = False,
) -> float:
    """Write `out`, and return the mean absolute difference between its coarse maps and PyTorch's.

    With `prompts` it gives the maps of those words, and holds CLIP's image tower.
    """
    _prepare(model, out, ".onnx", overwrite)
    original = TorchRuntime(model, "cpu", allow)
    predictor, scenes = Predictor(original, refine), probes(original.size, original.uses_depth)
    words, refiner = predictor.hear(prompts) if prompts else [], predictor.refiner.graph if predictor.refiner else None
    with replacing(out) as draft, _or_nothing(out, int8):
        coarse = coarse_graph(original.network, scenes[:1] if words else scenes, model)
        if int8 and not has_linear_layers(coarse):
            raise WsodError(f"{model} has no linear layers, which are what --int8 speeds up. Export without it.")
        stages, fields = _word_parts(original, words, int8) if original.hears_words else (None, {})
        graph = whole_graph(as_int8(coarse) if int8 else coarse, refiner, original.size, original.uses_depth, stages)
        header = new_header(int8=int8, refiner=bool(refiner), **fields, checksum=graph_checksum(graph, fields))
        onnx.helper.set_model_props(graph, header)
        onnx.save(graph, draft, format="protobuf")

        written, expected = (_outputs(runtime, scenes, words) for runtime in (OnnxRuntime(draft, "cpu"), original))
        tolerance = INT8_TOLERANCE if int8 else FLOAT_TOLERANCE
        return max(check(*pair, tolerance, model) for pair in zip(written, expected, strict=True))


def _outputs(runtime: Runtime, scenes: np.ndarray, words: Sequence[str]) -> list[np.ndarray]:
    """The scenes lack most words, whose maps would agree by being empty. So they are compared flattened too."""
    if not words:
        return [runtime(scenes)]
    named = np.stack(runtime.word_logits(scenes, [words] * len(scenes)))
    return [runtime(scenes), named, named / _FLATTENING]


def _word_parts(model: TorchRuntime, words: Sequence[str], int8: bool) -> tuple[WordStages | None, dict[str, Any]]:
    """Stages for the graph, and fields for its header. Without `words`, CSEL goes along in the header."""
    from wsod_lightning.inference.word_conversion import csel_graph, describe_clip, patches_graph

    if not words:
        return None, {"csel": base64.b64encode(csel_graph(model).SerializeToString()).decode()}
    patches = patches_graph(model.clip(), describe_clip(model), int8)
    return WordStages(patches, csel_graph(model, len(words)), model.vectors(words).numpy()), {"words": words}


@contextmanager
def _or_nothing(out: Path, int8: bool) -> Iterator[None]:
    try:
        yield
    except NotConvertible as error:
        remedy = "Export without --int8." if int8 else "Use the .safetensors file."
        raise WsodError(f"{error} So {out} was not written. {remedy}") from error


def export_trained_parts(
    model: Path,
    out: Path,
    without: str,
    *,
    half: bool = False,
    refine: bool | None = None,
    allow: Collection[str] = (),
    overwrite: bool = False,
) -> None:
    """A small model file, which names the pretrained weights `without` in place of holding them."""
    _prepare(model, out, ".safetensors", overwrite)
    network = load_model(model, allow)
    refiner = choose_refiner(getattr(network, "refiner", None), refine)
    network.refiner = refiner and refiner.graph  # type: ignore[assignment]
    save_model(network, out, without, half)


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
