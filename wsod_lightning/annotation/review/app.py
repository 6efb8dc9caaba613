"""The page and its requests. All lie below a secret path, and name a photo by its number, never by its file."""

import mimetypes
import re
import secrets
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from flask import Blueprint, Flask, Response, abort, request
from pydantic import TypeAdapter, ValidationError
from werkzeug.exceptions import HTTPException

from wsod_lightning.annotation.decisions import MASK_NAME, Decision, Overtaken, Stored, kept_mask, read_decisions
from wsod_lightning.annotation.review.changes import Change
from wsod_lightning.annotation.review.pictures import TILE, mask_png, overlay_jpeg, photo_jpeg, shrunk
from wsod_lightning.annotation.review.selection import REACHES, USUAL_REACH
from wsod_lightning.annotation.review.session import Item, Session, object_in
from wsod_lightning.data.images import read_image
from wsod_lightning.data.masks import read_map
from wsod_lightning.errors import WsodError

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_NUMBERS = TypeAdapter(list[int])

Json = dict[str, Any]


def create_app(session: Session, token: str) -> Flask:
    mimetypes.add_type("text/javascript", ".js")  # Windows may call it plain text, which browsers do not run
    app = Flask(__name__, static_folder="page", static_url_path=f"/{token}/page")
    app.config.update(TRUSTED_HOSTS=["127.0.0.1", "localhost"], MAX_CONTENT_LENGTH=2**22)
    app.add_url_rule(f"/{token}/", "page", lambda: app.send_static_file("index.html"))
    for routes in _decisions(session), _pictures(session):
        app.register_blueprint(routes, url_prefix=f"/{token}")

    @app.before_request
    def refuse_strangers() -> None:
        own = f"http://{request.host}"
        knows_token = secrets.compare_digest(request.path.split("/")[1].encode(), token.encode())
        if not knows_token or request.headers.get("Origin", own) != own:
            abort(403, "Open the whole address that `wsod review` printed. It is new at each start.")

    @app.after_request
    def restrict(response: Response) -> Response:
        response.headers.update(_HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    app.register_error_handler(HTTPException, lambda error: ({"error": error.description}, error.code))
    app.register_error_handler(Overtaken, lambda error: ({"error": str(error)} | _json(error.decision), 409))
    for kind in WsodError, OSError, ValidationError:
        app.register_error_handler(kind, lambda error: ({"error": str(error)}, 400))
    return app


def _decisions(session: Session) -> Blueprint:
    routes = Blueprint("decisions", __name__)

    @routes.get("/items")
    def items() -> Json:
        decisions = read_decisions(session.folder)
        return {
            "title": session.folder.resolve().name,
            "reach": {"most": len(REACHES) - 1, "usual": USUAL_REACH},
            "items": [
                {"photo": item.sample.file_name, "word": item.word}
                | {"confidence": item.entry and item.entry.confidence, "found": not item.entry or item.entry.found}
                | _json(decisions.get(item.key))
                for item in session.items
            ],
        }

    @routes.post("/items/<int:number>")
    def change(number: int) -> Json:
        return _json(session.change(_item(session, number), Change.model_validate(request.json)))

    @routes.post("/upcoming")
    def upcoming() -> Json:
        session.lookahead.prepare([_item(session, number).sample for number in _NUMBERS.validate_python(request.json)])
        return {}

    @routes.get("/status")
    def status() -> Json:
        loaded, problem = session.lookahead.state()
        exporter, formats = session.exporter, session.dataset.formats
        return {
            "model": {"loaded": loaded, "problem": problem},
            "exports": {"formats": formats, "behind": exporter.behind, "problem": exporter.problem},
        }

    return routes


def _pictures(session: Session) -> Blueprint:
    routes = Blueprint("pictures", __name__)

    @lru_cache(256)
    def tile(photo: Path) -> np.ndarray:
        return shrunk(read_image(photo), TILE)

    def chosen_mask(item: Item) -> Path:
        name = request.args.get("mask")
        if name and not re.fullmatch(MASK_NAME, name):
            abort(404)
        return kept_mask(session.folder, name) if name else item.mask

    def lasting(content: bytes, form: str) -> Response:
        return Response(content, mimetype=f"image/{form}", headers={"Cache-Control": "private, max-age=3600"})

    @routes.get("/items/<int:number>/photo")
    def photo(number: int) -> Response:
        return lasting(photo_jpeg(read_image(_item(session, number).sample.image)), "jpeg")

    @routes.get("/items/<int:number>/mask")
    def mask(number: int) -> Response:
        item = _item(session, number)
        return lasting(mask_png(object_in(chosen_mask(item), item.sample)), "png")

    @routes.get("/items/<int:number>/overlay")
    def overlay(number: int) -> Response:
        item = _item(session, number)
        return lasting(overlay_jpeg(tile(item.sample.image), read_map(chosen_mask(item))), "jpeg")

    return routes


def _item(session: Session, number: int) -> Item:
    return session.items[number] if 0 <= number < len(session.items) else abort(404)


def _json(decision: Decision | None) -> Json:
    return {"decision": decision and vars(Stored.of(decision))}
