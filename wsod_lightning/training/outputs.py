"""What a run leaves at each image's own size: its pseudo labels, and its maps of the test sets."""

from pathlib import Path

from tqdm import tqdm

from wsod_lightning.data.image_set import TrainingSet
from wsod_lightning.data.images import image_size, read_mask, write_map
from wsod_lightning.data.preprocess import resize, to_uint8
from wsod_lightning.evaluation.torch_metric import SaliencyMetrics
from wsod_lightning.inference.predictor import Predictor
from wsod_lightning.training.sources import ScoredSet


def write_pseudo_labels(images: TrainingSet, folder: Path) -> None:
    labels = tqdm(images.pseudo_labels.numpy(), "Writing pseudo labels", unit="image")
    for sample, label in zip(images.samples, labels, strict=True):
        write_map(folder / f"{sample.name}.png", resize(label, image_size(sample.image)))


def score_test_set(predictor: Predictor, test_set: ScoredSet, folder: Path) -> dict[str, float]:
    """Through the saved model and the Predictor, so that the figures are those of the maps that users get."""
    metrics = SaliencyMetrics(sync_on_compute=False)  # the first process tests alone
    samples = tqdm(test_set.samples, f"Testing on {folder.name}", unit="image")
    for sample, mask in zip(samples, test_set.masks, strict=True):
        prediction = to_uint8(predictor(sample.image, sample.depth))
        write_map(folder / f"{sample.name}.png", prediction)
        metrics.update(prediction, read_mask(mask))
    return {name: float(value) for name, value in metrics.compute().items()}
