"""From settings to a run's module, data, callbacks and trainer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, Trainer
from lightning.pytorch.callbacks import TQDMProgressBar
from lightning.pytorch.loggers import Logger
from lightning.pytorch.utilities.exceptions import MisconfigurationException
from omegaconf import DictConfig

from wsod_lightning.data.datamodule import ImageData, SaliencyData, SupervisedData
from wsod_lightning.data.image_set import ImageSet, TrainingSet
from wsod_lightning.data.masked_set import MaskedSet, square_edges, square_map, square_mask
from wsod_lightning.data.random_crop import RandomCrop
from wsod_lightning.errors import WsodError
from wsod_lightning.networks.cmsalgan.discriminator import Discriminator
from wsod_lightning.networks.cmsalgan.generator import Generator
from wsod_lightning.networks.cmsalgan.stream import DilatedEncoder
from wsod_lightning.networks.sod import SodNetwork
from wsod_lightning.pseudo_labels.callback import PseudoLabelRefresh
from wsod_lightning.pseudo_labels.history import LabelHistory
from wsod_lightning.training.building import build
from wsod_lightning.training.callbacks import FeatureCaching
from wsod_lightning.training.checkpoint import CheckpointFile
from wsod_lightning.training.cmsalgan_module import CmSalGan
from wsod_lightning.training.hardware import FastKernels, default_precision, loader_workers
from wsod_lightning.training.methods import edge_epochs
from wsod_lightning.training.module import Optimisation, SaliencyModule, WeaklySupervised
from wsod_lightning.training.outputs import write_pseudo_labels
from wsod_lightning.training.run_dir import RunDir
from wsod_lightning.training.sources import Sources
from wsod_lightning.training.stopwatch import Stopwatch
from wsod_lightning.training.tracking import Tracker


@dataclass(frozen=True)
class Workplace:
    cache_dir: Path
    run_dir: RunDir
    tracker: Tracker
    stopwatch: Stopwatch


@dataclass(frozen=True)
class Parts:
    """What a method brings to a run."""

    module: SaliencyModule
    data: ImageData
    callbacks: list[Callback]
    finish: Callable[[], list[dict[str, float]]] = list  # writes its pseudo labels, and returns their rounds' figures


def assemble(cfg: DictConfig, sources: Sources, place: Workplace) -> Parts:
    return {"weakly_supervised": _weakly_supervised, "cmsalgan": _cmsalgan}[cfg.method](cfg, sources, place)


def _weakly_supervised(cfg: DictConfig, sources: Sources, place: Workplace) -> Parts:
    categories = [sources.categories[sample.name] for sample in sources.training]
    images = TrainingSet(sources.training, categories, cfg.data.size, place.cache_dir)
    data = SaliencyData(images, build(cfg.augmentation), **_loading(cfg, sources, place.cache_dir))
    rule = build(cfg.get("update"))
    module = build_module(cfg, images.category_names, with_csel=rule is not None and rule.needs_csel)
    history = LabelHistory(images, sources.audit)
    refresh = PseudoLabelRefresh(
        data,
        build(cfg.initial_labels),
        rule,
        build(cfg.get("crf")),
        cfg.pseudo_labels.tau,
        history,
        place.tracker.log_round,
        cfg.pseudo_labels.workers,
        place.stopwatch,
    )

    def finish() -> list[dict[str, float]]:
        write_pseudo_labels(images, place.run_dir.pseudo_labels)
        return history.rounds

    return Parts(
        module, data, [FastKernels(cfg.network.compile), FeatureCaching(data, place.stopwatch), refresh], finish
    )


def _cmsalgan(cfg: DictConfig, sources: Sources, place: Workplace) -> Parts:
    uncropped, edges = round(cfg.data.size / cfg.cmsalgan.crop), sources.edges
    read = square_map if cfg.data.masks else square_mask
    data = SupervisedData(
        MaskedSet(sources.training, sources.masks, uncropped, place.cache_dir, read),
        MaskedSet(edges.samples, edges.masks, uncropped, place.cache_dir, square_edges) if edges else None,
        RandomCrop(cfg.data.size),
        **_loading(cfg, sources, place.cache_dir),
    )
    return Parts(build_cmsalgan(cfg), data, [FastKernels(compile_network=False)])


def _loading(cfg: DictConfig, sources: Sources, cache_dir: Path) -> dict[str, Any]:
    loading = {key: cfg.data[key] for key in ("batch_size", "workers", "min_epoch_images")} | {"seed": cfg.seed}
    if loading["workers"] is None:
        loading["workers"] = loader_workers(cfg.trainer.accelerator)
    if scored := sources.validation:
        loading |= {"validation": ImageSet(scored.samples, cfg.data.size, cache_dir), "validation_masks": scored.masks}
    return loading


def build_module(cfg: DictConfig, categories: Sequence[str], with_csel: bool) -> WeaklySupervised:
    torch.manual_seed(cfg.seed)
    backbone = build(cfg.backbone)
    if cfg.network.freeze_backbone:
        backbone.freeze()
    decoder = build(cfg.decoder, channels=backbone.channels)
    if cfg.data.depth and not (cfg.network.fusion or getattr(decoder, "uses_depth", False)):
        raise WsodError("Depth would reach neither backbone nor decoder. Set network.fusion=identity or decoder=sharp.")
    sod = SodNetwork(backbone, decoder, cfg.data.size, cfg.data.depth, cfg.network.fusion)
    mixed = cfg.trainer.precision is None
    # As a partial, because Hydra would read a "${" in a category's name as an interpolation.
    csel = build(cfg.csel, _partial_=True)(categories=categories, mixed_clip=mixed) if with_csel else None
    return WeaklySupervised(sod, csel, build(cfg.loss), Optimisation(**cfg.optimizer), cfg.seed)


def build_cmsalgan(cfg: DictConfig) -> CmSalGan:
    torch.manual_seed(cfg.seed)
    settings = cfg.cmsalgan
    views = ["rgb", "depth"] if settings.streams == "both" else [settings.streams]
    generator = Generator(
        {view: DilatedEncoder(settings.encoder, settings.pretrained) for view in views},
        cfg.data.size,
        list(settings.widths),
        settings.attention,
        settings.global_width,
        settings.local_width,
        settings.edge_width if settings.edge else None,
    )
    discriminator = Discriminator(cfg.data.size) if settings.adversarial and len(views) == 2 else None
    optimisation = Optimisation(**cfg.optimizer, discriminator_lr_scale=settings.discriminator_lr_scale)
    return CmSalGan(generator, discriminator, optimisation, edge_epochs(cfg), cfg.seed)


def build_trainer(settings: DictConfig, logger: Logger, folder: Path) -> Trainer:
    arguments = build(settings)
    if arguments["precision"] is None:
        arguments["precision"] = default_precision(arguments["accelerator"])
    arguments.setdefault("benchmark", not arguments.get("deterministic"))  # all inputs have one size
    arguments.setdefault("default_root_dir", folder)  # a SLURM requeue resumes whatever checkpoint it finds there
    callbacks = arguments.pop("callbacks", [])
    if arguments.get("enable_progress_bar", True):
        callbacks.append(TQDMProgressBar())
    try:
        trainer = Trainer(
            callbacks=callbacks,
            logger=logger,
            plugins=[CheckpointFile()],
            enable_checkpointing=False,  # EpochCheckpoint does it
            use_distributed_sampler=False,  # the DataModule does it
            **arguments,
        )
    except (MisconfigurationException, TypeError, ValueError) as error:
        raise WsodError(f"Lightning refuses the trainer.* settings: {error}") from error
    if trainer.precision not in ("32-true", "16-mixed", "bf16-mixed"):
        raise WsodError(f"trainer.precision is 32, 16-mixed or bf16-mixed, not {trainer.precision}.")
    return trainer
