"""What the LightningModules share, and that of every weakly supervised recipe."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from lightning import LightningModule
from torch import Tensor, nn

from wsod_lightning.data.datamodule import Batch, cached_maps
from wsod_lightning.data.masks import read_mask
from wsod_lightning.data.preprocess import to_uint8
from wsod_lightning.evaluation.torch_metric import SaliencyMetrics
from wsod_lightning.inference.maps import saliency_map
from wsod_lightning.networks.csel import Csel
from wsod_lightning.networks.losses import csel_losses
from wsod_lightning.networks.sod import SodNetwork

SaliencyLoss = Callable[[Tensor, Tensor], Tensor]  # logits, pseudo label


@dataclass(frozen=True)
class Optimisation:
    lr: float
    backbone_lr_scale: float = 1.0
    clip_lr_scale: float = 1.0
    cosine_decay: bool = False
    discriminator_lr_scale: float = 1.0


def cosine(progress: float) -> float:
    return (1 + math.cos(math.pi * progress)) / 2


class SaliencyModule(LightningModule):
    """`sod` is the network that is validated, and saved as the model."""

    trainer: Any

    def __init__(self, sod: nn.Module, optimisation: Optimisation, seed: int) -> None:
        super().__init__()
        self.sod, self.optimisation, self.seed = sod, optimisation, seed
        self.validation_metrics = SaliencyMetrics()

    def on_train_epoch_start(self) -> None:
        # Augmentation and dropout then depend on the epoch alone, so a resumed run repeats an unbroken one.
        torch.manual_seed(hash((self.seed, self.current_epoch, self.global_rank)))

    def log_losses(self, losses: Mapping[str, Tensor], total: Tensor | None, images: int) -> None:
        # Not synced between processes: Lightning would do that lazily, out of step with the refresh's own exchange.
        logged: dict[str, Any] = {"on_step": False, "on_epoch": True, "batch_size": images}
        if total is not None:
            self.log("loss/total", total, prog_bar=True, **logged)
        self.log_dict({f"loss/{name}": loss for name, loss in losses.items()}, **logged)

    def logits(self, batch: Batch) -> Tensor:
        return self.sod(batch["inputs"])

    def validation_step(self, batch: Batch, batch_idx: int) -> None:
        logits = self.logits(batch)[:, 0].float().cpu().numpy()
        for index, image_logits in zip(batch["index"].tolist(), logits, strict=True):
            mask = read_mask(self.trainer.datamodule.validation_masks[index])
            self.validation_metrics.update(to_uint8(saliency_map(image_logits, mask.shape)), mask)

    def on_validation_epoch_end(self) -> None:
        self.log_dict({f"val/{name}": value for name, value in self.validation_metrics.compute().items()})
        self.validation_metrics.reset()


class WeaklySupervised(SaliencyModule):
    """Trains the SOD network, and CSEL when there is one, side by side on the same pseudo labels."""

    sod: SodNetwork

    def __init__(
        self, sod: SodNetwork, csel: Csel | None, loss: SaliencyLoss, optimisation: Optimisation, seed: int = 0
    ) -> None:
        super().__init__(sod, optimisation, seed)
        self.csel, self.loss = csel, loss
        self.compiled: Callable[..., Tensor] | None = None  # `sod`, where that pays
        self.train()

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        inputs, label = batch["inputs"], batch["label"]
        losses = {"saliency": self.loss(self.logits(batch), label)}  # Eq. 27
        total = losses["saliency"]
        if self.csel is not None:
            parts = csel_losses(self.csel(inputs), batch["category"], label)
            total = total + torch.stack(list(parts.values())).mean()  # Eq. 14
            losses |= parts
        self.log_losses(losses, total, len(inputs))
        return total

    def logits(self, batch: Batch) -> Tensor:
        # Each other shape or mode would be compiled anew, which takes minutes.
        usual = self.training and len(batch["inputs"]) == self.trainer.datamodule.batch_size
        return (self.compiled if self.compiled and usual else self.sod)(batch["inputs"], cached_maps(batch))

    def configure_optimizers(self) -> Any:
        settings = self.optimisation
        scales = dict.fromkeys(self.sod.backbone.parameters(), settings.backbone_lr_scale)
        if self.csel is not None:
            scales |= dict.fromkeys(self.csel.clip.parameters(), settings.clip_lr_scale)
        groups: dict[float, list[Tensor]] = {}
        for parameter in self.parameters():
            if parameter.requires_grad:
                groups.setdefault(scales.get(parameter, 1.0), []).append(parameter)
        optimizer = torch.optim.Adam(
            [{"params": group, "lr": settings.lr * scale} for scale, group in groups.items()],
            fused=not self.trainer.gradient_clip_val,
        )
        if not settings.cosine_decay:
            return optimizer
        steps = max(1, self.trainer.estimated_stepping_batches)
        decay = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: cosine(step / steps))
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": decay, "interval": "step"}}
