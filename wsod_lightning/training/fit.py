"""One run from checked data to results: fit, then test."""

import logging
import warnings
from importlib.metadata import version
from typing import Any

from lightning.pytorch.callbacks import LambdaCallback
from omegaconf import DictConfig

from wsod_lightning.errors import WsodError
from wsod_lightning.inference.model_file import classes_in
from wsod_lightning.inference.predictor import Predictor
from wsod_lightning.training.assembly import Workplace, assemble, build_trainer
from wsod_lightning.training.callbacks import FiniteLoss, ModelKeeper, PromptStop
from wsod_lightning.training.checkpoint import EpochCheckpoint
from wsod_lightning.training.outputs import score_test_set
from wsod_lightning.training.sources import Sources

_LIBRARIES = ("wsod-lightning", "torch", "lightning", "open_clip_torch", "timm", "transformers")


def fit_and_test(cfg: DictConfig, sources: Sources, place: Workplace) -> dict[str, Any] | None:
    """The results, or None in all but the first process of a distributed run."""
    _quieten_lightning()
    run_dir, tracker, stopwatch = place.run_dir, place.tracker, place.stopwatch
    trainer: Any = build_trainer(cfg.trainer, tracker, run_dir.path)
    if sources.validation and len(sources.validation.samples) < trainer.world_size:
        raise WsodError(f"data.val needs an image for each of the {trainer.world_size} processes. Use fewer devices.")
    parts = assemble(cfg, sources, place)
    keeper = ModelKeeper(run_dir.model)
    checkpoint = EpochCheckpoint(run_dir.checkpoint, stopwatch)
    forget = LambdaCallback(on_train_epoch_start=lambda *_: run_dir.forget_results())
    trainer.callbacks += [forget, PromptStop(), FiniteLoss(), *parts.callbacks, keeper, checkpoint]
    with stopwatch("training"):
        trainer.fit(parts.module, parts.data, ckpt_path=run_dir.checkpoint if run_dir.checkpoint.exists() else None)
    if not trainer.is_global_zero:
        return None

    with stopwatch("testing"):
        rounds = parts.finish()
        predictor = Predictor.load(run_dir.model, str(trainer.strategy.root_device), classes_in(parts.module))
        scores = {
            name: score_test_set(predictor, test_set, run_dir.predictions / name, cfg.data.batch_size)
            for name, test_set in sources.tests.items()
        }
    for name, figures in scores.items():
        tracker.log(f"test/{name}", figures)
    return {
        "test": scores,
        "pseudo_labels": rounds,
        "model_epoch": keeper.epoch,
        "training_images": len(sources.training),
        "parameters": sum(parameter.numel() for parameter in parts.module.parameters()),
        "seconds": stopwatch.seconds(),
        "versions": {library: version(library) for library in _LIBRARIES},
        "seed": cfg.seed,
    }


def _quieten_lightning() -> None:
    """Its tips and hints are about choices that were made on purpose here."""
    logging.getLogger("lightning.pytorch.utilities.rank_zero").setLevel(logging.WARNING)
    hints = "many workers|in eval mode|number of training batches|LeafSpec|across ranks is zero|sync_dist=True"
    warnings.filterwarnings("ignore", f".*({hints})")
