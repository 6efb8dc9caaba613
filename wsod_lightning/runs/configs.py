"""Where the YAML files lie: inside the package in a wheel, and beside it in a checkout."""

from pathlib import Path

from hydra.core.config_search_path import ConfigSearchPath
from hydra.core.plugins import Plugins
from hydra.plugins.search_path_plugin import SearchPathPlugin

_PACKAGE = Path(__file__).parents[1]
CONFIG_DIR = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"
SWEEP_DIR = CONFIG_DIR / "sweep" if CONFIG_DIR.parent == _PACKAGE else _PACKAGE.parent / "experiments" / "sweep"


class SweepSearchPath(SearchPathPlugin):
    """A plugin, so that `hydra.searchpath` stays free for the user's own folders."""

    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        if SWEEP_DIR.parent != CONFIG_DIR:
            search_path.append("wsod_lightning", f"file://{SWEEP_DIR.parent}")


Plugins.instance().register(SweepSearchPath)
