"""Numbers and panels, to W&B and to the run's folder alike."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import wandb
from lightning.pytorch.loggers import Logger, WandbLogger
from lightning.pytorch.utilities import rank_zero_only
from omegaconf import DictConfig
from PIL import Image

from wsod_lightning.atomic import replacing
from wsod_lightning.training.dashboard import config_columns, wandb_run
from wsod_lightning.training.run_dir import RunDir

_X_AXES = {"loss/*": "epoch", "val/*": "epoch", "pseudo_labels/*": "pseudo_labels/round"}


class Tracker(WandbLogger):
    """Each step is a line of metrics.jsonl. So a resumed run knows its next step, which offline W&B cannot tell it."""

    def __init__(self, run_dir: RunDir, run: wandb.Run) -> None:
        super().__init__(experiment=run, save_dir=run_dir.path)
        self.run_dir = run_dir
        self.loggers: list[Logger] = [self]
        self._step = run_dir.metrics.read_bytes().count(b"\n") if run_dir.metrics.exists() else 0
        for axis in dict.fromkeys(_X_AXES.values()):
            run.define_metric(axis, hidden=True)
        for keys, axis in _X_AXES.items():
            run.define_metric(keys, step_metric=axis)

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        self._write(metrics, {})

    def log(self, section: str, figures: Mapping[str, float]) -> None:
        self._write(_in_section(section, figures), {})

    @rank_zero_only
    def log_round(self, figures: dict[str, float], panel: Image.Image) -> None:
        path = self.run_dir.panel(int(figures["round"]))
        with replacing(path) as draft:
            panel.save(draft)
        self._write(_in_section("pseudo_labels", figures), {"pseudo_labels/panel": wandb.Image(str(path))})

    @rank_zero_only
    def _write(self, figures: Mapping[str, float], pictures: Mapping[str, wandb.Image]) -> None:
        with self.run_dir.metrics.open("a") as file:
            print(json.dumps(figures), file=file)
        self.experiment.log({**figures, **pictures}, step=self._step, commit=True)
        self._step += 1


def _in_section(section: str, figures: Mapping[str, float]) -> dict[str, float]:
    return {f"{section}/{name}": value for name, value in figures.items()}


@contextmanager
def tracking(
    settings: DictConfig, run_dir: RunDir, config: Mapping[str, Any], choices: Mapping[str, str]
) -> Iterator[Tracker]:
    name, columns = run_dir.path.resolve().name, config_columns(config, choices)
    with wandb_run(settings, run_dir.path, id=run_dir.run_id(), name=name, job_type="train", config=columns) as run:
        yield Tracker(run_dir, run)
