"""What a run leaves at each image's own size: its pseudo labels, and its maps of the test sets."""

from pathlib import Path

from wsod_lightning.data.image_set import TrainingSet
from wsod_lightning.data.images import image_size, write_png
from wsod_lightning.data.preprocess import resize
from wsod_lightning.errors import WsodError
from wsod_lightning.evaluation.scoring import score_pairs
from wsod_lightning.inference.jobs import Job
from wsod_lightning.inference.predict_files import run_jobs
from wsod_lightning.inference.predictor import Predictor
from wsod_lightning.threads import in_threads
from wsod_lightning.training.sources import ScoredSet


def write_pseudo_labels(images: TrainingSet, folder: Path) -> None:
    def write(index: int) -> None:
        sample, label = images.samples[index], images.pseudo_labels[index].numpy()
        write_png(folder / f"{sample.name}.png", resize(label, image_size(sample.image)))

    list(in_threads(write, range(len(images)), "Writing pseudo labels"))


def score_test_set(predictor: Predictor, test_set: ScoredSet, folder: Path, batch_size: int) -> dict[str, float]:
    """As `wsod predict` and `wsod score` do it, so that the figures are those of the maps that users get."""
    jobs = [Job(sample.image, sample.depth, folder / f"{sample.name}.png") for sample in test_set.samples]
    if problems := run_jobs(predictor, jobs, batch_size=batch_size):
        raise WsodError("\n".join(problems))
    return score_pairs([(job.output, mask) for job, mask in zip(jobs, test_set.masks, strict=True)])
