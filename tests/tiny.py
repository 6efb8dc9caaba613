"""Every experiment with tiny random networks and a few scenes, for tests and for benchmarks of the machinery."""

import json

import numpy as np
import open_clip
import torch
from hydra import compose, initialize_config_dir
from PIL import Image
from safetensors.torch import save_file
from transformers import Dinov2Config, Dinov2Model, SegformerConfig, SegformerModel

from wsod_lightning.data.demo import draw_scenes
from wsod_lightning.runs.configs import CONFIG_DIR
from wsod_lightning.runs.settings import read_settings

TEXT_TOWER = {"width": 16, "heads": 2, "layers": 2}


def save_clip(folder, vision):
    config = {"embed_dim": 16, "vision_cfg": vision, "text_cfg": TEXT_TOWER}
    folder.mkdir()
    (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": config}))
    save_file(open_clip.CLIP(**config).state_dict(), folder / "open_clip_model.safetensors")


def save_models(folder):
    torch.manual_seed(0)
    save_clip(folder / "clip-resnet", {"image_size": 64, "layers": [1, 1, 1, 1], "width": 4})
    save_clip(folder / "clip-vit", {"image_size": 32, "patch_size": 8, "width": 64, "layers": 2})
    segformer = SegformerConfig(depths=[1] * 4, hidden_sizes=[8, 8, 16, 16], num_attention_heads=[1, 1, 2, 2])
    SegformerModel(segformer).save_pretrained(folder / "segformer")
    dino = Dinov2Config(hidden_size=16, num_hidden_layers=2, num_attention_heads=2, patch_size=14, image_size=56)
    Dinov2Model(dino).save_pretrained(folder / "dino")
    return folder


def draw_sets(folder):
    draw_scenes(folder / "train", 6, seed=0, mask_folder=folder / "audit", size=96)
    for seed, name in enumerate(["val", "test"], 1):
        draw_scenes(folder / name, 3, seed, mask_folder=folder / name / "GT", size=96)
    return folder


def draw_camouflaged(folder, count, seed, size=224):
    """Scenes with masks whose photos show only a mottled surface, so that depth alone shows the object."""
    draw_scenes(folder, count, seed, mask_folder=folder / "GT", size=size)
    rng = np.random.default_rng(seed)
    for path in sorted((folder / "RGB").iterdir()):
        with Image.open(path) as photo:
            spots = rng.integers(60, 160, 3) + rng.integers(0, 40, (32, 32, 3))
            mottled = Image.fromarray(spots.astype(np.uint8)).resize(photo.size)
        mottled.save(path)
    return folder


def settings_of(*overrides):
    with initialize_config_dir(str(CONFIG_DIR), version_base="1.3"):
        return read_settings(compose("config", list(overrides)))


def backbone_settings(tiny, option):
    return {
        "dinov2": [f"backbone.name={tiny / 'dino'}", "backbone.layers=[1,2]"],
        "segformer": [f"backbone.name={tiny / 'segformer'}"],
        "timm": ["backbone.name=test_resnet", "backbone.pretrained=false"],
    }.get(option, [])


def arguments(tiny, scenes, experiment, *overrides):
    """`tiny` and `scenes` are the folders of the two above. Later overrides replace earlier ones."""

    def weakly_supervised():
        chosen = dict(word.split("=", 1) for word in overrides)
        fast = experiment == "demo" or experiment.endswith(("fast", "best"))
        usual = "dinov2" if fast else "timm" if experiment.endswith("small") else "segformer"
        dino, parts = backbone_settings(tiny, "dinov2"), backbone_settings(tiny, chosen.get("backbone", usual))
        if chosen.get("labeller", "zero_shot" if fast else "none") == "zero_shot":
            parts.append(f"labeller.clip_name='local-dir:{tiny / 'clip-vit'}'")
        return [
            *(f"data.train={scenes / 'train'}", *parts),
            *(f"discovery.{setting}" for setting in dino),
            *(f"discovery.clip.name='local-dir:{tiny / 'clip-vit'}'", "discovery.clip_size=32"),
            *(f"csel.clip.name='local-dir:{tiny / 'clip-resnet'}'", "csel.size=64", "csel.decoder_width=16"),
            *("data.size=70", "pseudo_labels.workers=1", "pseudo_labels.tau=1"),
            *["network.int8_features=false"] * (experiment == "rgb_fast"),  # converting takes longer than a tiny run
        ]

    cmsalgan = [
        *(f"data.train={scenes / 'train'}", f"data.masks={scenes / 'audit'}", "data.size=36"),
        *("cmsalgan.encoder=test_resnet", "cmsalgan.pretrained=false", "cmsalgan.widths=[4,4,4,4,4]"),
        *("cmsalgan.global_width=4", "cmsalgan.local_width=4", "cmsalgan.edge_width=4"),
    ]

    words = [
        *(f"+experiment={experiment}", "run_dir=run", "data.batch_size=3", "data.min_epoch_images=0"),
        *("trainer.max_epochs=2", "trainer.accelerator=cpu", "wandb.mode=disabled"),
        *(cmsalgan if experiment.startswith("cmsalgan") else weakly_supervised()),
        *overrides,
    ]
    return list({word.partition("=")[0]: word for word in words}.values())
