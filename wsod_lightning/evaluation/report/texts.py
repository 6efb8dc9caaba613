"""The templates of the page and the tables, and the filters with which a name stays the text it was."""

import base64
import io
import re
from pathlib import Path

import jinja2
import numpy as np
from PIL import Image, ImageFile

from wsod_lightning.evaluation.report.names import one_line
from wsod_lightning.evaluation.report.pictures import Example
from wsod_lightning.evaluation.report.tables import ROUND_METRICS, heading

_LATEX = str.maketrans(
    {character: rf"\{character}" for character in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}", "`": r"\textasciigrave{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': r"\texttt{\char34}", "\ufffd": "?"}
)
# An underscore between two letters or digits is plain text already.
_MARKDOWN = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")


def render(template: str, **values: object) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=jinja2.select_autoescape(),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"heading": heading, "line": one_line, "latex": _latex, "markdown": _markdown}
    environment.filters |= {"picture": _picture, "embedded": _embedded, "jpeg": _jpeg}
    return environment.get_template(template).render(values, Example=Example, round_metrics=ROUND_METRICS)


def _markdown(name: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", name)


def _latex(name: str) -> str:
    # The braces stop the row above from reading a leading [ or * as its option.
    return "{" + re.sub(r"([-',])(?=\1)", r"\1{}", name.translate(_LATEX)) + "}"


def _picture(content: bytes) -> ImageFile.ImageFile:
    return Image.open(io.BytesIO(content))


def _jpeg(picture: np.ndarray | Image.Image) -> bytes:
    file = io.BytesIO()
    Image.fromarray(np.asarray(picture)).convert("RGB").save(file, "JPEG", quality=85)
    return file.getvalue()


def _embedded(content: bytes) -> str:
    return f"data:{_picture(content).get_format_mimetype()};base64,{base64.b64encode(content).decode()}"
