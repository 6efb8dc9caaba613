"""A refiner on many images at once."""

import multiprocessing
import os
import signal
from collections.abc import Generator, Iterable
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from itertools import islice

import cv2
import numpy as np

from wsod_lightning.data.preprocess import Refiner
from wsod_lightning.errors import WsodError
from wsod_lightning.processes import end_with, keep_freed_memory


def refine_all(
    refiner: Refiner, pairs: Iterable[tuple[np.ndarray, np.ndarray]], workers: int, holds_gil: bool = True
) -> Generator[np.ndarray]:
    """Refine (photo, map) pairs, in order. The workers take one block of them while the next is being made.

    pydensecrf holds the GIL, so its workers are processes. They import no torch.
    """
    pairs = iter(pairs)
    pool: Executor = ThreadPoolExecutor(workers)
    if holds_gil:
        pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _start_worker, (os.getpid(),))
    try:
        earlier: Iterable[np.ndarray] = ()
        while block := list(islice(pairs, 16 * workers)):
            refined = pool.map(refiner, *zip(*block, strict=True))
            yield from earlier
            earlier = refined
        yield from earlier
    except BrokenProcessPool as error:
        raise WsodError(
            "A CRF worker died, perhaps for lack of memory. Run the same command to go on; "
            "pseudo_labels.workers=1 needs less."
        ) from error
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker(parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    cv2.setNumThreads(1)
    keep_freed_memory()
    end_with(parent)
