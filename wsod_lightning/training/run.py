"""A run, from its settings to its printed results. Torch is imported only once there is work for it."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf

from wsod_lightning.cache import CACHE_VERSION, cache_folder
from wsod_lightning.data.demo import draw_scenes
from wsod_lightning.records import write_record
from wsod_lightning.training import preflight
from wsod_lightning.training.categories import count_model_labelled
from wsod_lightning.training.identity import fixed_settings, run_folder
from wsod_lightning.training.methods import MethodSettings
from wsod_lightning.training.results import print_results
from wsod_lightning.training.run_dir import RunDir
from wsod_lightning.training.sources import Folders
from wsod_lightning.training.stopwatch import Stopwatch

log = logging.getLogger(__name__)


def run(cfg: DictConfig, choices: Mapping[str, str] | None = None) -> None:
    """`choices` has the option that Hydra took from each config group."""
    stopwatch = Stopwatch()
    config: Any = OmegaConf.to_container(cfg, resolve=True)
    method = MethodSettings.of(cfg)
    method.refuse_foreign(HydraConfig.get().overrides.task if HydraConfig.initialized() else [])
    config, choices = method.without_foreign(config), method.without_foreign(choices or {})
    run_dir = RunDir(run_folder(config))
    cache_dir = cache_folder(cfg.cache_dir)
    folders = Folders.from_settings(cfg.data)
    folders.refuse_as_output(run_dir.path, run_dir.pseudo_labels, run_dir.predictions, cache_dir)
    if cfg.data.scenes and not folders.train:
        folders = _with_drawn_scenes(folders, cfg.data.scenes, cache_dir)
    sources = method.find_sources(folders)

    with run_dir.locked():
        extent = {"max_epochs": cfg.trainer.max_epochs, "test_files": preflight.digest_test_sets(sources)}
        if not (results := run_dir.finished(extent)):  # a finished run has read them, and its claim compares them
            preflight.check_files(sources)
        run_dir.claim(fixed_settings(config) | preflight.data_identity(sources))
        sources = method.settle_categories(sources, run_dir)
        if results:
            log.info(f"{run_dir.path} is finished.")
            print_results(results, run_dir)
            return

        from wsod_lightning.training.assembly import Workplace
        from wsod_lightning.training.fit import fit_and_test
        from wsod_lightning.training.tracking import tracking

        with tracking(cfg.wandb, run_dir, config, choices) as tracker:
            figures = fit_and_test(cfg, sources, Workplace(cache_dir, run_dir, tracker, stopwatch))
        if figures is not None:
            results = figures | {
                "model_labelled": count_model_labelled(run_dir.labels),
                "extent": extent,
                "config": config,
                "choices": choices,
                "test_folders": dict(zip(sources.tests, (str(path.resolve()) for path in folders.test), strict=True)),
            }
            write_record(run_dir.results, results)
            print_results(results, run_dir)


def _with_drawn_scenes(folders: Folders, counts: DictConfig, cache_dir: Path) -> Folders:
    root = cache_dir / f"scenes-{CACHE_VERSION}-{counts.train}-{counts.test}"
    train, audit, test = root / "demo-train", root / "demo-audit", root / "demo-test"
    for seed, (folder, count, masks) in enumerate([(train, counts.train, audit), (test, counts.test, test / "GT")]):
        if not (folder / "labels.csv").exists():  # it is written last
            draw_scenes(folder, count, seed, mask_folder=masks)
    return replace(folders, train=[train], test=folders.test or [test], audit=folders.audit or audit)
