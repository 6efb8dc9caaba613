"""Encoders for the SOD network (Eq. 22). Each imports its library when built, since those take seconds to load."""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from operator import mul
from typing import Any, Self

import torch
from torch import Tensor, nn

from wsod_lightning.networks.layers import describe, resized
from wsod_lightning.networks.weights import fetching


class Backbone(nn.Module):
    """Turns standardised images [B, 3, H, W] into a list of maps, finest first, with these channels and strides."""

    channels: list[int]
    strides: list[int]
    mean: Sequence[float] = (0.485, 0.456, 0.406)
    std: Sequence[float] = (0.229, 0.224, 0.225)
    frozen = False

    def freeze(self) -> Self:
        self.frozen = True
        return self.requires_grad_(False).eval()

    def train(self, mode: bool = True) -> Self:
        return super().train(mode and not self.frozen)

    def spec(self) -> dict[str, Any]:
        raise NotImplementedError


class TimmBackbone(Backbone):
    """The last four feature maps of any timm model that has them."""

    def __init__(self, name: str, pretrained: bool = True, options: Mapping[str, Any] | None = None) -> None:
        import timm

        super().__init__()
        self.options = dict(options or {})
        with fetching(name):
            self.model = timm.create_model(name, pretrained=pretrained, features_only=True, **self.options)
        model: Any = self.model
        self.architecture = model.pretrained_cfg["architecture"]
        if tag := model.pretrained_cfg.get("tag"):
            self.architecture += f".{tag}"
        self.mean, self.std = model.pretrained_cfg["mean"], model.pretrained_cfg["std"]
        self.channels = model.feature_info.channels()[-4:]
        self.strides = model.feature_info.reduction()[-4:]
        self.channels_last = getattr(model, "output_fmt", None) == "NHWC"

    def forward(self, images: Tensor) -> list[Tensor]:
        return [stage.permute(0, 3, 1, 2) if self.channels_last else stage for stage in self.model(images)[-4:]]

    def spec(self) -> dict[str, Any]:
        return describe(self, name=self.architecture, pretrained=False, options=self.options)


def _transformers_model(model_class: Any, name: str | None, architecture: Mapping[str, Any] | None) -> Any:
    """Pretrained weights from a hub name or a folder; random ones of the given architecture when `name` is None."""
    if name is None:
        # Only a config's own fields. Other keywords can have transformers fetch and run an attention kernel.
        fields = {key for key in model_class.config_class().to_dict() if not key.startswith("_")}
        settings = {key: value for key, value in (architecture or {}).items() if key in fields}
        return model_class(model_class.config_class(**settings))
    with fetching(name):
        model, report = model_class.from_pretrained(name, output_loading_info=True)
        if report["missing_keys"]:
            raise ValueError(f"it is no {model_class.__name__}, as it lacks {min(report['missing_keys'])}")
    return model.train()


def _architecture(config: Any) -> dict[str, Any]:
    return {key: value for key, value in config.to_diff_dict().items() if key not in ("id2label", "label2id")}


class SegformerBackbone(Backbone):
    def __init__(self, name: str | None, architecture: Mapping[str, Any] | None = None) -> None:
        from transformers import SegformerModel

        super().__init__()
        self.model = _transformers_model(SegformerModel, name, architecture)
        self.channels = list(self.model.config.hidden_sizes)
        self.strides = list(accumulate(self.model.config.strides, mul))

    def forward(self, images: Tensor) -> list[Tensor]:
        return list(self.model(images, output_hidden_states=True).hidden_states)

    def spec(self) -> dict[str, Any]:
        return describe(self, name=None, architecture=_architecture(self.model.config))


class DinoBackbone(Backbone):
    """DINOv2 (Oquab et al., 2023): the patch tokens of some layers, then the class token's last two attentions."""

    def __init__(self, name: str | None, layers: Sequence[int], architecture: Mapping[str, Any] | None = None) -> None:
        from transformers import Dinov2Model

        super().__init__()
        self.model = _transformers_model(Dinov2Model, name, architecture)
        self.model.embeddings.mask_token.requires_grad_(False)  # for pretraining only
        self.layers = list(layers)
        config = self.model.config
        self.channels = [config.hidden_size] * len(layers) + [2 * config.num_attention_heads]
        self.strides = [config.patch_size] * len(self.channels)

    def forward(self, images: Tensor) -> list[Tensor]:
        grid = [side // self.strides[0] for side in images.shape[-2:]]
        whole_patches = resized(images, [count * self.strides[0] for count in grid])
        states = [self.model.embeddings(whole_patches)]  # each [B, 1 + patches, C]
        for block in self.model.encoder.layer:
            states.append(block(states[-1]))
        maps = [self.model.layernorm(states[layer])[:, 1:] for layer in self.layers]
        attention = map(self._class_attention, self.model.encoder.layer[-2:], states[-3:-1])
        maps.append(torch.cat(list(attention), 2))
        return [tokens.transpose(1, 2).unflatten(2, grid) for tokens in maps]

    def _class_attention(self, block: Any, tokens: Tensor) -> Tensor:
        """[B, patches, heads]: the log of each weight over the mean one. Fused attention keeps its own to itself."""
        attention, tokens = block.attention, block.norm1(tokens)
        products = attention.q_proj(tokens[:, :1]) * attention.k_proj(tokens[:, 1:])
        logits = products.unflatten(2, (attention.num_attention_heads, -1)).sum(3) * attention.scaling
        return torch.log(torch.softmax(logits, 1) * logits.shape[1] + 0.01)

    def spec(self) -> dict[str, Any]:
        return describe(self, name=None, layers=self.layers, architecture=_architecture(self.model.config))
