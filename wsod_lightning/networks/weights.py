"""Pretrained weights: fetching them, and telling one set from another."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from huggingface_hub.constants import HF_HUB_CACHE
from torch import Tensor, nn

from wsod_lightning.digests import digest
from wsod_lightning.errors import WsodError

FETCH_AGAIN = f"delete their folder in {HF_HUB_CACHE}, and they are fetched again."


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
            f"into the Hugging Face cache. If they are there but damaged, {FETCH_AGAIN}"
        ) from error


def published_file(name: str, file: str) -> Path:
    """Of a folder, or of a repository on the Hugging Face hub. Once it is in the hub's cache, no server is asked."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if Path(name).is_dir():
        return Path(name, file)
    return Path(
        cached if isinstance(cached := try_to_load_from_cache(name, file), str) else hf_hub_download(name, file)
    )


def published_clip(name: str, pretrained: str | None) -> dict[str, Any]:
    """The arguments of `open_clip.create_model`, with a tag's file in its place if that is in the hub's cache.

    Given the tag, open_clip would ask the server every time.
    """
    from huggingface_hub import try_to_load_from_cache
    from open_clip import get_pretrained_cfg

    published = get_pretrained_cfg(name, pretrained or "")
    if (repository := published.get("hf_hub", "")).endswith("/"):
        file = try_to_load_from_cache(repository.removesuffix("/"), "open_clip_model.safetensors")
        if isinstance(file, str):
            statistics = {key: published[key] for key in ("mean", "std", "interpolation", "resize_mode")}
            return {"model_name": name, "pretrained": file, "force_preprocess_cfg": statistics}
    return {"model_name": name, "pretrained": pretrained}


def weights_digest(weights: Mapping[str, Tensor]) -> str:
    content = hashlib.sha256()
    for name, tensor in sorted(weights.items()):
        content.update(name.encode())
        content.update(tensor.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
    return content.hexdigest()


def parameters_digest(network: nn.Module) -> str:
    """Of the values alone, since a library may rename or reorder its own."""
    return digest(sorted(weights_digest({"": parameter}) for parameter in network.parameters()))
