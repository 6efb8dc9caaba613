"""From a part's settings to the part."""

import inspect
from annotationlib import Format
from dataclasses import fields
from typing import Any

import hydra.utils
from hydra.errors import InstantiationException

from wsod_lightning.errors import WsodError
from wsod_lightning.runs.settings import Component, Settings


def build(component: Component, **arguments: object) -> Any:
    """None for a part that is turned off."""
    try:
        return hydra.utils.instantiate(component, _convert_="all", **arguments) if component else None
    except InstantiationException as error:
        if isinstance(error.__cause__, WsodError):
            raise error.__cause__ from None
        raise


def refuse_unread_arguments(settings: Settings) -> None:
    """Of every part, since one that this recipe never builds would not complain."""
    for name in (field.name for field in fields(settings) if field.type == Component):
        if name not in ("trainer", "sweep") and (component := getattr(settings, name)):
            if "_target_" not in component:
                raise WsodError(f"{name} is turned off, so nothing reads {name}.{min(component)}. Leave it out.")
            _check(name, component)


def _check(name: str, component: Component) -> None:
    arguments = {key: value for key, value in component.items() if not key.startswith("_")}
    try:
        target = hydra.utils.get_object(component["_target_"])
        inspect.signature(target, annotation_format=Format.STRING).bind_partial(**arguments)
    except (ImportError, TypeError) as error:
        raise WsodError(f"The settings of {name} do not fit {component['_target_']}: {error}") from error
    for key, value in arguments.items():
        if isinstance(value, dict) and "_target_" in value:
            _check(f"{name}.{key}", value)
