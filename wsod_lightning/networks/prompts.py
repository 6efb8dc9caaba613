"""CSEL's text side, Eq. 5 and 6, after DenseCLIP (Rao et al., 2022)."""

from collections.abc import Sequence

import torch
from open_clip import CLIP
from torch import Tensor, nn

from wsod_lightning.networks.clip import encode_endings, tokenise


class LearnedPrompts(nn.Module):
    """Eq. 5: the start token, a learned context shared by all categories, then each category's name."""

    def __init__(self, clip: CLIP, categories: Sequence[str], context_tokens: int) -> None:
        super().__init__()
        rows = tokenise(categories, clip.context_length - context_tokens)
        self.start_token = rows[0][0]
        self.names = [row[1:] for row in rows]
        self.context = nn.Parameter(0.02 * torch.randn(context_tokens, clip.token_embedding.embedding_dim))

    def forward(self, clip: CLIP) -> Tensor:
        start = clip.token_embedding.weight[self.start_token]
        return encode_endings(clip, torch.cat([start[None], self.context]), self.names)


class ContextDecoder(nn.Module):
    """Eq. 6: text features [K, C] take in each image's tokens [B, N, C], and become [B, K, C]."""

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

    def forward(self, text: Tensor, image_tokens: Tensor) -> Tensor:
        memory = self.from_image(image_tokens)
        queries = self.from_text(text).expand(len(memory), -1, -1)
        for layer in self.layers:
            queries = layer(queries, memory)
        return text + self.alpha * self.to_text(queries)
