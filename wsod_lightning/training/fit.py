"""One run from checked data to results: fit, then test."""

import logging
import warnings
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from lightning.pytorch.callbacks import LambdaCallback
from omegaconf import DictConfig

from wsod_lightning.data.datamodule import SaliencyData
from wsod_lightning.data.image_set import ImageSet, TrainingSet
from wsod_lightning.errors import WsodError
from wsod_lightning.inference.predictor import Predictor
from wsod_lightning.pseudo_labels.callback import PseudoLabelRefresh
from wsod_lightning.pseudo_labels.history import LabelHistory
from wsod_lightning.training.assembly import build, build_module, build_trainer
from wsod_lightning.training.callbacks import EpochCheckpoint, FeatureCaching, FiniteLoss, ModelKeeper
from wsod_lightning.training.outputs import score_test_set, write_pseudo_labels
from wsod_lightning.training.run_dir import RunDir
from wsod_lightning.training.sources import Sources
from wsod_lightning.training.stopwatch import Stopwatch
from wsod_lightning.training.tracking import Tracker

_LIBRARIES = ("wsod-lightning", "torch", "lightning", "open_clip_torch", "timm", "transformers")


def fit_and_test(
    cfg: DictConfig,
    sources: Sources,
    categories: Mapping[str, str],
    cache_dir: Path,
    run_dir: RunDir,
    tracker: Tracker,
    stopwatch: Stopwatch,
) -> dict[str, Any] | None:
    """The results, or None in all but the first process of a distributed run."""
    _quieten_lightning()
    trainer: Any = build_trainer(cfg.trainer, tracker.loggers)
    if sources.validation and len(sources.validation.samples) < trainer.world_size:
        raise WsodError(f"data.val needs an image for each of the {trainer.world_size} processes. Use fewer devices.")
    data = _build_data(cfg, sources, [categories[sample.name] for sample in sources.training], cache_dir)
    rule = build(cfg.get("update"))
    module = build_module(cfg, data.training.category_names, with_csel=rule is not None and rule.needs_csel)
    history = LabelHistory(data.training, sources.audit)
    refresh = PseudoLabelRefresh(
        data,
        build(cfg.initial_labels),
        rule,
        build(cfg.get("crf")),
        cfg.pseudo_labels.tau,
        history,
        tracker.log_round,
        cfg.pseudo_labels.workers,
        stopwatch,
    )
    keeper = ModelKeeper(run_dir.model)
    checkpoint = EpochCheckpoint(run_dir.checkpoint, stopwatch)
    forget = LambdaCallback(on_train_epoch_start=lambda *_: run_dir.forget_results())
    trainer.callbacks += [FeatureCaching(data, stopwatch), forget, FiniteLoss(), refresh, keeper, checkpoint]
    with stopwatch("training"):
        trainer.fit(module, data, ckpt_path=run_dir.checkpoint if run_dir.checkpoint.exists() else None)
    if not trainer.is_global_zero:
        return None

    with stopwatch("testing"):
        write_pseudo_labels(data.training, run_dir.pseudo_labels)
        predictor = Predictor.load(run_dir.model, str(trainer.strategy.root_device))
        scores = {
            name: score_test_set(predictor, test_set, run_dir.predictions / name)
            for name, test_set in sources.tests.items()
        }
    for name, figures in scores.items():
        tracker.log(f"test/{name}", figures)
    return {
        "test": scores,
        "pseudo_labels": history.rounds,
        "model_epoch": keeper.epoch,
        "training_images": len(data.training),
        "parameters": sum(parameter.numel() for parameter in module.parameters()),
        "seconds": stopwatch.seconds(),
        "versions": {library: version(library) for library in _LIBRARIES},
        "seed": cfg.seed,
    }


def _build_data(cfg: DictConfig, sources: Sources, categories: Sequence[str], cache_dir: Path) -> SaliencyData:
    validation = sources.validation
    return SaliencyData(
        TrainingSet(sources.training, categories, cfg.data.size, cache_dir),
        build(cfg.augmentation),
        cfg.data.batch_size,
        cfg.data.workers,
        cfg.seed,
        ImageSet(validation.samples, cfg.data.size, cache_dir) if validation else None,
        validation.masks if validation else (),
        cfg.data.min_epoch_images,
    )


def _quieten_lightning() -> None:
    """Its tips and hints are about choices that were made on purpose here."""
    logging.getLogger("lightning.pytorch.utilities.rank_zero").setLevel(logging.WARNING)
    hints = "many workers|in eval mode|number of training batches|LeafSpec|across ranks is zero|sync_dist=True"
    warnings.filterwarnings("ignore", f".*({hints})")
