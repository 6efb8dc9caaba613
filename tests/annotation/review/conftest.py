import os
import shutil
import threading
from contextlib import ExitStack

import pytest
from playwright.sync_api import sync_playwright
from werkzeug.serving import make_server

from tests.annotation.review.scenes import ByColour, annotated
from wsod_lightning.annotation.dataset import open_dataset
from wsod_lightning.annotation.review.app import create_app
from wsod_lightning.annotation.review.session import Session

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture
def folder(tmp_path):
    return annotated(tmp_path)


@pytest.fixture
def app_of():
    """The application for a folder, below /token/."""
    with ExitStack() as stack:

        def create(folder, load=ByColour):
            session = Session(open_dataset(folder), load)
            stack.callback(session.close)
            return create_app(session, "token")

        yield create


@pytest.fixture(scope="module")
def browser():
    named = os.environ.get("WSOD_CHROMIUM")
    path = next(filter(None, map(shutil.which, [named] if named else ["chromium", "google-chrome"])), None)
    if not path:
        (pytest.fail if named else pytest.skip)("Install Chromium, or name it in WSOD_CHROMIUM.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=FLAGS)


@pytest.fixture
def tab(browser):
    """It must end with no error in a script, and with no request beyond loopback."""
    page, errors, requests = browser.new_page(viewport={"width": 1100, "height": 600}), [], []
    page.set_default_timeout(60_000)
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: requests.append(request.url))
    yield page
    page.close()
    assert not errors
    assert requests and all(url.startswith("http://127.0.0.1:") for url in requests)


@pytest.fixture
def visit(app_of, tab):
    with ExitStack() as stack:

        def open_page(folder, **options):
            server = make_server("127.0.0.1", 0, app_of(folder, **options), threaded=True)
            threading.Thread(target=server.serve_forever, args=[0.02]).start()
            stack.callback(server.shutdown)
            tab.goto(f"http://127.0.0.1:{server.port}/token/")
            return tab

        yield open_page
