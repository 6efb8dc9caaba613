"""Scoring speed side by side with PySODMetrics, on the same pairs, with a check that the values are the same.

    python experiments/score_speed.py PREDICTIONS MASKS [--pairs 5000]

Both folders are flat, and their 8-bit files pair by stem and have equal sizes. They are repeated up to --pairs.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from wsod_lightning.evaluation.metrics import measure, summarise

Scores = dict[str, float]
Pairs = Iterable[tuple[np.ndarray, np.ndarray]]

WSOD = [sys.executable, "-c", "import sys; from wsod_lightning.cli import main; sys.exit(main())"]


def ours(pairs: Pairs, weighted_f: bool) -> Scores:
    return summarise(np.mean([measure(*pair, weighted_f=weighted_f) for pair in pairs], axis=0))


def reference(pairs: Pairs, weighted_f: bool) -> Scores:
    import py_sod_metrics as sod

    with warnings.catch_warnings(action="ignore"):  # Fmeasure announces its successor
        meters = [sod.Smeasure(), sod.MAE(), sod.Fmeasure(), sod.Emeasure(), *[sod.WeightedFmeasure()] * weighted_f]
    for pair in pairs:
        for meter in meters:
            meter.step(*pair)
    results = {key: value for meter in meters for key, value in meter.get_results().items()}
    scores = {"s_measure": results["sm"], "mae": results["mae"]}
    for letter in "fe":
        curve, adaptive = results[f"{letter}m"]["curve"], results[f"{letter}m"]["adp"]
        scores |= {f"max_{letter}": curve.max(), f"mean_{letter}": curve.mean(), f"adaptive_{letter}": adaptive}
    return scores | ({"weighted_f": results["wfm"]} if weighted_f else {})


def pair_files(predictions: Path, masks: Path) -> list[tuple[Path, Path]]:
    maps = {path.stem: path for path in predictions.iterdir()}
    return [(maps[mask.stem], mask) for mask in sorted(masks.iterdir())]


def read(files: Iterable[tuple[Path, Path]]) -> Iterator[Any]:
    return (tuple(cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) for path in pair) for pair in files)


def linked(files: list[tuple[Path, Path]], count: int, root: Path) -> list[Path]:
    folders = [root / "predictions", root / "masks"]
    for folder, paths in zip(folders, zip(*files, strict=True), strict=True):
        folder.mkdir(parents=True)
        for number, path in enumerate(islice(cycle(paths), count)):
            (folder / f"{number}{path.suffix}").symlink_to(path.resolve())
    return folders


def run(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def compare(what: str, own: Callable[[], Any], other: Callable[[], Any]) -> None:
    results, seconds = [], []
    for task in (own, other):
        start = time.perf_counter()
        results.append(task())
        seconds.append(time.perf_counter() - start)
    gap = ""
    if isinstance(results[1], dict):
        gap = f"{np.max([abs(results[0][name] - value) for name, value in results[1].items()]):.0e}"
    print(f"| {what} | {seconds[0]:.2f} s | {seconds[1]:.2f} s | {seconds[1] / seconds[0]:.1f}x | {gap} |", flush=True)


def benchmark(files: list[tuple[Path, Path]], count: int, scratch: Path) -> None:
    print("| what | ours | theirs | ratio | largest difference |\n|---|---|---|---|---|")
    cv2.setNumThreads(1)
    pairs = list(read(files[: min(count, 300)]))
    for score in (ours, reference):
        score(pairs[:1], True)  # imports and first calls are not timed
    compare("S, E, F and MAE in process, one core", lambda: ours(pairs, False), lambda: reference(pairs, False))
    compare("all nine in process, one core", lambda: ours(pairs, True), lambda: reference(pairs, True))

    many, one = linked(files, count, scratch / "many"), linked(files, 1, scratch / "one")
    compare(
        f"`wsod score` on {count} pairs",
        lambda: json.loads(run(*WSOD, "score", *many, "--json")),
        lambda: json.loads(run(sys.executable, __file__, *many, "--reference")),
    )
    torch = sys.executable, "-c", "import torch"
    compare("`wsod --help`, against `import torch`", lambda: run(*WSOD, "--help"), lambda: run(*torch))
    compare("`wsod score` on one pair, against `import torch`", lambda: run(*WSOD, "score", *one), lambda: run(*torch))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("predictions", type=Path)
    parser.add_argument("masks", type=Path)
    parser.add_argument("--pairs", type=int, default=5000)
    parser.add_argument("--reference", action="store_true", help="only run the PySODMetrics loop, and print its scores")
    args = parser.parse_args()
    files = pair_files(args.predictions, args.masks)
    if args.reference:
        print(json.dumps(reference(read(files), True)))
        return
    with tempfile.TemporaryDirectory() as scratch:
        benchmark(files, args.pairs, Path(scratch))


if __name__ == "__main__":
    main()
