"""The one way into ONNX Runtime."""

import os
import threading
from typing import Any

import numpy as np
import onnxruntime

from wsod_lightning.errors import WsodError
from wsod_lightning.threads import cores

onnxruntime.disable_telemetry_events()  # on Windows, where some builds ignore ORT_DISABLE_TELEMETRY


class Graph:
    """An ONNX graph. Any thread may call it. `name` stands for it in messages."""

    def __init__(self, content: bytes, name: object, device: str = "cpu", frugal: bool = False) -> None:
        """`frugal` gives memory back after each call, for inputs whose size varies widely."""
        self.content, self.name, self.providers, self.frugal = content, name, _providers(device), frugal
        # By itself ONNX Runtime heeds neither OMP_NUM_THREADS nor a container's CPU quota.
        threads = os.environ.get("OMP_NUM_THREADS", "")
        self.threads = max(1, int(threads)) if threads.isdecimal() else cores()
        self._sessions: dict[int, onnxruntime.InferenceSession] = {}  # by the threads that one call gets
        self._lock = threading.Lock()

    def __call__(self, all_cores: bool, **inputs: np.ndarray) -> np.ndarray:
        """Its first output."""
        return next(iter(self.outputs(all_cores, **inputs).values()))

    def outputs(self, all_cores: bool, **inputs: np.ndarray) -> dict[str, np.ndarray]:
        """One call on each core never waits for another, while the threads of one call meet after every operator."""
        on_cpu = self.providers[0][0] == "CPUExecutionProvider"
        session = self.session(self.threads if all_cores and on_cpu else 1)
        values = session.run(None, {each.name: inputs[each.name] for each in session.get_inputs()})
        return {each.name: value for each, value in zip(session.get_outputs(), values, strict=True)}

    def session(self, threads: int = 1) -> onnxruntime.InferenceSession:
        with self._lock:
            if threads not in self._sessions:
                self._sessions[threads] = self._start(threads)
            return self._sessions[threads]

    def _start(self, threads: int) -> onnxruntime.InferenceSession:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.enable_cpu_mem_arena = threads, not self.frugal
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # an idle core has files to read
        try:
            session = onnxruntime.InferenceSession(self.content, options, self.providers, enable_fallback=False)
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            raise WsodError(f"ONNX Runtime cannot run {self.name}: {error}. Replace it with a good copy.") from error
        if self.providers[0][0] not in session.get_providers():
            raise WsodError(f"ONNX Runtime could not start CUDA for {self.name}. Check its libraries, or use the cpu.")
        return session


def _providers(device: str) -> list[tuple[str, dict[str, Any]]]:
    has_cuda = "CUDAExecutionProvider" in onnxruntime.get_available_providers()
    kind, _, index = device.partition(":")
    if device == "cpu" or (device == "auto" and not has_cuda):
        return [("CPUExecutionProvider", {})]
    if kind in ("auto", "cuda") and has_cuda:
        onnxruntime.preload_dlls()  # CUDA and cuDNN from pip's packages, which only `import torch` would load
        return [("CUDAExecutionProvider", {"device_id": index or "0"}), ("CPUExecutionProvider", {})]
    raise WsodError(f"ONNX Runtime cannot use the device {device!r}. Use cpu, or install onnxruntime-gpu for cuda.")
