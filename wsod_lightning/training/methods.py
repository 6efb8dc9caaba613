"""What differs between the methods before torch is imported: their settings, and the files that they learn from."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any

from omegaconf import DictConfig, OmegaConf

from wsod_lightning.errors import WsodError
from wsod_lightning.training.categories import find_categories
from wsod_lightning.training.identity import override_key
from wsod_lightning.training.run_dir import RunDir
from wsod_lightning.training.sources import Folders, Sources

log = logging.getLogger(__name__)


class MethodSettings(ABC):
    title: str
    own_settings: tuple[str, ...]  # the keys that no other method reads
    own_data: tuple[str, ...]  # likewise, below `data`

    def __init__(self, cfg: DictConfig) -> None:
        self.cfg = cfg
        _require_whole(cfg, {"data.batch_size": 1, "data.size": 32, "trainer.max_epochs": 0, "seed": 0})
        every = cfg.trainer.check_val_every_n_epoch
        if cfg.data.val and isinstance(every, int) and every > 0 and cfg.trainer.max_epochs % every:
            raise WsodError(
                f"trainer.check_val_every_n_epoch={every} does not divide trainer.max_epochs={cfg.trainer.max_epochs}, "
                "so the last epochs could never be the saved model. Change one of them."
            )

    @staticmethod
    def of(cfg: DictConfig) -> "MethodSettings":
        if cfg.method not in list(METHODS):
            raise WsodError(f"method is {' or '.join(METHODS)}, not {cfg.method}.")
        return METHODS[cfg.method](cfg)

    def refuse_foreign(self, overrides: Iterable[str]) -> None:
        """Such a setting would change nothing, and a sweep over it would compare a run with itself."""
        keys = list(map(override_key, overrides))
        for other in self._others():
            given = [key for key in keys if any(fnmatchcase(f"{key}.", f"{own}.*") for own in other.own_settings)]
            given += [f"data.{key}" for key in other.own_data if self.cfg.data[key] is not None]
            if given:
                raise WsodError(
                    f"{given[0]} is a setting of {other.title}, and {self.cfg.name} trains {self.title}. "
                    "Leave it out, or choose another +experiment."
                )

    def without_foreign(self, config: Mapping[str, Any]) -> dict[str, Any]:
        """The settings to record, less the other method's sections, which would misdescribe the run."""
        foreign = {key for other in self._others() for key in other.own_settings}
        return {key: value for key, value in config.items() if key not in foreign}

    @abstractmethod
    def find_sources(self, folders: Folders) -> Sources: ...

    def settle_categories(self, sources: Sources, run_dir: RunDir) -> Sources:
        return sources

    def _others(self) -> list[type["MethodSettings"]]:
        return [method for method in METHODS.values() if method is not type(self)]


class WeakSupervisionSettings(MethodSettings):
    title = "a weakly supervised recipe"
    own_settings = (
        *("backbone", "decoder", "loss", "augmentation", "network", "csel", "discovery", "labeller"),
        *("initial_labels", "update", "judge", "crf", "pseudo_labels", "optimizer.clip_lr_scale"),
    )
    own_data = ("audit", "labels", "scenes")

    def __init__(self, cfg: DictConfig) -> None:
        super().__init__(cfg)
        _require_whole(cfg, {"pseudo_labels.tau": 1})
        if not isinstance(temperature := cfg.pseudo_labels.temperature, int | float) or temperature <= 0:
            raise WsodError(f"pseudo_labels.temperature must be a number above zero, not {temperature}.")

    def find_sources(self, folders: Folders) -> Sources:
        if self.cfg.get("update") and self.cfg.trainer.max_epochs <= (tau := self.cfg.pseudo_labels.tau):
            log.warning(f"No epoch will train on updated labels: that needs trainer.max_epochs above tau, {tau}.")
        return Sources.find(folders, self.cfg.data.depth, self.cfg.data.limit, need_table=not self.cfg.get("labeller"))

    def settle_categories(self, sources: Sources, run_dir: RunDir) -> Sources:
        categories = find_categories(sources, self.cfg.get("labeller"), run_dir.labels)
        run_dir.claim_categories(categories)
        return replace(sources, categories=categories)


