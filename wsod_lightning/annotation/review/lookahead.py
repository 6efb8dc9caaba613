"""The model, and the features of the photos that are about to be clicked, worked out in the background."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from functools import cache

from wsod_lightning.annotation.review.selection import Selector
from wsod_lightning.data.folders import Sample
from wsod_lightning.data.images import read_image
from wsod_lightning.inference.predictor import Predictor
from wsod_lightning.inference.refiner import load_refiner

_KEPT = 16  # photos


class Lookahead:
    """`load` is first called once the page shows a photo, so that the first screen never waits for it."""

    def __init__(self, load: Callable[[], Predictor]) -> None:
        self._load, self._refiner = load, cache(load_refiner)
        self._worker, self._lock = ThreadPoolExecutor(1), threading.Lock()
        self._model: Future[Predictor] | None = None
        self._selectors: dict[Sample, Future[Selector]] = {}  # the one that was wanted last comes last

    def prepare(self, samples: Sequence[Sample]) -> None:
        """These photos come next, in this order. Those that were expected before no longer do."""
        with self._lock:
            self._selectors = {sample: work for sample, work in self._selectors.items() if not work.cancel()}
            for sample in samples:
                self._expect(sample)

    def selector(self, sample: Sample) -> Selector:
        while True:  # the user may move on, and so cancel it, while a click waits
            with self._lock:
                work = self._expect(sample)
            try:
                return work.result()
            except CancelledError:
                continue

    def state(self) -> tuple[bool, str | None]:
        """Whether the model has been loaded, and why not if that failed."""
        if not (self._model and self._model.done()):
            return False, None
        error = self._model.exception()
        return (False, str(error)) if error else (True, None)

    def close(self) -> None:
        self._worker.shutdown(wait=False, cancel_futures=True)

    def _expect(self, sample: Sample) -> Future[Selector]:
        self._model = self._model or self._worker.submit(self._load)
        work = self._selectors.pop(sample, None)
        if work is None or work.done() and work.exception():  # a missing photo may be back
            work = self._worker.submit(self._build, self._model, sample)
        self._selectors = dict(list(self._selectors.items())[-_KEPT:]) | {sample: work}
        return work

    def _build(self, model: Future[Predictor], sample: Sample) -> Selector:
        predictor = model.result()
        features = predictor.features(sample.image, sample.depth if predictor.uses_depth else None)
        return Selector(read_image(sample.image), features, self._refiner())
