"""Runs an exported model in ONNX Runtime, without PyTorch."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import onnxruntime

from wsod_lightning.errors import WsodError
from wsod_lightning.inference.metadata import read_header

INPUT, OUTPUT = "image", "logits"


class OnnxRuntime:
    def __init__(self, path: Path, device: str = "auto") -> None:
        providers = _pick_providers(device)
        try:
            self.session = onnxruntime.InferenceSession(path, _options(), providers, enable_fallback=False)
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            raise WsodError(f"Cannot read the model {path}: {error}. Give a file from `wsod export`.") from error
        if providers[0][0] not in self.session.get_providers():
            raise WsodError(f"ONNX Runtime could not start CUDA for {path}. Check its libraries, or use the cpu.")
        read_header(self.session.get_modelmeta().custom_metadata_map, path)
        _, channels, self.size, _ = self.session.get_inputs()[0].shape
        self.uses_depth = channels == 4

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        # Each in a call of its own: int8 scales are found per call, and a map must not depend on the rest of its
        # batch. Calls side by side keep the cores busier than the threads of one call do.
        with ThreadPoolExecutor(_threads()) as pool:
            return np.stack(list(pool.map(self._run, inputs)))

    def _run(self, single: np.ndarray) -> np.ndarray:
        return self.session.run([OUTPUT], {INPUT: single[None]})[0][0, 0]


def _threads() -> int:
    # By itself ONNX Runtime heeds neither OMP_NUM_THREADS nor a container's CPU quota.
    threads = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, int(threads)) if threads.isdecimal() else cv2.getNumberOfCPUs()


def _options() -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = _threads()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # an idle core has other calls to serve
    return options


def _pick_providers(device: str) -> list[tuple[str, dict[str, Any]]]:
    has_cuda = "CUDAExecutionProvider" in onnxruntime.get_available_providers()
    kind, _, index = device.partition(":")
    if device == "cpu" or (device == "auto" and not has_cuda):
        return [("CPUExecutionProvider", {})]
    if kind in ("auto", "cuda") and has_cuda:
        return [("CUDAExecutionProvider", {"device_id": index or "0"}), ("CPUExecutionProvider", {})]
    raise WsodError(f"ONNX Runtime cannot use the device {device!r}. Use cpu, or install onnxruntime-gpu for cuda.")