class CmSalGanSettings(MethodSettings):
    title = "cmSalGAN"
    own_settings = ("cmsalgan",)
    own_data = ("masks", "edges")

    def __init__(self, cfg: DictConfig) -> None:
        super().__init__(cfg)
        settings = cfg.cmsalgan
        if settings.streams not in ("both", "rgb", "depth"):
            raise WsodError(f"cmsalgan.streams is both, rgb or depth, not {settings.streams}.")
        if settings.streams != "rgb" and not cfg.data.depth:
            raise WsodError(
                "cmSalGAN's depth stream needs data.depth=true. For photos alone, set cmsalgan.streams=rgb."
            )
        for key in "attention", "adversarial", "edge", "pretrained":
            if not isinstance(settings[key], bool):
                raise WsodError(f"cmsalgan.{key} is true or false, not {settings[key]}.")
        if not (OmegaConf.is_list(settings.widths) and len(settings.widths) == 5):
            raise WsodError(f"cmsalgan.widths lists the channels of five cells, not {settings.widths}.")
        widths = ["global_width", "local_width", "edge_width", *(f"widths.{cell}" for cell in range(5))]
        _require_whole(cfg, {f"cmsalgan.{key}": 1 for key in widths})
        if not isinstance(settings.crop, int | float) or not 0.25 <= settings.crop <= 1:
            raise WsodError(f"cmsalgan.crop is a share of each side, from 0.25 to 1, not {settings.crop}.")
        if cfg.trainer.get("gradient_clip_val") or cfg.trainer.accumulate_grad_batches != 1:
            raise WsodError("cmSalGAN takes neither trainer.gradient_clip_val nor trainer.accumulate_grad_batches.")
        if settings.edge_epochs is not None:
            _require_whole(cfg, {"cmsalgan.edge_epochs": 1})
        if settings.edge and (settings.edge_epochs or -1) >= cfg.trainer.max_epochs:
            raise WsodError(
                f"cmsalgan.edge_epochs={settings.edge_epochs} leaves none of trainer.max_epochs="
                f"{cfg.trainer.max_epochs}, which counts both stages, for the streams. Lower it, or add epochs."
            )

    def find_sources(self, folders: Folders) -> Sources:
        settings = self.cfg.cmsalgan
        if settings.edge and not edge_epochs(self.cfg):
            log.warning("The edge module stays untrained: its stage needs trainer.max_epochs of 2 or more.")
        if folders.edges and not settings.edge:  # no error, so that one command can sweep over cmsalgan.edge
            log.warning(f"With cmsalgan.edge=false, {folders.edges} is not used.")
            folders = replace(folders, edges=None)
        depth = settings.streams != "rgb"
        return Sources.find_supervised(folders, depth, self.cfg.data.limit, edge_depth=settings.streams == "depth")


METHODS: dict[str, type[MethodSettings]] = {"weakly_supervised": WeakSupervisionSettings, "cmsalgan": CmSalGanSettings}


def edge_epochs(cfg: DictConfig) -> int:
    """How many of the last epochs are the edge stage's: by default the paper's share, 10 of 190."""
    epochs = cfg.trainer.max_epochs
    if not cfg.cmsalgan.edge or epochs < 2:
        return 0
    return cfg.cmsalgan.edge_epochs or max(1, round(epochs / 19))


def _require_whole(cfg: DictConfig, least_by_key: Mapping[str, int]) -> None:
    for key, least in least_by_key.items():
        value = OmegaConf.select(cfg, key)
        if not isinstance(value, int) or value < least:
            raise WsodError(f"{key} must be a whole number, {least} or more, not {value}.")
