"""Work on many images at once. Decoding and OpenCV release the GIL, so threads serve."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import cv2
from tqdm import tqdm

PHOTO_THREADS = 4  # the most that read at once, since each holds a photo at its full size
MAP_THREADS = 8  # more would only wait for the GIL
_QUEUED = 256  # items handed to the pool at a time, so that memory does not grow with the dataset

# Its own is a lock between processes. That starts a tracker process, which warns of a leak when a command is stopped.
tqdm.set_lock(threading.RLock())


def cores() -> int:
    """OpenCV's count heeds affinity and a container's limits."""
    return cv2.getNumberOfCPUs()


def in_threads[Item, Result](
    work: Callable[[Item], Result], items: Sequence[Item], title: str | None, most: int = MAP_THREADS
) -> Iterator[Result]:
    """`work` on each of `items`, in order. With a `title`, behind a progress bar."""
    with (
        ThreadPoolExecutor(min(cores(), most)) as pool,
        tqdm(total=len(items), desc=title, unit="image", leave=False, disable=None if title else True) as progress,
    ):
        for start in range(0, len(items), _QUEUED):
            for result in pool.map(work, items[start : start + _QUEUED]):
                yield result
                progress.update()
