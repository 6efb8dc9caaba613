"""Each training image's words, from its table or, failing that, from what else names it."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from wsod_lightning.data.folders import Sample
from wsod_lightning.data.tables import Label, read_labels, write_labels
from wsod_lightning.labelling.naming import Labeller, name_samples

log = logging.getLogger(__name__)


def complete_categories(
    samples: Sequence[Sample], known: Mapping[str, tuple[str, ...]], labeller: Labeller, table: Path, prefixed: bool
) -> dict[str, tuple[str, ...]]:
    """Those that are not `known` are written to `table`. One that is there may hold corrections, so it is kept.

    `prefixed` says that each name begins with its dataset's, which is no category.
    """
    unlabelled = [sample for sample in samples if sample.name not in known]
    if unlabelled and not table.exists():
        own = [replace(sample, name=sample.name.partition("/")[2]) if prefixed else sample for sample in unlabelled]
        made = zip(unlabelled, name_samples(own, labeller), strict=True)
        labels = [label._replace(image=sample.file_name) for sample, label in made]
        labels += [Label(each.file_name, word, None, "table") for each in samples for word in known.get(each.name, ())]
        write_labels(table, labels)
        for source, count in Counter({label.image: label.source for label in labels}.values()).items():
            log.info(f"Categories of {count} images: {source}.")
    return {**known, **(read_labels(table, [sample.name for sample in unlabelled]) if unlabelled else {})}


def count_model_labelled(table: Path) -> int:
    return table.read_bytes().count(b"model-labelled") if table.exists() else 0
