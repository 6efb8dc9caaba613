"""Pretrained weights: fetching them, and telling one set from another."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager

from torch import nn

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


def weights_digest(module: nn.Module) -> str:
    content = hashlib.sha256()
    for tensor in module.state_dict().values():
        content.update(tensor.cpu().contiguous().numpy().data)
    return content.hexdigest()
