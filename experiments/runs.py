"""What the benchmarks share: starting a run, scoring it, and printing a table."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from hydra import compose, initialize_config_dir

from wsod_lightning.caching import cache_folder
from wsod_lightning.data.masks import read_mask
from wsod_lightning.data.preprocess import to_uint8
from wsod_lightning.evaluation.metrics import s_measure_and_mae
from wsod_lightning.inference.maps import saliency_map
from wsod_lightning.runs.configs import CONFIG_DIR
from wsod_lightning.runs.datasets import ScoredSet
from wsod_lightning.runs.run import run
from wsod_lightning.runs.settings import read_settings


def configure(*overrides: str) -> Any:
    with initialize_config_dir(str(CONFIG_DIR), version_base="1.3"):
        return read_settings(compose("config", list(overrides)))


def train(run_dir: Path, *overrides: str) -> dict[str, Any]:
    """The results of that run. A finished one is not repeated, so give a new folder after changing the code."""
    run(configure(*overrides, f"run_dir='{run_dir}'", "wandb.mode=disabled", "trainer.enable_progress_bar=false"))
    return json.loads((run_dir / "results.json").read_text())


def score(run_dir: Path, folder: Path) -> tuple[float, float]:
    """S and MAE of a run's frozen-backbone model, as its test would give them, but from cached features."""
    # Here, since each CRF worker imports the running script again.
    import torch

    from wsod_lightning.caching.features import trunk_features
    from wsod_lightning.caching.image_set import ImageSet
    from wsod_lightning.data.images import read_image
    from wsod_lightning.inference.model_file import load_model
    from wsod_lightning.inference.refiner import LearnedRefiner

    network: Any = load_model(run_dir / "model.safetensors").requires_grad_(False)
    scored, cpu = ScoredSet.find([folder], network.uses_depth), torch.device("cpu")
    images, refiner = (
        ImageSet(scored.samples, network.size, cache_folder()),
        network.refiner and LearnedRefiner(network.refiner),
    )
    features, figures = trunk_features(network.backbone.freeze(), images, cpu), []
    for index, mask in enumerate(map(read_mask, scored.masks)):
        batch = images.batch([index], features).on(cpu)
        logits = network.logits(batch.inputs, batch.features)[0, 0].numpy()
        photo = read_image(scored.samples[index].image)
        figures.append(
            s_measure_and_mae(refiner(photo, logits) if refiner else to_uint8(saliency_map(logits, mask.shape)), mask)
        )
    return tuple(np.mean(figures, 0).tolist())


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    for row in [header, ["---"] * len(header), *rows]:
        print("|", " | ".join(f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row), "|")
