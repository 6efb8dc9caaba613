"""DINOv2's transformer block, in torch's own layers. Importing timm's would add seconds to every prediction."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class Block(nn.Module):
    """Pre-norm, with a learned scale on each branch. `gated` makes the MLP a SwiGLU."""

    def __init__(self, width: int, heads: int, mlp_ratio: int, qkv_bias: bool, gated: bool, eps: float) -> None:
        super().__init__()
        self.heads, self.gated = heads, gated
        hidden = int(width * mlp_ratio)
        if gated:  # two halves, each two thirds as wide, in whole multiples of 8
            hidden = 8 * -(-int(hidden * 2 / 3) // 8)
        self.scale1, self.scale2 = nn.Parameter(torch.ones(width)), nn.Parameter(torch.ones(width))
        self.norm1, self.norm2 = nn.LayerNorm(width, eps), nn.LayerNorm(width, eps)
        self.qkv, self.proj = nn.Linear(width, 3 * width, qkv_bias), nn.Linear(width, width)
        self.fc1, self.fc2 = nn.Linear(width, 2 * hidden if gated else hidden), nn.Linear(hidden, width)

    def forward(self, tokens: Tensor) -> Tensor:
        query, key, value = self.qkv(self.norm1(tokens)).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        attended = F.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        tokens = tokens + self.scale1 * self.proj(attended)
        hidden = self.fc1(self.norm2(tokens))
        if self.gated:
            gate, hidden = hidden.chunk(2, 2)
            return tokens + self.scale2 * self.fc2(F.silu(gate) * hidden)
        return tokens + self.scale2 * self.fc2(F.gelu(hidden))

    def class_attention(self, tokens: Tensor, leading: int) -> Tensor:
        """[B, patches, heads]: the log of each weight over the mean one. The patches follow `leading` other tokens."""
        tokens = self.norm1(tokens)
        query = self.qkv(tokens[:, 0]).chunk(3, 1)[0].unflatten(1, (self.heads, -1))
        key_weights = self.qkv.weight.chunk(3)[1].unflatten(0, (self.heads, -1))
        # The query goes back through the keys' weights, so that no key is computed. Their bias cancels in the softmax.
        logits = tokens[:, leading:] @ (query[..., None] * key_weights).sum(2).mT / query.shape[2] ** 0.5
        return torch.log(torch.softmax(logits.float(), 1) * logits.shape[1] + 0.01)
