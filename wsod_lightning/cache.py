"""Arrays on disk, keyed by content and settings. The whole folder is safe to delete."""

import hashlib
import io
import json
import os
import shutil
import zlib
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
from tqdm import tqdm

from wsod_lightning.errors import WsodError
from wsod_lightning.outputs import replacing

CACHE_VERSION = 2  # raise it when a reader or the preprocessing changes what it returns


def cache_folder(chosen: str | None = None) -> Path:
    chosen = chosen or os.environ.get("WSOD_CACHE_DIR")
    return Path(str(chosen)).expanduser() if chosen else platformdirs.user_cache_path("wsod_lightning")


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def file_digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:32]
    except OSError as error:
        raise WsodError(f"Cannot read {path}: {error.strerror}. Mend or remove the file.") from error


def source_digest(module: str, *names: str) -> str:
    """Of the files with these names beside a module, so that editing a method makes its cached results stale."""
    return digest([file_digest(Path(module).with_name(name)) for name in names])


@dataclass(frozen=True)
class CachedArrays:
    """One memory-mapped array for each key: a .npy file with its checksum behind it."""

    folder: Path
    keys: Sequence[str]

    @classmethod
    def under(cls, root: Path, kind: str, settings: Any, keys: Sequence[str]) -> "CachedArrays":
        return cls(root / f"{kind}-{digest([CACHE_VERSION, settings])[:16]}", keys)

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
        """The entries that are absent or damaged."""
        return [index for index in range(len(self)) if not self._is_sound(index)]

    def fill(
        self,
        compute: Callable[[list[int]], Iterable[np.ndarray]],
        title: str,
        batch_size: int = 1,
        threads: int = 1,
        start: float = 0,
    ) -> None:
        """Compute the missing entries, a batch of indices at a time.

        Work begins at the fraction `start` of the set and passes over what has appeared since, so that processes with
        different starts share it out without talking to each other.
        """
        missing = self.missing()
        if not missing:
            return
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
