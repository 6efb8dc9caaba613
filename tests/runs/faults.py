"""What goes wrong inside a run's own process."""

import os
import pkgutil
import resource
import time
from functools import wraps
from itertools import count
from pathlib import Path
from unittest import mock

STALLED = Path("stalled")


def after(target, call, effect):
    """Have `effect` happen, with the same arguments, when `target` returns for the `call`th time."""
    original, calls = pkgutil.resolve_name(target), count(1)

    @wraps(original)
    def faulty(*arguments, **keywords):
        result = original(*arguments, **keywords)
        if next(calls) == call:
            effect(*arguments)
        return result

    mock.patch(target, faulty).start()


def stall(*_):
    STALLED.touch()
    time.sleep(600)


def stall_half_written(path, *_):
    os.truncate(path, 100)
    stall()


def stall_half_saved(_, file):
    stall_half_written(file.name)


def fill_disk(*_):
    resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000))


def spoil_weights(optimizer):
    optimizer.param_groups[0]["params"][0].data.fill_(float("nan"))
