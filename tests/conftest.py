import json
import os

import open_clip
import pytest
import torch
from safetensors.torch import save_file
from transformers import Dinov2Config, Dinov2Model, SegformerConfig, SegformerModel

from wsod_lightning.data.demo import draw_scenes
from wsod_lightning.data.folders import find_samples
from wsod_lightning.data.image_set import TrainingSet
from wsod_lightning.data.tables import read_labels

os.environ["WANDB_ERROR_REPORTING"] = "false"

TEXT_TOWER = {"width": 16, "heads": 2, "layers": 2}


def save_clip(folder, vision):
    config = {"embed_dim": 16, "vision_cfg": vision, "text_cfg": TEXT_TOWER}
    folder.mkdir()
    (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": config}))
    save_file(open_clip.CLIP(**config).state_dict(), folder / "open_clip_model.safetensors")


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """A folder of small random models, saved as their libraries save real ones."""
    folder = tmp_path_factory.mktemp("models")
    torch.manual_seed(0)
    save_clip(folder / "clip-resnet", {"image_size": 64, "layers": [1, 1, 1, 1], "width": 4})
    save_clip(folder / "clip-vit", {"image_size": 32, "patch_size": 8, "width": 64, "layers": 2})
    segformer = SegformerConfig(depths=[1] * 4, hidden_sizes=[8, 8, 16, 16], num_attention_heads=[1, 1, 2, 2])
    SegformerModel(segformer).save_pretrained(folder / "segformer")
    dino = Dinov2Config(hidden_size=16, num_hidden_layers=2, num_attention_heads=2, patch_size=14, image_size=56)
    Dinov2Model(dino).save_pretrained(folder / "dino")
    return folder


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    """`train` with its masks apart in `audit`, and `val` and `test` with theirs."""
    folder = tmp_path_factory.mktemp("scenes")
    draw_scenes(folder / "train", 6, seed=0, mask_folder=folder / "audit", size=96)
    for seed, name in enumerate(["val", "test"], 1):
        draw_scenes(folder / name, 3, seed, mask_folder=folder / name / "GT", size=96)
    return folder


@pytest.fixture
def training_set(scenes, tmp_path):
    samples = find_samples(scenes / "train", depth=True)
    categories = read_labels(scenes / "train" / "labels.csv", [sample.name for sample in samples])
    return TrainingSet(samples, list(categories.values()), 56, tmp_path / "cache")
