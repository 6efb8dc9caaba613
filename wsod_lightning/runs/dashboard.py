"""Opening and closing W&B runs. It imports no torch, and wandb only when there is something to log."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from wsod_lightning.digests import digest
from wsod_lightning.errors import WsodError
from wsod_lightning.processes import is_first_process
from wsod_lightning.runs.settings import Wandb


@contextmanager
def wandb_run(settings: Wandb, folder: Path, **arguments: Any) -> Iterator[Any]:
    """`arguments` are those of `wandb.init`. An `id` that W&B has seen goes on in the same run."""
    import wandb

    if settings.mode == "online":
        remedy = "Run `wandb login` or set WANDB_API_KEY, or leave out wandb.mode=online and `wandb sync` later."
        try:
            if not wandb.login(prompt=False):
                raise WsodError(f"W&B has no API key. {remedy}")
        except wandb.Error as error:
            raise WsodError(f"W&B did not accept the login: {error}\n{remedy}") from error
    run = wandb.init(
        dir=folder.resolve(),  # W&B's service may have started in another working directory
        project=settings.project,
        entity=settings.entity,
        group=settings.group,
        mode=settings.mode if is_first_process() else "disabled",  # type: ignore[arg-type]
        resume="allow",
        allow_val_change=True,  # more epochs, or another device
        settings=wandb.Settings(console="off", silent=settings.mode != "online"),
        **arguments,
    )
    exit_code = 1
    try:
        yield run
        exit_code = 0
    finally:
        wandb.finish(exit_code)  # or the next run of this process would log into this one


def config_columns(config: Mapping[str, Any], choices: Mapping[str, str]) -> dict[str, Any]:
    """What the ablations vary, as plain values to group by, and all the settings below `settings`."""
    columns: dict[str, Any] = {"experiment": config["name"], "seed": config["seed"]}
    if config["method"] == "cmsalgan":
        columns |= {key: config["cmsalgan"][key] for key in ("streams", "attention", "adversarial", "edge")}
        columns["modality"] = {"both": "RGB-D", "rgb": "RGB", "depth": "depth"}.get(columns["streams"])
    else:
        columns |= {group: option for group, option in choices.items() if group != "experiment"}
        columns |= {"crf": "on" if config.get("crf") else "off", "tau": config["pseudo_labels"]["tau"]}
        columns["modality"] = "RGB-D" if config["data"]["depth"] else "RGB"
    return columns | {"settings": config}


def log_table(settings: Wandb, folder: Path, columns: list[str], rows: list[list[Any]]) -> None:
    """As a run of its own in the group, and once for each content: a finished sweep may be run again and again."""
    run_id = digest([settings.group, settings.mode, settings.project, settings.entity, rows])[:12]
    if settings.mode == "disabled" or any(folder.glob(f"wandb/*-{run_id}/files/media/table/*")):
        return
    with wandb_run(settings, folder, id=run_id, name=f"{settings.group}_table", job_type="table") as run:
        from wandb import Table

        run.log({"sweep/table": Table(list(columns), rows)})
