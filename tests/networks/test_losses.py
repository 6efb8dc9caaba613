import numpy as np
import pytest
import torch

from wsod_lightning.networks.losses import OverlapAndEdges, csel_losses, pixel_position_aware_loss


def plain_pixel_position_aware(logits, label):
    saliency, padded = 1 / (1 + np.exp(-logits)), np.pad(label, 15)
    weight = np.empty_like(label)
    for row, column in np.ndindex(label.shape):
        weight[row, column] = 1 + 5 * abs(padded[row : row + 31, column : column + 31].mean() - label[row, column])
    cross_entropy = -(label * np.log(saliency) + (1 - label) * np.log(1 - saliency))
    overlap, both = (weight * saliency * label).sum(), (weight * (saliency + label)).sum()
    return (weight * cross_entropy).sum() / weight.sum() + 1 - (overlap + 1) / (both - overlap + 1)


def test_the_pixel_position_aware_loss_matches_a_plain_loop():
    torch.manual_seed(0)
    logits, label = torch.randn(3, 1, 40, 36).double(), torch.rand(3, 1, 40, 36).double()
    label[1], label[2, :, 20:] = 0, 1
    expected = np.mean(
        [plain_pixel_position_aware(*pair) for pair in zip(logits[:, 0].numpy(), label[:, 0].numpy(), strict=True)]
    )
    assert pixel_position_aware_loss(logits, label).item() == pytest.approx(expected)


def test_each_csel_loss_looks_at_its_own_head():
    label, right, wrong = torch.ones(1, 1, 8, 8), torch.full((1, 1, 2, 2), 20.0), torch.full((1, 1, 4, 4), -20.0)
    losses = csel_losses((torch.tensor([[0.27, 0.2]]), right, wrong), torch.tensor([0]), label)
    assert losses["classification"].item() == pytest.approx(np.log(1 + np.exp(-1)))  # a gap of one temperature
    assert losses["matching_map"] < 1e-6 < 20 < losses["category_map"]


def test_overlap_and_edges_match_a_plain_loop():
    torch.manual_seed(0)
    logits, label, inputs = torch.randn(1, 1, 6, 6), torch.rand(1, 1, 6, 6), 0.1 * torch.rand(1, 4, 6, 6)
    saliency, colours = logits.sigmoid()[0, 0], inputs[0, :3].permute(1, 2, 0)
    pairs = [((line, at), (line, at + 2)) for line in range(6) for at in range(4)]
    cuts = [
        torch.exp(-(colours[a] - colours[b]).square().sum() / 0.005)
        * (saliency[a] * (1 - saliency[b]) + saliency[b] * (1 - saliency[a]))
        for a, b in pairs + [(a[::-1], b[::-1]) for a, b in pairs]
    ]
    overlap = (saliency * label).sum()
    expected = 1 - (overlap + 1) / (saliency.sum() + label.sum() - overlap + 1) + 3 * sum(cuts) / len(cuts)
    torch.testing.assert_close(OverlapAndEdges(3)(logits, label, inputs), expected)
