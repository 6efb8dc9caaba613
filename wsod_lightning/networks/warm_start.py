"""A recipe's network that starts from a trained model's weights."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from wsod_lightning.errors import WsodError
from wsod_lightning.networks.layers import input_fusion
from wsod_lightning.networks.sod import SodNetwork
from wsod_lightning.networks.stages import Spec

_FREE = {"size", "either_direction", "even_out", "csel"}  # no weight that is taken depends on these
_OF_DEPTH = {"uses_depth", "fusion"}
# Where depth stands among the input channels of the sharp decoder's layers that read it.
_DEPTH_CHANNEL = {"half_detail.0.weight": 3, "at_quarter.blocks.0.0.weight": -1, "at_half.blocks.0.0.weight": -1}


def warm_start(network: SodNetwork, model: SodNetwork) -> nn.Module:
    """Take all but the model's CSEL. An RGB model may start an RGB-D network, which ignores depth until it learns.

    Returns the batch norms that came from the model. They must stay in eval mode: a few photos of one kind would shift
    their statistics, and with them every map.
    """
    gains_depth = network.uses_depth and not model.uses_depth
    if differences := list(_differences(model.spec(), network.spec(), _FREE | _OF_DEPTH if gains_depth else _FREE)):
        raise WsodError("\n".join(f"  {line}" for line in differences))
    if gains_depth and network.input_fusion is not None:
        network.input_fusion = input_fusion("identity")
    fresh = network.state_dict()
    trained = {name: weight for name, weight in model.state_dict().items() if not name.startswith("csel.")}
    network.load_state_dict(fresh | {name: _widened(name, weight, fresh[name]) for name, weight in trained.items()})
    norms = (name for name, layer in model.named_modules() if isinstance(layer, nn.BatchNorm2d))
    return nn.ModuleList(network.get_submodule(name) for name in norms if not name.startswith("csel."))


def _differences(had: Spec, wanted: Spec, free: set[str], prefix: str = "") -> Iterator[str]:
    if had.get("_target_") != wanted.get("_target_"):
        free = {*had, *wanted} - {"_target_"}  # two classes differ in everything
    for key in sorted({*had, *wanted} - free):
        then, now = had.get(key), wanted.get(key)
        if isinstance(then, dict) and isinstance(now, dict):
            yield from _differences(then, now, free, f"{prefix}{key}.")
        elif then != now:
            yield f"{prefix}{key}: the model has {then}, and the recipe {now}"


def _widened(name: str, weight: Tensor, like: Tensor) -> Tensor:
    if weight.shape == like.shape:
        return weight
    if (at := _DEPTH_CHANNEL.get(name.removeprefix("decoder."))) is None:
        raise WsodError(f"  {name}: the model has the shape {list(weight.shape)}, and the recipe {list(like.shape)}")
    return torch.cat([weight[:, :at], torch.zeros_like(weight[:, :1]), weight[:, at:]], 1)
