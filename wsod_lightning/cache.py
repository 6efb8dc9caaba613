"""Arrays on disk, keyed by content and settings. The whole folder is safe to delete."""

import hashlib
import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
from tqdm import tqdm

from wsod_lightning.atomic import replacing
from wsod_lightning.errors import WsodError

CACHE_VERSION = 1  # raise it when a reader or the preprocessing changes what it returns


def default_cache_dir() -> Path:
    return platformdirs.user_cache_path("wsod_lightning")


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def file_digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:32]
    except OSError as error:
        raise WsodError(f"Cannot read {path}: {error.strerror}. Mend or remove the file.") from error


@dataclass(frozen=True)
class CachedArrays:
    """One memory-mapped array for each key."""

    folder: Path
    keys: Sequence[str]

    @classmethod
    def under(cls, root: Path, kind: str, settings: Any, keys: Sequence[str]) -> "CachedArrays":
        return cls(root / f"{kind}-{digest([CACHE_VERSION, settings])[:16]}", keys)

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, index: int) -> np.ndarray:
        array = self._open(index)
        if array is None:
            raise WsodError(f"The cache {self.folder} was cleared during the run. Run the same command to go on.")
        return array

    def stack(self, indices: Iterable[int]) -> np.ndarray:
        return np.stack([self[index] for index in indices])

    def fill(self, compute: Callable[[list[int]], Iterable[np.ndarray]], title: str, batch_size: int = 4) -> None:
        """Compute the entries that are missing or damaged, a batch of indices at a time."""
        missing = [index for index in range(len(self)) if self._open(index) is None]
        with tqdm(total=len(missing), desc=title, unit="image", disable=not missing) as progress:
            for start in range(0, len(missing), batch_size):
                batch = missing[start : start + batch_size]
                for index, array in zip(batch, compute(batch), strict=True):
                    with replacing(self._path(index)) as draft:
                        np.save(draft, array)
                progress.update(len(batch))

    def _path(self, index: int) -> Path:
        return self.folder / f"{self.keys[index]}.npy"

    def _open(self, index: int) -> np.ndarray | None:
        try:
            return np.load(self._path(index), mmap_mode="c")
        except (OSError, ValueError, EOFError):
            return None
