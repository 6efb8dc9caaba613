"""The model file: a network's weights, and the description from which it is rebuilt."""

import importlib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from wsod_lightning.digests import digest
from wsod_lightning.errors import WsodError
from wsod_lightning.inference.metadata import damaged, new_header, read_header
from wsod_lightning.inference.migration import upgrade_model
from wsod_lightning.networks.backbones import Backbone
from wsod_lightning.networks.dino import DinoBackbone, published_weights
from wsod_lightning.networks.layers import describe
from wsod_lightning.networks.weights import FETCH_AGAIN, parameters_digest, weights_digest
from wsod_lightning.outputs import replacing

_TRUSTED = "wsod_lightning.networks."
_REFINER = "refiner.onnx"  # the name of the tensor that holds its bytes


def save_model(network: nn.Module, path: str | Path, without: str | None = None, half: bool = False) -> None:
    """`without` is DINOv2's hub name or folder. The file names its unchanged weights, and omits them.

    It then also holds the checksum of its CLIP, if it has one. `half` rounds matrices and kernels to float16.
    """
    # Copies, since safetensors refuses tied or strided tensors.
    tensors = {name: tensor.to("cpu", copy=True).contiguous() for name, tensor in network.state_dict().items()}
    if refiner := getattr(network, "refiner", None):
        tensors[_REFINER] = torch.from_numpy(np.frombuffer(refiner, np.uint8).copy())
    fields = {"network": network.spec()}  # type: ignore[operator]
    if corrections := getattr(network, "corrections", 0):
        fields["corrections"] = corrections
    if without is not None:
        if not isinstance(getattr(network, "backbone", None), DinoBackbone):
            raise WsodError("Only a DINOv2 backbone can be left out of a model file, and this model has none.")
        published = _backbone_weights(without)
        same = [name for name in published if name in tensors and torch.equal(tensors[name], published[name])]
        if not same:
            raise WsodError(f"No weight of this model is that of {without}. Name the backbone that it was trained on.")
        fields["pretrained"] = {"name": without, "checksum": weights_digest({name: tensors.pop(name) for name in same})}
        if csel := getattr(network, "csel", None):
            from wsod_lightning.networks.clip import load_clip

            fields["clip_checksum"] = parameters_digest(load_clip(csel.clip_name, csel.clip_pretrained))
    if half:
        tensors |= {name: tensor.half() for name, tensor in tensors.items() if _fits_half(tensor)}
    with replacing(Path(path)) as draft:
        draft.write_bytes(save(tensors, new_header(**fields, checksum=_checksum(fields, tensors))))


def load_model(path: str | Path, allow: Collection[str] = ()) -> nn.Module:
    """Rebuild a network on the CPU, in eval mode. `allow` holds the full names of outside classes that it may use."""
    path = Path(path)
    header, tensors = read_model(path)
    refiner = tensors.pop(_REFINER, None)
    try:
        spec, weights = (
            upgrade_model(header["network"], tensors) if header["format_version"] == 1 else (header["network"], tensors)
        )
        network = _build(spec, allow)
        if not (hasattr(network, "size") and hasattr(network, "uses_depth")):
            raise WsodError("it does not describe a saliency network. Give a run's model.safetensors.")
        if pretrained := header.get("pretrained"):
            weights |= _left_out(weights, **pretrained)
        network.load_state_dict(weights)
    except Exception as error:  # the file chooses the constructors' arguments, so they may fail in any way
        raise WsodError(f"Cannot rebuild the network in {path}: {error}") from error
    if refiner is not None:
        network.refiner = refiner.numpy().tobytes()
    network.clip_checksum, network.corrections = header.get("clip_checksum"), header.get("corrections", 0)
    return network.eval()


def read_model(path: Path) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """The header and the tensors, checked."""
    try:
        with safe_open(path, framework="pt") as file:
            header = read_header(file.metadata(), path)
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
    except (OSError, SafetensorError) as error:
        raise WsodError(f"Cannot read the model {path}: {error}. Give a run's model.safetensors.") from error
    fields: dict[str, object] = {
        key: header[key] for key in ("network", "pretrained", "clip_checksum", "corrections") if key in header
    }
    if header["format_version"] > 1 and header.get("checksum") != _checksum(fields, tensors):
        raise damaged(path)
    return header, tensors


def _fits_half(tensor: Tensor) -> bool:
    """Vectors stay whole: they are small, and a variance may lie below float16's range."""
    return tensor.is_floating_point() and tensor.ndim > 1 and bool(tensor.half().isfinite().all())


def _checksum(fields: Mapping[str, object], tensors: Mapping[str, Tensor]) -> str:
    return digest([fields, weights_digest(tensors)])


def _backbone_weights(name: str) -> dict[str, Tensor]:
    return {f"backbone.{key}": tensor for key, tensor in published_weights(name).items()}


def _left_out(held: Collection[str], name: str, checksum: str) -> dict[str, Tensor]:
    weights = {key: tensor for key, tensor in _backbone_weights(name).items() if key not in held}
    if weights_digest(weights) != checksum:
        raise WsodError(f"the weights of {name} are not those that it was trained on. So {FETCH_AGAIN}")
    return weights


def classes_in(network: nn.Module) -> set[str]:
    """What to `allow` when reloading a network that this process has built, and so already trusts."""
    return {describe(part)["_target_"] for part in network.modules()}


def _build(spec: Any, allow: Collection[str]) -> Any:
    # Not Hydra's instantiate, which would call any function that a stranger's file names.
    if isinstance(spec, list):
        return [_build(item, allow) for item in spec]
    if not isinstance(spec, dict):
        return spec
    constructor = _module_class(spec["_target_"], allow) if "_target_" in spec else dict
    if issubclass(constructor, Backbone) and spec["_target_"].startswith(_TRUSTED):
        if _fetches_weights(spec):
            raise WsodError(f"it asks for the pretrained weights of {spec['name']}. A model file must hold its own.")
        if "options" in spec:  # timm would open this file, whose weights the model's own then replace
            spec = spec | {"options": dict(spec["options"] or {}, checkpoint_path=None)}
    return constructor(**{key: _build(value, allow) for key, value in spec.items() if key != "_target_"})


def _fetches_weights(backbone: dict[str, Any]) -> bool:
    """A backbone looks its name up on a hub, unless that is a plain timm architecture and `pretrained` is off."""
    name = backbone.get("name")
    return name is not None and (backbone.get("pretrained", True) or ":" in name)


def _module_class(name: str, allow: Collection[str]) -> type[nn.Module]:
    refusal = WsodError(
        f"{name} is not one of this package's networks. If you trust it, pass --allow {name} (allow=[...] in Python)."
    )
    allowed = name in set(allow)
    if not (allowed or name.startswith(_TRUSTED)):  # before the import, which runs code
        raise refusal
    module, _, attribute = name.rpartition(".")
    found = getattr(importlib.import_module(module), attribute)
    if not (isinstance(found, type) and issubclass(found, nn.Module)):
        raise WsodError(f"{name} is not a torch.nn.Module class, and nothing else is built from a model file.")
    if not (allowed or found.__module__.startswith(_TRUSTED)):  # a trusted module also holds what it imports
        raise refusal
    return found
