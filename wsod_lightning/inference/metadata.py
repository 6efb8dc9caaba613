"""The versioned header that .safetensors and .onnx model files carry in their metadata."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from wsod_lightning.errors import WsodError

KEY = "wsod_lightning"
FORMAT_VERSION = 2


def new_header(**fields: object) -> dict[str, str]:
    return {KEY: json.dumps({"format_version": FORMAT_VERSION, **fields})}


def read_header(metadata: Mapping[str, str] | None, path: Path) -> dict[str, Any]:
    try:
        header = json.loads((metadata or {})[KEY])
        version = header["format_version"]
    except (KeyError, TypeError, ValueError) as error:
        raise WsodError(
            f"{path} is not a wsod_lightning model. Give a run's model.safetensors, or a file from `wsod export`."
        ) from error
    if version not in (1, FORMAT_VERSION):
        raise WsodError(
            f"{path} has format version {version}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade wsod-lightning."
        )
    return header


def damaged(path: Path) -> WsodError:
    return WsodError(f"{path} is damaged: its content does not fit its checksum. Copy or download it again.")
