"""Each training image's category, from its table or, failing that, from what else names it."""

import logging
from collections import Counter
from dataclasses import replace
from pathlib import Path

from omegaconf import DictConfig

from wsod_lightning.data.naming import name_samples
from wsod_lightning.data.tables import Label, read_labels, write_labels
from wsod_lightning.training.building import build
from wsod_lightning.training.sources import Sources

log = logging.getLogger(__name__)


def find_categories(sources: Sources, labeller: DictConfig | None, table: Path) -> dict[str, str]:
    """Categories that no table gives are written to `table`. One that is there may hold corrections, so it is kept."""
    unlabelled = [sample for sample in sources.training if sample.name not in sources.categories]
    if not unlabelled:
        return sources.categories
    if not table.exists():
        own_names = [replace(sample, name=sources.own_name(sample)) for sample in unlabelled]
        made = zip(unlabelled, name_samples(own_names, build(labeller)), strict=True)
        labels = [label._replace(image=sample.file_name) for sample, label in made]
        labels += [
            Label(sample.file_name, sources.categories[sample.name], None, "table")
            for sample in sources.training
            if sample.name in sources.categories
        ]
        write_labels(table, labels)
        for source, count in Counter(label.source for label in labels).items():
            log.info(f"Categories of {count} images: {source}.")
    return sources.categories | read_labels(table, [sample.name for sample in unlabelled])


def count_model_labelled(table: Path) -> int:
    return table.read_bytes().count(b"model-labelled") if table.exists() else 0
