import numpy as np
import pytest
import torch

from wsod_lightning.networks.losses import correction_loss, csel_losses, overlap_loss, pixel_position_aware_loss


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


def test_the_overlap_loss_is_the_mean_root_of_each_images_error():
    label, logits = torch.zeros(2, 1, 10, 10), torch.full((2, 1, 10, 10), -30.0)
    label[:, :, :4], logits[0, :, :2], logits[1, :, 2:8] = 1, 30, 30
    expected = np.mean(np.sqrt([1 - 21 / 41, 1 - 21 / 81]))
    assert overlap_loss(logits, label).item() == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("value", [0.0, 1.0])
def test_a_perfect_map_has_a_finite_gradient(value):
    logits = torch.full((1, 1, 8, 8), 200 * value - 100, requires_grad=True)
    overlap_loss(logits, torch.full((1, 1, 8, 8), value)).backward()
    assert logits.grad.isfinite().all()


def test_a_correction_pulls_on_a_sure_mistake_and_no_other_label_does():
    logits, label = torch.full((2, 1, 4, 4), -20.0, requires_grad=True), torch.ones(2, 1, 8, 8)
    correction_loss(logits, label, torch.tensor([True, False]), weight=5).backward()
    torch.testing.assert_close(logits.grad.sum((1, 2, 3)), torch.tensor([-5 / 2, 0]))
