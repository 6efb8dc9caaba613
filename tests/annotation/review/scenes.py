"""An annotated folder of photos with a red box and a green one, whose masks hold the red box alone."""

import json

import numpy as np
from PIL import Image
from pycocotools import mask as run_lengths

from wsod_lightning.annotation.dataset import Dataset, Entry, open_dataset, save_dataset
from wsod_lightning.annotation.decisions import read_decisions
from wsod_lightning.annotation.exports import export
from wsod_lightning.data.folders import Sample
from wsod_lightning.data.images import read_image, write_png
from wsod_lightning.data.masks import read_map
from wsod_lightning.data.preprocess import resize

RED, GREEN = np.zeros((2, 120, 160), bool)
RED[30:90, 20:60] = GREEN[30:90, 90:140] = True
ON_RED, ON_GREEN = (0.25, 0.5), (0.72, 0.5)
PHOTO = np.select([RED[..., None], GREEN[..., None]], [(230, 30, 30), (30, 200, 40)], (20, 40, 210)).astype(np.uint8)
MASKS = [("c", "dog", 0.9), ("a", "dog", 0.2), ("b", "cat", 0.4), ("b", "dog", 0.6)]


class ByColour:
    """A predictor whose patches are alike if their colours are."""

    uses_depth = False

    def __init__(self):
        self.asked = []

    def features(self, image, depth=None):
        self.asked.append(image)
        colours = resize(read_image(image), (24, 24)).astype(np.float32)
        return colours / np.linalg.norm(colours, axis=2, keepdims=True)


def annotated(home, masks=MASKS, model=None):
    (home / "photos").mkdir()
    samples = {name: Sample(name, home / "photos" / f"{name}.png") for name, _, _ in masks}
    for sample in samples.values():
        Image.fromarray(PHOTO).save(sample.image)
    entries = [Entry(*each, f"masks/{number}.png") for number, each in enumerate(masks)]
    for entry in entries:
        write_png(home / "dataset" / entry.mask, RED * np.uint8(240))
    save_dataset(Dataset(home / "dataset", entries, samples, model, ["coco"]))
    export(open_dataset(home / "dataset"))
    return home / "dataset"


def decided(folder):
    return {key: (each.verdict, each.word, each.drawn) for key, each in read_decisions(folder).items()}


def saved_mask(folder, key=("a", "dog")):
    return read_map(read_decisions(folder)[key].mask) >= 128


def exported(folder):
    coco = json.loads((folder / "annotations.json").read_bytes())
    names = {image["id"]: image["file_name"].removesuffix(".png")[-1] for image in coco["images"]}
    words = {category["id"]: category["name"] for category in coco["categories"]}
    return {
        (names[each["image_id"]], words[each["category_id"]]): run_lengths.decode(each["segmentation"]) > 0
        for each in coco["annotations"]
    }


def iou(first, second):
    return (first & second).sum() / (first | second).sum()
