"""CSEL's prompts, Eq. 5, after DenseCLIP (Rao et al., 2022)."""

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
