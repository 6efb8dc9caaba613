"""Finding salient objects without a mask: DINOv2 proposes them, and the category word chooses among them."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np
import torch
from open_clip import CLIP
from torch import Tensor

from wsod_lightning.caching.arrays import CachedArrays
from wsod_lightning.caching.features import trunk_features
from wsod_lightning.caching.image_set import TrainingSet, unit_range
from wsod_lightning.digests import code_digest, digest
from wsod_lightning.networks.dino import DinoBackbone
from wsod_lightning.pseudo_labels.handcrafted import handcrafted_saliency
from wsod_lightning.pseudo_labels.patches import PatchGraph, shares
from wsod_lightning.pseudo_labels.settings import DiscoverySettings
from wsod_lightning.pseudo_labels.words import Reading, WordReader

log = logging.getLogger(__name__)


class Found(NamedTuple):
    """For each image, on the grid of patches: float16 [images, side, side]."""

    objects: Tensor  # logits
    word_maps: Tensor


def salient_seeds(graph: PatchGraph, attention: Tensor, contrast: Tensor) -> Tensor:
    """Where DINOv2 attends, and more so where colour and depth stand out too."""
    attended = shares(attention * (contrast + graph.settings.contrast_floor))
    seeds = attended.lerp(shares(contrast), graph.settings.contrast_share)
    return shares(graph.raised(seeds, graph.settings.relief_in_seeds))


def named_object(graph: PatchGraph, seeds: Tensor, reading: Reading) -> Tensor:
    """The saliency of the whole objects that match the word best."""
    seeds = shares(seeds * reading.thing)
    if reading.word.max() < graph.settings.seen:
        return graph.grow(seeds)
    seeds = seeds.lerp(shares(reading.hint), graph.settings.word_share)
    salient = graph.grow(seeds)
    candidates = _outline(graph, salient) | _outline(graph, graph.grow(reading.hint))
    objects = graph.objects(candidates)
    matches = [reading.word[part].sum() / part.sum().sqrt() for part in objects]
    least = graph.settings.rival * max(matches, default=0)
    rivals = [part for part, match in zip(objects, matches, strict=True) if match < least]
    if not rivals:
        return salient
    dropped = torch.stack(rivals).any(0)
    chosen = (candidates & ~dropped) * (seeds + 0.5 / len(seeds))
    return graph.grow(chosen, shares(graph.border).lerp(shares(dropped.float()), graph.settings.rival_as_background))


def with_holders(graph: PatchGraph, saliency: Tensor, reading: Reading) -> Tensor:
    """Add the people who touch the object. DINOv2 attends to the ball, and a viewer to the player as well."""
    if reading.person.max() < graph.settings.person:
        return saliency
    people, near = _people(graph, reading), graph.widened(saliency > 0.5)
    for person in graph.objects(people > 0.5):
        if (person & near).any():
            saliency = torch.maximum(saliency, people * graph.widened(person))
    return saliency


def living_first(graph: PatchGraph, saliency: Tensor, reading: Reading) -> Tensor:
    """A viewer looks at the person and not at the room, and at the beetle and not at its flower."""
    settings, marked = graph.settings, saliency > 0.5
    if reading.person.max() >= settings.bystander:
        people = _people(graph, reading)
        found, rest = people > 0.5, marked & (people <= 0.5)
        if found.float().mean() < settings.least_bystander:
            return saliency
        stays = rest.sum() < found.sum() or reading.word[rest].mean() > settings.named
        return torch.maximum(people, saliency) if stays else people
    if reading.living.max() < settings.animal:
        return saliency
    life = reading.living / reading.living.max()
    border, perch = graph.border * (1 - life.square()).square(), saliency.clamp(0, 1) * (1 - life) ** 4
    animal = graph.grow(life.square(), shares(border).lerp(shares(perch), settings.perch_as_background))
    found = animal > 0.5
    is_part = marked[found].float().mean() > 0.5 and found.sum() < settings.perch * marked.sum()
    return animal if is_part and life[marked & ~found].mean() < settings.perch_life * life[found].mean() else saliency


def _people(graph: PatchGraph, reading: Reading) -> Tensor:
    seeds = (reading.person / reading.person.max()).square()
    # The frame often cuts a person, so there the border is no background.
    return graph.settings.person_gain * graph.grow(seeds, graph.border * (1 - seeds).square())


def word_map(graph: PatchGraph, seeds: Tensor, chosen: Tensor, reading: Reading) -> Tensor:
    """High on what the word chose and on what grows from the word alone, and below zero on what it ruled out.

    It is blank where CLIP does not see the word.
    """
    if reading.word.max() < graph.settings.seen:
        return torch.zeros_like(chosen)
    ruled_out = (graph.grow(seeds * reading.thing) - chosen).relu()
    return chosen + with_holders(graph, graph.grow(reading.hint), reading) - ruled_out


def _outline(graph: PatchGraph, saliency: Tensor) -> Tensor:
    """Relative to the map's own height, so that a small object is a candidate too."""
    return saliency > graph.settings.candidate * saliency[saliency >= saliency.max() / 2].mean()


