"""Runs an exported model in ONNX Runtime, without PyTorch."""

import base64
import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError

from wsod_lightning.data.files import first_few
from wsod_lightning.errors import WsodError
from wsod_lightning.inference.graph_runtime import Finder, GraphRuntime, Hearing
from wsod_lightning.inference.graph_words import GraphWords
from wsod_lightning.inference.metadata import damaged, read_header
from wsod_lightning.inference.sessions import Graph
from wsod_lightning.inference.whole_graph import coarse_stage, last_stage, words_stage


class OnnxRuntime(GraphRuntime):
    """It takes an export apart into its stages, so that the photo is prepared just as it is for PyTorch."""

    def __init__(self, path: Path, device: str = "auto", exact: bool = False) -> None:
        model, header = read_export(path)
        if exact and header.get("int8"):
            raise WsodError(f"{path} holds int8 weights, and so has no exact result. Use its .safetensors file.")
        refiner, hearing = None, _hearing(model, header, path, device)
        if header["format_version"] > 1:  # one of version 1 is the coarse network alone
            refiner = last_stage(model).SerializeToString() if header["refiner"] else None
            model = coarse_stage(model)
        _, channels, size, _ = (side.dim_value for side in model.graph.input[0].type.tensor_type.shape.dim)
        super().__init__(Graph(model.SerializeToString(), path, device), size, channels == 4, refiner, hearing)


def _hearing(model: onnx.ModelProto, header: dict[str, Any], path: Path, device: str) -> Hearing | None:
    """An export holds either some words with their CLIP, or CSEL alone."""
    if csel := header.get("csel"):
        return GraphWords(lambda: base64.b64decode(csel), path, header["int8"], device)
    if not (held := header.get("words")):
        return None
    graph = Graph(words_stage(model).SerializeToString(), path, device)

    def hear(words: Sequence[str]) -> Finder:
        if others := [word for word in words if word not in held]:
            raise WsodError(f"{path} hears only {first_few(held)}. Export it with --prompt {others[0]!r}, or none.")
        return lambda all_cores, encoding: graph(all_cores, **encoding)[0, [held.index(word) for word in words]]

    return hear


def read_export(path: Path) -> tuple[onnx.ModelProto, dict[str, Any]]:
    """The graph and its header, checked."""
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except (OSError, DecodeError) as error:
        raise WsodError(f"Cannot read the model {path}: {error}. Give a file from `wsod export`.") from error
    header = read_header({entry.key: entry.value for entry in model.metadata_props}, path)
    if header["format_version"] > 1 and header.get("checksum") != graph_checksum(model, header):
        raise damaged(path)
    return model, header


def graph_checksum(model: onnx.ModelProto, header: dict[str, Any]) -> str:
    content = hashlib.sha256(model.graph.SerializeToString(deterministic=True))
    for function in model.functions:
        content.update(function.SerializeToString(deterministic=True))
    content.update(";".join([*header.get("words", ()), header.get("csel", "")]).encode())
    return content.hexdigest()[:32]
