"""`wsod predict`: image files in, picture files out."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tqdm import tqdm

from wsod_lightning.data.pictures import count_pixels
from wsod_lightning.errors import WsodError
from wsod_lightning.inference.jobs import Job, plan
from wsod_lightning.inference.pictures import encode, is_unchanged_output
from wsod_lightning.inference.predictor import Predictor
from wsod_lightning.inference.shots import Shot
from wsod_lightning.inference.styles import SOFT, Style
from wsod_lightning.outputs import refuse_foreign, refuse_inside, remove_drafts, replacing
from wsod_lightning.threads import PHOTO_THREADS, cores

PIXELS_IN_FLIGHT = 75_000_000  # of decoded photos, in three batches: one read, one predicted and one written


@dataclass(frozen=True)
class Outcome:
    written: int
    skipped: int
    problems: list[str]  # one for each of the other images


def predict_files(
    predictor: Predictor,
    sources: Sequence[Path],
    out: Path,
    *,
    depth: Path | None = None,
    style: Style = SOFT,
    suffix: str | None = None,
    overwrite: bool = False,
    skip_existing: bool = False,
    batch_size: int | None = None,
) -> Outcome:
    planned = plan(sources, out, depth, predictor.uses_depth, suffix)
    refuse_inside((job.output for job in planned), style.files, "Choose another --out.")
    jobs = [job for job in planned if not (skip_existing and os.path.isfile(job.output))]  # noqa: PTH113 (never raises)
    if not overwrite:
        refuse_foreign((job.output for job in jobs), is_unchanged_output)
    remove_drafts({job.output.parent for job in planned})
    problems = run_jobs(predictor, jobs, style, batch_size)
    return Outcome(len(jobs) - len(problems), len(planned) - len(jobs), problems)


def run_jobs(
    predictor: Predictor, jobs: Sequence[Job], style: Style = SOFT, batch_size: int | None = None
) -> list[str]:
    """Return a message for each image that gave no picture. A failed write raises."""
    problems: dict[Job, str] = {}
    shots: dict[Job, Shot] = {}
    reads: dict[Job, Future[bool]] = {}
    writes: list[Future[None]] = []
    with (
        ThreadPoolExecutor(min(cores(), PHOTO_THREADS)) as pool,
        tqdm(total=len(jobs), desc="Predicting", unit="image", leave=False, disable=None) as progress,
    ):

        def read(job: Job) -> bool:
            try:
                shots[job] = predictor.read(job.image, job.depth)
            except WsodError as error:
                problems[job] = str(error)
            return job in shots

        def write(job: Job, logits: np.ndarray) -> None:
            try:  # the photo is let go before the encoder takes its memory
                content = encode(predictor.draw(shots.pop(job), logits, style), job.output)
            except WsodError as error:
                problems[job] = f"{job.image}: {error}"
                return
            with replacing(job.output) as draft:
                draft.write_bytes(content)

        def advance(batch: Sequence[Job]) -> None:
            """While the network runs one batch, the next is read and the last is written."""
            nonlocal reads, writes
            current, reads = reads, {job: pool.submit(read, job) for job in batch}
            ready = [job for job, done in current.items() if done.result()]
            logits = predictor.logits([shots[job].network_input for job in ready]) if ready else ()
            last, writes = writes, [pool.submit(write, *each) for each in zip(ready, logits, strict=True)]
            for written in last:
                written.result()
            progress.update(len(current))

        in_flight = [0, 0]  # the pixels of the batches in `writes` and `reads`
        for batch, pixels in _batches(jobs, batch_size or predictor.runtime.batch_size):
            while any(in_flight) and sum(in_flight) + pixels > PIXELS_IN_FLIGHT:
                advance([])
                in_flight = [in_flight[1], 0]
            advance(batch)
            in_flight = [in_flight[1], pixels]
        advance([])
        advance([])
    return [problems[job] for job in jobs if job in problems]


def _batches(jobs: Sequence[Job], batch_size: int) -> Iterator[tuple[list[Job], int]]:
    """Each with its number of pixels. Large photos make short batches."""
    batch: list[Job] = []
    total = 0
    for job in jobs:
        pixels = 0
        with suppress(WsodError):  # reported when the photo is read
            pixels = count_pixels(job.image)
        if batch and (len(batch) == batch_size or total + pixels > PIXELS_IN_FLIGHT // 3):
            yield batch, total
            batch, total = [], 0
        batch.append(job)
        total += pixels
    yield batch, total
