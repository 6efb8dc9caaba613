"""`wsod predict`: image files in, picture files out."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import numpy as np

from wsod_lightning.errors import WsodError
from wsod_lightning.inference.jobs import Job, plan
from wsod_lightning.inference.objects import SOLID
from wsod_lightning.inference.pictures import encode, is_unchanged_output
from wsod_lightning.inference.pipeline import Task, predict_each
from wsod_lightning.inference.predictor import Predictor
from wsod_lightning.inference.shots import Shot
from wsod_lightning.inference.styles import SOFT, Style
from wsod_lightning.outputs import refuse_foreign, refuse_inside, remove_drafts, replacing


@dataclass(frozen=True)
class Outcome:
    written: int
    skipped: int
    problems: list[str]  # one for each of the other images
    empty: list[Path]  # the written ones in which nothing was found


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
    refuse_inside((job.output for job in planned), style.files, "Choose another --out.")
    jobs = [job for job in planned if not (skip_existing and os.path.isfile(job.output))]  # noqa: PTH113 (never raises)
    if not overwrite:
        refuse_foreign((job.output for job in jobs), is_unchanged_output)
    remove_drafts({job.output.parent for job in planned})
    empty: list[Path] = []
    problems = run_jobs(predictor, jobs, style, batch_size, empty.append)
    return Outcome(len(jobs) - len(problems), len(planned) - len(jobs), problems, empty)


def run_jobs(
    predictor: Predictor,
    jobs: Sequence[Job],
    style: Style = SOFT,
    batch_size: int | None = None,
    on_empty: Callable[[Path], None] = lambda _: None,
) -> list[str]:
    """Return a message for each image that gave no picture. A failed write raises."""
    problems: dict[Job, str] = {}
    photos = [tuple(own) for _, own in groupby(jobs, lambda job: (job.image, job.depth, job.words or job.output))]

    def write(number: int, shot: Shot, logits: np.ndarray) -> None:
        # Each is popped, so that the photo is let go before the encoder takes its memory.
        sources = dict.fromkeys(photos[number], shot.photo)
        words: Sequence[str | None] = photos[number][0].words or [None]
        alphas = dict(zip(words, predictor.alphas(shot, logits, style.crf), strict=True))
        del shot
        for job in photos[number]:
            is_empty = alphas[job.word].max() < SOLID
            try:
                content = encode(style.draw(sources.pop(job), style.select(alphas.pop(job.word))), job.output)
            except WsodError as error:
                problems[job] = f"{job.image}{f' ({job.word})' if job.word else ''}: {error}"
                continue
            with replacing(job.output) as draft:
                draft.write_bytes(content)
            if is_empty:
                on_empty(job.output)

    tasks = [Task(first.image, first.depth, first.words) for first, *_ in photos]
    for number, problem in predict_each(predictor, tasks, write, batch_size).items():
        problems |= dict.fromkeys(photos[number], problem)
    return [problems[job] for job in jobs if job in problems]
