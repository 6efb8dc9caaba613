"""Arrays on disk, keyed by content and settings. The whole folder is safe to delete."""

import io
import shutil
import zlib
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import distributed
from tqdm import tqdm

from wsod_lightning.digests import digest
from wsod_lightning.errors import WsodError
from wsod_lightning.outputs import remove_drafts, replacing


@dataclass(frozen=True)
class CachedArrays:
    """One memory-mapped array for each key: a .npy file with its checksum behind it."""

    folder: Path
    keys: Sequence[str]

    @classmethod
    def under(cls, root: Path, kind: str, settings: object, keys: Sequence[str]) -> CachedArrays:
        remove_drafts([folder := root / f"{kind}-{digest(settings)[:16]}"])
        return cls(folder, keys)

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, index: int) -> np.ndarray:
        try:
            return np.load(self._path(index), mmap_mode="c")
        except (OSError, ValueError, EOFError) as error:
            raise WsodError(
                f"The cache {self.folder} was cleared during the run. Run the same command to go on."
            ) from error

    def stack(self, indices: Iterable[int]) -> np.ndarray:
        return np.stack([self[index] for index in indices])

    def missing(self) -> list[int]:
        """The entries that are absent or damaged. Of several with one key, the last stands for all."""
        distinct = sorted({key: index for index, key in enumerate(self.keys)}.values())
        return [index for index in distinct if not self._is_sound(index)]

    def fill(self, compute: Callable[[int], np.ndarray], title: str, most_threads: int = 32) -> None:
        """Compute the missing entries, each from its index."""
        self.fill_batches(lambda indices: map(compute, indices), title, torch.device("cpu"), most_threads, 1)

    def fill_batches(
        self,
        compute: Callable[[list[int]], Iterable[np.ndarray]],
        title: str,
        device: torch.device,
        most_threads: int = 32,
        cpu_batch_size: int = 8,
    ) -> None:
        """The same for a network on `device`, which takes a batch of indices and reads its weights once for all."""
        if device.type != "cpu":  # a second thread reads while CUDA works, but would crash MPS (pytorch#197805)
            self._fill(compute, title, batch_size=32, threads=2 if device.type == "cuda" else 1)
            return
        # A batch for each core is faster than all cores on one batch, and gives the same bits on any number of them.
        cores = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            self._fill(compute, title, cpu_batch_size, threads=min(cores, most_threads))
        finally:
            torch.set_num_threads(cores)

    def _fill(
        self, compute: Callable[[list[int]], Iterable[np.ndarray]], title: str, batch_size: int, threads: int
    ) -> None:
        """A run's processes share the work out silently: each starts elsewhere, and passes over what has appeared."""
        if not (missing := self.missing()):
            return
        start = distributed.get_rank() / distributed.get_world_size() if distributed.is_initialized() else 0
        missing.sort(key=lambda index: index < start * len(self))
        first, *batches = (missing[at : at + batch_size] for at in range(0, len(missing), batch_size))

        def work(batch: list[int]) -> int:
            if not all(map(self._is_sound, batch)):
                for index, array in zip(batch, compute(batch), strict=True):
                    self._write(index, array)
            return len(batch)

        done = work(first)
        self._require_room(self._path(first[0]).stat().st_size * (len(missing) - done))
        pool = ThreadPoolExecutor(threads)
        try:
            with tqdm(desc=title, initial=done, total=len(missing), unit="image") as progress:
                for count in pool.map(work, batches):
                    progress.update(count)
        finally:
            pool.shutdown(cancel_futures=True)

    def _path(self, index: int) -> Path:
        return self.folder / f"{self.keys[index]}.npy"

    def _write(self, index: int, array: np.ndarray) -> None:
        np.save(content := io.BytesIO(), array)
        content.write(_checksum(content.getvalue()))
        with replacing(self._path(index)) as draft:
            draft.write_bytes(content.getbuffer())

    def _is_sound(self, index: int) -> bool:
        try:
            content = memoryview(self._path(index).read_bytes())
        except OSError:
            return False
        return len(content) > 4 and content[-4:] == _checksum(content[:-4])

    def _require_room(self, needed: int) -> None:
        if needed > (free := shutil.disk_usage(self.folder).free):
            raise WsodError(
                f"The cache {self.folder} needs {needed / 1e9:.3g} GB more, and its disk has {free / 1e9:.3g} GB free. "
                "Free some space, or set cache_dir to a larger disk, or train on fewer images with data.limit."
            )


def _checksum(content: bytes | memoryview) -> bytes:
    return zlib.crc32(content).to_bytes(4)
