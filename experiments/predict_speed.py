"""`wsod predict` with an int8 export against the paper's SOD network in eager PyTorch: whole commands, on the CPU.

The dataset's photos are repeated up to --images. Peak memory is then compared at that many and at ten times as many,
with a tiny network in ONNX Runtime, which is quick, and so small that any growth shows.
"""

import argparse
import tempfile
from itertools import product
from pathlib import Path

from commands import WSOD, Cost, cost, repeated
from runs import configure, print_table

from wsod_lightning.data.folders import find_masks, find_samples
from wsod_lightning.evaluation.scoring import score_folders
from wsod_lightning.inference.export import export
from wsod_lightning.inference.model_file import save_model
from wsod_lightning.runs.assembly import build_network

PAPER = "+experiment=rgb", "backbone.name=null"
EDGES = "--no-refine", "--refine"
TINY = "+experiment=rgb_small", "backbone.name=test_resnet", "backbone.pretrained=false", "data.size=64"


def untrained(path: Path, *overrides: str) -> Path:
    """Random weights take as long as trained ones."""
    save_model(build_network(configure(*overrides)), path)
    return path


def predict(model: Path, photos: Path, out: Path, *options: str) -> Cost:
    return cost(WSOD, "predict", model, photos, "--out", out, "--device", "cpu", *options)


def compare_speed(model: Path, photos: Path, masks: Path, count: int, work: Path) -> None:
    export(model, work / "int8.onnx", int8=True, refine=True)
    paper = predict(untrained(work / "paper.safetensors", *PAPER), photos, work / "paper")
    rows = [("the paper's, PyTorch", paper, "random weights")]
    for (runtime, path), edges in product({"PyTorch": model, "int8 ONNX": work / "int8.onnx"}.items(), EDGES):
        spent = predict(path, photos, out := work / f"{runtime} {edges}", edges)
        rows.append((out.name, spent, f"{score_folders(out, masks).metrics['s_measure']:.4f}"))
    print_table(
        ["network", "ms an image", "speed", "peak MB", "S"],
        [
            [name, round(1000 * seconds / count), f"{paper.seconds / seconds:.1f}x", round(megabytes), score]
            for name, (seconds, megabytes, _), score in rows
        ],
    )


def compare_memory(files: list[Path], count: int, work: Path) -> None:
    export(untrained(work / "tiny.safetensors", *TINY), work / "tiny.onnx")
    rows = []
    for length in count, 10 * count:
        spent = predict(work / "tiny.onnx", repeated(files, length, work / f"photos-{length}"), work / f"maps-{length}")
        rows.append([length, round(spent.megabytes)])
    print_table(["images", "peak MB, tiny network"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path, help="rgb_fast's model.safetensors")
    parser.add_argument("dataset", type=Path, help="photos with masks")
    parser.add_argument("--images", type=int, default=500)
    args = parser.parse_args()

    samples, truths = find_samples(args.dataset, depth=False), find_masks(args.dataset)
    files = [sample.image for sample in samples][: args.images]
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        masks = repeated([truths[sample.name] for sample in samples], args.images, work / "truths")
        compare_speed(args.model, repeated(files, args.images, work / "photos"), masks, args.images, work)
        print()
        compare_memory(files, args.images, work)


if __name__ == "__main__":
    main()
