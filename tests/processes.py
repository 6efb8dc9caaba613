"""Runs in processes of their own, to be killed. They fork from one that has the libraries loaded, to save time."""

import multiprocessing
import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import torch
from safetensors.torch import load_file

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(
    [
        *("wsod_lightning.runs.fit", "timm", "open_clip"),
        "transformers.models.segformer.modeling_segformer",
    ]
)


def _run(arguments, folder, environment, log, fault):
    from wsod_lightning.__main__ import main

    os.setsid()  # a group of its own, as in a terminal
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background jobs ignore it
    os.chdir(folder)
    os.environ.update(environment)
    os.environ.pop("WSOD_PARENT", None)
    output = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    for stream in 1, 2:
        os.dup2(output, stream)
    sys.argv = ["wsod_lightning", *arguments]
    if fault:
        fault()
    main()


class Running:
    """`python -m wsod_lightning` with these arguments. `fault` is called in the new process first."""

    def __init__(self, arguments, fault=None):
        self.log = Path("output.txt").resolve()
        self.process = _context.Process(target=_run, args=(arguments, Path.cwd(), dict(os.environ), self.log, fault))
        self.process.start()
        self.helpers = []

    def wait_for(self, path):
        while not path.exists():
            assert self.process.is_alive(), self.log.read_text()
            time.sleep(0.01)

    def send(self, number, whole_group=False):
        with suppress(psutil.NoSuchProcess, ProcessLookupError):
            self.helpers = psutil.Process(self.process.pid).children(recursive=True)
            (os.killpg if whole_group else os.kill)(self.process.pid, number)

    def end(self, patience=180):
        """The exit status, once the run and the helpers that it had at the last signal are all gone."""
        self.process.join(patience)
        if self.process.is_alive():
            os.killpg(self.process.pid, 9)
            raise TimeoutError(f"The run hung:\n{self.log.read_text()}")
        wait_until_gone(self.helpers, patience)
        return self.process.exitcode


def wait_until_gone(processes, patience):
    deadline = time.monotonic() + patience
    while left := list(filter(_is_alive, processes)):
        if time.monotonic() > deadline:
            for process in left:
                process.kill()
            raise TimeoutError(f"The run left helpers behind: {left}")
        time.sleep(0.05)


def _is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE


def assert_same_outcome(first, second):
    torch.testing.assert_close(*(load_file(run / "model.safetensors") for run in (first, second)), atol=0, rtol=0)
    labels = [{path.name: path.read_bytes() for path in run.glob("pseudo_labels/*")} for run in (first, second)]
    assert labels[0] == labels[1]
