"""From model format 1 to 2. DINOv2 has its own names now, and `fusion` means the stage after the trunk."""

import re
from collections.abc import Mapping

from torch import Tensor

from wsod_lightning.networks.dino import renamed
from wsod_lightning.networks.stages import Spec

_SOD, _GENERATOR = "wsod_lightning.networks.sod.SodNetwork", "wsod_lightning.networks.cmsalgan.generator.Generator"
_DINO_THEN, _DINO = "wsod_lightning.networks.backbones.DinoBackbone", "wsod_lightning.networks.dino.DinoBackbone"


def upgrade_model(spec: Spec, weights: dict[str, Tensor]) -> tuple[Spec, dict[str, Tensor]]:
    if spec["_target_"] in (_SOD, _GENERATOR):
        spec = spec | {"either_direction": False}  # it learned from depth as `read_depth` turns it
    if spec["_target_"] != _SOD:
        return spec, weights
    if dino := spec["backbone"]["_target_"] == _DINO_THEN:
        architecture = spec["backbone"]["architecture"] | {"num_register_tokens": 0}  # it never used them
        spec["backbone"] = spec["backbone"] | {"_target_": _DINO, "architecture": architecture}
    return spec, upgrade_weights(weights, dino)


def upgrade_weights(weights: Mapping[str, Tensor], dino: bool, prefix: str = "") -> dict[str, Tensor]:
    """Of a `SodNetwork` whose names begin with `prefix`."""
    weights = {re.sub(rf"^{prefix}fusion\.", f"{prefix}input_fusion.", name): each for name, each in weights.items()}
    inner = f"{prefix}backbone.model."
    backbone = {
        name.removeprefix(inner): weights.pop(name) for name in list(weights) if dino and name.startswith(inner)
    }
    return weights | {f"{prefix}backbone.{name}": tensor for name, tensor in renamed(backbone).items()}
