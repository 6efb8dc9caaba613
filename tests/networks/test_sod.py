import pytest
import torch
import torch.nn.functional as F

from wsod_lightning.errors import WsodError
from wsod_lightning.inference.model_file import load_model, save_model
from wsod_lightning.networks.backbones import DinoBackbone, SegformerBackbone, TimmBackbone
from wsod_lightning.networks.pyramid import GlobalContextModule, PyramidDecoder, pyramid_multiply
from wsod_lightning.networks.sod import SodNetwork

BACKBONES = {
    "segformer": lambda tiny: SegformerBackbone(str(tiny / "segformer")),
    "dino": lambda tiny: DinoBackbone(str(tiny / "dino"), [1, 2]),
    "resnet": lambda tiny: TimmBackbone("test_resnet", pretrained=False),
    "channels last": lambda tiny: TimmBackbone(
        "swin_tiny_patch4_window7_224", pretrained=False, options={"embed_dim": 24, "depths": [1, 1, 1, 1]}
    ),
}


@pytest.fixture(params=BACKBONES)
def backbone(request, tiny):
    return BACKBONES[request.param](tiny)


def test_a_backbone_gives_the_maps_that_it_declares(backbone):
    shapes = [tuple(stage.shape) for stage in backbone(torch.rand(2, 3, 224, 224))]
    assert shapes == [(2, c, 224 // s, 224 // s) for c, s in zip(backbone.channels, backbone.strides, strict=True)]


def test_a_frozen_backbone_stays_in_eval_mode(backbone):
    network = SodNetwork(backbone.freeze(), PyramidDecoder(backbone.channels), 224, uses_depth=False).train()
    assert network.decoder.training and network.has_fixed_features
    assert not any(module.training for module in backbone.modules())


def test_a_network_comes_back_whole_from_its_file(backbone, tmp_path):
    network = SodNetwork(backbone, PyramidDecoder(backbone.channels, 8), 224, True, "random").eval()
    save_model(network, tmp_path / "model.safetensors")
    inputs = torch.rand(1, 4, 224, 224)
    torch.testing.assert_close(load_model(tmp_path / "model.safetensors")(inputs), network(inputs), atol=1e-6, rtol=0)


def test_class_attention_is_the_models_own(tiny):
    backbone = DinoBackbone(str(tiny / "dino"), [2]).eval()
    backbone.model.set_attn_implementation("eager")
    images = torch.randn(2, 3, 56, 84)
    reference = backbone.model(images, output_attentions=True)
    tokens, attention = backbone(images)
    expected = torch.cat(reference.attentions[-2:], 1)[:, :, 0, 1:]
    torch.testing.assert_close(attention.flatten(2).exp() - 0.01, expected / expected.mean(2, keepdim=True))
    torch.testing.assert_close(tokens.flatten(2).mT, reference.last_hidden_state[:, 1:])


def test_the_weights_of_another_kind_of_model_are_refused(tiny):
    with pytest.raises(WsodError, match="Cannot load the pretrained weights"):
        SegformerBackbone(str(tiny / "dino"))


def test_pyramid_multiplication_is_equation_24():
    stages = [torch.rand(1, 2, side, side) for side in (16, 8, 4, 2)]

    def up(level, side):
        return F.interpolate(stages[level], side, mode="bilinear")

    expected = [
        stages[0] * up(1, 16) * up(2, 16) * up(3, 16),
        stages[1] * up(2, 8) * up(3, 8),
        stages[2] * up(3, 4),
        stages[3],
    ]
    torch.testing.assert_close(pyramid_multiply(stages), expected)


def test_a_gcm_sees_eleven_pixels_each_way():
    torch.manual_seed(0)
    features = torch.rand(1, 4, 31, 31, requires_grad=True)
    GlobalContextModule(4, 32).eval()(features)[0, :, 15, 15].sum().backward()
    seen = features.grad[0].abs().sum((0, 1)).nonzero()
    assert (seen.min(), seen.max()) == (15 - 11, 15 + 11)  # 3 from the 1x7, 7 from the dilation, 1 from the merge
