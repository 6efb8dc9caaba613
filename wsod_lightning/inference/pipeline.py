"""Many photos through a model: while the network runs one batch, the next is read and the last is written."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from wsod_lightning.data.pictures import count_pixels
from wsod_lightning.errors import WsodError
from wsod_lightning.inference.predictor import Predictor
from wsod_lightning.inference.shots import Shot
from wsod_lightning.threads import PHOTO_THREADS, cores

PIXELS_IN_FLIGHT = 75_000_000  # of decoded photos, in three batches: one read, one predicted and one written


class Task(NamedTuple):
    image: Path
    depth: Path | None
    words: Sequence[str]  # with none, what stands out


def predict_each(
    predictor: Predictor,
    tasks: Sequence[Task],
    write: Callable[[int, Shot, np.ndarray], None],
    batch_size: int | None = None,
) -> dict[int, str]:
    """`write` gets each task's number, shot and logits [K, h, w], in a thread. Returns why any could not be read."""
    if words := [word for task in tasks for word in task.words]:
        predictor.hear(words)  # so that none fails halfway
    problems: dict[int, str] = {}
    shots: dict[int, Shot] = {}
    reads: dict[int, Future[bool]] = {}
    writes: list[Future[None]] = []
    with (
        ThreadPoolExecutor(min(cores(), PHOTO_THREADS)) as pool,
        tqdm(total=len(tasks), desc="Predicting", unit="image", leave=False, disable=None) as progress,
    ):

        def read(number: int) -> bool:
            try:
                shots[number] = predictor.read(tasks[number].image, tasks[number].depth)
            except WsodError as error:
                problems[number] = str(error)
            return number in shots

        def predict(batch: Sequence[int]) -> Sequence[np.ndarray]:
            prepared, words = [shots[each].network_input for each in batch], [tasks[each].words for each in batch]
            return predictor.word_logits(prepared, words) if any(words) else list(predictor.logits(prepared)[:, None])

        def hand_over(number: int, logits: np.ndarray) -> None:
            write(number, shots.pop(number), logits)  # popped, so that `write` can let it go

        def advance(batch: Sequence[int]) -> None:
            nonlocal reads, writes
            current, reads = reads, {number: pool.submit(read, number) for number in batch}
            ready = [number for number, done in current.items() if done.result()]
            logits = predict(ready) if ready else ()
            last, writes = writes, [pool.submit(hand_over, *each) for each in zip(ready, logits, strict=True)]
            for written in last:
                written.result()
            progress.update(len(current))

        in_flight = [0, 0]  # the pixels of the batches in `writes` and `reads`
        for batch, pixels in _batches(tasks, batch_size or predictor.runtime.batch_size):
            while any(in_flight) and sum(in_flight) + pixels > PIXELS_IN_FLIGHT:
                advance([])
                in_flight = [in_flight[1], 0]
            advance(batch)
            in_flight = [in_flight[1], pixels]
        advance([])
        advance([])
    return problems


def _batches(tasks: Sequence[Task], batch_size: int) -> Iterator[tuple[list[int], int]]:
    """Each with its number of pixels. Large photos make short batches."""
    batch: list[int] = []
    total = 0
    for number, task in enumerate(tasks):
        pixels = 0
        with suppress(WsodError):  # reported when the photo is read
            pixels = count_pixels(task.image)
        if batch and (len(batch) == batch_size or total + pixels > PIXELS_IN_FLIGHT // 3):
            yield batch, total
            batch, total = [], 0
        batch.append(number)
        total += pixels
    yield batch, total
