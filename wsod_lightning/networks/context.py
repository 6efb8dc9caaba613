"""CSEL's context decoder, Eq. 6, after DenseCLIP (Rao et al., 2022)."""

import torch
from torch import Tensor, nn


class ContextDecoder(nn.Module):
    """Text features [K, C] or [B, K, C] take in each image's tokens [B, N, C], and become [B, K, C]."""

    def __init__(self, channels: int, width: int = 256, layers: int = 3, heads: int = 4) -> None:
        super().__init__()
        self.from_text = nn.Sequential(nn.LayerNorm(channels), nn.Linear(channels, width))
        self.from_image = nn.Sequential(nn.LayerNorm(channels), nn.Linear(channels, width), nn.LayerNorm(width))
        self.layers = nn.ModuleList(
            nn.TransformerDecoderLayer(width, heads, 4 * width, 0.1, "gelu", batch_first=True, norm_first=True)
            for _ in range(layers)
        )
        self.to_text = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, channels))
        self.alpha = nn.Parameter(torch.full((channels,), 1e-4))

    def forward(self, text: Tensor, image_tokens: Tensor, apart: bool = False) -> Tensor:
        """With `apart`, no text sees another."""
        memory = self.from_image(image_tokens)
        queries = self.from_text(text).expand(memory.shape[0], -1, -1)
        places = torch.arange(queries.shape[1], device=queries.device)
        hidden = places[:, None] != places if apart else None
        for layer in self.layers:
            queries = layer(queries, memory, tgt_mask=hidden)
        return text + self.alpha * self.to_text(queries)
