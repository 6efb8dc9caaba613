"""Writes stored.zip: files of format version 1, with tiny networks. Run it with commit 9bff665 on the path."""

import shutil
import sys
import tempfile
from contextlib import chdir, suppress
from pathlib import Path
from unittest import mock

DINO = "name=models/dino", "layers=[1,2]"
COMMON = [
    *("data.train=train", "data.test=test", "data.size=56", "data.batch_size=2", "data.min_epoch_images=0"),
    *("trainer.max_epochs=2", "trainer.accelerator=cpu", "wandb.mode=disabled", "decoder.width=4"),
    *("pseudo_labels.tau=1", "pseudo_labels.workers=1"),
]
FAST = [
    *("+experiment=rgbd_fast", *COMMON, *(f"{where}backbone.{each}" for where in ("", "discovery.") for each in DINO)),
    *("discovery.clip.name='local-dir:models/clip-vit'", "discovery.clip_size=32"),
]
FINISHED = {
    "fast": [*FAST, "run_dir=fast"],
    "paper": ["+experiment=rgbd", *COMMON, "backbone.name=models/segformer", "update=self", "run_dir=paper"],
}
UNFINISHED = {"frozen": FAST, "tuned": [*FAST, "network.freeze_backbone=false", "crf=off", "run_dir=tuned"]}


def make():
    import numpy as np

    from tests.tiny import save_models
    from wsod_lightning import Predictor, cli
    from wsod_lightning.__main__ import main
    from wsod_lightning.data.demo import draw_scenes
    from wsod_lightning.training.module import WeaklySupervised

    Path("models").mkdir()
    save_models(Path("models"))
    draw_scenes(Path("train"), 4, 0, size=64)
    draw_scenes(Path("test"), 1, 1, mask_folder=Path("test/GT"), size=64)
    for name, arguments in FINISHED.items():
        sys.argv = ["wsod_lightning", *arguments]
        main()
        predictor = Predictor.load(f"{name}/model.safetensors")
        np.save(f"{name}.npy", predictor("test/RGB/scene-1-0000.jpg", "test/depth/scene-1-0000.png"))
        Path(name, "last.ckpt").unlink()
    cli.main(["export", "fast/model.safetensors", "--out", "fast.onnx"])
    for arguments in UNFINISHED.values():
        sys.argv = ["wsod_lightning", *arguments]
        in_second_epoch = lambda self, *_: 1 / (1 - self.current_epoch)  # noqa: E731
        with mock.patch.object(WeaklySupervised, "on_train_batch_end", in_second_epoch), suppress(ZeroDivisionError):
            main()
    for path in [Path("models"), *Path().rglob("panels")]:
        shutil.rmtree(path)
    for results in Path().glob("*/results.json"):
        results.write_text(results.read_text().replace(f"{Path.cwd()}/", ""))


if __name__ == "__main__":
    archive = Path(__file__).resolve().with_name("stored")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        make()
        shutil.make_archive(str(archive), "zip")
