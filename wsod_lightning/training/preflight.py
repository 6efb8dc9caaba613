"""Everything that can be wrong with a run's files is found before any weight is downloaded."""

import logging
from collections.abc import Iterable
from itertools import chain

import numpy as np

from wsod_lightning.data.decoding import Decoded, decode_all
from wsod_lightning.data.folders import Sample
from wsod_lightning.data.overlap import find_copies
from wsod_lightning.errors import WsodError
from wsod_lightning.records import files_digest
from wsod_lightning.training.sources import Sources

log = logging.getLogger(__name__)


def check_files(sources: Sources) -> None:
    """Decode every file, so that a run does not fail at its test after a day of training."""
    audited = [sources.audit.get(sample.name) for sample in sources.training]
    training = decode_all(sources.training, sources.masks or audited)
    tests = {name: decode_all(part.samples, part.masks) for name, part in sources.tests.items()}
    others = [decode_all(part.samples, part.masks) for part in (sources.validation, sources.edges) if part]
    if problems := [problem for decoded in chain(training, *others, *tests.values()) for problem in decoded.problems]:
        more = [f"... and {len(problems) - 20} more. `wsod check` lists them all."] if len(problems) > 20 else []
        raise WsodError("\n".join(problems[:20] + more))
    seen = _thumbnails(sources.training, training)
    for name, test in tests.items():
        if shared := list(find_copies(_thumbnails(sources.tests[name].samples, test), seen)):
            log.warning(f"{len(shared)} images of the test set {name} are training images too, such as {shared[0]}.")


def _thumbnails(samples: Iterable[Sample], results: Iterable[Decoded]) -> dict[str, np.ndarray]:
    pairs = zip(samples, results, strict=True)
    return {sample.name: decoded.thumbnail for sample, decoded in pairs if decoded.thumbnail is not None}


def data_identity(sources: Sources) -> dict[str, str]:
    """What the run learns from, by content."""
    identity = {
        "training files": _content(sources.training),
        "audit masks": files_digest(sources.audit.values()),
    }
    if sources.masks:
        identity["training masks"] = files_digest(sources.masks)
    for name, part in {"validation files": sources.validation, "edge files": sources.edges}.items():
        if part:
            identity[name] = _content(part.samples) + files_digest(part.masks)
    return identity


def digest_test_sets(sources: Sources) -> dict[str, str]:
    return {name: _content(part.samples) + files_digest(part.masks) for name, part in sources.tests.items()}


def _content(samples: Iterable[Sample]) -> str:
    return files_digest(path for sample in samples for path in (sample.image, sample.depth, sample.initial) if path)
