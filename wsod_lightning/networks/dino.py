"""DINOv2 (Oquab et al., 2023) with the weights that its makers publish, read from their files."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any, Self

import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor, nn

from wsod_lightning.errors import WsodError
from wsod_lightning.networks.backbones import Backbone
from wsod_lightning.networks.layers import describe, resized
from wsod_lightning.networks.stages import Features, Spec
from wsod_lightning.networks.transformer import Block
from wsod_lightning.networks.weights import fetching, published_file

# From the names in a checkpoint to ours. Parts marked with "#" are joined, in the order of the marks.
_RENAMES = {
    r"^dinov2\w*\.": "",
    r"^embeddings\.(patch_embeddings\.)?": "",
    r"^encoder\.layer\.": "blocks.",
    r"^layernorm\.": "norm.",
    r"attention\.(attention\.query|q_proj)(.*)": r"qkv\2#0",
    r"attention\.(attention\.key|k_proj)(.*)": r"qkv\2#1",
    r"attention\.(attention\.value|v_proj)(.*)": r"qkv\2#2",
    r"attention\.(output\.dense|o_proj)": "proj",
    r"mlp\.gate_proj(.*)": r"fc1\1#0",
    r"mlp\.up_proj(.*)": r"fc1\1#1",
    r"mlp\.(weights_in|fc1)": "fc1",
    r"mlp\.(weights_out|down_proj|fc2)": "fc2",
    r"layer_scale(\d)\.lambda1": r"scale\1",
}
_UNUSED = "mask_token", "classifier."  # for pretraining, and for ImageNet


@dataclass(frozen=True)
class Architecture:
    """The fields of a checkpoint's config.json, with DINOv2-base's values."""

    hidden_size: int = 768
    num_hidden_layers: int = 12
    num_attention_heads: int = 12
    num_register_tokens: int = 0
    mlp_ratio: int = 4
    use_swiglu_ffn: bool = False
    qkv_bias: bool = True
    layer_norm_eps: float = 1e-6
    image_size: int = 224
    patch_size: int = 14

    @classmethod
    def of(cls, config: Mapping[str, Any]) -> Architecture:
        return cls(**{field.name: config[field.name] for field in fields(cls) if field.name in config})

    def block(self) -> Block:
        heads, gated = self.num_attention_heads, self.use_swiglu_ffn
        return Block(self.hidden_size, heads, self.mlp_ratio, self.qkv_bias, gated, self.layer_norm_eps)


def renamed(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """A checkpoint's tensors under the names that they have here."""
    parts: dict[str, dict[str, Tensor]] = {}
    for name, tensor in weights.items():
        for pattern, replacement in _RENAMES.items():
            name = re.sub(pattern, replacement, name)
        whole, _, mark = name.partition("#")
        parts.setdefault(whole, {})[mark] = tensor
    return {
        name: torch.cat([marked[mark] for mark in sorted(marked)]) if len(marked) > 1 else marked[""]
        for name, marked in parts.items()
        if not name.startswith(_UNUSED)
    }


def published_weights(name: str) -> dict[str, Tensor]:
    """Of a hub name or a folder, in float32."""
    with fetching(name):
        weights = renamed(load_file(published_file(name, "model.safetensors")))
    return {key: tensor.float() for key, tensor in weights.items()}