class Discovery:
    """`backbone` and `clip` build the models, which are in memory only during a call."""

    def __init__(
        self,
        backbone: Callable[[], DinoBackbone],
        clip: Callable[[], CLIP],
        clip_size: int = 160,
        use_category: bool = True,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        self.backbone, self.clip, self.clip_size, self.use_category = backbone, clip, clip_size, use_category
        self.settings = DiscoverySettings(**settings or {})

    def __call__(self, images: TrainingSet, device: torch.device) -> Found:
        # Building a model draws random numbers, which are the training's. The cache is the same in any precision.
        with torch.random.fork_rng([]), torch.autocast(device.type, enabled=False):
            features = trunk_features(self.backbone().freeze(), images, device)
            read = WordReader(self.clip(), self.clip_size, images, device) if self.use_category else None
            settings = [code_digest(__name__), asdict(self.settings), features.folder.name, read and read.identity]
            words = ([images.category_name(row), len(images.rows_beside(row)) > 1] for row in range(len(images)))
            keys = list(map(digest, zip(images.keys, words, strict=True)))
            maps = CachedArrays.under(images.cache_dir, "objects", settings, keys)
            maps.fill(lambda index: self._find(images, index, features, read), "Finding objects")
        found = Found(*torch.from_numpy(maps.stack(range(len(images)))).half().unbind(1))
        if read and (unseen := [index for index, word_map in enumerate(found.word_maps) if not word_map.any()]):
            log.info(
                f"CLIP sees the category nowhere in {len(unseen)} of {len(images)} images, such as "
                f"{images.samples[unseen[0]].name} ({images.category_name(unseen[0])}). There it chooses nothing."
            )
        return found

    def _find(self, images: TrainingSet, index: int, features: CachedArrays, read: WordReader | None) -> np.ndarray:
        batch = images.batch([index], features).on(torch.device("cpu"))
        assert batch.features is not None
        *tokens, attention = (maps[0] for maps in batch.features.maps)
        attention = attention.exp().mean(0).flatten()
        graph = PatchGraph(tokens[-2:], batch.inputs, attention, self.settings)
        contrast = unit_range(torch.from_numpy(handcrafted_saliency(*images.pixels(index))))
        seeds = salient_seeds(graph, attention, graph.pooled(contrast[None])[0])
        if read is None:
            maps = [graph.grow(seeds), torch.zeros_like(seeds)]
        else:
            reading = read(index, graph)
            if shared := len(images.rows_beside(index)) > 1:  # the people may have a word of their own
                reading = reading._replace(person=torch.zeros_like(seeds))
            chosen = with_holders(graph, named_object(graph, seeds, reading), reading)
            maps = [chosen, word_map(graph, seeds, chosen, reading)]
            if self.settings.living_first and not shared:
                first = living_first(graph, chosen, reading)
                maps = maps if first is chosen else [first, 2 * first - (chosen - first).relu()]
        maps[0] = self.settings.outline_steepness * (maps[0] - 0.5)
        return torch.stack(maps).view(2, graph.side, graph.side).numpy()
