"""`wsod predict` with an int8 export against the paper's SOD network in eager PyTorch: whole commands, side by side."""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from runs import configure, print_table

from wsod_lightning.data.folders import find_masks, find_samples
from wsod_lightning.evaluation.scoring import score_folders
from wsod_lightning.inference.model_file import save_model
from wsod_lightning.training.assembly import build_module

WSOD = Path(sys.executable).with_name("wsod")


def seconds(*arguments: object) -> float:
    start = time.perf_counter()
    subprocess.run([WSOD, *map(str, arguments)], check=True)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="rgb_fast's model.safetensors")
    parser.add_argument("dataset", type=Path, help="photos with masks")
    parser.add_argument("--images", type=int, default=500)
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        work, masks = Path(scratch), find_masks(args.dataset)
        for part in "photos", "masks":
            (work / part).mkdir()
        samples = find_samples(args.dataset, depth=False)[: args.images]
        for sample in samples:
            shutil.copy(sample.image, work / "photos")
            shutil.copy(masks[sample.name], work / "masks")
        # Random weights take as long as trained ones.
        paper = build_module(configure("+experiment=rgb", "backbone.name=null"), [], with_csel=False).sod
        save_model(paper, work / "paper.safetensors")
        seconds("export", args.model, "--out", work / "int8.onnx", "--int8")

        models = {"the paper's": work / "paper.safetensors", "PyTorch": args.model, "int8": work / "int8.onnx"}
        times = {name: seconds("predict", path, work / "photos", "--out", work / name) for name, path in models.items()}
        scores = {name: score_folders(work / name, work / "masks").metrics["s_measure"] for name in ("PyTorch", "int8")}
    rows = [
        [name, round(1000 * spent / len(samples)), f"{max(times.values()) / spent:.1f}x", f"{scores.get(name, 0):.4f}"]
        for name, spent in times.items()
    ]
    rows[0][-1] = "untrained"
    print_table(["network", "ms an image", "speed", "S"], rows)


if __name__ == "__main__":
    main()
