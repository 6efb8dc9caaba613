"""CSEL, Eq. 1-10 (Zhang et al., 2024): CLIP with a classification head and a segmentation head."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Self

import torch
import torch.nn.functional as F
from open_clip import CLIP
from open_clip.modified_resnet import AttentionPool2d
from torch import Tensor, nn

from wsod_lightning.networks.clip import clip_normalise, positions_for
from wsod_lightning.networks.context import ContextDecoder
from wsod_lightning.networks.devices import autocast
from wsod_lightning.networks.layers import FusionStart, conv_block, input_fusion, resized
from wsod_lightning.networks.prompts import LearnedPrompts
from wsod_lightning.networks.stages import CselOutput, Inputs


def attention_pool(pool: AttentionPool2d, last_stage: Tensor) -> Tensor:
    """Eq. 3 and 4: the global token, then the dense ones, [B, 1 + H·W, C]. CLIP's own pool keeps only the first."""
    tokens = last_stage.flatten(2).transpose(1, 2)
    tokens = torch.cat([tokens.mean(1, keepdim=True), tokens], 1)
    tokens = tokens + positions_for(pool.positional_embedding, last_stage.shape[-2:])
    query, key, value = (
        project(tokens).unflatten(2, (pool.num_heads, -1)).transpose(1, 2)
        for project in (pool.q_proj, pool.k_proj, pool.v_proj)
    )
    return pool.c_proj(F.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2))


class CategoryDecoder(nn.Module):
    """Eq. 10: three steps that each deconvolve, halve the width and join the next finer stage."""

    def __init__(self, channels: Sequence[int], categories: int, width: int) -> None:
        super().__init__()
        widths = [width // 2, width // 4, width // 8]
        self.entry = conv_block(channels[-1] + categories, width, 1)
        self.deconvolutions = nn.ModuleList(nn.ConvTranspose2d(2 * out, out, 2, stride=2) for out in widths)
        self.skips = nn.ModuleList(conv_block(*pair, 1) for pair in zip(channels[-2::-1], widths, strict=True))
        self.merges = nn.ModuleList(conv_block(2 * out, out) for out in widths)
        self.head = nn.Conv2d(widths[-1], 1, 1)

    def forward(self, stages: Sequence[Tensor], score: Tensor) -> Tensor:
        decoded = self.entry(torch.cat([stages[-1], score], 1))
        for step, stage in enumerate(stages[-2::-1]):
            enlarged = resized(self.deconvolutions[step](decoded), stage.shape[-2:])
            decoded = self.merges[step](torch.cat([enlarged, self.skips[step](stage)], 1))
        return self.head(decoded)


class Csel(nn.Module):
    """Takes inputs in [0, 1], and works on them at `size`. `clip` has a ResNet image tower.

    With `mixed_clip`, its two towers, which are most of the work, run in bfloat16 where the processor has it.
    """

    def __init__(
        self,
        clip: CLIP,
        categories: Sequence[str],
        size: int,
        uses_depth: bool,
        fusion: FusionStart = "random",
        context_tokens: int = 8,
        decoder_width: int = 256,
        mixed_clip: bool = False,
    ) -> None:
        super().__init__()
        if not hasattr(clip.visual, "attnpool"):
            raise ValueError("CSEL needs a CLIP with a ResNet image tower, such as RN50-quickgelu")
        self.size, self.mixed_clip = size, mixed_clip
        self.clip = clip.requires_grad_(False)
        self.clip.visual.requires_grad_(True)
        self.normalise = clip_normalise(clip)
        self.fusion = input_fusion(fusion) if uses_depth else nn.Identity()
        self.prompts = LearnedPrompts(clip, categories, context_tokens)
        self.context_decoder = ContextDecoder(clip.visual.output_dim)
        self.matching_head = nn.Conv2d(len(categories), 1, 1)
        last = clip.visual.attnpool.k_proj.in_features
        self.decoder = CategoryDecoder([last // 8, last // 4, last // 2, last], len(categories), decoder_width)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.clip.eval()  # small batches would spoil the BatchNorm statistics that zero-shot classification rests on
        return self

    def text_features(self) -> Tensor:
        """Eq. 5. It is the same for all images, so a caller with many batches computes it once."""
        with self._clip_precision():
            return self.prompts(self.clip).float()

    def forward(self, inputs: Inputs, text: Tensor | None = None) -> CselOutput:
        stages, similarity = self._match(
            self.normalise.inputs(inputs).channels(), self.text_features() if text is None else text
        )
        score = similarity[:, 1:].transpose(1, 2).unflatten(2, stages[-1].shape[-2:])  # [B, K, H4, W4]
        return CselOutput(similarity[:, 0], self.matching_head(score), self.decoder(stages, score))

    def classify_masked(self, inputs: Inputs, mask: Tensor, text: Tensor) -> Tensor:
        """Eq. 15-19: the cosines [B, K] of what a smoothed mask leaves visible."""
        return self._match(self.normalise.inputs(inputs).channels() * mask, text)[1][:, 0]

    def _match(self, normalised: Tensor, text: Tensor) -> tuple[list[Tensor], Tensor]:
        images = self.fusion(resized(normalised, (self.size, self.size), antialias=True))  # Eq. 1
        visual = self.clip.visual
        with self._clip_precision():
            stages = visual.forward_intermediates(images, 4, intermediates_only=True)["image_intermediates"]  # Eq. 2
            tokens = attention_pool(visual.attnpool, stages[-1]).float()
        text = self.context_decoder(text, tokens)
        cosines = F.normalize(tokens, dim=-1) @ F.normalize(text, dim=-1).transpose(1, 2)  # Eq. 7, 8
        return [stage.to(cosines.dtype) for stage in stages], cosines

    def _clip_precision(self) -> AbstractContextManager[object]:
        return autocast(self.prompts.context.device) if self.mixed_clip else nullcontext()
