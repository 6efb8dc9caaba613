"""A word CSEL in training, with the CLIP that reads its categories."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from open_clip import CLIP
from torch import Tensor

from wsod_lightning.networks.layers import resized
from wsod_lightning.networks.stages import CselOutput, Encoding
from wsod_lightning.networks.word_csel import WordCsel


class Listener:
    """No module, so that CLIP stays out of checkpoints. A category is known by its number in `categories`."""

    def __init__(self, csel: WordCsel, clip: CLIP, categories: Sequence[str]) -> None:
        self.csel, self.clip, self.categories = csel, clip, categories
        visual: Any = clip.visual
        self.grid = csel.size // visual.patch_size[0]  # CLIP's patches along a side, at prediction

    def encode(self, categories: Tensor) -> Tensor:
        """Eq. 5: [B, D], for a category [B] of each photo."""
        distinct, places = categories.unique(return_inverse=True)
        return self.csel.encode_words(self.clip, [self.categories[number] for number in distinct.tolist()])[places]

    def __call__(self, patches: Tensor, encoding: Encoding, words: Tensor) -> CselOutput:
        """The maps [B, 1, h, w] of one encoded word [B, D] for each photo, which is known to be there."""
        return self.csel(patches, encoding, words[:, None], given=True)

    def classify_masked(self, patches: Tensor, mask: Tensor, words: Tensor) -> Tensor:
        """Eq. 15-19 without another pass through CLIP: the cosine [B] of each word with the patches under its mask."""
        visible = F.normalize(patches, dim=1) * resized(mask, patches.shape[-2:], antialias=True)
        return torch.cosine_similarity(visible.sum((2, 3)), words)
