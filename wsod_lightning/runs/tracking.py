"""Numbers and panels, to W&B and to the run's folder alike."""

import json
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import wandb
from lightning.pytorch.loggers import WandbLogger
from lightning.pytorch.utilities import rank_zero_only
from PIL import Image

from wsod_lightning.outputs import replacing
from wsod_lightning.processes import is_first_process
from wsod_lightning.runs.dashboard import config_columns, wandb_run
from wsod_lightning.runs.run_dir import RunDir
from wsod_lightning.runs.settings import Wandb

_X_AXES = {"loss/*": "epoch", "val/*": "epoch", "pseudo_labels/*": "pseudo_labels/round"}


class Tracker(WandbLogger):
    """Each step is a line of metrics.jsonl. So a resumed run knows its next step, which offline W&B cannot tell it."""

    def __init__(self, run_dir: RunDir, run: wandb.Run) -> None:
        super().__init__(experiment=run, save_dir=run_dir.path)
        self.run_dir = run_dir
        self.steps = 0
        for axis in dict.fromkeys(_X_AXES.values()):
            run.define_metric(axis, hidden=True)
        for keys, axis in _X_AXES.items():
            run.define_metric(keys, step_metric=axis)

    def catch_up(self) -> None:
        """Send the steps that W&B may still have had in its buffer when the last start was killed."""
        lines = self.run_dir.logged_lines()
        self.steps = len(lines)
        for step in range(max(self.run_dir.delivered_steps(), self.experiment.step), len(lines)):
            self._send(json.loads(lines[step]), step)

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        self._write(metrics)

    def log(self, section: str, figures: Mapping[str, float]) -> None:
        self._write({f"{section}/{name}": value for name, value in figures.items()})

    @rank_zero_only
    def log_round(self, figures: dict[str, float], panel: Image.Image) -> None:
        with replacing(self.run_dir.panel(int(figures["round"]))) as draft:
            panel.save(draft)
        self.log("pseudo_labels", figures)

    @rank_zero_only
    def _write(self, figures: Mapping[str, float]) -> None:
        with self.run_dir.metrics.open("a") as file:
            print(json.dumps(figures), file=file)
        self._send(figures, self.steps)
        self.steps += 1

    def _send(self, figures: Mapping[str, float], step: int) -> None:
        row: dict[str, Any] = dict(figures)
        if "pseudo_labels/round" in row and (panel := self.run_dir.panel(int(row["pseudo_labels/round"]))).exists():
            row["pseudo_labels/panel"] = wandb.Image(str(panel))
        self.experiment.log(row, step=step, commit=True)


@contextmanager
def tracking(
    settings: Wandb, run_dir: RunDir, config: Mapping[str, Any], choices: Mapping[str, str]
) -> Iterator[Tracker]:
    name, columns = run_dir.path.resolve().name, config_columns(config, choices)
    with ExitStack() as after_closing:
        run = wandb_run(settings, run_dir.path, id=run_dir.run_id(), name=name, job_type="train", config=columns)
        with run as opened:
            tracker = Tracker(run_dir, opened)
            if is_first_process():
                tracker.catch_up()
                if settings.mode != "disabled":
                    after_closing.callback(lambda: run_dir.note_delivered_steps(tracker.steps))
            yield tracker
