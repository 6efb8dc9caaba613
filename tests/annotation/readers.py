"""Exports as libraries that are not ours read them: boolean masks by photo and word."""

from pathlib import Path

import numpy as np
import supervision
from PIL import Image
from pycocotools.coco import COCO
from torchvision.datasets import VOCSegmentation


def read_coco(folder):
    coco, found = COCO(folder / "annotations.json"), {}
    for image in coco.imgs.values():
        assert Image.open(folder / "images" / image["file_name"]).size == (image["width"], image["height"])
        own = coco.loadAnns(coco.getAnnIds(image["id"]))
        found[Path(image["file_name"]).stem] = {coco.cats[a["category_id"]]["name"]: coco.annToMask(a) for a in own}
    return found


def read_yolo(folder):
    places = (str(folder / name) for name in ("images", "labels", "data.yaml"))
    dataset = supervision.DetectionDataset.from_yolo(*places, force_masks=True)
    return {
        Path(path).stem: {dataset.classes[n]: parts.mask[parts.class_id == n].any(axis=0) for n in set(parts.class_id)}
        for path, _, parts in dataset
    }


def read_voc(folder):
    if not (kit := folder.parent / "VOCdevkit").exists():
        kit.mkdir()
        (kit / "VOC2012").symlink_to(folder)
    dataset, found = VOCSegmentation(folder.parent), {}
    classes = (folder / "class_names.txt").read_text("utf-8").splitlines()
    for path, (photo, label) in zip(dataset.images, dataset, strict=True):
        assert (Image.open(path).format, label.mode, label.size) == ("JPEG", "P", photo.size)
        assert label.getpalette()[:12] + label.getpalette()[-3:] == [
            0,
            0,
            0,
            128,
            0,
            0,
            0,
            128,
            0,
            128,
            128,
            0,
            224,
            224,
            192,
        ]
        found[Path(path).stem] = {classes[n]: np.array(label) == n for n in np.unique(label) if n}
    return found


READERS = {"coco": read_coco, "yolo": read_yolo, "voc": read_voc}
