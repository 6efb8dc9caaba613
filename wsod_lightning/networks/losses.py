"""The paper's losses, and the fast recipe's."""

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


def overlap_loss(logits: Tensor, label: Tensor) -> Tensor:
    """The square root of one minus the soft IoU, for each image.

    Unlike cross-entropy, the IoU weighs all object sizes alike. The root lets a label pull less the more the network
    disagrees with it, and such labels are mostly wrong.
    """
    saliency = logits.float().sigmoid()
    label = resized(label, saliency.shape[-2:])
    overlap = (saliency * label).sum((2, 3))
    error = 1 - (overlap + 1) / ((saliency + label).sum((2, 3)) - overlap + 1)
    return (error + 1e-4).sqrt().mean()  # the root's slope is infinite at zero
