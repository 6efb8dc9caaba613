"""Rules about the package as a whole."""

import ast
import os
import subprocess
import sys
from pathlib import Path

import wsod_lightning

PACKAGE = Path(wsod_lightning.__file__).parent
LAYERS = [
    *("__main__", "cli", "runs", "training", "pseudo_labels", "labelling", "annotation", "caching"),
    *("inference", "evaluation", "networks", "data"),
]
FOREIGN_INSIDES = "hydra._internal", "fit_loop", "_ddp_kwargs", "torch.cpu._", "torch._"


def test_imports_run_one_way():
    def layer(name):
        return LAYERS.index(name) if name in LAYERS else len(LAYERS)

    upward = [
        (path.name, node.module)
        for path in PACKAGE.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("wsod_lightning.")
        if layer(node.module.split(".")[1]) < layer(path.relative_to(PACKAGE).parts[0].removesuffix(".py"))
    ]
    assert {name for name, _ in upward} == {"__init__.py"}  # which offers Predictor


def test_no_library_is_used_by_its_insides():
    assert not [(path, name) for path in PACKAGE.rglob("*.py") for name in FOREIGN_INSIDES if name in path.read_text()]


def test_telemetry_is_off_before_any_library_is_imported():
    script = (
        "import os, sys, wsod_lightning; print(os.environ.get('ORT_DISABLE_TELEMETRY'), 'onnxruntime' in sys.modules)"
    )
    environment = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment, text=True) == "1 False\n"
