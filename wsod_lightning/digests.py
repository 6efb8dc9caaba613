"""Short names for settings, files and code, which change when their content does."""

import ast
import hashlib
import json
import sys
from functools import cache
from importlib.util import find_spec, resolve_name
from pathlib import Path

from wsod_lightning.errors import WsodError


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def file_digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:32]
    except OSError as error:
        raise WsodError(f"Cannot read {path}: {error.strerror}. Mend or remove the file.") from error


def code_digest(module: str) -> str:
    """Of a module and all that it imports from this package or its own, less comments, docstrings and layout."""
    packages, code, waiting = {"wsod_lightning", module.partition(".")[0]}, {}, [module]
    while waiting:
        if (name := waiting.pop()) not in code:
            code[name], imports = _parse(name)
            waiting += [other for other in imports if other.partition(".")[0] in packages]
    return digest(code)


@cache
def _parse(module: str) -> tuple[str, list[str]]:
    """A module's bare code, and the names that it imports."""
    try:
        spec = sys.modules[module].__spec__ if module in sys.modules else find_spec(module)
    except ModuleNotFoundError:  # a name inside a module
        spec = None
    if not (spec and spec.origin and spec.origin.endswith(".py")):
        return "", []
    tree, imports = ast.parse(Path(spec.origin).read_bytes()), []
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node) is not None:
            del node.body[0]
        elif isinstance(node, ast.Import):
            imports += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), spec.parent)
            imports += [source, *(f"{source}.{alias.name}" for alias in node.names)]
    return ast.unparse(tree), imports
