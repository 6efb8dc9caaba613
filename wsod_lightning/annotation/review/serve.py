"""`wsod review`: the page's server, on this machine alone."""

import logging
import secrets
import signal
import socket
import threading
import webbrowser
from collections import Counter
from collections.abc import Collection
from functools import partial
from pathlib import Path

from waitress import create_server

from wsod_lightning.annotation.dataset import open_dataset
from wsod_lightning.annotation.decisions import read_decisions
from wsod_lightning.annotation.review.app import create_app
from wsod_lightning.annotation.review.session import Session
from wsod_lightning.errors import WsodError
from wsod_lightning.inference.predictor import Predictor

_LOOPBACK = "127.0.0.1"
_THREADS = 8  # a browser sends six requests at once


def serve(
    folder: Path,
    port: int = 0,
    browser: bool = True,
    model: Path | None = None,
    device: str = "auto",
    allow: Collection[str] = (),
) -> None:
    """Until Ctrl-C. Port 0 is any free one. `model` takes the place of the folder's own, for the clicks."""
    dataset = open_dataset(folder)
    if model and not model.is_file():
        raise WsodError(f"There is no model file at {model}. Give a run's model.safetensors, or leave --model out.")
    try:
        listener = socket.create_server((_LOOPBACK, port))
    except (OSError, OverflowError) as error:
        raise WsodError(f"Cannot listen on port {port}: {error}. Choose another --port, or leave it out.") from error
    session = Session(dataset, partial(Predictor.load, model or dataset.model, device, allow))
    token = secrets.token_urlsafe(16)
    server = create_server(create_app(session, token), sockets=[listener], threads=_THREADS)
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # it warns of every request that waits
    address = f"http://{_LOOPBACK}:{listener.getsockname()[1]}/{token}/"
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        print(
            f"Review {len(session.items)} masks at {address}\nEach decision is saved at once. Ctrl-C stops.", flush=True
        )
        if browser:
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()  # some wait until closed
        server.run()
    finally:
        server.close()
        print(_tally(session), flush=True)
        session.close()


def _tally(session: Session) -> str:
    decisions = read_decisions(session.folder)
    decided = [decisions[item.key] for item in session.items if item.key in decisions]
    counts = Counter("mended" if each.drawn and each.verdict == "accepted" else each.verdict for each in decided)
    parts = [f"{counts[kind]} {kind}" for kind in ("accepted", "mended", "rejected")]
    waiting = " Bringing the exports up to date." if session.exporter.behind else ""
    return f"{', '.join(parts)}, {len(session.items) - len(decided)} to do.{waiting}"
