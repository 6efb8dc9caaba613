"""The CRF on many images at once. pydensecrf holds the GIL, so it takes processes. They import no torch."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from itertools import islice

import cv2
import numpy as np

from wsod_lightning.allocator import keep_freed_memory
from wsod_lightning.data.preprocess import Refiner
from wsod_lightning.errors import WsodError
from wsod_lightning.threads import cores


def refiner_workers(pools: int = 1) -> int:
    """A core each, shared among the machine's pools."""
    return max(1, min(32, cores() // pools))


def refine_all(refiner: Refiner, pairs: Iterable[tuple[np.ndarray, np.ndarray]], workers: int) -> Iterator[np.ndarray]:
    """Refine (photo, map) pairs, in order. The workers take one block of them while the next is being made."""
    pairs = iter(pairs)
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _follow_parent)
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


def _follow_parent() -> None:
    """Leave Ctrl-C to the parent, and end when it does, even if it is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    cv2.setNumThreads(1)
    keep_freed_memory()

    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=wait, daemon=True).start()
