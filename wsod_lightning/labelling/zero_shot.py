"""Category labels from CLIP, for photos that have none."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from open_clip import get_model_preprocess_cfg

from wsod_lightning.caching import cache_folder
from wsod_lightning.caching.arrays import CachedArrays
from wsod_lightning.caching.image_set import unit_range
from wsod_lightning.data.folders import Sample, find_samples
from wsod_lightning.data.images import read_image
from wsod_lightning.data.preprocess import network_input
from wsod_lightning.data.tables import Label, write_labels
from wsod_lightning.digests import code_digest, file_digest
from wsod_lightning.errors import WsodError
from wsod_lightning.labelling.vocabulary import PROMPT, read_vocabulary
from wsod_lightning.networks.clip import image_features, load_clip, text_features
from wsod_lightning.networks.devices import autocast, cast_once, pick_device
from wsod_lightning.networks.weights import weights_digest
from wsod_lightning.outputs import replacing
from wsod_lightning.threads import PHOTO_THREADS


@dataclass
class ZeroShotLabeller:
    """Gives each photo the name whose prompt CLIP finds closest. CLIP is in memory only during a call."""

    clip_name: str = "ViT-B-16-quickgelu"
    pretrained: str | None = "openai"
    vocabulary: str | None = None  # a file of names; None is the built-in one
    device: str = "auto"  # or one of Lightning's accelerators
    cache_dir: str | None = None

    def __call__(self, samples: Sequence[Sample]) -> list[Label]:
        names = read_vocabulary(None if self.vocabulary is None else Path(self.vocabulary))
        if not samples:
            return []
        device = pick_device("auto" if self.device == "gpu" else self.device)
        clip = load_clip(self.clip_name, self.pretrained).to(device)
        prompts = text_features(clip, [PROMPT.format(name) for name in names])
        size = int(np.max(clip.visual.image_size))  # a number for a ResNet, a pair for a ViT
        source = f"model-labelled (CLIP {self.clip_name}, {self.pretrained or 'random weights'})"

        def encode(indices: list[int]) -> np.ndarray:
            # Stretched, since CLIP's usual centre crop can cut the object out.
            pixels = np.stack([network_input(read_image(samples[index].image), None, size) for index in indices])
            with autocast(device):
                return image_features(clip, unit_range(torch.from_numpy(pixels).to(device))).cpu().numpy()

        keys = [file_digest(sample.image) for sample in samples]
        settings = [get_model_preprocess_cfg(clip), weights_digest(clip.visual.state_dict()), code_digest(__name__)]
        features = CachedArrays.under(cache_folder(self.cache_dir), "photos", settings, keys)
        with cast_once(clip.visual, device):
            features.fill_batches(encode, "Labelling", device, PHOTO_THREADS)
        photos = torch.from_numpy(np.stack([np.array(features[index]) for index in range(len(samples))])).to(device)
        confidences, choices = (clip.logit_scale.exp() * photos @ prompts.T).softmax(dim=1).max(dim=1)
        answers = zip(samples, choices.tolist(), confidences.tolist(), strict=True)
        return [Label(sample.name, names[choice], confidence, source) for sample, choice, confidence in answers]


def label_folder(images: Path, out: Path, vocabulary: Path | None = None) -> list[Label]:
    """Label a dataset or a plain folder of photos, and write the table to `out`, which must be new."""
    _refuse_existing(out)
    samples = find_samples(images, depth=False)
    with replacing(out) as draft:
        draft.touch()  # a folder that cannot be written fails now, not after the work
        labels = ZeroShotLabeller(vocabulary=None if vocabulary is None else str(vocabulary))(samples)
        write_labels(
            draft, [label._replace(image=sample.file_name) for sample, label in zip(samples, labels, strict=True)]
        )
        _refuse_existing(out)  # it may have appeared in the meantime
    return labels


def _refuse_existing(out: Path) -> None:
    if os.path.lexists(out):
        raise WsodError(
            f"{out} already exists, and labelling never overwrites: a table may hold corrections. "
            "Give --out the name of a new file, or move this one away."
        )
