"""`wsod predict`: image files in, PNG files out."""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Literal

import numpy as np
from tqdm import tqdm

from wsod_lightning.data.images import read_image, write_png
from wsod_lightning.data.preprocess import Refiner, to_uint8
from wsod_lightning.errors import WsodError
from wsod_lightning.inference import styles
from wsod_lightning.inference.jobs import SOFTWARE, Job, plan
from wsod_lightning.inference.maps import saliency_map
from wsod_lightning.inference.predictor import Predictor
from wsod_lightning.threads import PHOTO_THREADS, cores

Style = Literal["soft", "binary", "cutout", "overlay"]


def predict_files(
    predictor: Predictor,
    sources: Sequence[Path],
    out: Path,
    *,
    depth: Path | None = None,
    style: Style = "soft",
    refine: Refiner | None = None,
    batch_size: int | None = None,
) -> tuple[int, list[str]]:
    """Return the number of images written, and a message for each that could not be read. A failed write raises."""
    jobs = plan(sources, out, depth, predictor.uses_depth)
    problems = run_jobs(predictor, jobs, style, refine, batch_size)
    return len(jobs) - len(problems), problems


def run_jobs(
    predictor: Predictor,
    jobs: Sequence[Job],
    style: Style = "soft",
    refine: Refiner | None = None,
    batch_size: int | None = None,
) -> list[str]:
    """Return a message for each image that could not be read."""
    batch_size = batch_size or predictor.runtime.batch_size
    problems = []
    writes: list[Future[None]] = []
    with (
        ThreadPoolExecutor(min(cores(), PHOTO_THREADS)) as pool,
        tqdm(total=len(jobs), desc="Predicting", unit="image", leave=False, disable=None) as progress,
    ):

        def read_from(start: int) -> dict[Job, Future[tuple[np.ndarray, tuple[int, int]]]]:
            return {
                job: pool.submit(predictor.prepare, job.image, job.depth) for job in jobs[start : start + batch_size]
            }

        # While the network runs one batch, the next is read and the last is written.
        ahead = read_from(0)
        for start in range(0, len(jobs), batch_size):
            reads, ahead = ahead, read_from(start + batch_size)
            inputs, sizes = {}, {}
            for job, read in reads.items():
                try:
                    inputs[job], sizes[job] = read.result()
                except WsodError as error:
                    problems.append(str(error))
            results = zip(inputs, predictor.logits(list(inputs.values())) if inputs else [], strict=True)
            _finish(writes)
            writes = [pool.submit(_write, job, logits, sizes[job], style, refine) for job, logits in results]
            progress.update(len(reads))
        _finish(writes)
    return problems


def _finish(writes: Sequence[Future[None]]) -> None:
    for write in writes:
        write.result()


def _write(job: Job, logits: np.ndarray, size: tuple[int, int], style: Style, refine: Refiner | None) -> None:
    picture = to_uint8(saliency_map(logits, size))
    if refine or style in ("cutout", "overlay"):
        photo = read_image(job.image)  # read again, since a whole batch of large photos would not fit in memory
    if refine:
        picture = refine(photo, picture)
    match style:
        case "binary":
            picture = styles.binary(picture)
        case "cutout":
            picture = styles.cutout(photo, picture)
        case "overlay":
            picture = styles.overlay(photo, picture)
    write_png(job.output, picture, SOFTWARE)
