"""cmSalGAN's LightningModule: the adversarial stage, then the edge stage."""

import math
from collections.abc import Callable, Mapping

import torch
from torch import Tensor, nn
from torch.optim import Adam

from wsod_lightning.caching.image_set import Batch
from wsod_lightning.networks.cmsalgan.discriminator import Discriminator
from wsod_lightning.networks.cmsalgan.generator import Generator, Maps
from wsod_lightning.networks.cmsalgan.losses import (
    boundaries,
    deep_supervision_loss,
    edge_loss,
    saliency_loss,
    view_loss,
)
from wsod_lightning.networks.stages import Inputs
from wsod_lightning.training.module import Optimisation, ReadMask, SaliencyModule

Losses = Callable[[Inputs, Tensor], Mapping[str, Tensor]]  # of inputs and their masks, by name


class CmSalGan(SaliencyModule):
    """In the last `edge_epochs`, or the same share of `max_steps`, the streams are frozen. Before, the edge module is.

    The stage follows from the epoch and the step, and whose turn it is from the batch, so a checkpoint holds neither.
    `edge_batch` draws from an edge dataset, if there is one.
    """

    sod: Generator

    def __init__(
        self,
        sod: Generator,
        discriminator: Discriminator | None,
        optimisation: Optimisation,
        edge_epochs: int,
        edge_batch: Callable[[torch.device], Batch] | None = None,
        read_mask: ReadMask | None = None,
    ) -> None:
        super().__init__(sod, optimisation, read_mask)
        self.discriminator, self.edge_epochs, self.edge_batch = discriminator, edge_epochs, edge_batch
        self.automatic_optimization = False
        self.train()

    def configure_optimizers(self) -> list[Adam]:
        settings, sod = self.optimisation, self.sod
        parts: dict[str, dict[nn.Module, float]] = {
            "generator": {sod.encoders: settings.backbone_lr_scale, sod.decoders: 1, sod.head: 1}
        }
        if self.discriminator is not None:
            parts["discriminator"] = {self.discriminator: settings.discriminator_lr_scale}
        if sod.edges is not None:
            parts["edges"] = {sod.edges: 1, sod.head: 1}
        self.roles = list(parts)
        return [
            self.adam([(scale, list(part.parameters())) for part, scale in each.items()]) for each in parts.values()
        ]

    def on_train_epoch_start(self) -> None:
        super().on_train_epoch_start()
        self._share_statistics()

    def on_validation_start(self) -> None:
        self._share_statistics()

    def training_step(self, batch: Batch, batch_idx: int) -> None:
        in_edge_stage, progress = self._stage(batch_idx)
        for part in self.sod.encoders, self.sod.decoders:
            part.train(not in_edge_stage)
        if self.sod.edges is not None:
            self.sod.edges.train(in_edge_stage)
        if in_edge_stage:
            if self.edge_batch and self.global_step + 1 < self.optimisation.max_steps:
                self._step("edges", self._edge_set_losses, self.edge_batch(self.device), progress)
            self._step("edges", self._edge_stage_losses, batch, progress)
        # Without a discriminator its turns pass, so that every variant of the generator takes as many steps.
        elif (self.current_epoch * self.trainer.num_training_batches + batch_idx) % 2 == 0:
            self._step("generator", self._generator_losses, batch, progress)
        elif self.discriminator is not None:
            self._step("discriminator", self._discriminator_losses, batch, progress)

    def _stage(self, batch_idx: int) -> tuple[bool, float]:
        """Whether this is the edge stage, and how much of the stage is done. Each has a cosine decay of its own."""
        epochs, steps = self.trainer.max_epochs or 1, self.optimisation.max_steps
        done = self.current_epoch + batch_idx / self.trainer.num_training_batches
        clocks: list[tuple[float, float, float]] = [(done, epochs - self.edge_epochs, epochs)]  # now, edge stage, end
        if steps < math.inf:
            clocks.append((self.global_step, steps - math.ceil(steps * self.edge_epochs / epochs), steps))
        if begun := [(now - start) / (end - start) for now, start, end in clocks if now >= start]:
            return True, max(begun)
        return False, max(now / start for now, start, _ in clocks)

    def _generator_losses(self, inputs: Inputs, mask: Tensor) -> dict[str, Tensor]:
        """Eq. 3."""
        maps = self.sod.maps(inputs)
        losses = {
            "saliency": saliency_loss(maps.fused, mask),
            "sides": deep_supervision_loss(maps.sides.values(), mask),
        }
        if self.discriminator is not None:
            on_rgb, on_depth = self._verdicts(inputs, maps)
            losses["adversarial"] = view_loss(as_rgb=on_depth, as_depth=on_rgb)
        return losses

    def _discriminator_losses(self, inputs: Inputs, mask: Tensor) -> dict[str, Tensor]:
        """Eq. 2."""
        return {"discriminator": view_loss(*self._verdicts(inputs, self.sod.maps(inputs)))}

    def _edge_stage_losses(self, inputs: Inputs, mask: Tensor) -> dict[str, Tensor]:
        maps = self.sod.maps(inputs)
        losses = {"saliency": saliency_loss(maps.fused, mask)}
        if self.edge_batch is None:
            losses["edge"] = edge_loss(maps.edges, boundaries(mask))
        return losses

    def _edge_set_losses(self, inputs: Inputs, edges: Tensor) -> dict[str, Tensor]:
        return {"edge": edge_loss(self.sod.edge_maps(inputs), edges)}

    def _verdicts(self, inputs: Inputs, maps: Maps) -> list[Tensor]:
        assert self.discriminator is not None
        return [self.discriminator(inputs.photo, maps.sides[view][-1].sigmoid()) for view in ("rgb", "depth")]

    def _step(self, role: str, compute: Losses, batch: Batch, progress: float) -> None:
        assert batch.target is not None
        optimizers = self.optimizers()
        optimizer = optimizers[self.roles.index(role)] if isinstance(optimizers, list) else optimizers
        self.set_rate(optimizer.optimizer, progress)
        with self.toggled_optimizer(optimizer):  # no gradient is computed for what it does not train
            losses = compute(batch.inputs, batch.target)
            total = torch.stack(list(losses.values())).sum()
            self.manual_backward(total)
            optimizer.step()
            optimizer.zero_grad()
        self.log_losses(losses, total if "saliency" in losses else None, batch)

    def _share_statistics(self) -> None:
        """Under manual optimisation DDP lets each process keep its own, though only the first one's are saved."""
        if self.trainer.world_size > 1:
            for buffer in self.sod.buffers():
                torch.distributed.broadcast(buffer, 0)
