"""From a command line to its jobs. Each is composed and given its folder before the first one starts."""

import argparse
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

from hydra import initialize_config_dir
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.types import RunMode
from omegaconf import DictConfig

from wsod_lightning.digests import digest
from wsod_lightning.errors import WsodError
from wsod_lightning.outputs import refuse_inside
from wsod_lightning.runs.configs import CONFIG_DIR
from wsod_lightning.runs.datasets import input_folders, with_splits
from wsod_lightning.runs.identity import job_folder
from wsod_lightning.runs.run_dir import RunDir
from wsod_lightning.runs.settings import Settings, Wandb, read_settings
from wsod_lightning.runs.version_1 import NOT_OF_THEN, with_earlier_recipe

_Compose = Callable[[Iterable[str]], DictConfig]


@dataclass(frozen=True)
class Job:
    title: str  # the overrides that tell it from the others
    folder: Path
    arguments: list[str]  # those of a single run


@dataclass(frozen=True)
class Sweep:
    folder: Path
    jobs: list[Job]
    arguments: list[str]  # those of the multirun
    wandb: Wandb  # with the jobs' group


def plan_sweep(arguments: Sequence[str]) -> Sweep | None:
    """None if the command is a single run, or only asks Hydra for help or for a config."""
    command, other_flags = _parser().parse_known_intermixed_args(arguments)
    words = command.overrides
    if other_flags or command.cfg or "hydra.mode=RUN" in words:
        return None
    if not (command.multirun or "hydra.mode=MULTIRUN" in words or _named(words, "sweep")):
        return None
    flags = [f"--config-{kind}={place}" for kind in ("path", "name", "dir") if (place := vars(command)[kind])]
    own_configs = [f"hydra.searchpath=[{_quoted(Path(command.dir).resolve())}]"] if command.dir else []
    with initialize_config_dir(str(command.path or CONFIG_DIR), version_base="1.3"):
        loader = GlobalHydra.instance().config_loader()

        def compose(overrides: Iterable[str]) -> DictConfig:
            return loader.load_configuration(command.name or "config", [*overrides, *own_configs], RunMode.MULTIRUN)

        if _named(words, "sweep"):
            words = _with_fitting_experiment(words, compose)
        return _plan(words, flags, compose)


def _plan(words: list[str], flags: list[str], compose: _Compose) -> Sweep:
    whole = compose(words)
    if not whole.hydra.sweeper._target_.endswith(".BasicSweeper"):
        raise WsodError("A multirun is a grid of settings. Leave out hydra/sweeper.")
    if "wandb" not in whole:
        raise WsodError(f"{whole.name} cannot be swept. Run it once for each setting.")
    grid = [
        *(f"{key}={values}" for key, values in (whole.hydra.sweeper.params or {}).items()),
        *whole.hydra.overrides.task,
    ]
    varied = {override.key_or_group for override in _parsed(grid) if override.is_sweep_override()}
    name = whole.hydra.runtime.choices.get("sweep") or "_".join(sorted(varied - {"seed"})) or "seeds"
    if name == "crf" and "experiment" in varied and not _named(words, "crf"):
        raise WsodError("With several experiments, name the CRFs to compare, as in crf=quick,off.")
    folder = _root(whole)
    group = whole.wandb.group or f"{name}_{digest([str(folder.resolve()), whole.name, str(whole.data.train)])[:8]}"

    def job(own: Sequence[str]) -> Job:
        cfg, overrides = compose([*own, *whole.hydra.overrides.hydra]), _parsed(own)
        settings = read_settings(cfg)
        assert isinstance(settings, Settings)
        refuse_inside([_root(cfg)], input_folders(with_splits(settings.data)), "Set run_dir outside the data.")
        swept = {
            each.key_or_group: each.get_value_element_as_str() for each in overrides if each.key_or_group in varied
        }
        place = job_folder(_root(cfg), settings, swept)
        single = [*own, *_named(words, "hydra.searchpath"), f"run_dir={_quoted(place)}", "hydra.mode=RUN"]
        title = " ".join(f"{key}={value}" for key, value in swept.items()) or settings.name
        return Job(title, place, [*flags, *single, f"wandb.group={_quoted(group)}"])

    # A sweep that was begun in version 1 ends with the recipe of then, so that its jobs compare.
    jobs = []
    with suppress(*NOT_OF_THEN):
        jobs = [job(with_earlier_recipe(own)) for own in _combinations(grid)] if folder.exists() else []
    if not any(RunDir(each.folder).is_version_1 for each in jobs):
        jobs = list(map(job, _combinations(grid)))
    multirun = [*flags, "--multirun", *words, f"hydra.sweep.dir={_quoted(folder)}"]
    return Sweep(folder, jobs, multirun, replace(Wandb(**whole.wandb), group=group))


def _with_fitting_experiment(words: list[str], compose: _Compose) -> list[str]:
    """Judged by the sweep and the experiment alone, since an unfitting pair may not even compose with the rest."""
    if len(_combinations(_named(words, "sweep"))) > 1:
        raise WsodError("Run one sweep at a time. To vary more, add settings to it, as in +sweep=tau crf=on,off.")
    base = _named(words, "sweep", "hydra.searchpath")
    alone = compose(base)
    default, method = alone.sweep.get("default_experiment"), alone.sweep.get("method")
    if default and not _named(words, "experiment"):
        if _named(words, "data.root"):
            raise WsodError("data.root holds a paper's datasets. Say which paper's setting, as in +experiment=rgbd.")
        print(f"The sweep runs on +experiment={default}, as no other is named.", file=sys.stderr)
        words = [f"+experiment={default}", *words]
    for chosen in _combinations(_named(words, "experiment")):
        if method and (cfg := compose([*base, *chosen])).method != method:
            raise WsodError(
                f"The sweep {alone.hydra.runtime.choices.sweep} does not fit {cfg.name}, whose method is {cfg.method}. "
                f"Name an experiment whose method is {method}{f', such as +experiment={default}' if default else ''}."
            )
    return words


def _combinations(words: Sequence[str]) -> list[tuple[str, ...]]:
    """The overrides of each job of a grid. Of two for one key, the later counts."""
    axes = {}
    for override in _parsed(words):
        key, swept = override.get_key_element(), override.is_sweep_override()
        axes[key] = (
            [f"{key}={value}" for value in override.sweep_string_iterator()] if swept else [str(override.input_line)]
        )
    return list(product(*axes.values()))


def _parser() -> argparse.ArgumentParser:
    """Those of Hydra's flags that a multirun may have."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--multirun", "-m", action="store_true")
    for kind in "path", "name", "dir":
        parser.add_argument(f"--config-{kind}", f"-c{kind[0]}", dest=kind)
    parser.add_argument("--cfg", "-c")  # or it would pass for the start of one of those
    return parser


def _parsed(words: Sequence[str]) -> list[Override]:
    hydra = GlobalHydra.instance()  # its loader expands glob(*)
    return OverridesParser.create(hydra.config_loader() if hydra.is_initialized() else None).parse_overrides(
        list(words)
    )


def _named(words: Sequence[str], *keys: str) -> list[str]:
    return [word for word, override in zip(words, _parsed(words), strict=True) if override.key_or_group in keys]


def _root(cfg: DictConfig) -> Path:
    return Path(cfg.run_dir or cfg.hydra.sweep.dir).expanduser()


def _quoted(text: Path | str) -> str:
    return QuotedString(str(text), Quote.single).with_quotes()
