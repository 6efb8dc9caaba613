"""Which process of a run this is, known before torch is imported."""

import os
import threading
import time

_LAUNCHER = "WSOD_LAUNCHER"  # the process id of a run's first process, for those that it starts


def is_first_process() -> bool:
    """False in the further processes that Lightning, torchrun or SLURM start for one run."""
    # torchrun's order of the machines need not be SLURM's, and then it is the one that counts.
    names = ["RANK"] if "RANK" in os.environ else ["NODE_RANK", "SLURM_PROCID"]
    return all(os.environ.get(name, "0") == "0" for name in ["LOCAL_RANK", *names])


def end_with_launcher() -> None:
    """A process that Lightning started would hold its GPU, waiting for the dead one that started it."""
    parent = os.getppid()

    def wait() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    if os.environ.get(_LAUNCHER) == str(parent):
        threading.Thread(target=wait, daemon=True).start()
    os.environ[_LAUNCHER] = str(os.getpid())
