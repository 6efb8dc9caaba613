"""The paper's losses, and the fast recipe's."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from wsod_lightning.networks.layers import resized


def pixel_position_aware_loss(logits: Tensor, label: Tensor) -> Tensor:
    """Weighted BCE plus weighted IoU, stressing pixels unlike their surroundings (F3Net; Wei et al., 2020)."""
    logits = resized(logits, label.shape[-2:])
    surroundings = F.avg_pool2d(F.avg_pool2d(label, (1, 31), 1, (0, 15)), (31, 1), 1, (15, 0))
    weight = 1 + 5 * (surroundings - label).abs()

    def total(values: Tensor) -> Tensor:
        return (weight * values).sum((2, 3))

    cross_entropy = total(F.binary_cross_entropy_with_logits(logits, label, reduction="none")) / weight.sum((2, 3))
    saliency = logits.sigmoid()
    overlap = total(saliency * label)
    return (cross_entropy + 1 - (overlap + 1) / (total(saliency + label) - overlap + 1)).mean()


def csel_losses(
    output: tuple[Tensor, Tensor, Tensor], category: Tensor, label: Tensor, temperature: float = 0.07
) -> dict[str, Tensor]:
    """Eq. 11-13. Their mean is Eq. 14."""
    class_similarity, matching_logits, category_logits = output
    return {
        "classification": F.cross_entropy(class_similarity / temperature, category),
        "matching_map": pixel_position_aware_loss(matching_logits, label),
        "category_map": pixel_position_aware_loss(category_logits, label),
    }


class PixelPositionAware:
    """Eq. 27."""

    def __call__(self, logits: Tensor, label: Tensor, inputs: Tensor) -> Tensor:
        return pixel_position_aware_loss(logits, label)


@dataclass(frozen=True)
class OverlapAndEdges:
    """One minus the soft IoU, plus a cost for each outline that runs between pixels of one colour.

    Unlike cross-entropy, the IoU lets the network disagree with a wrong label, and weighs all object sizes alike.
    """

    edge_weight: float = 2.0

    def __call__(self, logits: Tensor, label: Tensor, inputs: Tensor) -> Tensor:
        saliency = logits.float().sigmoid()
        label, colours = (resized(maps, saliency.shape[-2:]) for maps in (label, inputs[:, :3]))
        overlap = (saliency * label).sum((2, 3))
        loss = (1 - (overlap + 1) / ((saliency + label).sum((2, 3)) - overlap + 1)).mean()
        if not self.edge_weight:
            return loss
        return loss + self.edge_weight * sum(_cut_cost(saliency, colours, axis) for axis in (2, 3)) / 2


def _cut_cost(saliency: Tensor, colours: Tensor, axis: int, reach: int = 2) -> Tensor:
    """The chance that two pixels `reach` apart fall on different sides, weighted by how alike they look."""
    length = saliency.shape[axis] - reach
    here, there = saliency.narrow(axis, 0, length), saliency.narrow(axis, reach, length)
    difference = (colours.narrow(axis, 0, length) - colours.narrow(axis, reach, length)).square().sum(1, keepdim=True)
    return (torch.exp(-difference / 0.005) * (here + there - 2 * here * there)).mean()
