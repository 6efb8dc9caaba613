"""The time and memory of `wsod predict` on the CPU.

network  a folder, with each model already open: ours against the paper's SOD network in eager PyTorch
words    the same, with none, one and ten
start    whole commands on one photo, from an empty cache. The pretrained weights are fetched beforehand
memory   the peak at --images photos and at ten times as many, with a network so small that any growth shows
"""

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from commands import WSOD, cost, repeated
from runs import configure, print_table

from wsod_lightning import Predictor
from wsod_lightning.data.folders import find_masks, find_samples
from wsod_lightning.evaluation.scoring import score_folders
from wsod_lightning.inference.predict_files import predict_files
from wsod_lightning.inference.ready_models import ready_model

TURNS = 3
PAPER = "+experiment=rgb", "backbone.name=null"
TINY = "+experiment=rgb_small", "backbone.name=test_resnet", "backbone.pretrained=false", "data.size=64"
WORDS = "person", "bottle", "dining table", "cup", "bowl", "chair", "spoon", "sink", "knife", "tv"  # COCO's commonest


def untrained(path: Path, *overrides: str) -> Path:
    """Random weights take as long as trained ones."""
    from wsod_lightning.inference.model_file import save_model
    from wsod_lightning.runs.assembly import build_network

    save_model(build_network(configure(*overrides)), path)
    return path


def milliseconds(predictor: Predictor, photos: Path, out: Path, words: Sequence[str] = ()) -> tuple[float, float]:
    """For each photo, by the clock and of CPU time, after two photos to warm it up."""
    files = sorted(photos.iterdir())
    predict_files(predictor, files[:2], out, prompts=words)
    clock, cpu = time.perf_counter(), time.process_time()
    predict_files(predictor, [photos], out, prompts=words)
    return 1000 * (time.perf_counter() - clock) / len(files), 1000 * (time.process_time() - cpu) / len(files)


def network(model: Path, dataset: Path, count: int, work: Path) -> None:
    samples, truths = find_samples(dataset, depth=False), find_masks(dataset)
    photos = repeated((sample.image for sample in samples), count, work / "photos")
    masks = repeated((truths[sample.name] for sample in samples), count, work / "truths")
    predictors = {"paper": Predictor.load(untrained(work / "paper.safetensors", *PAPER), "cpu")}
    predictors |= {
        name: Predictor.load(model, "cpu", refine=True, exact=name == "exact") for name in ("exact", "default")
    }
    # In turns, since a shared processor's speed drifts within a minute.
    turns = [[milliseconds(each, photos, work / name) for name, each in predictors.items()] for _ in range(TURNS)]
    spent, rows = np.array(turns).swapaxes(0, 1), []
    for name, own in zip(predictors, spent, strict=True):
        speeds, scores = spent[0, :, 0] / own[:, 0], score_folders(work / name, masks).metrics
        figures = (f"{scores[metric]:.4f}" if name != "paper" else "-" for metric in ("s_measure", "mae"))
        each = ", ".join(f"{speed:.1f}" for speed in speeds)
        rows.append([name, *map(round, np.median(own, 0)), f"{np.median(speeds):.1f}x", each, *figures])
    print_table(["median", "ms a photo", "CPU ms", "speed", "in each turn", "S", "MAE"], rows)


def words(model: Path, dataset: Path, count: int, work: Path) -> None:
    photos = repeated((sample.image for sample in find_samples(dataset, depth=False)), count, work / "photos")
    predictor = Predictor.load(model, "cpu")
    none, one, ten = (milliseconds(predictor, photos, work / str(length), WORDS[:length]) for length in (0, 1, 10))
    print_table(
        ["words", "ms a photo", "CPU ms", "time"],
        [
            ["none", *map(round, none), ""],
            ["one", *map(round, one), f"{one[0] / none[0]:.2f}x none"],
            ["ten", *map(round, ten), f"{ten[0] / one[0]:.2f}x one"],
        ],
    )


def start(model: Path, dataset: Path, _: int, work: Path) -> None:
    os.environ["WSOD_CACHE_DIR"] = str(work / "cache")
    predict = WSOD, "predict", model, find_samples(dataset, depth=False)[0].image, "--out", work / "out"
    commands = {
        "`import torch, transformers`": (sys.executable, "-c", "import torch, transformers"),
        "the first use": predict,
        "from then on": predict,
        "the first use of words": (*predict, "--prompt", WORDS[0]),
        "a word that was used before": (*predict, "--prompt", WORDS[0]),
        "a new word": (*predict, "--prompt", WORDS[1]),
    }
    costs = {name: cost(*command) for name, command in commands.items()}
    rows = [[name, f"{seconds:.1f}", round(megabytes)] for name, (seconds, megabytes, _) in costs.items()]
    print_table(["one photo", "seconds", "peak MB"], rows)


def memory(_: Path, dataset: Path, count: int, work: Path) -> None:
    from wsod_lightning.inference.export import export

    export(untrained(work / "tiny.safetensors", *TINY), work / "tiny.onnx")
    files, rows = [sample.image for sample in find_samples(dataset, depth=False)][:count], []
    for length in count, 10 * count:
        photos = repeated(files, length, work / f"photos-{length}")
        spent = cost(WSOD, "predict", work / "tiny.onnx", photos, "--out", work / f"maps-{length}", "--device", "cpu")
        rows.append([length, round(spent.megabytes)])
    print_table(["images", "peak MB, tiny network"], rows)


def main() -> None:
    parts = {part.__name__: part for part in (network, words, start, memory)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("dataset", type=Path, help="photos; for `network`, with masks")
    parser.add_argument("--model", type=Path, help="an RGB model's .safetensors file (default: the ready model)")
    parser.add_argument("--images", type=int, default=48)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        parts[args.part](args.model or ready_model(), args.dataset, args.images, Path(scratch))


if __name__ == "__main__":
    main()
