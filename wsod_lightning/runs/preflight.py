"""Everything that can be wrong with a run's settings and files is found before any weight is downloaded."""

import logging
from collections.abc import Collection, Iterable
from itertools import chain

import numpy as np

from wsod_lightning.data.decoding import Decoded, decode_all
from wsod_lightning.data.folders import Sample
from wsod_lightning.data.overlap import find_copies
from wsod_lightning.errors import WsodError
from wsod_lightning.records import files_digest
from wsod_lightning.runs.components import build, refuse_unread_arguments
from wsod_lightning.runs.datasets import Datasets, ScoredSet, paths
from wsod_lightning.runs.settings import Settings, WeakSupervision

log = logging.getLogger(__name__)


def check(settings: Settings, files: Datasets) -> None:
    from wsod_lightning.training.hardware import training_device

    training_device(settings.trainer["accelerator"], settings.trainer["devices"])
    refuse_unread_arguments(settings)
    if isinstance(settings, WeakSupervision):
        for part in settings.crf, settings.refiner, settings.discovery:  # these load no pretrained weights yet
            build(part)
    _check_files(files, settings.data.object_values or ())


def _check_files(files: Datasets, object_values: Collection[int]) -> None:
    """Decode every file, so that a run does not fail at its test after a day of training."""
    audited = [files.audit.get(sample.name) for sample in files.training]
    training = decode_all(files.training, files.masks or audited, object_values)
    tests = {name: decode_all(part.samples, part.masks, object_values) for name, part in files.tests.items()}
    others = [decode_all(part.samples, part.masks, object_values) for part in (files.validation, files.edges) if part]
    if (corrections := files.corrections).words is None:  # a review's masks are of our own making
        photos = {sample.name: sample for sample in files.training}
        drawn = [(photos[name], path) for (name, _), masks in corrections.masks.items() for path in masks]
        others.append(decode_all([photo for photo, _ in drawn], [path for _, path in drawn], object_values))
    if problems := [problem for decoded in chain(training, *others, *tests.values()) for problem in decoded.problems]:
        more = [f"... and {len(problems) - 20} more. `wsod check` lists them all."] if len(problems) > 20 else []
        raise WsodError("\n".join(problems[:20] + more))
    seen = _thumbnails(files.training, training)
    for name, test in tests.items():
        if shared := list(find_copies(_thumbnails(files.tests[name].samples, test), seen)):
            log.warning(f"{len(shared)} images of the test set {name} are training images too, such as {shared[0]}.")


def _thumbnails(samples: Iterable[Sample], results: Iterable[Decoded]) -> dict[str, np.ndarray]:
    pairs = zip(samples, results, strict=True)
    return {sample.name: decoded.thumbnail for sample, decoded in pairs if decoded.thumbnail is not None}


def data_identity(settings: Settings, files: Datasets) -> dict[str, str]:
    """What the run learns from, by content."""
    identity = {
        "training files": _content(files.training),
        "audit masks": files_digest(files.audit.values()),
    }
    if isinstance(settings, WeakSupervision) and (path := settings.refiner.get("path")):
        identity["refiner file"] = files_digest(paths(path))
    if isinstance(settings, WeakSupervision) and settings.data.corrected:
        identity["corrections"] = files.corrections.digest()
    if files.model:
        identity["initial model"] = files_digest([files.model])
    if files.masks:
        identity["training masks"] = files_digest(files.masks)
    for name, part in {"validation files": files.validation, "edge files": files.edges}.items():
        if part:
            identity[name] = content(part)
    return identity


def content(scored: ScoredSet) -> str:
    return _content(scored.samples) + files_digest(scored.masks)


def _content(samples: Iterable[Sample]) -> str:
    return files_digest(path for sample in samples for path in (sample.image, sample.depth, sample.initial) if path)
