"""Eq. 1: each pixel takes the softmax-weighted sum of the features in its context (PiCANet; Liu et al., 2018)."""

from collections.abc import Iterator
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

WINDOW, DILATION = 7, 2
REACH = WINDOW // 2 * DILATION


class GlobalAttention(nn.Module):
    """The context is the whole map, so the layer is built for one `side`."""

    def __init__(self, channels: int, side: int, width: int) -> None:
        super().__init__()
        self.along_rows = nn.LSTM(channels, width, batch_first=True, bidirectional=True)
        self.along_columns = nn.LSTM(2 * width, width, batch_first=True, bidirectional=True)
        self.scores = nn.Linear(2 * width, side * side)

    def forward(self, features: Tensor) -> Tensor:
        rows = _scan(self.along_rows, features.permute(0, 2, 3, 1))
        context = _scan(self.along_columns, rows.transpose(1, 2)).transpose(1, 2)
        weights = self.scores(context).softmax(3).flatten(1, 2)  # [B, pixel, attended pixel]
        return (features.flatten(2) @ weights.transpose(1, 2)).unflatten(2, features.shape[2:])


def _scan(lstm: nn.LSTM, lines: Tensor) -> Tensor:
    """[B, lines, length, C], each line as one sequence."""
    # Under bf16, cuDNN's would be fp16 and underflow, and oneDNN has none for a CPU without AVX-512.
    with torch.autocast("cuda", enabled=False), torch.autocast("cpu", enabled=False):
        sequences = lines.flatten(0, 1).contiguous()  # or the gradients are wrong on Apple's GPUs (pytorch#175189)
        return lstm(sequences.to(next(lstm.parameters()).dtype))[0].unflatten(0, (-1, lines.shape[1]))


class LocalAttention(nn.Module):
    """The context is a 7x7 window of dilation 2."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.scores = nn.Sequential(
            nn.Conv2d(channels, width, WINDOW, padding=REACH, dilation=DILATION),
            nn.ReLU(inplace=True),
            nn.Conv2d(width, WINDOW**2, 1),
        )

    def forward(self, features: Tensor) -> Tensor:
        exact = torch.promote_types(features.dtype, torch.float32)  # 49 additions are too many for half precision
        return window_sum(features.to(exact), self.scores(features).to(exact).softmax(1))


def window_sum(features: Tensor, weights: Tensor) -> Tensor:
    """Sum `features` [B, C, H, W] over each pixel's window by `weights` [B, 49, H, W]. Beyond the border lie zeros."""
    return _WindowSum.apply(features.contiguous(), weights.contiguous())


class _WindowSum(torch.autograd.Function):
    """One shifted view at a time, added in place. Left to autograd, each view's gradient would be a new map."""

    @staticmethod
    def forward(ctx: Any, features: Tensor, weights: Tensor) -> Tensor:
        ctx.save_for_backward(features, weights)
        total = torch.zeros_like(features)
        for shifted, weight in zip(_shifts(_padded(features)), weights.split(1, 1), strict=True):
            total.addcmul_(shifted, weight)
        return total

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        features, weights = ctx.saved_tensors
        padded, gradient = _padded(features), gradient.contiguous()
        of_weights = torch.stack([(shifted * gradient).sum(1) for shifted in _shifts(padded)], 1)
        of_padded = torch.zeros_like(padded)
        for shifted, weight in zip(_shifts(of_padded), weights.split(1, 1), strict=True):
            shifted.addcmul_(gradient, weight)
        return of_padded[..., REACH:-REACH, REACH:-REACH], of_weights


def _padded(maps: Tensor) -> Tensor:
    return F.pad(maps, [REACH] * 4)


def _shifts(padded: Tensor) -> Iterator[Tensor]:
    """The 49 views, in reading order."""
    height, width = (side - 2 * REACH for side in padded.shape[2:])
    for top in range(0, 2 * REACH + 1, DILATION):
        rows = padded.narrow(2, top, height)
        for left in range(0, 2 * REACH + 1, DILATION):
            yield rows.narrow(3, left, width)
