"""COCO: an annotation for each photo and word. Run lengths keep every pixel."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count
from pathlib import Path

import numpy as np
from pycocotools import mask as run_lengths

from wsod_lightning.annotation.ledger import STATE
from wsod_lightning.digests import digest

PARTS: tuple[str, ...] = "annotations.json", "images/", f"{STATE}/coco/"


def check(names: Iterable[str], classes: Sequence[str]) -> None:
    """It holds any."""


def paths(name: str, file: str) -> tuple[str, str]:
    return f"images/{file}", _piece(name)


def label(masks: Mapping[int, np.ndarray]) -> bytes:
    """A photo's piece of annotations.json, kept so that one decision does not have every mask read again."""
    annotations = []
    for number, mask in masks.items():
        code = run_lengths.encode(np.asfortranarray(mask).view(np.uint8))
        if area := int(run_lengths.area(code)):
            extent = {"area": area, "bbox": run_lengths.toBbox(code).tolist(), "iscrowd": 0}
            segmentation = {"size": mask.shape, "counts": code["counts"].decode()}  # type: ignore[union-attr]
            annotations.append({"category_id": number + 1, **extent, "segmentation": segmentation})
    return json.dumps([{"height": mask.shape[0], "width": mask.shape[1]}, annotations]).encode()


def lists(folder: Path, files: Mapping[str, str], classes: Sequence[str]) -> Mapping[str, Iterable[str]]:
    return {"annotations.json": _document(folder, files, classes)}


def _document(folder: Path, files: Mapping[str, str], classes: Sequence[str]) -> Iterator[str]:
    """One photo's masks are in memory at a time."""
    images, ids = [], count(1)
    yield '{"info": {"description": "Model-labelled by wsod annotate, and perhaps reviewed"}, "licenses": []'
    yield ',\n"categories": ' + json.dumps([{"id": number, "name": word} for number, word in enumerate(classes, 1)])
    yield ',\n"annotations": ['
    for image_id, (name, file) in enumerate(files.items(), 1):
        size, annotations = json.loads((folder / _piece(name)).read_bytes())
        images.append(json.dumps({"id": image_id, "file_name": file, **size}))
        for annotation, number in zip(annotations, ids, strict=False):
            yield "," * (number > 1) + "\n" + json.dumps({"id": number, "image_id": image_id, **annotation})
    yield '],\n"images": [\n' + ",\n".join(images) + "]}\n"


def _piece(name: str) -> str:
    return f"{STATE}/coco/{digest(name)}.json"
