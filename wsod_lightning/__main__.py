"""The Hydra entry: `python -m wsod_lightning +experiment=NAME ...`, or `+sweep=NAME`, or `-m`."""

import argparse
import errno
import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from wsod_lightning.errors import WsodError
from wsod_lightning.processes import PARENT, end_with, keep_freed_memory
from wsod_lightning.runs.configs import CONFIG_DIR
from wsod_lightning.runs.identity import run_folder
from wsod_lightning.runs.refiner_run import run_refiner
from wsod_lightning.runs.run import run
from wsod_lightning.runs.run_dir import RunDir
from wsod_lightning.runs.settings import RefinerSettings, Settings, read_settings
from wsod_lightning.runs.sweep import plan_sweep
from wsod_lightning.runs.sweep_jobs import answering_to_sweep, run_sweep
from wsod_lightning.runs.version_1 import EARLIER, NOT_OF_THEN, with_earlier_recipe

_WHAT_THERE_IS = (
    "Each method has its own settings, and so has each part: crf.* needs a CRF, such as crf=quick. `--cfg job` lists "
    "those of a command. Only a further argument of a part or of the Trainer is added with a +."
)


def main() -> None:
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then passes errors on, and the user's can be told from ours
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # Lightning alone would exit with 0
    with answering_to_sweep(), _user_errors():
        if sweep := plan_sweep(sys.argv[1:]):
            run_sweep(sweep, _through_hydra)
        else:
            _through_hydra(_run_one, sys.argv[1:])


def _through_hydra(task: Callable[[DictConfig], None], arguments: Sequence[str]) -> None:
    sys.argv = [sys.argv[0], *arguments]  # Hydra takes them in no other way
    with _help_as_text():
        hydra.main(str(CONFIG_DIR), "config", version_base="1.3")(task)()


@contextmanager
def _help_as_text() -> Iterator[None]:
    """Hydra 1.3 gives argparse an object as the help of --shell-completion, which Python 3.14 refuses."""
    add_argument = argparse.ArgumentParser.add_argument

    def with_text(parser: argparse.ArgumentParser, *flags: str, **options: Any) -> argparse.Action:
        if "--shell-completion" in flags and "help" in options:
            options["help"] = str(options["help"])
        return add_argument(parser, *flags, **options)

    argparse.ArgumentParser.add_argument = with_text  # type: ignore[method-assign, assignment]
    try:
        yield
    finally:
        argparse.ArgumentParser.add_argument = add_argument  # type: ignore[method-assign]


def _run_one(cfg: DictConfig) -> None:
    keep_freed_memory()
    if (parent := int(os.environ.get(PARENT, os.getpid()))) != os.getpid():
        end_with(parent)
    os.environ[PARENT] = str(os.getpid())  # for the processes that Lightning starts
    with _user_errors():  # here, before Hydra adds a line of its own
        settings, composed = read_settings(cfg), HydraConfig.get()
        if (overrides := with_earlier_recipe(composed.overrides.task)) != composed.overrides.task:
            with suppress(*NOT_OF_THEN):
                then = hydra.compose(composed.job.config_name, overrides, return_hydra_config=True)
                if isinstance(earlier := read_settings(then), Settings) and RunDir(run_folder(earlier)).is_version_1:
                    print(f"{run_folder(earlier)} keeps the recipe that it began with.", file=sys.stderr)
                    settings, composed = earlier, then.hydra
        if isinstance(settings, RefinerSettings):
            run_refiner(settings)
        else:
            choices = {
                group: option and option.removeprefix(EARLIER)
                for group, option in composed.runtime.choices.items()
                if group.isidentifier() and group not in ("method", "sweep")
            }
            run(settings, choices)


@contextmanager
def _user_errors() -> Iterator[None]:
    try:
        yield
    except WsodError as error:
        sys.exit(f"error: {error}")
    except (HydraException, OmegaConfBaseException) as error:
        # Hydra's own advice is to add a "+", which would mostly be refused in turn.
        reason = str(error).partition("\nTo append")[0] + (f"\n{error.__cause__}" if error.__cause__ else "")
        sys.exit(f"error: {reason}\n{_WHAT_THERE_IS}")
    except BrokenPipeError:  # the reader has left, as `head` does
        os._exit(141)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        sys.exit(f"error: {error}. Free some space on the disks of run_dir and cache_dir. The same command goes on.")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


if __name__ == "__main__":
    main()
