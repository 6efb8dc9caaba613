"""CLIP (Radford et al., 2021), through open_clip."""

from collections.abc import Sequence

import open_clip
import torch
import torch.nn.functional as F
from open_clip import CLIP
from torch import Tensor

from wsod_lightning.errors import WsodError
from wsod_lightning.networks.layers import Normalise, resized
from wsod_lightning.networks.weights import FETCH_AGAIN, fetching, parameters_digest, published_clip


def load_clip(name: str, pretrained: str | None, checksum: str | None = None) -> CLIP:
    """A frozen model in eval mode. Its weights are random only when `pretrained` is None."""
    with fetching(f"CLIP {name} ({pretrained})"):
        clip = open_clip.create_model(**published_clip(name, pretrained), require_pretrained=pretrained is not None)
    if checksum and checksum != parameters_digest(clip):
        raise WsodError(f"The weights of CLIP {name} are not those that the model was trained on. So {FETCH_AGAIN}")
    return clip.requires_grad_(False).eval()


def clip_normalise(clip: CLIP) -> Normalise:
    """With the statistics that these weights were trained on."""
    preprocessing = open_clip.get_model_preprocess_cfg(clip)
    return Normalise(preprocessing["mean"], preprocessing["std"])


def tokenise(texts: Sequence[str], limit: int) -> list[list[int]]:
    """Each text's tokens between its start and end tokens, `limit` at most in all."""
    rows = open_clip.tokenize(list(texts), context_length=limit)
    return [row[: int(row.argmax()) + 1].tolist() for row in rows]  # the end token has the highest id


def encode_endings(clip: CLIP, prefix: Tensor, endings: Sequence[Sequence[int]], chunk: int = 64) -> Tensor:
    """Text features [K, C] of the prompts that begin with the embeddings `prefix` and go on with each list of tokens.

    The tower is causal, so the prefix is the same in every prompt. It is run once, with the endings packed behind it
    in one sequence and masked from each other, which gives the padded prompts' result for a small part of the work.
    """
    features, shared = [], len(prefix)
    ahead = prefix.is_cuda  # a step need not wait for the GPU. Apple's would read freed memory (pytorch#139550)
    for start in range(0, len(endings), chunk):
        packed = [
            (token, shared + offset, owner)
            for owner, ending in enumerate(endings[start : start + chunk])
            for offset, token in enumerate(ending)
        ]
        layout = torch.tensor([(0, at, -1) for at in range(shared)] + packed).T
        ends = shared - 1 + layout[2, shared:].bincount().cumsum(0)
        tokens, positions, owners = layout.to(prefix.device, non_blocking=ahead)
        visible = ((owners[:, None] == owners) | (owners == -1)).tril()
        sequence = torch.cat([prefix, clip.token_embedding(tokens[shared:])]) + clip.positional_embedding[positions]
        encoded = clip.transformer(sequence[None], attn_mask=visible)[0]
        features.append(clip.ln_final(encoded[ends.to(prefix.device, non_blocking=ahead)]) @ clip.text_projection)
    return torch.cat(features)


@torch.no_grad()
def text_features(clip: CLIP, prompts: Sequence[str]) -> Tensor:
    """Unit vectors [K, C]."""
    rows = tokenise(prompts, clip.context_length)
    shared = 1
    while all(len(row) > shared + 1 and row[shared] == rows[0][shared] for row in rows):
        shared += 1
    prefix = clip.token_embedding.weight[rows[0][:shared]]
    return F.normalize(encode_endings(clip, prefix, [row[shared:] for row in rows]), dim=-1)


@torch.no_grad()
def image_features(clip: CLIP, images: Tensor) -> Tensor:
    """Unit vectors [B, C] of images in [0, 1]."""
    return F.normalize(clip.encode_image(clip_normalise(clip).to(images.device)(images)).float(), dim=-1)


@torch.no_grad()
def patch_features(clip: CLIP, images: Tensor, size: int, blocks: int = 1) -> Tensor:
    """[B, C, side, side] in the text features' space, from a ViT that sees images in [0, 1] at `size`.

    The last block gives only its values, since its attention would mix all patches (MaskCLIP; Zhou et al., 2022).
    The values of further `blocks` before it are added to them. Those know less of the scene, and more of the patch.
    """
    visual = clip.visual
    patches = visual.conv1(clip_normalise(clip).to(images.device)(resized(images, (size, size), antialias=True)))
    grid = patches.shape[-2:]
    tokens = torch.cat([visual.class_embedding.expand(len(images), 1, -1), patches.flatten(2).mT], 1)
    tokens = visual.ln_pre(tokens + positions_for(visual.positional_embedding, grid))
    values, left = [], len(visual.transformer.resblocks)
    for block in visual.transformer.resblocks:
        if (left := left - 1) < blocks:
            weight, bias = block.attn.in_proj_weight.chunk(3)[2], block.attn.in_proj_bias.chunk(3)[2]
            values.append(block.attn.out_proj(F.linear(block.ln_1(tokens[:, 1:]), weight, bias)))
        if left:
            tokens = block(tokens)
    return (visual.ln_post(sum(values)) @ visual.proj).mT.unflatten(2, grid)


def positions_for(table: Tensor, grid: Sequence[int]) -> Tensor:
    """A table [1 + side², C] of positions, resized to another grid. The global token's stays."""
    side = round((len(table) - 1) ** 0.5)
    return torch.cat([table[:1], resized(table[1:].T.reshape(1, -1, side, side), grid)[0].flatten(1).T])
