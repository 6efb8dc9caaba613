"""Against transformers' DINOv2, whose checkpoints it reads."""

import pytest
import torch
from transformers import Dinov2Config, Dinov2Model, Dinov2WithRegistersConfig, Dinov2WithRegistersModel

from wsod_lightning.errors import WsodError
from wsod_lightning.inference.export import export
from wsod_lightning.inference.model_file import save_model
from wsod_lightning.networks.dino import DinoBackbone
from wsod_lightning.networks.pyramid import PyramidDecoder
from wsod_lightning.networks.sod import SodNetwork

SHAPE = {"hidden_size": 16, "num_hidden_layers": 3, "num_attention_heads": 2, "image_size": 98, "patch_size": 14}
KINDS = {
    "plain": lambda: Dinov2Model(Dinov2Config(**SHAPE)),
    "bfloat16": lambda: Dinov2Model(Dinov2Config(**SHAPE)).bfloat16(),
    "SwiGLU": lambda: Dinov2Model(Dinov2Config(**SHAPE, use_swiglu_ffn=True)),
    "registers": lambda: Dinov2WithRegistersModel(Dinov2WithRegistersConfig(**SHAPE, num_register_tokens=4)),
}


def saved(kind, folder):
    torch.manual_seed(0)
    reference = KINDS[kind]().eval().requires_grad_(False)
    for weight in reference.parameters():
        weight += 0.2 * torch.randn_like(weight)
    reference.save_pretrained(folder)
    reference.set_attn_implementation("eager")
    return reference.float()


@pytest.mark.parametrize("kind", KINDS)
def test_tokens_and_class_attention_are_the_published_models_own(tmp_path, kind):
    reference, images = saved(kind, tmp_path), torch.randn(2, 3, 56, 84)
    expected = reference(images, output_attentions=True, output_hidden_states=True)
    *tokens, attention = DinoBackbone(str(tmp_path), [3, 0, 2])(images)
    for layer, found in zip([3, 0, 2], tokens, strict=True):
        torch.testing.assert_close(found.flatten(2).mT, reference.layernorm(expected.hidden_states[layer])[:, -24:])
    weights = torch.cat(expected.attentions[-2:], 1)[:, :, 0, -24:]
    torch.testing.assert_close(attention.flatten(2).exp() - 0.01, weights / weights.mean(2, keepdim=True))


def test_registers_survive_saving_and_export(tmp_path):
    saved("registers", tmp_path)
    backbone = DinoBackbone(str(tmp_path), [3])
    save_model(SodNetwork(backbone, PyramidDecoder(backbone.channels, 4), 56, False), tmp_path / "ours.safetensors")
    assert export(tmp_path / "ours.safetensors", tmp_path / "ours.onnx") < 1e-5


@pytest.mark.parametrize("tuned_blocks", [1, 2])
def test_only_the_tail_learns(tmp_path, tuned_blocks):
    saved("registers", tmp_path)
    backbone, images = DinoBackbone(str(tmp_path), [1, 3]).freeze(tuned_blocks), torch.randn(1, 3, 56, 56)
    features = backbone.trunk(images)
    assert not any(tensor.requires_grad for tensor in (*features.maps, features.tokens))
    torch.testing.assert_close(maps := backbone.tail(features), backbone(images))
    sum(each.square().sum() for each in maps).backward()
    learning = {name.split(".")[1] for name, weight in backbone.named_parameters() if weight.grad is not None}
    assert learning == {str(block) for block in range(3 - tuned_blocks, 3)}


def test_what_does_not_fit_is_named(tiny):
    with pytest.raises(WsodError, match="Cannot load the pretrained weights"):
        DinoBackbone(str(tiny / "segformer"), [1])
    with pytest.raises(WsodError, match="has 2 layers"):
        DinoBackbone(str(tiny / "dino"), [3, 6])
