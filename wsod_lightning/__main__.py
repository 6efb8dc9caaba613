"""The Hydra entry: `python -m wsod_lightning +experiment=NAME ...`."""

import os
import signal
import sys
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


@hydra.main(str(CONFIG_DIR), "config", version_base="1.3")
def job(cfg: DictConfig) -> None:
    launch = HydraConfig.get()
    if launch.mode != RunMode.MULTIRUN:
        run(cfg)
        return
    command = [word for word in sys.argv[1:] if "=" in word and not word.startswith("-")]
    varied = {
        item.key_or_group for item in OverridesParser.create().parse_overrides(command) if item.is_sweep_override()
    }
    swept = [word for word in launch.overrides.task if word.partition("=")[0].lstrip("+") in varied]
    run(cfg, swept, sweep=f"{'_'.join(sorted(varied)) or cfg.name}_{digest(sorted(command))[:8]}")


def main() -> None:
    os.environ["HYDRA_FULL_ERROR"] = "1"  # errors then reach the handler below, which knows the user's from ours
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # Lightning alone would exit with 0
    try:
        job()
    except (WsodError, HydraException, OmegaConfBaseException) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
