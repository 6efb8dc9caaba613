"""Keeps a folder's exports in step with its decisions, in a process of its own, so that no click waits for the GIL."""

import multiprocessing
import os
import signal
import threading
import time
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from pathlib import Path

from wsod_lightning.annotation.dataset import Dataset, open_dataset
from wsod_lightning.errors import WsodError
from wsod_lightning.processes import end_with

_LEAST_REST = 1  # seconds
_REST = 3  # times as long as the last export took, so that a large folder leaves the processor to the clicks


class Exporter:
    def __init__(self, dataset: Dataset) -> None:
        self.problem: str | None = None
        self._dataset = dataset
        self._changes, self._exported = 1, 0  # the last command may have been killed before it exported
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._follow, daemon=True)
        self._thread.start()

    @property
    def behind(self) -> bool:
        return bool(self._dataset.formats) and self._exported != self._changes

    def notice_change(self) -> None:
        self._changes += 1

    def close(self) -> None:
        self._closing.set()
        self._thread.join()
        try:
            if self.behind:
                _export(self._dataset.folder)
        except WsodError as error:
            raise WsodError(f"The decisions are saved, but not yet exported. {error}") from error

    def _follow(self) -> None:
        rest: float = _LEAST_REST
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _start_worker, (os.getpid(),)) as worker:
            while not self._closing.wait(rest):
                changes, start = self._changes, time.monotonic()
                try:
                    if self.behind:
                        worker.submit(_export, self._dataset.folder).result()
                    self._exported, self.problem = changes, None
                except (WsodError, OSError) as error:
                    self.problem = str(error)
                except BrokenExecutor:
                    self.problem = "The process that exports has died. Decisions are exported when `wsod review` ends."
                rest = max(_LEAST_REST, _REST * (time.monotonic() - start))


def _export(folder: Path) -> None:
    from wsod_lightning.annotation.exports import export  # which the first screen need not wait for

    export(open_dataset(folder))


def _start_worker(parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    if hasattr(os, "nice"):
        os.nice(5)
    end_with(parent)
