"""The Hydra entry: `python -m wsod_lightning +experiment=NAME ...`, or `+sweep=NAME`, or `-m`."""

import errno
import os
import signal
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from omegaconf import DictConfig, open_dict
from omegaconf.errors import OmegaConfBaseException

from wsod_lightning.allocator import keep_freed_memory
from wsod_lightning.configs import CONFIG_DIR
from wsod_lightning.errors import WsodError
from wsod_lightning.sweeps import process
from wsod_lightning.sweeps.plan import Sweep, plan_sweep
from wsod_lightning.sweeps.summary import summarise
from wsod_lightning.training.ranks import end_with_launcher, is_first_process
from wsod_lightning.training.run import run


@contextmanager
def _user_errors() -> Iterator[None]:
    try:
        yield
    except (WsodError, HydraException, OmegaConfBaseException) as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        sys.exit(f"error: {error}. Free some space on the disks of run_dir and cache_dir. The same command goes on.")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


def _through_hydra(task: Callable[[DictConfig], None], arguments: Sequence[str]) -> None:
    sys.argv = [sys.argv[0], *arguments]  # Hydra takes them in no other way
    hydra.main(str(CONFIG_DIR), "config", version_base="1.3")(task)()


def _run_one(cfg: DictConfig) -> None:
    keep_freed_memory()
    end_with_launcher()
    with open_dict(cfg):
        cfg.pop("sweep", None)  # a run is the same run, whichever sweep asks for it
    chosen = HydraConfig.get().runtime.choices
    choices = {group: option for group, option in chosen.items() if not group.startswith(("hydra/", "sweep"))}
    with _user_errors():  # here, before Hydra adds a line of its own
        run(cfg, choices)


def _run_sweep(sweep: Sweep) -> None:
    """Hydra's launcher may call `launch` on another machine, so the outcomes come back through the sweep's folder."""
    try:
        sweep.folder.mkdir(parents=True, exist_ok=True)
        scratch = tempfile.TemporaryDirectory(prefix=".outcomes-", dir=sweep.folder.resolve())
    except OSError as error:
        raise WsodError(f"Cannot write in {sweep.folder}: {error.strerror}. Choose another run_dir.") from error
    outcomes = [Path(scratch.name, f"{number}.txt") for number in range(len(sweep.jobs))]

    def launch(_: DictConfig) -> None:
        number = HydraConfig.get().job.num
        process.run_job(sweep.jobs[number].arguments, outcomes[number])

    with scratch:
        try:
            _through_hydra(launch, sweep.arguments)
        except KeyboardInterrupt:
            print("\nThe sweep is stopped. The same command goes on from here.", file=sys.stderr)
            sys.exit(128 + signal.SIGINT)
        except RuntimeError as error:  # submitit gives up waiting when the scheduler has lost or refused a job
            print(f"The launcher failed: {error}", file=sys.stderr)
        failures = [process.read_failure(outcome) for outcome in outcomes]
    if is_first_process():
        summarise(sweep, failures)
    if failed := sum(failure is not None for failure in failures):
        raise WsodError(f"{failed} of {len(failures)} jobs failed. The same command tries those again.")


def main() -> None:
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then passes errors on, and the user's can be told from ours
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # Lightning alone would exit with 0
    with process.answering_to_sweep(), _user_errors():
        if sweep := plan_sweep(sys.argv[1:]):
            _run_sweep(sweep)
        else:
            _through_hydra(_run_one, sys.argv[1:])


if __name__ == "__main__":
    main()
