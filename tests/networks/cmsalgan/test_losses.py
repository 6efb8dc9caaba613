import pytest
import torch

from wsod_lightning.networks.cmsalgan.losses import boundaries, deep_supervision_loss, edge_loss, view_loss


def bce(logits, target):
    return -(target * logits.sigmoid().log() + (1 - target) * (1 - logits.sigmoid()).log())


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_eq_2_calls_rgb_one_and_depth_zero():
    rgb, depth = torch.randn(2, 5, 1)
    torch.testing.assert_close(view_loss(rgb, depth), (bce(rgb, 1) + bce(depth, 0)).mean())


def test_side_maps_have_the_papers_weights():
    streams, mask = torch.randn(2, 5, 3, 1, 6, 6), torch.rand(3, 1, 6, 6)
    weights = [0.5, 0.5, 0.5, 0.8, 0.8]
    plain = sum(weights[cell] * bce(sides[cell], mask).mean() for sides in streams for cell in range(5))
    torch.testing.assert_close(deep_supervision_loss(streams, mask), plain)


def test_the_edge_loss_balances_the_classes_of_each_image():
    maps, edges = torch.randn(4, 2, 1, 6, 6), torch.rand(2, 1, 6, 6) < torch.tensor([0.1, 0.4]).view(2, 1, 1, 1)
    plain = sum(
        (~edge).float().mean() * bce(logits[edge], 1).sum() + edge.float().mean() * bce(logits[~edge], 0).sum()
        for batch in maps
        for logits, edge in zip(batch, edges, strict=True)
    )
    torch.testing.assert_close(edge_loss(maps, edges.float()), plain / edges.numel())


def test_boundaries_follow_the_object_and_not_the_frame():
    mask = torch.tensor([0.9, 1, 0.7, 0.2, 0, 0]).expand(1, 1, 4, 6)
    assert boundaries(mask)[0, 0].tolist() == [[0, 0, 1, 1, 0, 0]] * 4
