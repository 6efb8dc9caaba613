"""On a CPU, a .safetensors model is converted once to int8 ONNX, and from then on runs without PyTorch."""

import logging
import platform
import shutil
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from wsod_lightning.digests import file_digest
from wsod_lightning.errors import NotConvertible
from wsod_lightning.inference.graph_cache import Converted
from wsod_lightning.inference.graph_runtime import GraphRuntime
from wsod_lightning.inference.graph_words import GraphWords
from wsod_lightning.inference.metadata import read_header
from wsod_lightning.inference.sessions import Graph

log = logging.getLogger(__name__)

NARROWEST = 384  # DINOv2-small's width. A narrower network gains less than its conversion takes


def fast_runtime(path: Path, device: str) -> GraphRuntime | None:
    """None for a model or a device that is left to PyTorch."""
    if not ((spec := _dino_network(path)) and _is_cpu(device)):
        return None
    key = file_digest(path)

    def convert() -> dict[str, bytes]:
        log.warning(f"Converting {path.name} for this processor. This is done once.")
        from wsod_lightning.inference.conversion import convert_model

        return convert_model(path)

    def convert_words() -> dict[str, bytes]:
        from wsod_lightning.inference.word_conversion import convert_csel

        return {"csel": convert_csel(path)}

    parts, word_parts = Converted(key, convert), Converted(key, convert_words)
    try:
        network, refiner = parts["network"], parts["refiner"]
    except NotConvertible as error:
        log.warning(f"{error} It runs in PyTorch, which is slower. Add --exact to go there at once.")
        return None
    words = GraphWords(lambda: word_parts["csel"], path, True, "cpu") if spec.get("csel") else None
    return GraphRuntime(Graph(network, path), spec["size"], spec["uses_depth"], refiner or None, words)


def _dino_network(path: Path) -> dict[str, Any] | None:
    """Its description. What is wrong with a file is told when it is opened whole."""
    try:
        with safe_open(path, framework="numpy") as file:
            spec = read_header(file.metadata(), path)["network"]
        is_dino = spec["backbone"]["_target_"].endswith(".DinoBackbone")
        return spec if is_dino and spec["backbone"]["architecture"]["hidden_size"] >= NARROWEST else None
    except OSError, SafetensorError, AttributeError, KeyError, TypeError:
        return None


def _is_cpu(device: str) -> bool:
    if device != "auto":
        return device == "cpu"
    drivers = "/dev/nvidiactl", "/dev/kfd", "/dev/dxg"  # NVIDIA's, AMD's, and that of Linux under Windows
    is_apple = (platform.system(), platform.machine()) == ("Darwin", "arm64")
    if not (is_apple or any(Path(driver).exists() for driver in drivers) or shutil.which("nvidia-smi")):
        return True  # without importing PyTorch to ask it
    from wsod_lightning.networks.devices import pick_device

    return pick_device(device).type == "cpu"
