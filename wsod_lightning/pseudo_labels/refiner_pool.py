"""A refiner on many images at once. The CRF and the learned one both release the GIL, so threads serve."""

from collections.abc import Generator, Iterable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from wsod_lightning.data.preprocess import Refiner


def refine_all(refiner: Refiner, pairs: Iterable[tuple[np.ndarray, np.ndarray]], workers: int) -> Generator[np.ndarray]:
    """Refine (photo, map) pairs, in order. The workers take some of them while the next are being made."""
    pool = ThreadPoolExecutor(workers)
    try:
        yield from pool.map(lambda pair: refiner(*pair), pairs, buffersize=32 * workers)
    finally:
        pool.shutdown(cancel_futures=True)
