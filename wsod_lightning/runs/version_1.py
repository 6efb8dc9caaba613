"""A run whose run.json has format version 1 goes on under the command that began it, with the recipe of then.

Recipes that have changed are kept in conf/experiment/version_1/. Whatever was added since is off in conf/method/, and
so is off in them.
"""

from collections.abc import Sequence

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException
from omegaconf.errors import OmegaConfBaseException

from wsod_lightning.errors import WsodError
from wsod_lightning.runs.configs import CONFIG_DIR

EARLIER = "version_1/"
# What composing raises if the command has a setting that its recipe lacked then. It began no such run.
NOT_OF_THEN = (HydraException, OmegaConfBaseException, WsodError)


def with_earlier_recipe(overrides: Sequence[str]) -> list[str]:
    kept = [path.stem for path in (CONFIG_DIR / "experiment" / EARLIER).glob("*.yaml")]
    return [
        f"{each.get_key_element()}={EARLIER}{each.value()}"
        if each.key_or_group == "experiment" and each.value() in kept
        else word
        for word, each in zip(overrides, OverridesParser.create().parse_overrides(list(overrides)), strict=True)
    ]
