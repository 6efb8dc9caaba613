"""`wsod predict`: image files in, picture files out."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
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

Pictures = tuple[Job, ...]  # those of one photo, which is encoded once for all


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
    prompts: Sequence[str] = (),
    labels: Path | None = None,
    overwrite: bool = False,
    skip_existing: bool = False,
    batch_size: int | None = None,
) -> Outcome:
    planned = plan(sources, out, depth, predictor.uses_depth, suffix, prompts, labels)
    if planned[0].words:
        predictor.hear(planned[0].words)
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
    shots: dict[Pictures, Shot] = {}
    reads: dict[Pictures, Future[bool]] = {}
    writes: list[Future[None]] = []
    photos = [tuple(own) for _, own in groupby(jobs, lambda job: (job.image, job.depth, job.words or job.output))]
    with (
        ThreadPoolExecutor(min(cores(), PHOTO_THREADS)) as pool,
        tqdm(total=len(photos), desc="Predicting", unit="image", leave=False, disable=None) as progress,
    ):

        def read(pictures: Pictures) -> bool:
            try:
                shots[pictures] = predictor.read(pictures[0].image, pictures[0].depth)
            except WsodError as error:
                problems.update(dict.fromkeys(pictures, str(error)))
            return pictures in shots

        def predict(batch: Sequence[Pictures]) -> Sequence[np.ndarray]:
            """[K, h, w] for each photo."""
            prepared, words = [shots[each].network_input for each in batch], [each[0].words for each in batch]
            return predictor.word_logits(prepared, words) if any(words) else list(predictor.logits(prepared)[:, None])

        def write(pictures: Pictures, logits: np.ndarray) -> None:
            # Each is popped, so that the photo is let go before the encoder takes its memory.
            sources = dict.fromkeys(pictures, shots[pictures].photo)
            words: Sequence[str | None] = pictures[0].words or [None]
            alphas = dict(zip(words, predictor.alphas(shots.pop(pictures), logits, style.crf), strict=True))
            for job in pictures:
                try:
                    content = encode(style.draw(sources.pop(job), style.select(alphas.pop(job.word))), job.output)
                except WsodError as error:
                    problems[job] = f"{job.image}{f' ({job.word})' if job.word else ''}: {error}"
                    continue
                with replacing(job.output) as draft:
                    draft.write_bytes(content)

        def advance(batch: Sequence[Pictures]) -> None:
            """While the network runs one batch, the next is read and the last is written."""
            nonlocal reads, writes
            current, reads = reads, {pictures: pool.submit(read, pictures) for pictures in batch}
            ready = [pictures for pictures, done in current.items() if done.result()]
            logits = predict(ready) if ready else ()
            last, writes = writes, [pool.submit(write, *each) for each in zip(ready, logits, strict=True)]
            for written in last:
                written.result()
            progress.update(len(current))

        in_flight = [0, 0]  # the pixels of the batches in `writes` and `reads`
        for batch, pixels in _batches(photos, batch_size or predictor.runtime.batch_size):
            while any(in_flight) and sum(in_flight) + pixels > PIXELS_IN_FLIGHT:
                advance([])
                in_flight = [in_flight[1], 0]
            advance(batch)
            in_flight = [in_flight[1], pixels]
        advance([])
        advance([])
    return [problems[job] for job in jobs if job in problems]


def _batches(photos: Sequence[Pictures], batch_size: int) -> Iterator[tuple[list[Pictures], int]]:
    """Each with its number of pixels. Large photos make short batches."""
    batch: list[Pictures] = []
    total = 0
    for pictures in photos:
        pixels = 0
        with suppress(WsodError):  # reported when the photo is read
            pixels = count_pixels(pictures[0].image)
        if batch and (len(batch) == batch_size or total + pixels > PIXELS_IN_FLIGHT // 3):
            yield batch, total
            batch, total = [], 0
        batch.append(pictures)
        total += pixels
    yield batch, total
