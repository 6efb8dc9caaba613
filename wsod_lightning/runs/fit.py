"""One run from checked data to its figures: fit, then test."""

import logging
import warnings
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

from lightning.pytorch.callbacks import LambdaCallback, TQDMProgressBar

from wsod_lightning.errors import WsodError
from wsod_lightning.evaluation.scoring import score_pairs
from wsod_lightning.inference.jobs import Job
from wsod_lightning.inference.model_file import classes_in
from wsod_lightning.inference.predict_files import run_jobs
from wsod_lightning.inference.predictor import Predictor
from wsod_lightning.networks.stages import SaliencyNetwork
from wsod_lightning.runs import assembly
from wsod_lightning.runs.components import build
from wsod_lightning.runs.datasets import Datasets, ScoredSet
from wsod_lightning.runs.identity import Config
from wsod_lightning.runs.label_files import write_pseudo_labels
from wsod_lightning.runs.run_dir import RunDir
from wsod_lightning.runs.settings import CmSalGanSettings, Data, Settings, WeakSupervision
from wsod_lightning.runs.tracking import tracking
from wsod_lightning.stopwatch import Stopwatch
from wsod_lightning.training.callbacks import FiniteLoss, ModelKeeper, PromptStop
from wsod_lightning.training.checkpoint import EpochCheckpoint
from wsod_lightning.training.hardware import build_trainer

_LIBRARIES = ("wsod-lightning", "torch", "lightning", "open_clip_torch", "timm", "transformers")


def fit_and_test(
    settings: Settings,
    files: Datasets,
    run_dir: RunDir,
    stopwatch: Stopwatch,
    config: Config,
    choices: Mapping[str, str],
) -> dict[str, Any] | None:
    """The figures, or None in all but the first process of a distributed run."""
    quieten_lightning()
    with tracking(settings.wandb, run_dir, config, choices) as tracker:
        arguments = build(settings.trainer)
        arguments["callbacks"] = [
            *arguments.get("callbacks", []),
            *[TQDMProgressBar()] * arguments["enable_progress_bar"],
        ]
        trainer = build_trainer(arguments, tracker, run_dir.path, partial_steps=isinstance(settings, CmSalGanSettings))
        if isinstance(settings, WeakSupervision):
            module, data, callbacks, refresh = assembly.weak_supervision(
                settings, files, trainer, tracker.log_round, stopwatch
            )
        else:
            assert isinstance(settings, CmSalGanSettings)
            module, data, callbacks, refresh = assembly.cmsalgan(settings, files, trainer)
        module.sod.either_direction = not run_dir.is_version_1  # whose model keeps its results
        keeper = ModelKeeper(module.sod, run_dir.model)
        trainer.callbacks += [  # type: ignore[attr-defined]
            LambdaCallback(on_train_epoch_start=lambda *_: run_dir.forget_results()),
            LambdaCallback(on_load_checkpoint=lambda _, __, saved: data.resume_after(saved["epoch"])),
            PromptStop(),
            FiniteLoss(module.optimisation.max_steps),
            *callbacks,
            keeper,
            EpochCheckpoint(run_dir.checkpoint, stopwatch),
        ]
        with stopwatch("training"):
            trainer.fit(module, data, ckpt_path=run_dir.checkpoint if run_dir.checkpoint.exists() else None)
        if not trainer.is_global_zero:
            return None

        with stopwatch("testing"):
            if refresh:
                snapshot = refresh.snapshot(module.to(trainer.strategy.root_device).eval())
                write_pseudo_labels(snapshot, run_dir, files.corrections, settings.data)
            device, scores = str(trainer.strategy.root_device), {}
            predictor = Predictor.load(run_dir.model, device, classes_in(module), exact=True)
            for name, test_set in files.tests.items():
                scores[name] = _score(predictor, test_set, run_dir.predictions / name, settings.data)
                tracker.log(f"test/{name}", scores[name])
    return {
        "test": scores,
        "pseudo_labels": refresh.history.rounds if refresh else [],
        "corrections": _corrections(files, module.sod),
        "model_epoch": keeper.epoch,
        "training_images": len(files.training),
        "parameters": module.count_parameters(),
        "seconds": stopwatch.seconds(),
        "versions": {library: version(library) for library in _LIBRARIES},
        "seed": settings.seed,
    }


def quieten_lightning() -> None:
    """Its tips and hints are about choices that were made on purpose here."""
    logging.getLogger("lightning.pytorch.utilities.rank_zero").setLevel(logging.WARNING)
    hints = "many workers|in eval mode|number of training batches|LeafSpec|across ranks is zero|sync_dist=True"
    warnings.filterwarnings("ignore", f".*({hints})")


def _corrections(files: Datasets, network: SaliencyNetwork) -> dict[str, int]:
    counts = files.corrections.counts()
    return counts | {"inherited": network.corrections - counts["drawn"] - counts["accepted"]}


def _score(predictor: Predictor, test_set: ScoredSet, folder: Path, data: Data) -> dict[str, float]:
    """As `wsod predict --exact` and `wsod score` do it, so that the figures are those of the maps that users get."""
    jobs = [Job(sample.image, sample.depth, folder / f"{sample.name}.png") for sample in test_set.samples]
    if problems := run_jobs(predictor, jobs, batch_size=data.batch_size):
        raise WsodError("\n".join(problems))
    pairs = [(job.output, mask) for job, mask in zip(jobs, test_set.masks, strict=True)]
    return score_pairs(pairs, data.object_values or ())
