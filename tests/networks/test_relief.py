from itertools import product

import pytest
import torch

from wsod_lightning.networks.fusion import DepthFusion, blankness, or_relief
from wsod_lightning.networks.relief import SIDE, relief
from wsod_lightning.networks.stages import Inputs

FLOOR = torch.linspace(0, 0.7, SIDE)[:, None].expand(1, 1, SIDE, SIDE)
BOX = torch.zeros(1, 1, SIDE, SIDE)
BOX[..., 16:26, 18:28] = 1


def test_relief_matches_a_plain_loop():
    torch.manual_seed(0)
    depth = 0.1 * torch.rand(SIDE, SIDE)
    found = relief(depth[None, None], depth[None, None]).height[0, 0]

    def drop(row, column, down, right):
        places = ([min(max(at, 0), SIDE - 1) for at in (row + k * down, column + k * right)] for k in range(2, 13, 2))
        return depth[row, column] - min(depth[tuple(place)] for place in places)

    for at in product((0, 5, 20, 43), repeat=2):
        lines = [min(drop(*at, y, x), drop(*at, -y, -x)) for y, x in [(0, 1), (1, 0), (1, 1), (1, -1)]]
        assert found[at] == pytest.approx(float((torch.stack(lines) / 0.05).clamp(0, 1).mean()), abs=1e-4)


@pytest.mark.parametrize("near_is_bright", [True, False])
def test_a_box_stands_out_and_a_slanted_floor_does_not(near_is_bright):
    depth = FLOOR + 0.3 * BOX
    height, direction = relief(depth if near_is_bright else 1 - depth, BOX)
    assert torch.equal(height > 0.5, BOX > 0) and direction.item() == pytest.approx(2 * near_is_bright - 1, abs=0.01)


def test_a_box_keeps_its_relief_when_the_gaze_is_on_the_frame():
    frame = 1 - torch.nn.functional.pad(torch.ones(1, 1, SIDE - 4, SIDE - 4), [2] * 4)
    assert torch.equal(relief(FLOOR + 0.3 * BOX, frame).height > 0.5, BOX > 0)


def test_flat_depth_has_no_relief():
    assert not relief(torch.full_like(BOX, 0.5), BOX).height.any()


@pytest.mark.parametrize("depth", [FLOOR, FLOOR.mT, BOX, torch.zeros_like(BOX).index_fill(3, torch.arange(12, 32), 1)])
def test_a_map_and_its_negative_are_turned_the_same_way(depth):
    torch.testing.assert_close(*(Inputs(BOX, each).one_way().depth for each in (depth, 1 - depth)))


def test_the_fusion_starts_as_the_identity():
    maps = [torch.rand(2, 8, 5, 5), torch.rand(2, 4, 5, 5)]
    torch.testing.assert_close(DepthFusion([8, 4], 0)(maps, torch.rand(2, 1, 70, 70))[0], maps)


def trained_fusion():
    torch.manual_seed(0)
    fusion = DepthFusion([8, 4], 0).eval()
    torch.nn.init.normal_(fusion.inlet.weight)
    return fusion, [torch.randn(1, 8, 4, 4), torch.rand(1, 4, 4, 4)]


def test_the_fusion_matches_a_plain_loop():
    (fusion, maps), cells = trained_fusion(), 0.2 * torch.rand(4, 4)
    depth = 4 * cells.repeat_interleave(11, 0).repeat_interleave(11, 1)[None, None]
    found, look = fusion(maps, depth).maps[0][0], fusion.look(maps[0])[0]
    for row, column in product(range(4), repeat=2):
        near = torch.tensor(
            [[-((row - y) ** 2 + (column - x) ** 2) / 0.8**2 for x in range(4)] for y in range(4)]
        ).exp()
        level = near * (-((cells - cells[row, column]) / 0.05).square()).exp()
        lead = (look * (level / level.sum() - near / near.sum())).sum((1, 2))
        expected = maps[0][0, :, row, column] + fusion.inlet.weight[..., 0, 0] @ lead
        torch.testing.assert_close(found[:, row, column], expected, atol=1e-4, rtol=0)


def test_flat_depth_leaves_a_trained_fusions_maps_alone():
    fusion, maps = trained_fusion()
    torch.testing.assert_close(fusion(maps, torch.full_like(BOX, 0.7)).maps, maps)


def answer(depth, logits, blank):
    fused = DepthFusion([8, 4], 0)([torch.rand(1, 8, 5, 5), torch.zeros(1, 4, 5, 5)], 4 * depth)
    return or_relief(logits, fused, blank)


@pytest.mark.parametrize(("logit", "blank"), [(-9.0, 0), (9.0, 1)])
def test_an_object_that_only_depth_shows_is_found(logit, blank):
    assert torch.equal(answer(FLOOR + 0.3 * BOX, torch.full_like(BOX, logit), blank) > 0, BOX > 0)


def test_relief_never_overrules_an_object_in_the_photo():
    seen = 18 * BOX.roll(15, 3) - 9
    assert torch.equal(answer(FLOOR + 0.3 * BOX, seen, 0), seen)


def test_depth_without_an_object_leaves_a_blank_photos_map_alone():
    torch.manual_seed(0)
    for depth in FLOOR, torch.zeros_like(BOX), torch.rand(1, 1, 308, 308):
        assert torch.equal(answer(depth, BOX, 1), BOX)


def test_a_photo_is_blank_if_its_tokens_are_all_alike():
    tokens = torch.randn(1, 64, 5, 5)
    assert blankness(torch.cat([tokens, 5 + tokens])).flatten().tolist() == [0, 1]
