import pytest
import torch
import torch.nn.functional as F

from wsod_lightning.errors import WsodError
from wsod_lightning.inference.model_file import load_model, save_model
from wsod_lightning.networks.backbones import SegformerBackbone, TimmBackbone
from wsod_lightning.networks.devices import layout_for
from wsod_lightning.networks.dino import DinoBackbone
from wsod_lightning.networks.pyramid import GlobalContextModule, PyramidDecoder, pyramid_multiply
from wsod_lightning.networks.sharp import SharpDecoder
from wsod_lightning.networks.sod import SodNetwork
from wsod_lightning.networks.stages import Inputs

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
    images = torch.rand(2, 3, 224, 224)
    shapes = [tuple(stage.shape) for stage in backbone(images)]
    torch.testing.assert_close(backbone.eval().tail(backbone.trunk(images)), backbone(images))
    assert shapes == [(2, c, 224 // s, 224 // s) for c, s in zip(backbone.channels, backbone.strides, strict=True)]


def test_a_frozen_backbone_stays_in_eval_mode(backbone):
    network = SodNetwork(backbone.freeze(), PyramidDecoder(backbone.channels), 224, uses_depth=False).train()
    assert network.decoder.training and network.has_trunk
    assert not any(module.training for module in backbone.modules())


def test_a_network_comes_back_whole_from_its_file(backbone, tmp_path):
    network = SodNetwork(backbone, PyramidDecoder(backbone.channels, 8), 224, True, "random").eval()
    save_model(network, tmp_path / "model.safetensors")
    inputs = torch.rand(1, 4, 224, 224)
    torch.testing.assert_close(load_model(tmp_path / "model.safetensors")(inputs), network(inputs), atol=1e-6, rtol=0)


@pytest.mark.parametrize("fusion", ["random", "after_trunk", None])
def test_depth_matters_and_its_direction_does_not(tiny, fusion):
    torch.manual_seed(0)
    backbone = BACKBONES["dino"](tiny).freeze()
    decoder = PyramidDecoder(backbone.channels, 4) if fusion else SharpDecoder(backbone.channels, True)
    network, photo, depth = (
        SodNetwork(backbone, decoder, 56, True, fusion),
        torch.rand(2, 3, 56, 56),
        torch.rand(2, 1, 56, 56),
    )
    for weight in network.fusion.inlet.parameters() if network.fusion else []:
        weight.data.normal_(std=10)
    first, turned, other = (network.eval().logits(Inputs(photo, each)) for each in (depth, 1 - depth, depth.flip(0)))
    assert (first - turned).abs().max() < (first - other).abs().max() / 20
    assert network.has_trunk == (fusion != "random")


def test_a_checkpoint_in_bfloat16_loads(tiny, tmp_path):
    SegformerBackbone(str(tiny / "segformer")).model.bfloat16().save_pretrained(tmp_path)
    assert SegformerBackbone(str(tmp_path))(torch.rand(1, 3, 64, 64))[0].dtype == torch.float32


def test_apples_gpu_gets_no_channels_last():
    assert layout_for(torch.device("mps")) == torch.contiguous_format != layout_for(torch.device("cuda"))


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
