"""Pretrained weights: fetching them, and telling one set from another."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import torch
from torch import Tensor

from wsod_lightning.errors import WsodError


@contextmanager
def fetching(name: str) -> Iterator[None]:
    """Turn any failure to get the weights `name` into one message. Hubs and loaders share no error class."""
    try:
        yield
    except Exception as error:
        reason = str(error).strip().partition("\n")[0]
        raise WsodError(
            f"Cannot load the pretrained weights of {name}: {reason}\n"
            "Check the name and the connection to huggingface.co, or copy the weights from a connected machine "
            "into the Hugging Face cache."
        ) from error


def published_file(name: str, file: str) -> Path:
    """Of a folder, or of a repository on the Hugging Face hub."""
    from huggingface_hub import hf_hub_download

    return Path(name, file) if Path(name).is_dir() else Path(hf_hub_download(name, file))


def weights_digest(weights: Mapping[str, Tensor]) -> str:
    content = hashlib.sha256()
    for name, tensor in sorted(weights.items()):
        content.update(name.encode())
        content.update(tensor.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
    return content.hexdigest()
