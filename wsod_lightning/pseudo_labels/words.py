"""Where in an image CLIP sees its category word."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from open_clip import CLIP
from torch import Tensor

from wsod_lightning.caching.features import clip_patches
from wsod_lightning.caching.image_set import TrainingSet
from wsod_lightning.caching.packing import unpack
from wsod_lightning.labelling.vocabulary import PROMPT, read_vocabulary
from wsod_lightning.networks.clip import text_features
from wsod_lightning.pseudo_labels.patches import PatchGraph

SCENERY: Sequence[str] = (
    *("sky", "wall", "floor", "ground", "grass", "tree", "leaves", "water", "road", "table"),
    *("building", "sand", "snow", "cloth", "mountain", "rock", "background", "room", "field", "wood"),
)
PEOPLE: Sequence[str] = ("person", "man", "woman", "child", "baby")
_ANIMALS = "dog", "cat", "bird", "insect", "butterfly", "snail", "frog", "turtle", "snake", "fish", "wild animal"
_LIVING = *PEOPLE, *_ANIMALS
_LIFELESS = (
    *("car", "boat", "train", "fruit", "vegetable", "food", "flower", "mushroom", "furniture", "appliance", "device"),
    *("tool", "ball", "bottle", "bowl", "bag", "hat", "musical instrument", "building", "rock", "toy", "object"),
    *("crib", "computer mouse", "sausage", "hydrant", "cart", "tower"),
)
SURROUNDINGS = (  # further rivals for CSEL, whose scenes are more crowded than those of the first labels
    *("ceiling", "countertop", "shelf", "curtain", "carpet", "tiles", "cupboard", "drawer", "stairs", "fireplace"),
    *("blanket", "pillow", "tablecloth", "napkin", "paper", "lid", "tray", "pipe", "cable", "bathtub", "shower"),
    *("pavement", "fence", "railway tracks", "platform", "pole", "railing", "roof", "net", "wire", "lawn", "gravel"),
    *("clouds", "sea", "river", "dirt", "branch", "plants", "hill", "shadow", "light", "glass", "metal"),
    *("sauce", "vegetables", "meat", "rice", "salad", "kitchen", "bathroom", "bedroom", "living room", "office"),
    *("restaurant", "street", "shop", "park", "beach", "forest", "farm", "stadium", "station", "airport", "harbour"),
)


def rival_words() -> list[str]:
    return list(dict.fromkeys([*SCENERY, *PEOPLE, *read_vocabulary(None)]))


def living_things(clip: CLIP, texts: Tensor) -> Tensor:
    """Whether each encoded name, [K, D], is nearer to a person or an animal than to any other kind of thing."""
    kinds = text_features(clip, [PROMPT.format(kind) for kind in (*_LIVING, *_LIFELESS)]).cpu()
    return (texts @ (kinds - kinds.mean(0)).T).argmax(1) < len(_LIVING)


class Reading(NamedTuple):
    """Probabilities for each patch."""

    word: Tensor  # that it shows the category, and no everyday object or scenery
    hint: Tensor  # the same at twice the temperature, which reaches beyond the object's telling parts
    thing: Tensor  # that it is no scenery, unless that scenery is the category
    person: Tensor
    living: Tensor  # that it is a person or an animal


class WordReader:
    """Sets a word against a fixed vocabulary, so that its reading does not depend on the other images' categories."""

    def __init__(self, clip: CLIP, size: int, images: TrainingSet, device: torch.device) -> None:
        self.images, self.patches, others = images, clip_patches(clip, size, images, device), rival_words()
        self.identity = [self.patches.folder.name, others]  # all that a reading depends on, but the image and its word
        self.words, self.others = (
            text_features(clip, [PROMPT.format(name) for name in names]).cpu()
            for names in (images.category_names, others)
        )
        self.living = living_things(clip, self.others) & (torch.arange(len(others)) >= len(SCENERY))

    def __call__(self, index: int, graph: PatchGraph) -> Reading:
        patches = F.normalize(unpack(self.patches.stack([index])).maps[0][0].float(), dim=0)
        texts = torch.cat([self.words[self.images.categories[index], None], self.others])
        logits = 100 * graph.averaged(graph.pooled(torch.einsum("kc,chw->khw", texts, patches)))
        others = logits[1:].softmax(0)
        word, hint = (logits.softmax(0)[0], (logits / 2).softmax(0)[0])
        scenery = [row for row, name in enumerate(SCENERY) if name != self.images.category_name(index)]
        person = others[len(SCENERY) :][: len(PEOPLE)].sum(0)
        return Reading(word, hint, 1 - others[scenery].sum(0), person, others[self.living].sum(0))

    def shows_life(self, index: int) -> bool:
        """Whether two patches or more look most like a person or an animal."""
        patches = unpack(self.patches.stack([index])).maps[0][0].flatten(1)
        return bool(self.living[(self.others @ patches).argmax(0)].sum() >= 2)
