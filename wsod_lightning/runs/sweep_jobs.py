"""Each job is a single run in a process of its own.

So a crash or a full memory ends that job alone, nothing piles up from job to job, and Lightning can start further
processes for it by repeating its command.
"""

import os
import signal
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from wsod_lightning.errors import WsodError
from wsod_lightning.outputs import replacing
from wsod_lightning.processes import PARENT, is_first_process
from wsod_lightning.runs.sweep import Sweep

_OUTCOME = "WSOD_JOB_OUTCOME"  # names the file in which a job says why it failed
_SECONDS_TO_STOP = 10
_NOT_ENDED = "It has not ended. It may be lost, or still be waiting or running: see the launcher's logs."


def run_sweep(sweep: Sweep, multirun: Callable[[Callable[[DictConfig], None], Sequence[str]], None]) -> None:
    """Hydra's launcher may start a job on another machine, so the outcomes come back through the sweep's folder."""
    from wsod_lightning.runs.sweep_summary import summarise

    try:
        sweep.folder.mkdir(parents=True, exist_ok=True)
        scratch = tempfile.TemporaryDirectory(prefix=".outcomes-", dir=sweep.folder.resolve())
    except OSError as error:
        raise WsodError(f"Cannot write in {sweep.folder}: {error.strerror}. Choose another run_dir.") from error
    outcomes = [Path(scratch.name, f"{number}.txt") for number in range(len(sweep.jobs))]

    def launch(_: DictConfig) -> None:
        number = HydraConfig.get().job.num
        _run_job(sweep.jobs[number].arguments, outcomes[number])

    with scratch:
        try:
            multirun(launch, sweep.arguments)
        except KeyboardInterrupt:
            print("\nThe sweep is stopped. The same command goes on from here.", file=sys.stderr)
            raise
        except RuntimeError as error:  # submitit gives up waiting when the scheduler has lost or refused a job
            print(f"The launcher failed: {error}", file=sys.stderr)
        failures = [outcome.read_text() or None if outcome.exists() else _NOT_ENDED for outcome in outcomes]
    if is_first_process():
        summarise(sweep, failures)
    if failed := sum(failure is not None for failure in failures):
        raise WsodError(f"{failed} of {len(failures)} jobs failed. The same command tries those again.")


def _run_job(arguments: Sequence[str], outcome: Path) -> None:
    """Leave in `outcome` why the job failed, or nothing if it did not."""
    command = [sys.executable, "-m", "wsod_lightning", *arguments]
    with subprocess.Popen(command, env=os.environ | {_OUTCOME: str(outcome), PARENT: str(os.getpid())}) as job:
        try:
            status = job.wait()
        except BaseException:
            job.terminate()
            with suppress(subprocess.TimeoutExpired):
                job.wait(_SECONDS_TO_STOP)
            job.kill()
            raise
    if status < 0:
        _note(outcome, f"It was killed by signal {-status}, perhaps for lack of memory.")
    else:
        _note(outcome, f"It ended with status {status}." if status else "")


@contextmanager
def answering_to_sweep() -> Iterator[None]:
    """In a job: leave Ctrl-C to the sweep, and tell it of errors."""
    if _OUTCOME not in os.environ:
        yield
        return
    outcome = Path(os.environ[_OUTCOME])
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    except SystemExit as stop:
        if isinstance(stop.code, str):
            _note(outcome, stop.code)
        raise
    except Exception as error:
        _note(outcome, "".join(traceback.format_exception_only(error)).strip())
        raise


def _note(outcome: Path, text: str) -> None:
    """The first word counts: when one process of a job fails, the others only tell of the lost connection."""
    if not outcome.exists():
        with replacing(outcome) as draft:
            draft.write_text(text, errors="backslashreplace")
