"""Finding salient objects without a mask: DINOv2 proposes them, and the category word chooses among them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from wsod_lightning.cache import CachedArrays, digest, source_digest
from wsod_lightning.data.image_set import TrainingSet, fill, unit_range, unpack
from wsod_lightning.networks.backbones import DinoBackbone
from wsod_lightning.networks.weights import weights_digest
from wsod_lightning.pseudo_labels.features import backbone_features
from wsod_lightning.pseudo_labels.handcrafted import handcrafted_saliency
from wsod_lightning.pseudo_labels.patches import PatchGraph, shares
from wsod_lightning.pseudo_labels.words import Reading, WordReader

CONTRAST_SHARE = 0.35  # of the seeds
WORD_SHARE = 0.2
PERSON = 0.75  # the probability from which CLIP is believed that there is one
SEEN = 0.001  # below this probability everywhere, CLIP does not see the word at all
RIVAL = 0.3  # an object is dropped below this part of the best object's match with the word
CANDIDATE = 0.7  # of a map's mean on its object

_METHOD = source_digest(
    __file__, "discovery.py", "patches.py", "words.py", "handcrafted.py", "vocabulary.py", "vocabulary.txt"
)


def salient_seeds(attention: Tensor, contrast: Tensor) -> Tensor:
    """Where DINOv2 attends, and more so where colour and depth stand out too."""
    attended = shares(attention * (contrast + 0.35))
    return attended.lerp(shares(contrast), CONTRAST_SHARE)


def named_object(graph: PatchGraph, seeds: Tensor, reading: Reading) -> Tensor:
    """The saliency of the whole objects that match the word best."""
    seeds = shares(seeds * reading.thing)
    if reading.word.max() < SEEN:
        return graph.grow(seeds)
    seeds = seeds.lerp(shares(reading.hint), WORD_SHARE)
    salient = graph.grow(seeds)
    candidates = _outline(salient) | _outline(graph.grow(reading.hint))
    objects = graph.objects(candidates)
    matches = [reading.word[part].sum() / part.sum().sqrt() for part in objects]
    rivals = [part for part, match in zip(objects, matches, strict=True) if match < RIVAL * max(matches)]
    if not rivals:
        return salient
    dropped = torch.stack(rivals).any(0)
    chosen = (candidates & ~dropped) * (seeds + 0.5 / len(seeds))
    return graph.grow(chosen, shares(graph.border).lerp(shares(dropped.float()), 0.3))


def with_holders(graph: PatchGraph, saliency: Tensor, reading: Reading) -> Tensor:
    """Add the people who touch the object. DINOv2 attends to the ball, and a viewer to the player as well."""
    if reading.person.max() < PERSON:
        return saliency
    seeds = (reading.person / reading.person.max()).square()
    # The frame often cuts a person, so there the border is no background. The gain takes in their clothes.
    people = 1.15 * graph.grow(seeds, graph.border * (1 - seeds).square())
    near = graph.widened(saliency > 0.5)
    for person in graph.objects(people > 0.5):
        if (person & near).any():
            saliency = torch.maximum(saliency, people * graph.widened(person))
    return saliency


def word_map(graph: PatchGraph, seeds: Tensor, chosen: Tensor, reading: Reading) -> Tensor:
    """High on what the word chose and on what grows from the word alone, and below zero on what it ruled out.

    It is blank where CLIP does not see the word.
    """
    if reading.word.max() < SEEN:
        return torch.zeros_like(chosen)
    ruled_out = (graph.grow(seeds * reading.thing) - chosen).relu()
    return chosen + with_holders(graph, graph.grow(reading.hint), reading) - ruled_out


def _outline(saliency: Tensor) -> Tensor:
    """Relative to the map's own height, so that a small object is a candidate too."""
    return saliency > CANDIDATE * saliency[saliency >= saliency.max() / 2].mean()


@dataclass(frozen=True)
class Discovery:
    """`backbone` and `clip` build the models, which are in memory only during a call."""

    backbone: Callable[[], DinoBackbone]
    clip: Callable[[], Any]
    clip_size: int = 160
    use_category: bool = True

    def __call__(self, images: TrainingSet, device: torch.device) -> CachedArrays:
        """For each image, [2, side, side]: its saliency, which passes one half at the outline, and its word map."""
        with torch.random.fork_rng([]):  # building a model draws random numbers, which are the training's
            backbone, clip = self.backbone().freeze(), self.clip() if self.use_category else None
        settings = [images.size, _METHOD, backbone.spec(), weights_digest(backbone)]
        settings += [self.clip_size, weights_digest(clip)] if clip else []
        keys = [digest([key, images.category_name(index)]) for index, key in enumerate(images.inputs.keys)]
        found = CachedArrays.under(images.cache_dir, "objects", settings, keys)
        if not found.missing():
            return found
        with torch.autocast(device.type, enabled=False):  # the cache is the same whichever stage fills it
            features = backbone_features(backbone, images, device)
            read = WordReader(clip, self.clip_size, images, device) if clip else None

            def find(index: int) -> np.ndarray:
                *tokens, attention = (maps.float().permute(2, 0, 1) for maps in unpack(features[index]))
                graph = PatchGraph(tokens[-2:], unit_range(torch.from_numpy(images.inputs[index])))
                contrast = unit_range(torch.from_numpy(handcrafted_saliency(images.inputs[index])))
                seeds = salient_seeds(attention.exp().mean(0).flatten(), graph.pooled(contrast[None])[0])
                if read is None:
                    maps = [graph.grow(seeds), torch.zeros_like(seeds)]
                else:
                    reading = read(index, graph)
                    chosen = with_holders(graph, named_object(graph, seeds, reading), reading)
                    maps = [chosen, word_map(graph, seeds, chosen, reading)]
                return torch.stack(maps).view(2, graph.side, graph.side).numpy()

            fill(found, lambda indices: map(find, indices), "Finding objects")
        return found
