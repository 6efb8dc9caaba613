"""cmSalGAN's LightningModule: the adversarial stage, then the edge stage."""

import logging
from collections.abc import Mapping
from typing import Any

import torch
from lightning.pytorch.strategies import DDPStrategy
from torch import Tensor

from wsod_lightning.data.datamodule import Batch
from wsod_lightning.networks.cmsalgan.discriminator import Discriminator
from wsod_lightning.networks.cmsalgan.generator import Generator, Maps
from wsod_lightning.networks.cmsalgan.losses import (
    boundaries,
    deep_supervision_loss,
    edge_loss,
    saliency_loss,
    view_loss,
)
from wsod_lightning.training.module import Optimisation, SaliencyModule, cosine

log = logging.getLogger(__name__)


class CmSalGan(SaliencyModule):
    """In the last `edge_epochs` the streams are frozen. Before them the edge module is.

    The stage follows from the epoch, and whose turn it is from the batch, so a checkpoint needs to hold neither.
    """

    sod: Generator

    def __init__(
        self,
        sod: Generator,
        discriminator: Discriminator | None,
        optimisation: Optimisation,
        edge_epochs: int,
        seed: int = 0,
    ) -> None:
        super().__init__(sod, optimisation, seed)
        self.discriminator, self.edge_epochs = discriminator, edge_epochs
        self.automatic_optimization = False
        self.train()

    @property
    def edge_start(self) -> int:
        return self.trainer.max_epochs - self.edge_epochs

    @property
    def in_edge_stage(self) -> bool:
        return self.current_epoch >= self.edge_start

    def setup(self, stage: str) -> None:
        if isinstance(strategy := self.trainer.strategy, DDPStrategy):
            strategy._ddp_kwargs["find_unused_parameters"] = True  # each step trains a part of the weights

    def configure_optimizers(self) -> Any:
        settings, sod = self.optimisation, self.sod
        parts: dict[str, Any] = {"generator": {sod.encoders: settings.backbone_lr_scale, sod.decoders: 1, sod.head: 1}}
        if self.discriminator is not None:
            parts["discriminator"] = {self.discriminator: settings.discriminator_lr_scale}
        if sod.edges is not None:
            parts["edges"] = {sod.edges: 1, sod.head: 1}
        self.roles = list(parts)
        return [
            torch.optim.Adam(
                [{"params": part.parameters(), "scale": scale} for part, scale in scales.items()], fused=True
            )
            for scales in parts.values()
        ]

    def on_train_epoch_start(self) -> None:
        super().on_train_epoch_start()
        self._share_statistics()
        for part in self.sod.encoders, self.sod.decoders:
            part.train(not self.in_edge_stage)
        if self.sod.edges is not None:
            self.sod.edges.train(self.in_edge_stage)
        if self.current_epoch == self.edge_start and self.trainer.is_global_zero:
            log.info(f"The edge stage begins, for the last {self.edge_epochs} of {self.trainer.max_epochs} epochs.")

    def on_train_end(self) -> None:
        if self.edge_epochs and self.current_epoch <= self.edge_start:
            log.warning("Training stopped before the edge stage, so the edge module is untrained.")

    def on_validation_start(self) -> None:
        self._share_statistics()

    def training_step(self, batch: Batch, batch_idx: int) -> None:
        if not self.in_edge_stage:
            # Without a discriminator its turns pass, so that every variant of the generator takes as many steps.
            if (self.current_epoch * self.trainer.num_training_batches + batch_idx) % 2 == 0:
                self._step("generator", self._generator_losses, batch, batch_idx)
            elif self.discriminator is not None:
                self._step("discriminator", self._discriminator_losses, batch, batch_idx)
            return
        if self.trainer.datamodule.edges is not None:
            self._step("edges", self._edge_set_losses, self.trainer.datamodule.edge_batch(self.device), batch_idx)
        self._step("edges", self._edge_stage_losses, batch, batch_idx)

    def _generator_losses(self, batch: Batch) -> dict[str, Tensor]:
        """Eq. 3."""
        maps, mask = self.sod.maps(batch["inputs"]), batch["mask"]
        losses = {
            "saliency": saliency_loss(maps.fused, mask),
            "sides": deep_supervision_loss(maps.sides.values(), mask),
        }
        if self.discriminator is not None:
            on_rgb, on_depth = self._verdicts(batch, maps)
            losses["adversarial"] = view_loss(as_rgb=on_depth, as_depth=on_rgb)
        return losses

    def _discriminator_losses(self, batch: Batch) -> dict[str, Tensor]:
        """Eq. 2."""
        return {"discriminator": view_loss(*self._verdicts(batch, self.sod.maps(batch["inputs"])))}

    def _edge_stage_losses(self, batch: Batch) -> dict[str, Tensor]:
        maps = self.sod.maps(batch["inputs"])
        losses = {"saliency": saliency_loss(maps.fused, batch["mask"])}
        if self.trainer.datamodule.edges is None:
            losses["edge"] = edge_loss(maps.edges, boundaries(batch["mask"]))
        return losses

    def _edge_set_losses(self, batch: Batch) -> dict[str, Tensor]:
        return {"edge": edge_loss(self.sod.edge_maps(batch["inputs"]), batch["mask"])}

    def _verdicts(self, batch: Batch, maps: Maps) -> list[Tensor]:
        assert self.discriminator is not None
        photos = batch["inputs"][:, :3]
        return [self.discriminator(photos, maps.sides[view][-1].sigmoid()) for view in ("rgb", "depth")]

    def _step(self, role: str, compute: Any, batch: Batch, batch_idx: int) -> None:
        optimizers: Any = self.optimizers()
        optimizer = optimizers[self.roles.index(role)] if len(self.roles) > 1 else optimizers
        for group in optimizer.param_groups:
            group["lr"] = self._rate(batch_idx) * group["scale"]
        with self.toggled_optimizer(optimizer):  # no gradient is computed for what it does not train
            losses: Mapping[str, Tensor] = compute(batch)
            total = torch.stack(list(losses.values())).sum()
            self.manual_backward(total)
            optimizer.step()
            optimizer.zero_grad()
        self.log_losses(losses, total if "saliency" in losses else None, len(batch["inputs"]))

    def _rate(self, batch_idx: int) -> float:
        """With `cosine_decay`, each stage has a decay of its own."""
        if not self.optimisation.cosine_decay:
            return self.optimisation.lr
        first, epochs = (self.edge_start, self.edge_epochs) if self.in_edge_stage else (0, self.edge_start)
        done = self.current_epoch - first + batch_idx / self.trainer.num_training_batches
        return self.optimisation.lr * cosine(done / epochs)

    def _share_statistics(self) -> None:
        """Under manual optimisation DDP lets each process keep its own, though only the first one's are saved."""
        if self.trainer.world_size > 1:
            for buffer in self.sod.buffers():
                torch.distributed.broadcast(buffer, 0)
