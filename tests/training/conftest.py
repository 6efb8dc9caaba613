import json
import sys

import pytest

from wsod_lightning.__main__ import CONFIG_DIR, main

EXPERIMENTS = sorted(path.stem for path in (CONFIG_DIR / "experiment").iterdir())
CMSALGAN = [name for name in EXPERIMENTS if name.startswith("cmsalgan")]
WEAKLY_SUPERVISED = [name for name in EXPERIMENTS if name not in CMSALGAN]


@pytest.fixture
def command(tiny, scenes, tmp_path, monkeypatch):
    """The arguments that run an experiment with tiny networks, in tmp_path. Later overrides replace earlier ones."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WSOD_CACHE_DIR", str(tmp_path / "cache"))

    def weakly_supervised(experiment):
        dino = [f"backbone.name={tiny / 'dino'}", "backbone.layers=[1,2]"]
        if experiment.endswith("small"):
            parts = ["backbone.name=test_resnet", "backbone.pretrained=false"]
        elif experiment in ("rgb", "rgbd"):
            parts = [f"backbone.name={tiny / 'segformer'}"]
        else:
            parts = [*dino, f"labeller.clip_name='local-dir:{tiny / 'clip-vit'}'"]
        return [
            *(f"data.train={scenes / 'train'}", *parts),
            *(f"discovery.{setting}" for setting in dino),
            *(f"discovery.clip.name='local-dir:{tiny / 'clip-vit'}'", "discovery.clip_size=32"),
            *(f"csel.clip.name='local-dir:{tiny / 'clip-resnet'}'", "csel.size=64", "csel.decoder_width=16"),
            *("data.size=70", "pseudo_labels.workers=1", "pseudo_labels.tau=1"),
        ]

    cmsalgan = [
        *(f"data.train={scenes / 'train'}", f"data.masks={scenes / 'audit'}", "data.size=36"),
        *("cmsalgan.encoder=test_resnet", "cmsalgan.pretrained=false", "cmsalgan.widths=[4,4,4,4,4]"),
        *("cmsalgan.global_width=4", "cmsalgan.local_width=4", "cmsalgan.edge_width=4"),
    ]

    def arguments(experiment, *overrides):
        words = [
            *(f"+experiment={experiment}", "run_dir=run", "data.batch_size=3", "data.min_epoch_images=0"),
            *("trainer.max_epochs=2", "trainer.accelerator=cpu", "wandb.mode=disabled"),
            *(cmsalgan if experiment in CMSALGAN else weakly_supervised(experiment)),
            *overrides,
        ]
        return list({word.partition("=")[0]: word for word in words}.values())

    return arguments


@pytest.fixture
def launch(command, tmp_path, monkeypatch):
    """Run the real entry point in this process, and return the results that it left in `run`, if any."""

    def run(experiment, *overrides, multirun=False):
        monkeypatch.setattr(sys, "argv", ["wsod_lightning", *["-m"][:multirun], *command(experiment, *overrides)])
        main()
        results = tmp_path / "run" / "results.json"
        return json.loads(results.read_text()) if results.exists() else None

    return run
