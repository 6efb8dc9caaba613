from itertools import product

import pytest
import torch

from wsod_lightning.networks.cmsalgan.attention import GlobalAttention, LocalAttention, window_sum


def global_by_loops(layer, image):
    _, height, width = image.shape
    rows = torch.stack([layer.along_rows(image[:, y].T)[0] for y in range(height)])
    columns = [layer.along_columns(rows[:, x])[0] for x in range(width)]
    attended = torch.zeros_like(image)
    pixels = list(product(range(height), range(width)))
    for y, x in pixels:
        weights = layer.scores(columns[x][y]).softmax(0)
        attended[:, y, x] = sum(weight * image[:, v, u] for weight, (v, u) in zip(weights, pixels, strict=True))
    return attended


def local_by_loops(layer, image):
    _, height, width = image.shape
    scores, attended = layer.scores(image), torch.zeros_like(image)
    for y, x in product(range(height), range(width)):
        window = product(range(y - 6, y + 7, 2), range(x - 6, x + 7, 2))
        terms = zip(scores[:, y, x].softmax(0), window, strict=True)
        inside = (weight * image[:, v, u] for weight, (v, u) in terms if 0 <= v < height and 0 <= u < width)
        attended[:, y, x] = sum(inside)
    return attended


@pytest.mark.parametrize(
    ("build", "by_loops", "shape"),
    [
        (lambda: GlobalAttention(3, side=4, width=5), global_by_loops, (2, 3, 4, 4)),
        (lambda: LocalAttention(3, width=5), local_by_loops, (2, 3, 7, 9)),
        (lambda: LocalAttention(2, width=5), local_by_loops, (1, 2, 1, 3)),
    ],
)
def test_attention_and_its_gradients_are_those_of_plain_loops(build, by_loops, shape):
    torch.manual_seed(0)
    layer = build().double()
    features, upstream = (3 * torch.randn(shape, dtype=torch.float64) for _ in range(2))
    leaves = [features.requires_grad_(), *layer.parameters()]
    fast, plain = layer(features), torch.stack([by_loops(layer, image) for image in features])
    torch.testing.assert_close(fast, plain)
    torch.testing.assert_close(*(torch.autograd.grad(output, leaves, upstream) for output in (fast, plain)))


def test_the_window_sum_keeps_only_its_inputs_for_the_backward_pass():
    features, weights = torch.rand(1, 8, 9, 9, requires_grad=True), torch.rand(1, 49, 9, 9, requires_grad=True)
    kept = []
    with torch.autograd.graph.saved_tensors_hooks(lambda tensor: kept.append(tensor.numel()), lambda _: None):
        window_sum(features, weights)
    assert sum(kept) == features.numel() + weights.numel()
