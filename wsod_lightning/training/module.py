"""What the LightningModules share, and that of every weakly supervised recipe."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from lightning import LightningModule
from torch import Tensor, nn
from torch.optim import Adam, Optimizer

from wsod_lightning.caching.image_set import Batch
from wsod_lightning.data.preprocess import to_uint8
from wsod_lightning.evaluation.torch_metric import SaliencyMetrics
from wsod_lightning.inference.maps import saliency_map
from wsod_lightning.networks.csel import Csel
from wsod_lightning.networks.devices import layout_for
from wsod_lightning.networks.listener import Listener
from wsod_lightning.networks.losses import correction_loss, csel_losses, word_losses
from wsod_lightning.networks.sod import SodNetwork
from wsod_lightning.networks.stages import Encoding, SaliencyNetwork
from wsod_lightning.training.checkpoint import upgrade_checkpoint
from wsod_lightning.training.collages import Collages
from wsod_lightning.training.lessons import paste

SaliencyLoss = Callable[[Tensor, Tensor], Tensor]  # logits, pseudo label
ReadMask = Callable[[int], np.ndarray]  # the human mask of a validation image, at its own size

# Any faster, CSEL's prompts and context decoder fit the training words at the cost of all others.
PROMPT_LR_SCALE, CONTEXT_LR_SCALE = 0.0003, 0.004
COMPILE_FROM_STEPS = 5000  # compiling takes minutes, which a shorter run would not win back


@dataclass(frozen=True)
class Optimisation:
    lr: float
    backbone_lr_scale: float = 1.0
    clip_lr_scale: float = 1.0
    discriminator_lr_scale: float = 1.0
    cosine_decay: bool = False
    max_steps: float = math.inf
    seed: int = 0


class SaliencyModule(LightningModule):
    """`sod` is the network that is validated, and saved as the model."""

    def __init__(self, sod: SaliencyNetwork, optimisation: Optimisation, read_mask: ReadMask | None) -> None:
        super().__init__()
        self.sod, self.optimisation, self.read_mask = sod, optimisation, read_mask
        self.validation_metrics = SaliencyMetrics()
        self.scales: dict[Optimizer, list[float]] = {}  # of the rate, for each group of weights

    def setup(self, stage: str) -> None:
        self.to(memory_format=layout_for(self.trainer.strategy.root_device))

    def on_train_start(self) -> None:
        self._stop_at_max_steps()
        # Fused Adam needs its moments laid out as the weights are, and a checkpoint may come from another device.
        for weight, state in (item for optimizer in self.trainer.optimizers for item in optimizer.state.items()):
            state |= {name: torch.empty_like(weight).copy_(state[name]) for name in state if name != "step"}

    def on_train_epoch_start(self) -> None:
        # Augmentation and dropout then depend on the epoch alone, so a resumed run repeats an unbroken one.
        torch.manual_seed(hash((self.optimisation.seed, self.current_epoch, self.global_rank)))

    def on_train_batch_end(self, outputs: object, batch: Batch, batch_idx: int) -> None:
        self._stop_at_max_steps()

    def adam(self, groups: list[tuple[float, list[nn.Parameter]]]) -> Adam:
        """Each group of weights comes with its share of the learning rate."""
        optimizer = Adam([{"params": weights} for _, weights in groups], fused=not self.trainer.gradient_clip_val)
        self.scales[optimizer] = [scale for scale, _ in groups]
        return optimizer

    def count_parameters(self) -> int:
        return sum(parameter.numel() for parameter in self.parameters())

    def set_rate(self, optimizer: Optimizer, progress: float) -> None:
        decay = (1 + math.cos(math.pi * progress)) / 2 if self.optimisation.cosine_decay else 1
        for group, scale in zip(optimizer.param_groups, self.scales[optimizer], strict=True):
            group["lr"] = self.optimisation.lr * scale * decay

    def log_losses(self, losses: Mapping[str, Tensor], total: Tensor | None, batch: Batch) -> None:
        # Not synced between processes: Lightning would do that lazily, out of step with the refresh's own exchange.
        images = len(batch.indices)
        if total is not None:
            self.log("loss/total", total, prog_bar=True, on_step=False, on_epoch=True, batch_size=images)
        for name, loss in losses.items():
            self.log(f"loss/{name}", loss, on_step=False, on_epoch=True, batch_size=images)

    def validation_step(self, batch: Batch, batch_idx: int) -> None:
        assert self.read_mask is not None
        logits = self.sod.logits(batch.inputs, batch.features)[:, 0].float().cpu().numpy()
        for mask, image_logits in zip(map(self.read_mask, batch.indices), logits, strict=True):
            self.validation_metrics.update(to_uint8(saliency_map(image_logits, mask.shape)), mask)

    def on_validation_epoch_end(self) -> None:
        self.log_dict({f"val/{name}": value for name, value in self.validation_metrics.compute().items()})
        self.validation_metrics.reset()

    def _stop_at_max_steps(self) -> None:
        # Given max_steps itself, the Trainer would resume inside the saved epoch, and end it a second time.
        self.trainer.should_stop |= self.global_step >= self.optimisation.max_steps


class WeaklySupervised(SaliencyModule):
    """Trains the SOD network, and CSEL when there is one, side by side on the same pseudo labels.

    CSEL is the paper's, `csel`, or a part of the SOD network. That one's words pass through `listener`.
    `compile_network` is None to compile only where that should pay: a long run on CUDA that trains its backbone.
    """

    sod: SodNetwork

    def __init__(
        self,
        sod: SodNetwork,
        csel: Csel | None,
        loss: SaliencyLoss,
        optimisation: Optimisation,
        read_mask: ReadMask | None = None,
        compile_network: bool | None = False,
        listener: Listener | None = None,
        collages: Collages | None = None,
    ) -> None:
        super().__init__(sod, optimisation, read_mask)
        self.csel, self.loss, self.compile_network = csel, loss, compile_network
        self.listener, self.collages = listener, collages
        self.train()

    def setup(self, stage: str) -> None:
        super().setup(stage)
        if self.listener is not None:
            self.listener.clip.to(self.trainer.strategy.root_device)

    def count_parameters(self) -> int:
        clip = self.listener.clip.parameters() if self.listener else ()
        return super().count_parameters() + sum(parameter.numel() for parameter in clip)

    def configure_optimizers(self) -> Adam:
        return self.adam([(scale, list(weights.values())) for scale, weights in self._groups().items()])

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        upgrade_checkpoint(checkpoint, self.sod, [list(weights) for weights in self._groups().values()])

    def on_train_start(self) -> None:
        super().on_train_start()
        self.steps = min(self.trainer.estimated_stepping_batches, self.optimisation.max_steps)
        pays = (
            self.device.type == "cuda"
            and not self.sod.has_trunk
            and self.steps - self.global_step >= COMPILE_FROM_STEPS
        )
        compiled = pays if self.compile_network is None else self.compile_network
        self.encode_full_batch = torch.compile(self.sod.encode, dynamic=False) if compiled else self.sod.encode

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        assert batch.target is not None and batch.word_target is not None and batch.inputs.words is not None
        self.set_rate(self.trainer.optimizers[0], self.global_step / self.steps)
        # A batch of another size would be compiled anew, which takes minutes.
        full = (photos := len(batch.indices)) == self.trainer.train_dataloader.batch_size  # type: ignore[union-attr]
        shown = self.collages.added_to(batch, self.sod, fresh_start=batch_idx == 0) if self.collages else batch
        assert shown.target is not None
        logits, tokens = (self.encode_full_batch if full else self.sod.encode)(shown.inputs, shown.features)
        losses, parts = {"saliency": self.loss(logits, shown.target)}, {}  # Eq. 27
        if batch.corrected is not None:
            losses["corrections"] = correction_loss(logits[:photos], batch.target, batch.corrected)
        if self.csel is not None:
            parts = csel_losses(self.csel(batch.inputs), batch.inputs.words, batch.word_target)
        elif self.listener is not None:
            assert batch.patches is not None
            lessons = paste(batch, tokens := tokens[:photos].detach(), self.listener.grid)
            words = F.normalize(lessons.mixtures @ self.listener.encode(batch.inputs.words), dim=-1)
            output = self.listener.csel(lessons.patches, Encoding(logits, lessons.tokens), words)
            parts = word_losses(output, lessons.targets, lessons.known)
            losses["translation"] = self.listener.csel.translation_loss(batch.patches, tokens)
        total = torch.stack([*losses.values(), *(part / len(parts) for part in parts.values())]).sum()  # Eq. 14
        self.log_losses(losses | parts, total, batch)
        return total

    def _groups(self) -> dict[float, dict[str, nn.Parameter]]:
        """The weights that learn, by their share of the rate."""
        scales = dict.fromkeys(self.sod.backbone.parameters(), self.optimisation.backbone_lr_scale)
        if self.csel is not None:
            scales |= dict.fromkeys(self.csel.clip.parameters(), self.optimisation.clip_lr_scale)
        if (word_csel := self.sod.csel) is not None:
            scales |= dict.fromkeys(word_csel.context_decoder.parameters(), CONTEXT_LR_SCALE)
            scales[word_csel.context] = PROMPT_LR_SCALE
        groups: dict[float, dict[str, nn.Parameter]] = {}
        for name, weight in self.named_parameters():
            if weight.requires_grad:
                groups.setdefault(scales.get(weight, 1.0), {})[name] = weight
        return groups