class DinoBackbone(Backbone):
    """The patch tokens after some layers, then the class token's last two attentions.

    `name` is a hub name or a folder. With None, the weights are random and of the given `architecture`.
    """

    deepest = -2

    def __init__(self, name: str | None, layers: Sequence[int], architecture: Mapping[str, Any] | None = None) -> None:
        super().__init__()
        if name is not None:
            with fetching(name):
                architecture = json.loads(Path(published_file(name, "config.json")).read_bytes())
                if not architecture["model_type"].startswith("dinov2"):
                    raise ValueError(f"it is no DINOv2, but a {architecture['model_type']}")
        self.architecture = shape = Architecture.of(architecture or {})
        if not all(0 <= layer <= shape.num_hidden_layers for layer in layers):
            raise WsodError(f"{name or 'DINOv2'} has {shape.num_hidden_layers} layers. Choose others than {layers}.")
        self.layers, self.trunk_blocks = list(layers), shape.num_hidden_layers
        self.channels = [shape.hidden_size] * len(layers) + [2 * shape.num_attention_heads]
        self.strides = [shape.patch_size] * len(self.channels)

        def tokens(count: int) -> nn.Parameter:
            return nn.Parameter(0.02 * torch.randn(1, count, shape.hidden_size))

        self.cls_token = tokens(1)
        self.register_tokens = tokens(shape.num_register_tokens) if shape.num_register_tokens else None
        self.position_embeddings = tokens(1 + (shape.image_size // shape.patch_size) ** 2)
        self.projection = nn.Conv2d(3, shape.hidden_size, shape.patch_size, shape.patch_size)
        self.blocks = nn.ModuleList(shape.block() for _ in range(shape.num_hidden_layers))
        self.norm = nn.LayerNorm(shape.hidden_size, shape.layer_norm_eps)
        if name is not None:
            weights = published_weights(name)
            with fetching(name):
                self.load_state_dict(weights)

    def freeze(self, tuned_blocks: int = 0) -> Self:
        if tuned_blocks >= len(self.blocks):
            raise WsodError(f"To tune all {len(self.blocks)} blocks, set network.freeze_backbone=false.")
        super().freeze()
        self.trunk_blocks = len(self.blocks) - tuned_blocks
        self.blocks[self.trunk_blocks :].requires_grad_(True)
        return self

    def forward(self, images: Tensor) -> list[Tensor]:
        return self._finish(self._advance(self._embed(images), 0, len(self.blocks)))

    def trunk(self, images: Tensor) -> Features:
        if self.trunk_blocks == len(self.blocks):
            return super().trunk(images)
        return self._advance(self._embed(images), 0, self.trunk_blocks)

    def tail(self, features: Features) -> list[Tensor]:
        if self.trunk_blocks == len(self.blocks):
            return super().tail(features)
        return self._finish(self._advance(features, self.trunk_blocks, len(self.blocks)))

    def spec(self) -> Spec:
        return describe(self, name=None, layers=self.layers, architecture=asdict(self.architecture))

    def _embed(self, images: Tensor) -> Features:
        stride, (height, width) = self.strides[0], images.shape[-2:]
        patches = self.projection(resized(images, (height // stride * stride, width // stride * stride)))
        side = self.architecture.image_size // stride
        table = self.position_embeddings[:, 1:].mT.unflatten(2, (side, side))
        smooth = self.register_tokens is not None  # as each kind was pretrained
        patches = patches + F.interpolate(table, patches.shape[-2:], mode="bicubic", antialias=smooth)
        tokens = self.cls_token + self.position_embeddings[:, :1]
        if self.register_tokens is not None:
            tokens = torch.cat([tokens, self.register_tokens], 1)
        outputs = [self.norm(patches.movedim(1, 3)).movedim(3, 1)] if 0 in self.layers else []
        return Features([*outputs, patches], tokens.expand(images.shape[0], -1, -1))

    def _advance(self, state: Features, start: int, stop: int) -> Features:
        """Run these blocks. A state's maps are the outputs so far, and then the patches' own tokens."""
        assert state.tokens is not None
        *outputs, patches = state.maps
        leading, tokens = state.tokens.shape[1], torch.cat([state.tokens, patches.flatten(2).mT], 1)

        def as_map(values: Tensor) -> Tensor:
            return values.mT.unflatten(2, patches.shape[-2:])

        for number in range(start, stop):
            block = self.blocks[number]
            assert isinstance(block, Block)
            if number >= len(self.blocks) - 2:
                outputs.append(as_map(block.class_attention(tokens, leading)))
            tokens = block(tokens)
            if number + 1 in self.layers:
                outputs.append(as_map(self.norm(tokens[:, leading:])))
        return Features([*outputs, as_map(tokens[:, leading:])], tokens[:, :leading])

    def _finish(self, state: Features) -> list[Tensor]:
        attentions = [len(self.blocks) - 1.5, len(self.blocks) - 0.5]  # each lies between two layers' outputs
        outputs = dict(zip(sorted({*self.layers, *attentions}), state.maps[:-1], strict=True))
        return [*(outputs[layer] for layer in self.layers), torch.cat([outputs[place] for place in attentions], 1)]
