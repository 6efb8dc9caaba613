"""A run, from its settings to its printed results. Torch is imported only once there is work for it."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from wsod_lightning.caching import cache_folder
from wsod_lightning.data.demo import draw_scenes
from wsod_lightning.digests import code_digest
from wsod_lightning.labelling.categories import complete_categories, count_model_labelled
from wsod_lightning.outputs import refuse_inside
from wsod_lightning.records import in_version_1_terms, write_record
from wsod_lightning.runs import datasets, preflight
from wsod_lightning.runs.components import build
from wsod_lightning.runs.identity import as_config, fixed_settings, run_folder
from wsod_lightning.runs.results import print_results
from wsod_lightning.runs.run_dir import RunDir
from wsod_lightning.runs.settings import CmSalGanSettings, Settings, WeakData, WeakSupervision
from wsod_lightning.stopwatch import Stopwatch

log = logging.getLogger(__name__)


def run(settings: Settings, choices: Mapping[str, str] | None = None) -> None:
    """`choices` has the option that Hydra took from each config group."""
    stopwatch, run_dir = Stopwatch(), RunDir(run_folder(settings))
    config = as_config(settings)
    identity = fixed_settings(in_version_1_terms(config) if run_dir.is_version_1 else config)
    settings = replace(settings, data=datasets.with_splits(settings.data))
    outputs = [
        run_dir.path,
        run_dir.pseudo_labels,
        run_dir.word_labels,
        run_dir.predictions,
        cache_folder(settings.cache_dir),
    ]
    refuse_inside(outputs, datasets.input_folders(settings.data), "Set run_dir and cache_dir outside the data.")
    if isinstance(settings.data, WeakData) and not settings.data.train:
        settings = replace(settings, data=_with_drawn_scenes(settings.data, cache_folder(settings.cache_dir)))
    files = _find_files(settings, run_dir)

    with run_dir.locked():
        test_files = {name: preflight.content(test_set) for name, test_set in files.tests.items()}
        # A finished run has read its files, and its claim compares them.
        if not (results := run_dir.finished(settings.trainer["max_epochs"], test_files)):
            preflight.check(settings, files)
            run_dir.refuse_foreign_files(files)
        run_dir.claim(identity | preflight.data_identity(settings, files))
        if isinstance(settings, WeakSupervision):
            files = replace(files, categories=_categories(settings, files, run_dir.labels))
            files = datasets.with_corrections(files)
            run_dir.claim_categories(files.categories)
        if results:
            log.info(f"{run_dir.path} is finished.")
        else:
            from wsod_lightning.runs.fit import fit_and_test

            if not (figures := fit_and_test(settings, files, run_dir, stopwatch, config, choices or {})):
                return
            results = figures | {
                "model_labelled": count_model_labelled(run_dir.labels),
                "provided_labels": 0 if run_dir.is_version_1 else sum(bool(each.initial) for each in files.training),
                "config": config,
                "choices": choices or {},
                "test_files": test_files,
                "test_folders": {
                    name: str(path.resolve()) for name, path in datasets.by_name(settings.data.test).items()
                },
            }
            write_record(run_dir.results, results)
        print_results(results, run_dir)


def _find_files(settings: Settings, run_dir: RunDir) -> datasets.Datasets:
    if isinstance(settings, CmSalGanSettings):
        if settings.cmsalgan.edge and not settings.edge_epochs:
            log.warning("The edge module stays untrained: its stage needs two epochs and two steps, or more.")
        return datasets.with_masks(settings, run_dir.is_version_1)
    assert isinstance(settings, WeakSupervision)
    if settings.update and settings.trainer["max_epochs"] <= (tau := settings.pseudo_labels.tau):
        log.warning(f"No epoch will train on updated labels: that needs trainer.max_epochs above tau, {tau}.")
    return datasets.weakly_labelled(settings, run_dir.is_version_1)


def _categories(settings: WeakSupervision, files: datasets.Datasets, table: Path) -> dict[str, tuple[str, ...]]:
    prefixed = len(datasets.paths(settings.data.train)) > 1
    return complete_categories(
        files.training, files.categories, lambda samples: build(settings.labeller)(samples), table, prefixed
    )


def _with_drawn_scenes(data: WeakData, cache_dir: Path) -> WeakData:
    counts = data.scenes or {}
    root = cache_dir / f"scenes-{code_digest(draw_scenes.__module__)[:8]}-{counts['train']}-{counts['test']}"
    train, audit, test = root / "demo-train", root / "demo-audit", root / "demo-test"
    for seed, (folder, count, masks) in enumerate(
        [(train, counts["train"], audit), (test, counts["test"], test / "GT")]
    ):
        if not (folder / "labels.csv").exists():  # it is written last
            draw_scenes(folder, count, seed, mask_folder=masks)
    return replace(data, train=str(train), test=data.test or str(test), audit=data.audit or str(audit))
