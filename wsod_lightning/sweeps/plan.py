"""From a command line to its jobs. Each is composed and given its folder before the first one starts."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hydra import initialize_config_dir
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra._internal.utils import get_args_parser
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from wsod_lightning.cache import digest
from wsod_lightning.configs import CONFIG_DIR
from wsod_lightning.errors import WsodError
from wsod_lightning.training.identity import job_folder, override_key
from wsod_lightning.training.methods import MethodSettings
from wsod_lightning.training.sources import Folders

_Compose = Callable[[Sequence[str]], DictConfig]


@dataclass(frozen=True)
class Job:
    title: str  # the overrides that tell it from the others
    folder: Path
    arguments: list[str]  # those of a single run


@dataclass(frozen=True)
class Sweep:
    folder: Path
    jobs: list[Job]  # in Hydra's order
    arguments: list[str]  # those of the multirun
    wandb: DictConfig  # with the jobs' group


def plan_sweep(arguments: Sequence[str]) -> Sweep | None:
    """None if the command is a single run, or only asks Hydra for help or for a config."""
    command = get_args_parser().parse_args(arguments)
    words = command.overrides
    asks = command.help or command.hydra_help or command.cfg or command.info or command.shell_completion
    if asks or "hydra.mode=RUN" in words or not (command.multirun or "hydra.mode=MULTIRUN" in words or _sweeps(words)):
        return None
    places = {"config-path": command.config_path, "config-name": command.config_name, "config-dir": command.config_dir}
    flags = [f"--{flag}={place}" for flag, place in places.items() if place]
    own_configs = [f"hydra.searchpath=[{_quoted(Path(command.config_dir).resolve())}]"] if command.config_dir else []
    with initialize_config_dir(str(command.config_path or CONFIG_DIR), version_base="1.3"):
        loader = GlobalHydra.instance().config_loader()

        def compose(overrides: Sequence[str]) -> DictConfig:
            name = command.config_name or "config"
            return loader.load_configuration(name, [*overrides, *own_configs], RunMode.MULTIRUN)

        parser = OverridesParser.create(loader)
        if _sweeps(words):
            words = _with_fitting_experiment(words, compose, parser)
        return _plan(words, flags, compose, parser)


def _plan(words: list[str], flags: list[str], compose: _Compose, parser: OverridesParser) -> Sweep:
    whole = compose(words)
    if not whole.hydra.sweeper._target_.endswith(".BasicSweeper"):
        raise WsodError("A multirun is a grid of settings. Leave out hydra/sweeper.")
    grid = [f"{key}={values}" for key, values in (whole.hydra.sweeper.params or {}).items()]
    overrides = parser.parse_overrides([*grid, *whole.hydra.overrides.task])
    varied = {item.key_or_group for item in overrides if item.is_sweep_override()}
    name = whole.hydra.runtime.choices.get("sweep") or "_".join(sorted(varied - {"seed"})) or "seeds"
    if name == "crf" and "experiment" in varied and not _named(words, "crf"):
        raise WsodError("With several experiments, name the CRFs to compare, as in crf=quick,off.")
    folder = _root(whole)
    group = whole.wandb.group or f"{name}_{digest([str(folder.resolve()), whole.name, str(whole.data.train)])[:8]}"

    jobs, refusals = [], []
    for own in BasicSweeper.split_arguments(overrides, None)[0]:
        cfg = compose([*own, *whole.hydra.overrides.hydra])
        swept = [word.lstrip("+") for word in own if override_key(word) in varied]
        root, config = _root(cfg), _settings(cfg)
        try:
            method = MethodSettings.of(cfg)
            method.refuse_foreign(own)
            config, inputs = method.without_foreign(config), _inputs(cfg)
        except WsodError as error:  # the job will say so itself, and the others can run
            refusals.append(error)
        else:
            inputs.refuse_as_output(root)
        place = job_folder(root, config, swept)
        single = [*own, *_named(words, "hydra.searchpath"), f"run_dir={_quoted(place)}", "hydra.mode=RUN"]
        jobs.append(Job(" ".join(swept) or cfg.name, place, [*flags, *single, f"wandb.group={_quoted(group)}"]))
    if len(refusals) == len(jobs):
        raise refusals[0]
    dashboard = DictConfig({**whole.wandb, "group": group})
    return Sweep(folder, jobs, [*flags, "--multirun", *words, f"hydra.sweep.dir={_quoted(folder)}"], dashboard)


def _settings(cfg: DictConfig) -> Any:
    keys = [str(key) for key in cfg if key not in ("hydra", "sweep")]
    return OmegaConf.to_container(OmegaConf.masked_copy(cfg, keys), resolve=True)


def _inputs(cfg: DictConfig) -> Folders:
    inputs = Folders.from_settings(cfg.data)
    if not (inputs.train or cfg.data.scenes):
        raise WsodError(f"The jobs of {cfg.name} have nothing to train on. Give a folder as data.train=DIR.")
    return inputs


def _with_fitting_experiment(words: list[str], compose: _Compose, parser: OverridesParser) -> list[str]:
    """Judged by the sweep and the experiment alone, since an unfitting pair may not even compose with the rest."""
    if any(parser.parse_override(word).is_sweep_override() for word in _sweeps(words)):
        raise WsodError("Run one sweep at a time. To vary more, add settings to it, as in +sweep=tau crf=on,off.")
    base = _named(words, "sweep", "hydra.searchpath")
    alone = compose(base)
    name, terms = alone.hydra.runtime.choices.sweep, alone.get("sweep", {})
    if (default := terms.get("default_experiment")) and not _named(words, "experiment"):
        if _named(words, "data.root"):
            raise WsodError("data.root holds a paper's datasets. Say which paper's setting, as in +experiment=rgbd.")
        print(f"The sweep runs on +experiment={default}, as no other is named.", file=sys.stderr)
        words = [f"+experiment={default}", *words]
    if method := terms.get("method"):
        for chosen in BasicSweeper.split_arguments(parser.parse_overrides(_named(words, "experiment")), None)[0]:
            cfg = compose([*base, *chosen])
            if cfg.method != method:
                raise WsodError(
                    f"The sweep {name} does not fit {cfg.name}, whose method is {cfg.method}. Name an experiment "
                    f"whose method is {method}{f', such as +experiment={default}' if default else ''}."
                )
    return words


def _root(cfg: DictConfig) -> Path:
    return Path(str(cfg.run_dir or cfg.hydra.sweep.dir)).expanduser()


def _sweeps(words: Sequence[str]) -> list[str]:
    return _named(words, "sweep")


def _named(words: Sequence[str], *keys: str) -> list[str]:
    return [word for word in words if override_key(word) in keys]


def _quoted(text: Path | str) -> str:
    return QuotedString(str(text), Quote.single).with_quotes()
