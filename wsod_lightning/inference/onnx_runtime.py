"""Runs an exported model in ONNX Runtime, without PyTorch."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from wsod_lightning.errors import WsodError
from wsod_lightning.inference.metadata import read_header
from wsod_lightning.threads import cores

INPUT, OUTPUT = "image", "logits"


class OnnxRuntime:
    def __init__(self, path: Path, device: str = "auto") -> None:
        self.path, self.providers, self.threads = path, _pick_providers(device), _threads()
        self.batch_size = 4 * self.threads
        self.sessions: dict[int, onnxruntime.InferenceSession] = {}  # by the threads that one call gets
        session = self._session(1)
        read_header(session.get_modelmeta().custom_metadata_map, path)
        _, channels, self.size, _ = session.get_inputs()[0].shape
        self.uses_depth = channels == 4

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        # Each in a call of its own: int8 scales are found per call, and a map must not depend on the rest of its
        # batch. One call on each core never waits for another; the threads of one call meet after every operator.
        on_cpu = self.providers[0][0] == "CPUExecutionProvider"
        session = self._session(self.threads if len(inputs) == 1 and on_cpu else 1)

        def run(pixels: np.ndarray) -> np.ndarray:
            return session.run([OUTPUT], {INPUT: pixels[None] / np.float32(255)})[0][0, 0]

        with ThreadPoolExecutor(self.threads) as pool:
            return np.stack(list(pool.map(run, inputs)))

    def _session(self, threads: int) -> onnxruntime.InferenceSession:
        if threads in self.sessions:
            return self.sessions[threads]
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # an idle core has files to read
        try:
            session = onnxruntime.InferenceSession(self.path, options, self.providers, enable_fallback=False)
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            raise WsodError(f"Cannot read the model {self.path}: {error}. Give a file from `wsod export`.") from error
        if self.providers[0][0] not in session.get_providers():
            raise WsodError(f"ONNX Runtime could not start CUDA for {self.path}. Check its libraries, or use the cpu.")
        return self.sessions.setdefault(threads, session)


def _threads() -> int:
    # By itself ONNX Runtime heeds neither OMP_NUM_THREADS nor a container's CPU quota.
    threads = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, int(threads)) if threads.isdecimal() else cores()


def _pick_providers(device: str) -> list[tuple[str, dict[str, Any]]]:
    has_cuda = "CUDAExecutionProvider" in onnxruntime.get_available_providers()
    kind, _, index = device.partition(":")
    if device == "cpu" or (device == "auto" and not has_cuda):
        return [("CPUExecutionProvider", {})]
    if kind in ("auto", "cuda") and has_cuda:
        return [("CUDAExecutionProvider", {"device_id": index or "0"}), ("CPUExecutionProvider", {})]
    raise WsodError(f"ONNX Runtime cannot use the device {device!r}. Use cpu, or install onnxruntime-gpu for cuda.")
