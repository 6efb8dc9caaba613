"""The Hydra entry: `python -m wsod_lightning +experiment=NAME ...`."""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from wsod_lightning.cache import digest
from wsod_lightning.errors import WsodError
from wsod_lightning.training.run import run

_PACKAGE = Path(__file__).parent
CONFIG_DIR = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"  # a wheel, or a checkout

OmegaConf.register_new_resolver("wsod_runs", lambda run_dir: str(run_dir or "runs"), replace=True)


@contextmanager
def _user_errors() -> Iterator[None]:
    try:
        yield
    except (WsodError, HydraException, OmegaConfBaseException) as error:
        sys.exit(f"error: {error}")


@hydra.main(str(CONFIG_DIR), "config", version_base="1.3")
def job(cfg: DictConfig) -> None:
    launch = HydraConfig.get()
    if launch.mode != RunMode.MULTIRUN:
        with _user_errors():  # here, before Hydra adds a line of its own
            run(cfg)
        return
    command = [word for word in sys.argv[1:] if "=" in word and not word.startswith("-")]
    varied = {
        item.key_or_group for item in OverridesParser.create().parse_overrides(command) if item.is_sweep_override()
    }
    swept = [word for word in launch.overrides.task if word.partition("=")[0].lstrip("+") in varied]
    run(cfg, swept, sweep=f"{'_'.join(sorted(varied)) or cfg.name}_{digest(sorted(command))[:8]}")


def main() -> None:
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then passes errors on, and the user's can be told from ours
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # Lightning alone would exit with 0
    with _user_errors():
        job()


if __name__ == "__main__":
    main()
