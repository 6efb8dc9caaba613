"""One part from its settings."""

from typing import Any

import hydra.utils
from hydra.errors import InstantiationException
from omegaconf import DictConfig

from wsod_lightning.errors import WsodError


def build(settings: DictConfig | None, **arguments: Any) -> Any:
    """The object that `settings` describes, or None for a part that is turned off."""
    if not settings:
        return None
    try:
        return hydra.utils.instantiate(settings, _convert_="all", **arguments)
    except InstantiationException as error:
        if isinstance(error.__cause__, WsodError):
            raise error.__cause__ from None
        raise
