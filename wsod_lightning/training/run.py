"""A run, from its settings to its printed results. Torch is imported only once there is work for it."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf

from wsod_lightning.cache import CACHE_VERSION, default_cache_dir
from wsod_lightning.data.demo import draw_scenes
from wsod_lightning.errors import WsodError
from wsod_lightning.training import preflight
from wsod_lightning.training.categories import count_model_labelled, find_categories
from wsod_lightning.training.identity import fixed_settings, run_folder
from wsod_lightning.training.results import print_results
from wsod_lightning.training.run_dir import RunDir, write_record
from wsod_lightning.training.sources import Folders, Sources
from wsod_lightning.training.stopwatch import Stopwatch

log = logging.getLogger(__name__)


def run(cfg: DictConfig, swept: Sequence[str] | None = None, sweep: str | None = None) -> None:
    """In a multirun, `swept` has the overrides that differ between its jobs and `sweep` is its name."""
    stopwatch = Stopwatch()
    config: Any = OmegaConf.to_container(cfg, resolve=True)
    _check_numbers(cfg)
    run_dir = RunDir(run_folder(config, swept))
    cache_dir = Path(str(cfg.cache_dir)).expanduser() if cfg.cache_dir else default_cache_dir()
    folders = Folders.from_settings(cfg.data)
    folders.refuse_as_output(run_dir.path, run_dir.pseudo_labels, run_dir.predictions, cache_dir)
    if cfg.data.scenes and not folders.train:
        folders = _with_drawn_scenes(folders, cfg.data.scenes, cache_dir)
    sources = Sources.find(folders, cfg.data.depth, cfg.data.limit, need_table=not cfg.get("labeller"))

    with run_dir.locked():
        preflight.check_readable(sources)
        preflight.warn_of_overlap(sources)
        run_dir.claim(fixed_settings(config) | preflight.data_identity(sources))
        categories = find_categories(sources, cfg.get("labeller"), run_dir.labels)
        run_dir.claim_categories(categories)
        extent = {"max_epochs": cfg.trainer.max_epochs, "test_files": preflight.test_identity(sources)}
        if results := run_dir.finished(extent):
            log.info(f"{run_dir.path} is finished.")
            print_results(results, run_dir)
            return

        from wsod_lightning.training.fit import fit_and_test
        from wsod_lightning.training.tracking import tracking

        with tracking(cfg.wandb, run_dir, config, sweep) as tracker:
            figures = fit_and_test(cfg, sources, categories, cache_dir, run_dir, tracker, stopwatch)
        if figures is not None:
            results = figures | {
                "model_labelled": count_model_labelled(run_dir.labels),
                "extent": extent,
                "config": config,
            }
            write_record(run_dir.results, results)
            print_results(results, run_dir)


def _check_numbers(cfg: DictConfig) -> None:
    for key, least in {"pseudo_labels.tau": 1, "data.batch_size": 1, "data.size": 32, "trainer.max_epochs": 0}.items():
        value = OmegaConf.select(cfg, key)
        if not isinstance(value, int) or value < least:
            raise WsodError(f"{key} must be a whole number, {least} or more, not {value}.")
    if not isinstance(temperature := cfg.pseudo_labels.temperature, int | float) or temperature <= 0:
        raise WsodError(f"pseudo_labels.temperature must be a number above zero, not {temperature}.")


def _with_drawn_scenes(folders: Folders, counts: DictConfig, cache_dir: Path) -> Folders:
    root = cache_dir / f"scenes-{CACHE_VERSION}-{counts.train}-{counts.test}"
    train, audit, test = root / "demo-train", root / "demo-audit", root / "demo-test"
    for seed, (folder, count, masks) in enumerate([(train, counts.train, audit), (test, counts.test, test / "GT")]):
        if not (folder / "labels.csv").exists():  # it is written last
            draw_scenes(folder, count, seed, mask_folder=masks)
    return replace(folders, train=[train], test=folders.test or [test], audit=folders.audit or audit)
