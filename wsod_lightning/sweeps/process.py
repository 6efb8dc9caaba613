"""Each job is a single run in a process of its own.

So a crash or a full memory ends that job alone, nothing piles up from job to job, and Lightning can start further
processes for it by repeating its command.
"""

import os
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from wsod_lightning.outputs import replacing

_OUTCOME = "WSOD_JOB_OUTCOME"  # names the file in which a job says why it failed
_SECONDS_TO_STOP = 10


def run_job(arguments: Sequence[str], outcome: Path) -> None:
    """Leave in `outcome` why the job failed, or nothing if it did not."""
    command = [sys.executable, "-m", "wsod_lightning", *arguments]
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=os.environ | {_OUTCOME: str(outcome)}) as job:
        try:
            status = job.wait()
        except BaseException:
            job.terminate()
            with suppress(subprocess.TimeoutExpired):
                job.wait(_SECONDS_TO_STOP)
            job.kill()
            raise
    if status == -signal.SIGKILL:
        _note(outcome, "It was killed, perhaps for lack of memory.")
    else:
        _note(outcome, f"It ended with status {status}." if status else "")


def read_failure(outcome: Path) -> str | None:
    if not outcome.exists():
        return "It has not ended. It may be lost, or still be waiting or running: see the launcher's logs."
    return outcome.read_text() or None


@contextmanager
def answering_to_sweep() -> Iterator[None]:
    """In a job: leave Ctrl-C to the sweep, end when it does, even if it is killed, and tell it of errors."""
    if _OUTCOME not in os.environ:
        yield
        return
    outcome = Path(os.environ[_OUTCOME])
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_sweep, daemon=True).start()
    try:
        yield
    except SystemExit as stop:
        if isinstance(stop.code, str):
            _note(outcome, stop.code)
        raise
    except Exception as error:
        _note(outcome, "".join(traceback.format_exception_only(error)).strip())
        raise


def _end_with_sweep() -> None:
    os.read(sys.stdin.fileno(), 1)  # the sweep holds the other end, and writes nothing
    os._exit(1)


def _note(outcome: Path, text: str) -> None:
    """The first word counts: when one process of a job fails, the others only tell of the lost connection."""
    if not outcome.exists():
        with replacing(outcome) as draft:
            draft.write_text(text, errors="backslashreplace")
