"""The paper's losses."""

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
