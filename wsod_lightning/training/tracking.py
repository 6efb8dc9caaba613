"""Numbers and panels, to W&B and to the run's folder alike."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import wandb
from lightning.pytorch.loggers import Logger, WandbLogger
from lightning.pytorch.utilities import rank_zero_only
from omegaconf import DictConfig
from PIL import Image

from wsod_lightning.atomic import replacing
from wsod_lightning.errors import WsodError
from wsod_lightning.training.run_dir import RunDir, is_first_process


class JsonLinesLogger(Logger):
    """Appends, so that a resumed run goes on in the same file, which Lightning's CSVLogger cannot."""

    name, version = "metrics", None

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path = path

    def log_hyperparams(self, params: Any, *args: Any, **kwargs: Any) -> None:
        """The run's folder has them in run.json."""

    @rank_zero_only
    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        with self.path.open("a") as file:
            print(json.dumps(metrics), file=file)


class Tracker:
    def __init__(self, run_dir: RunDir, dashboard: WandbLogger) -> None:
        self.run_dir, self.dashboard = run_dir, dashboard
        self.loggers: list[Logger] = [JsonLinesLogger(run_dir.metrics), dashboard]

    def log(self, section: str, figures: Mapping[str, float]) -> None:
        for logger in self.loggers:
            logger.log_metrics({f"{section}/{name}": value for name, value in figures.items()})

    @rank_zero_only
    def log_round(self, figures: dict[str, float], panel: Image.Image) -> None:
        path = self.run_dir.panel(int(figures["round"]))
        with replacing(path) as draft:
            panel.save(draft)
        self.log("pseudo_labels", figures)
        self.dashboard.log_image("pseudo_labels/panel", [str(path)])


@contextmanager
def tracking(settings: DictConfig, run_dir: RunDir, config: Mapping[str, Any], group: str | None) -> Iterator[Tracker]:
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")  # offline means that nothing leaves the machine
    if settings.mode == "online":
        _require_login()
    run = wandb.init(
        name=run_dir.path.resolve().name,
        dir=run_dir.path,
        id=run_dir.run_id(),
        project=settings.project,
        entity=settings.entity,
        group=settings.group or group,
        mode=settings.mode if is_first_process() else "disabled",
        resume="allow" if settings.mode == "online" else None,
        config=dict(config),
        settings=wandb.Settings(console="off", silent=settings.mode != "online"),
    )
    exit_code = 1
    try:
        yield Tracker(run_dir, WandbLogger(experiment=run, save_dir=run_dir.path))
        exit_code = 0
    finally:
        wandb.finish(exit_code)  # or the next job of a multirun would log into this run


def _require_login() -> None:
    remedy = "Run `wandb login` or set WANDB_API_KEY, or leave out wandb.mode=online and `wandb sync` later."
    try:
        if not wandb.login(prompt=False):
            raise WsodError(f"W&B has no API key. {remedy}")
    except wandb.Error as error:
        raise WsodError(f"W&B did not accept the login: {error}\n{remedy}") from error
