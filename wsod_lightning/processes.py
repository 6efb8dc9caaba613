"""What the processes of a run must know of themselves, before torch is imported."""

import ctypes
import os
import platform
import threading
import time
from contextlib import suppress

import psutil

PARENT = "WSOD_PARENT"  # the id of the process that this one must not outlive
_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8


def is_first_process() -> bool:
    """False in the further processes that Lightning, torchrun or SLURM start for one run."""
    # torchrun's order of the machines need not be SLURM's, and then it is the one that counts.
    names = ["RANK"] if "RANK" in os.environ else ["NODE_RANK", "SLURM_PROCID"]
    return all(os.environ.get(name, "0") == "0" for name in ["LOCAL_RANK", *names])


def end_with(parent: int) -> None:
    """Exit when that process does, even if it is killed. A job, a rank or a worker would otherwise wait for ever."""

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(parent)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.3)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def keep_freed_memory() -> None:
    """glibc hands large blocks back to the kernel, which zeroes them anew. Keeping them saves a fifth of a step."""
    if platform.libc_ver()[0] == "glibc":
        for option, value in (_M_MMAP_MAX, 0), (_M_TRIM_THRESHOLD, 2**31 - 1), (_M_ARENA_MAX, 1):
            ctypes.CDLL(None).mallopt(option, value)
