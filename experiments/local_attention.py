"""cmSalGAN's local attention against the plain `unfold` form: peak memory and time, forward plus backward."""

import argparse
import time
import timeit
from collections.abc import Callable
from functools import partial
from itertools import accumulate

import torch
import torch.nn.functional as F
from runs import print_table
from torch import Tensor
from torch.profiler import ProfilerActivity, profile

from wsod_lightning.networks.cmsalgan.attention import DILATION, REACH, WINDOW, LocalAttention, window_sum

CELLS = [(512, 28), (256, 56), (64, 112)]  # the channels and side of the paper's three local cells


def unfolded_sum(features: Tensor, weights: Tensor) -> Tensor:
    batch, channels, height, width = features.shape
    windows = F.unfold(features, WINDOW, DILATION, REACH).view(batch, channels, WINDOW**2, height, width)
    return (windows * weights[:, None]).sum(2)


def gradients(forward: Callable[..., Tensor], inputs: list[Tensor], upstream: Tensor) -> tuple[Tensor, ...]:
    return torch.autograd.grad(forward(*inputs), inputs, upstream)


def peak_megabytes(work: Callable[[], object]) -> int:
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as profiler:
        work()
    events = sorted(profiler.profiler.kineto_results.events(), key=lambda event: event.start_ns())
    return round(max(accumulate(event.nbytes() for event in events if event.name() == "[memory]")) / 1e6)


def milliseconds(work: Callable[[], object], repeats: int) -> int:
    return round(1000 * min(timeit.repeat(work, timer=time.process_time, repeat=repeats, number=1)))


def compare(channels: int, side: int, batch_size: int, repeats: int) -> list[list[object]]:
    layer = LocalAttention(channels, 128)
    features = torch.randn(batch_size, channels, side, side, requires_grad=True)
    weights, upstream = layer.scores(features).softmax(1).detach().requires_grad_(), torch.randn_like(features)
    torch.testing.assert_close(window_sum(features, weights), unfolded_sum(features, weights))

    def unfolded_layer(features: Tensor, *_: Tensor) -> Tensor:
        return unfolded_sum(features, layer.scores(features).softmax(1))

    cases = {
        "the sum": ([features, weights], [unfolded_sum, window_sum]),
        "the layer": ([features, *layer.parameters()], [unfolded_layer, lambda features, *_: layer(features)]),
    }
    rows = []
    for name, (inputs, forms) in cases.items():
        works = [partial(gradients, form, inputs, upstream) for form in forms]
        figures = [*map(peak_megabytes, works), *(milliseconds(work, repeats) for work in works)]
        rows.append([f"{channels} x {side} x {side}", name, *figures])
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch-size", type=int, default=4)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    torch.manual_seed(0)
    rows = [row for cell in CELLS for row in compare(*cell, args.batch_size, args.repeats)]
    print_table(["features", "what", "unfold, MB", "ours, MB", "unfold, CPU ms", "ours, CPU ms"], rows)


if __name__ == "__main__":
    main()
