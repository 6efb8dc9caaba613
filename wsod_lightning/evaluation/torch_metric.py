"""The saliency metrics as a torchmetrics Metric, for use inside Lightning."""

import numpy as np
import torch
from torch import Tensor
from torchmetrics import Metric

from wsod_lightning.evaluation.metrics import STATISTICS, measure, summarise

# States are fixed-point integers: their sum is the same in any order, `module.to(dtype)` leaves them alone, and Apple's
# GPUs, which have no float64, can hold them.
_ONE = 2**36


class SaliencyMetrics(Metric):
    """The metrics of `wsod score`, fed one uint8 [height, width] pair at a time."""

    full_state_update = False
    is_differentiable = False

    total: Tensor
    images: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.add_state("total", torch.zeros(STATISTICS, dtype=torch.int64), dist_reduce_fx="sum")
        self.add_state("images", torch.tensor(0), dist_reduce_fx="sum")

    def update(self, prediction: np.ndarray | Tensor, mask: np.ndarray | Tensor) -> None:
        statistics = measure(_to_numpy(prediction), _to_numpy(mask))
        self.total += torch.from_numpy(np.rint(statistics * _ONE).astype(np.int64)).to(self.total.device)
        self.images += 1

    def compute(self) -> dict[str, Tensor]:
        scores = summarise(_to_numpy(self.total) / _ONE / int(self.images))
        return {name: torch.tensor(score, device=self.total.device) for name, score in scores.items()}


def _to_numpy(array: np.ndarray | Tensor) -> np.ndarray:
    return array.numpy(force=True) if isinstance(array, Tensor) else array
