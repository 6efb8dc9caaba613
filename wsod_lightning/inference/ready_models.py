"""The models that come with the package. Their files hold the trained parts, and name the pretrained ones."""

from pathlib import Path

from wsod_lightning.errors import WsodError

FOLDER = Path(__file__).with_name("ready")


def ready_model(depth: bool = False) -> Path:
    path = FOLDER / ("rgbd.safetensors" if depth else "rgb.safetensors")
    if not path.is_file():
        raise WsodError(f"The ready model {path} is missing. Install wsod-lightning again, or name a model file.")
    return path
