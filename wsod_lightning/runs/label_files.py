"""A run's pseudo labels as files, listed by confidence so that they can be reviewed."""

from pathlib import Path

import numpy as np
import torch
from PIL import Image

from wsod_lightning.annotation.confidence import confidence
from wsod_lightning.annotation.dataset import Dataset, Entry, save_dataset
from wsod_lightning.data.images import image_size
from wsod_lightning.data.preprocess import resize
from wsod_lightning.inference.objects import SOLID
from wsod_lightning.inference.pictures import encode
from wsod_lightning.outputs import replacing
from wsod_lightning.pseudo_labels.evidence import Evidence, Snapshot
from wsod_lightning.runs.corrections import Corrections
from wsod_lightning.runs.run_dir import RunDir
from wsod_lightning.runs.settings import Data
from wsod_lightning.threads import in_threads


def write_pseudo_labels(snapshot: Snapshot, run_dir: RunDir, corrections: Corrections, data: Data) -> None:
    """A correction is written as it was given, not as the network saw it."""
    images, confidences = snapshot.images, _confidences(snapshot, data.batch_size)

    def write(name: str) -> list[Entry]:
        rows = {images.category_name(row): row for row in images.rows[name]}
        size = image_size(images.samples[images.rows[name][0]].image)
        labels = {
            word: corrections.read((name, word), size, data.object_values or ())
            if row in images.corrected
            else resize(images.pseudo_labels[row].numpy(), size)
            for word, row in rows.items()
        }
        union, paths = run_dir.label_paths(name, list(rows))
        for path, label in ({paths[word]: labels[word] for word in rows} | {union: _union(labels)}).items():
            _write(path, label)
        return [
            Entry(name, word, confidences[row], paths[word].relative_to(run_dir.path).as_posix(), _shows(labels[word]))
            for word, row in rows.items()
        ]

    entries = [entry for photo in in_threads(write, list(images.rows), "Writing pseudo labels") for entry in photo]
    save_dataset(Dataset(run_dir.path, entries, {sample.name: sample for sample in images.samples}, run_dir.model))


@torch.no_grad()
def _confidences(snapshot: Snapshot, batch_size: int) -> list[float]:
    """Each label is set against what the network has learned from all of them."""
    confidences: list[float] = []
    for rows in torch.arange(len(snapshot.images)).split(batch_size):
        logits = Evidence(snapshot, rows.tolist()).prediction[:, 0].logit(1e-6).cpu().numpy()
        confidences += map(confidence, snapshot.images.pseudo_labels[rows].numpy(), logits, strict=True)
    return [1 if row in snapshot.images.corrected else each for row, each in enumerate(confidences)]


def _shows(label: np.ndarray) -> bool:
    return bool(label.max() >= SOLID)


def _union(labels: dict[str, np.ndarray]) -> np.ndarray:
    return np.maximum.reduce(list(labels.values()))


def _write(path: Path, label: np.ndarray) -> None:
    with replacing(path) as draft:
        draft.write_bytes(encode(Image.fromarray(label), draft))
