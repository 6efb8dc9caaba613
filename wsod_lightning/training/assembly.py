"""From settings to parts. This is the only place where the two meet."""

from collections.abc import Sequence
from typing import Any

import hydra.utils
import torch
from hydra.errors import InstantiationException
from lightning import Trainer
from lightning.pytorch.callbacks import TQDMProgressBar
from lightning.pytorch.loggers import Logger
from lightning.pytorch.utilities.exceptions import MisconfigurationException
from omegaconf import DictConfig

from wsod_lightning.errors import WsodError
from wsod_lightning.networks.sod import SodNetwork
from wsod_lightning.training.callbacks import CheckpointFile
from wsod_lightning.training.module import Optimisation, WeaklySupervised


def build(settings: DictConfig | None, **arguments: Any) -> Any:
    """The object that `settings` describes, or None for a part that is turned off."""
    if not settings:
        return None
    try:
        return hydra.utils.instantiate(settings, _convert_="all", **arguments)
    except InstantiationException as error:
        if isinstance(error.__cause__, WsodError):
            raise error.__cause__ from None
        raise


def build_module(cfg: DictConfig, categories: Sequence[str], with_csel: bool) -> WeaklySupervised:
    torch.manual_seed(cfg.seed)
    backbone = build(cfg.backbone)
    if cfg.network.freeze_backbone:
        backbone.freeze()
    decoder = build(cfg.decoder, channels=backbone.channels)
    if cfg.data.depth and not (cfg.network.fusion or getattr(decoder, "uses_depth", False)):
        raise WsodError("Depth would reach neither backbone nor decoder. Set network.fusion=identity or decoder=sharp.")
    sod = SodNetwork(backbone, decoder, cfg.data.size, cfg.data.depth, cfg.network.fusion)
    # As a partial, because Hydra would read a "${" in a category's name as an interpolation.
    csel = build(cfg.csel, _partial_=True)(categories=categories) if with_csel else None
    return WeaklySupervised(sod, csel, build(cfg.loss), Optimisation(**cfg.optimizer), cfg.seed)


def build_trainer(settings: DictConfig, loggers: list[Logger]) -> Trainer:
    arguments = build(settings)
    callbacks = arguments.pop("callbacks", [])
    if arguments.get("enable_progress_bar", True):
        callbacks.append(TQDMProgressBar())
    try:
        trainer = Trainer(
            callbacks=callbacks,
            logger=loggers,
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
