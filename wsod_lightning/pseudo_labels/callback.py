"""The loop that closes the system: new pseudo labels every τ epochs, written back into the DataModule."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import AbstractContextManager, closing, nullcontext
from typing import Any

import numpy as np
import torch
from lightning import Callback, Trainer
from PIL import Image
from torch import Tensor
from tqdm import tqdm

from wsod_lightning.data.datamodule import BLOCK, SaliencyData
from wsod_lightning.data.preprocess import Refiner, to_uint8
from wsod_lightning.pseudo_labels.evidence import Evidence, Witnesses
from wsod_lightning.pseudo_labels.history import LabelHistory
from wsod_lightning.pseudo_labels.initial import InitialLabels
from wsod_lightning.pseudo_labels.refiner_pool import refine_all, refiner_workers
from wsod_lightning.pseudo_labels.rules import UpdateRule

RoundReport = Callable[[dict[str, float], Image.Image], None]


class PseudoLabelRefresh(Callback):
    """Makes round 0 before the first epoch and, if there is a `rule`, another round every `tau` epochs.

    The LightningModule has the networks as `sod` and `csel`. Each process of a run makes its share of the labels.
    """

    def __init__(
        self,
        data: SaliencyData,
        initial: InitialLabels,
        rule: UpdateRule | None,
        refiner: Refiner | None,
        tau: int,
        history: LabelHistory,
        report: RoundReport,
        workers: int | None = None,
        timed: Callable[[str], AbstractContextManager[Any]] = nullcontext,
    ) -> None:
        self.data, self.initial, self.rule, self.refiner, self.tau = data, initial, rule, refiner, tau
        self.history, self.report, self.workers, self.timed = history, report, workers, timed

    @torch.no_grad()
    def on_fit_start(self, trainer: Trainer, pl_module: Any) -> None:
        # The last hook before the loader's workers start to prefetch.
        if self.history.rounds:
            return
        with self.timed("initial_labels"):
            self._write_back(trainer, self.initial(self.data.training, self._share(trainer), pl_module.device))
            self._record(self._witnesses(pl_module), epoch=0, confidence=None)

    @torch.no_grad()
    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        epochs = trainer.current_epoch + 1
        if self.rule is None or epochs % self.tau:
            return
        pl_module.eval()
        with self.timed("refresh"):
            witnesses, weights = self._witnesses(pl_module), torch.zeros(2, len(self.data.training))
            self._write_back(trainer, self._propose(trainer, self.rule, witnesses, weights))
            judged, confidence = self._joined(trainer, weights)
            self._record(witnesses, epochs, confidence if judged.any() else None)
        pl_module.train()

    def state_dict(self) -> dict[str, Any]:
        return self.history.state_dict()

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.history.load_state_dict(state_dict)

    def _propose(
        self, trainer: Trainer, rule: UpdateRule, witnesses: Witnesses, weights: Tensor
    ) -> Iterator[np.ndarray]:
        """Yield the rule's labels, and note in `weights` whether each was judged, and how."""
        share, precision = self._share(trainer), trainer.precision_plugin.forward_context
        batch_size = self.data.batch_size * (4 if witnesses.device.type == "cuda" else 1)  # no gradients to hold
        for start in range(0, len(share), batch_size):
            indices = list(share[start : start + batch_size])
            evidence = Evidence(witnesses, indices)
            with precision():
                proposal = rule(evidence)
            if proposal.confidence is not None:
                weights[0, indices], weights[1, indices] = 1, proposal.confidence.float().cpu()
            yield from to_uint8(proposal.label[:, 0].float().cpu().numpy())

    def _write_back(self, trainer: Trainer, maps: Iterable[np.ndarray]) -> None:
        images, share = self.data.training, self._share(trainer)
        title = f"Pseudo labels, round {len(self.history.rounds)}"
        with closing(self._refined(trainer, maps)) as labels:  # so that the workers end at once on any error
            progress = tqdm(labels, title, len(share), unit="image", disable=not trainer.is_global_zero)
            for index, label in zip(share, progress, strict=True):
                self.data.set_pseudo_labels(index, torch.tensor(label))
        if trainer.world_size > 1:
            own = torch.zeros(len(images), 1, 1, dtype=torch.uint8)
            own[list(share)] = 1
            for block in (slice(start, start + BLOCK) for start in range(0, len(images), BLOCK)):
                self.data.set_pseudo_labels(block, self._joined(trainer, images.pseudo_labels[block] * own[block]))

    def _refined(self, trainer: Trainer, maps: Iterable[np.ndarray]) -> Generator[np.ndarray, None, None]:
        if self.refiner is not None:
            inputs = self.data.training.inputs
            photos = (np.ascontiguousarray(inputs[index][:3].transpose(1, 2, 0)) for index in self._share(trainer))
            workers = self.workers or refiner_workers(trainer.num_devices)
            maps = refine_all(self.refiner, zip(photos, maps, strict=True), workers)
        yield from maps

    def _record(self, witnesses: Witnesses, epoch: int, confidence: Tensor | None) -> None:
        self.report(self.history.record(witnesses, epoch, confidence), self.history.panel())

    def _witnesses(self, module: Any) -> Witnesses:
        return Witnesses(self.data.training, module.sod, module.csel, module.device)

    def _share(self, trainer: Trainer) -> range:
        return range(trainer.global_rank, len(self.data.training), trainer.world_size)

    @staticmethod
    def _joined(trainer: Trainer, values: Tensor) -> Tensor:
        """Each process leaves zeros outside its share, so the sum is the whole."""
        if trainer.world_size == 1:
            return values
        return trainer.strategy.reduce(values.to(trainer.strategy.root_device), reduce_op="sum").cpu()
