"""Small networks and scenes whose right answers are known."""

import numpy as np
import torch
from PIL import Image
from torch import nn

from wsod_lightning.networks.backbones import SegformerBackbone, TimmBackbone
from wsod_lightning.networks.clip import load_clip, patch_features
from wsod_lightning.networks.dino import DinoBackbone
from wsod_lightning.networks.layers import describe
from wsod_lightning.networks.pyramid import PyramidDecoder
from wsod_lightning.networks.sharp import SharpDecoder
from wsod_lightning.networks.sod import SodNetwork
from wsod_lightning.networks.stages import Inputs
from wsod_lightning.networks.word_csel import WordCsel

THRESHOLD = "tests.inference.toys.Threshold"


class Threshold(nn.Module):
    """Finds what is red, or what is near if it has depth, at half the resolution of its input."""

    size = 64

    def __init__(self, uses_depth=False, linear=True):
        super().__init__()
        self.uses_depth, self.linear = uses_depth, linear
        self.pick = nn.Linear(3 + uses_depth, 1)
        with torch.no_grad():
            self.pick.weight.zero_()[0, 3 if uses_depth else 0] = 40
            self.pick.bias.fill_(-20)

    def forward(self, inputs):
        inputs = nn.functional.avg_pool2d(inputs, 2)
        if self.linear:
            return self.pick(inputs.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)
        return nn.functional.conv2d(inputs, self.pick.weight[..., None, None], self.pick.bias)

    def spec(self):
        return describe(self, uses_depth=self.uses_depth, linear=self.linear)


def sod_network(kind, hidden_size=32):
    torch.manual_seed(0)
    if kind == "timm":
        backbone = TimmBackbone("test_resnet", pretrained=False)
    elif kind == "segformer":
        stages = {"hidden_sizes": [8, 8, 16, 16], "depths": [1] * 4, "num_attention_heads": [1] * 4}
        backbone = SegformerBackbone(None, stages)
    else:
        layers = {"hidden_size": hidden_size, "num_hidden_layers": 2, "num_attention_heads": 2, "image_size": 70}
        backbone = DinoBackbone(None, [2], layers)
    network = SodNetwork(backbone, PyramidDecoder(backbone.channels, 4), 56, kind != "dino", "random")
    network(torch.rand(2, 3 + network.uses_depth, 56, 56))  # moves the BatchNorm statistics off their defaults
    return network.eval()


def word_network(tiny, uses_depth=False):
    """The fast recipes' parts, at random, but that "cat" marks half of the scene."""
    torch.manual_seed(0)
    name, backbone = f"local-dir:{tiny / 'clip-vit'}", DinoBackbone(str(tiny / "dino"), [1, 2])
    csel = WordCsel.untrained(clip := load_clip(name, None), ["wall", "sky", "floor"], 16, name, None, 32)
    decoder = SharpDecoder(backbone.channels, uses_depth, even_out=False)
    network = SodNetwork(backbone, decoder, 84, uses_depth, "after_trunk", csel=csel).eval()
    photo = torch.from_numpy(scene(84, 84)[0]).permute(2, 0, 1)[None] / 255
    with torch.no_grad():
        csel.matching_head[-1].bias += 10
        head = csel.growths[-1].head
        head.weight.normal_(0, 0.5)
        encoding = network.encode(Inputs(photo, photo[:, :1] if uses_depth else None))
        patches, cat = patch_features(clip, photo, 32), csel.encode_words(clip, ["cat"])[None]
        for _ in range(12):  # the head's correction counts only in part
            head.bias -= csel(patches, encoding, cat, given=True).category_logits.quantile(0.5)
    return network


def scene(height=96, width=160):
    """A red box off the centre of a blue photo, and its mask."""
    mask = np.zeros((height, width), bool)
    mask[height // 4 : 3 * height // 4, width // 4 : width // 2] = True
    return np.where(mask[..., None], (240, 30, 30), (15, 60, 200)).astype(np.uint8), mask


def save(path, array, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(array).save(path, **options)
    return path


def overlap(saliency, mask):
    assert saliency.shape == mask.shape
    found = saliency > (127 if saliency.dtype == np.uint8 else 0.5)
    return (found & mask).sum() / (found | mask).sum()
