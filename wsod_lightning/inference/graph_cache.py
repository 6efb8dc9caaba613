"""What was converted for ONNX Runtime, kept so that the next command needs no PyTorch."""

import hashlib
import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

import onnxruntime

from wsod_lightning.digests import digest, file_digest
from wsod_lightning.errors import WsodError
from wsod_lightning.outputs import cache_folder, remove_drafts, replacing

log = logging.getLogger(__name__)

_HERE = Path(__file__).parent
_CONVERTERS = (
    "conversion",
    "graph_words",
    "int8",
    "migration",
    "model_file",
    "torch_runtime",
    "tracing",
    "word_conversion",
)
_CHECKSUM = 32  # bytes, at the head of each file


class Converted:
    """The parts that `make` gives. It is called when one of them is missing or damaged."""

    def __init__(self, key: object, make: Callable[[], Mapping[str, bytes]]) -> None:
        self._folder, self._make = cache_folder() / "runtimes" / digest([key, _code()]), make
        self._unkept: Mapping[str, bytes] = {}

    def __getitem__(self, part: str) -> bytes:
        with suppress(OSError), (self._folder / part).open("rb", buffering=0) as file:
            checksum, content = file.read(_CHECKSUM), file.read()
            if checksum == hashlib.sha256(content).digest():
                return content
        return (self._unkept or self._keep(self._make()))[part]

    def _keep(self, parts: Mapping[str, bytes]) -> Mapping[str, bytes]:
        try:
            remove_drafts([self._folder])
            for name, content in parts.items():
                with replacing(self._folder / name) as draft, draft.open("wb") as file:
                    file.writelines([hashlib.sha256(content).digest(), content])
        except (OSError, WsodError) as error:
            log.warning(f"{error} Until then, or until WSOD_CACHE_DIR names another folder, commands start slowly.")
            self._unkept = parts
        return parts


@cache
def _code() -> list[str]:
    """By its bytes, since following its imports would import PyTorch."""
    files = [*sorted(_HERE.with_name("networks").glob("*.py")), *(_HERE / f"{name}.py" for name in _CONVERTERS)]
    return [onnxruntime.__version__, *map(file_digest, files)]
