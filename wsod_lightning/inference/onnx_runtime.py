"""Runs an exported model in ONNX Runtime, without PyTorch."""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from wsod_lightning.errors import WsodError
from wsod_lightning.inference.metadata import damaged, read_header
from wsod_lightning.inference.sessions import Graph
from wsod_lightning.inference.whole_graph import coarse_stage, last_stage


class OnnxRuntime:
    """It takes an export apart into its stages, so that the photo is prepared just as it is for PyTorch."""

    def __init__(self, path: Path, device: str = "auto") -> None:
        model, header = read_export(path)
        self.refiner: bytes | None = None
        if header["format_version"] > 1:  # one of version 1 is the coarse network alone
            self.refiner = last_stage(model).SerializeToString() if header["refiner"] else None
            model = coarse_stage(model)
        _, channels, self.size, _ = (side.dim_value for side in model.graph.input[0].type.tensor_type.shape.dim)
        self.network, self.uses_depth = Graph(model.SerializeToString(), path, device), channels == 4
        self.batch_size = 4 * self.network.threads

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        # Each in a call of its own: int8 scales are found per call, and a map must not depend on the rest of its batch.
        def run(pixels: np.ndarray) -> np.ndarray:
            return self.network(len(inputs) == 1, image=pixels[None] / np.float32(255))[0, 0]

        with ThreadPoolExecutor(self.network.threads) as pool:
            return np.stack(list(pool.map(run, inputs)))


def read_export(path: Path) -> tuple[onnx.ModelProto, dict[str, Any]]:
    """The graph and its header, checked."""
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except (OSError, DecodeError) as error:
        raise WsodError(f"Cannot read the model {path}: {error}. Give a file from `wsod export`.") from error
    header = read_header({entry.key: entry.value for entry in model.metadata_props}, path)
    if header["format_version"] > 1 and header.get("checksum") != graph_checksum(model):
        raise damaged(path)
    return model, header


def graph_checksum(model: onnx.ModelProto) -> str:
    return hashlib.sha256(model.graph.SerializeToString(deterministic=True)).hexdigest()[:32]
