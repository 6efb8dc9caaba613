"""Everything that can be wrong with a run's files is found before any weight is downloaded."""

import logging
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import cv2
from tqdm import tqdm

from wsod_lightning.cache import digest, file_digest
from wsod_lightning.data.depth import read_depth
from wsod_lightning.data.folders import Sample
from wsod_lightning.data.images import read_image, read_map, read_mask
from wsod_lightning.errors import WsodError
from wsod_lightning.training.sources import Sources

log = logging.getLogger(__name__)


def check_readable(sources: Sources) -> None:
    """Decode every file, so that a run does not fail at its test after a day of training."""
    scored = [*sources.tests.values(), *filter(None, [sources.validation, sources.edges])]
    readers: dict[Path, Any] = dict.fromkeys([*sources.audit.values(), *sources.masks], read_mask)
    readers |= {mask: read_mask for part in scored for mask in part.masks}
    for sample in [*sources.training, *(sample for part in scored for sample in part.samples)]:
        files = {sample.image: read_image, sample.depth: read_depth, sample.initial: read_map}
        readers |= {path: read for path, read in files.items() if path}

    def problem(path: Path) -> str | None:
        try:
            str(path).encode()
            readers[path](path)
        except UnicodeEncodeError:
            return f"The name of {ascii(str(path))} is not UTF-8, so no table can hold it. Rename the file."
        except WsodError as error:
            return str(error)
        return None

    with ThreadPoolExecutor(min(8, cv2.getNumberOfCPUs())) as pool:
        problems = list(filter(None, tqdm(pool.map(problem, readers), "Checking files", len(readers), unit="file")))
    if problems:
        more = [f"... and {len(problems) - 20} more."] if len(problems) > 20 else []
        raise WsodError("\n".join(problems[:20] + more))


def warn_of_overlap(sources: Sources) -> None:
    seen = {file_digest(sample.image) for sample in sources.training}
    for name, part in sources.tests.items():
        if shared := [sample.name for sample in part.samples if file_digest(sample.image) in seen]:
            log.warning(f"{len(shared)} images of the test set {name} are training images too, such as {shared[0]}.")


def data_identity(sources: Sources) -> dict[str, str]:
    """What the run learns from, by content."""
    identity = {
        "training files": _content(sources.training),
        "audit masks": _files(sources.audit.values()),
    }
    if sources.masks:
        identity["training masks"] = _files(sources.masks)
    for name, part in {"validation files": sources.validation, "edge files": sources.edges}.items():
        if part:
            identity[name] = _content(part.samples) + _files(part.masks)
    return identity


def test_identity(sources: Sources) -> dict[str, str]:
    return {name: _content(part.samples) + _files(part.masks) for name, part in sources.tests.items()}


def _content(samples: Iterable[Sample]) -> str:
    return _files(path for sample in samples for path in (sample.image, sample.depth, sample.initial) if path)


def _files(paths: Iterable[Path]) -> str:
    return digest([file_digest(path) for path in paths])[:12]
