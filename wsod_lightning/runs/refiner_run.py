"""`+experiment=refiner`: from photos and a model's labels of them to a refiner.onnx."""

from pathlib import Path

from wsod_lightning.data.files import list_files, require
from wsod_lightning.data.folders import find_samples
from wsod_lightning.errors import WsodError
from wsod_lightning.outputs import refuse_foreign, refuse_inside
from wsod_lightning.runs.run_dir import RunDir
from wsod_lightning.runs.settings import RefinerSettings


def run_refiner(settings: RefinerSettings) -> None:
    if not (settings.data.train and settings.data.pseudo_labels):
        raise WsodError("The refiner learns from data.train=DIR and data.pseudo_labels=RUN/pseudo_labels. Give both.")
    train, maps = Path(settings.data.train).expanduser(), Path(settings.data.pseudo_labels).expanduser()
    photos = {sample.name: sample.image for sample in find_samples(train, depth=False)}
    labels = require(photos, list_files(maps), "pseudo label", maps)
    out = Path(settings.run_dir or "runs/refiner").expanduser()
    refuse_inside([out], [train, maps], "Set run_dir outside the data.")
    refuse_foreign([out / "refiner.onnx"], lambda _: (out / "stage0.ckpt").exists(), "Choose another run_dir.")

    from wsod_lightning.runs.fit import quieten_lightning
    from wsod_lightning.training.hardware import training_device
    from wsod_lightning.training.refiner_module import train_refiner

    quieten_lightning()
    training_device(settings.training.accelerator)
    with RunDir(out).locked():
        graph = train_refiner(
            list(photos.values()), list(labels.values()), out, seed=settings.seed, **vars(settings.training)
        )
    print(f"Refiner: {graph}. To use it, train with refiner=learned refiner.path={graph}")
