"""The paper's losses, and the fast recipe's."""

import torch.nn.functional as F
from torch import Tensor

from wsod_lightning.networks.layers import resized
from wsod_lightning.networks.stages import CselOutput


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


def word_losses(output: CselOutput, targets: Tensor, known: Tensor) -> dict[str, Tensor]:
    """Eq. 11-13 for scenes with any number of words: `targets` [B, K, h, w] count where `known` [B, K].

    Each word is a question of its own, so the classes do not share a softmax.
    """
    present = targets.mean((2, 3)) > 0.005
    absent = targets.amax((2, 3)) < 0.5
    patch_targets = resized(targets, output.matching_logits.shape[-2:], antialias=True)

    def mean_of(losses: Tensor, counts: Tensor) -> Tensor:
        return (losses * (counts & known)).sum() / (counts & known).sum().clamp(min=1)

    classification = F.binary_cross_entropy_with_logits(output.class_similarity, present.float(), reduction="none")
    matching = F.binary_cross_entropy_with_logits(output.matching_logits, patch_targets, reduction="none")
    return {
        "classification": mean_of(classification, present | absent),
        "matching_map": mean_of(matching.mean((2, 3)), known),
        "category_map": mean_of(_overlap_errors(resized(output.category_logits, targets.shape[-2:]), targets), present),
    }


def correction_loss(logits: Tensor, label: Tensor, corrected: Tensor, weight: float = 5) -> Tensor:
    """Cross-entropy where `corrected` [B]. An IoU barely pulls on a sure mistake, and corrections are of those."""
    errors = F.binary_cross_entropy_with_logits(logits.float(), resized(label, logits.shape[-2:]), reduction="none")
    return weight * (errors.mean((1, 2, 3)) * corrected).mean()


def overlap_loss(logits: Tensor, label: Tensor) -> Tensor:
    """The square root of one minus the soft IoU, for each image.

    Unlike cross-entropy, the IoU weighs all object sizes alike. The root lets a label pull less the more the network
    disagrees with it, and such labels are mostly wrong. An empty label has no IoU, so there the marked share counts.
    """
    return _overlap_errors(logits, label).mean()


def _overlap_errors(logits: Tensor, label: Tensor) -> Tensor:
    saliency = logits.float().sigmoid()
    label = resized(label, saliency.shape[-2:])
    overlap = (saliency * label).sum((2, 3))
    error = 1 - (overlap + 1) / ((saliency + label).sum((2, 3)) - overlap + 1)
    error = (error + 1e-4).sqrt()  # the root's slope is infinite at zero
    return error.where(label.amax((2, 3)) > 0.01, 2 * saliency.mean((2, 3)))
