"""Finding salient objects without a mask: DINOv2 proposes them, and the category word chooses among them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from wsod_lightning.data.image_set import TrainingSet, unit_range, unpack
from wsod_lightning.networks.backbones import DinoBackbone
from wsod_lightning.pseudo_labels.features import cached_features
from wsod_lightning.pseudo_labels.handcrafted import handcrafted_saliency
from wsod_lightning.pseudo_labels.patches import PatchGraph, shares
from wsod_lightning.pseudo_labels.words import Reading, WordReader

CONTRAST_SHARE = 0.35  # of the seeds
WORD_SHARE = 0.2
PERSON = 0.75  # the probability from which CLIP is believed that there is one
SEEN = 0.001  # below this probability everywhere, CLIP does not see the word at all
RIVAL = 0.3  # an object is dropped below this part of the best object's match with the word
CANDIDATE = 0.7  # of a map's mean on its object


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


def word_map(graph: PatchGraph, reading: Reading | None) -> Tensor:
    """The object grown from the word alone. It is blank where CLIP does not see the word."""
    if reading is None or reading.word.max() < SEEN:
        return torch.zeros(graph.side**2)
    return with_holders(graph, graph.grow(reading.hint), reading)


def _outline(saliency: Tensor) -> Tensor:
    """Relative to the map's own height, so that a small object is a candidate too."""
    return saliency > CANDIDATE * saliency[saliency >= saliency.max() / 2].mean()


class View(NamedTuple):
    graph: PatchGraph
    attention: Tensor
    reading: Reading | None


@dataclass(frozen=True)
class Discovery:
    """`backbone` and `clip` build the models, which are in memory only while the caches are filled."""

    backbone: Callable[[], DinoBackbone]
    clip: Callable[[], Any]
    clip_size: int = 160
    use_category: bool = True

    def views(self, images: TrainingSet, indices: range, device: torch.device) -> Iterator[View]:
        with torch.random.fork_rng([]):  # building a model draws random numbers, which are the training's
            features = cached_features(self.backbone().freeze(), images, device)
            read = WordReader(self.clip(), self.clip_size, images, device) if self.use_category else None

        def view(index: int) -> View:
            *tokens, attention = (maps.float() for maps in unpack(features[index]))
            graph = PatchGraph(tokens[-2:], unit_range(torch.from_numpy(images.inputs[index])))
            return View(graph, attention.exp().mean(0).flatten(), read(index, graph) if read else None)

        return map(view, indices)

    def saliency(self, images: TrainingSet, indices: range, device: torch.device) -> Iterator[Tensor]:
        """A map [side, side] for each index, which passes one half at the outline."""
        views = self.views(images, indices, device)

        def find(index: int, view: View) -> Tensor:
            graph, contrast = view.graph, torch.from_numpy(handcrafted_saliency(images.inputs[index]))
            seeds = salient_seeds(view.attention, graph.pooled(unit_range(contrast)[None])[0])
            if view.reading is None:
                found = graph.grow(seeds)
            else:
                found = with_holders(graph, named_object(graph, seeds, view.reading), view.reading)
            return found.view(graph.side, graph.side)

        return map(find, indices, views)
