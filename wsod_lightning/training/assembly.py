"""From settings to parts. This is the only place where the two meet."""

from collections.abc import Sequence
from typing import Any

import hydra.utils
import torch
from hydra.errors import InstantiationException
from lightning import Callback, Trainer
from lightning.pytorch.callbacks import TQDMProgressBar
from lightning.pytorch.loggers import Logger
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
    sod = SodNetwork(backbone, decoder, cfg.data.size, cfg.data.depth, cfg.network.fusion)
    # As a partial, because Hydra would read a "${" in a category's name as an interpolation.
    csel = build(cfg.csel, _partial_=True)(categories=categories) if with_csel else None
    return WeaklySupervised(sod, csel, build(cfg.loss), Optimisation(**cfg.optimizer), cfg.seed)


def build_trainer(settings: DictConfig, callbacks: list[Callback], loggers: list[Logger]) -> Trainer:
    arguments = build(settings)
    callbacks = [*arguments.pop("callbacks", []), *callbacks]
    if arguments.get("enable_progress_bar", True):
        callbacks.insert(0, TQDMProgressBar())
    return Trainer(
        callbacks=callbacks,
        logger=loggers,
        plugins=[CheckpointFile()],
        enable_checkpointing=False,  # EpochCheckpoint does it
        use_distributed_sampler=False,  # the DataModule does it
        **arguments,
    )
