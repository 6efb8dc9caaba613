"""Scoring speed side by side with PySODMetrics, on the same pairs, with a check that the values are the same.

    python experiments/score_speed.py PREDICTIONS MASKS [--pairs 5000]

Both folders are flat, and their 8-bit files pair by stem and have equal sizes. They are repeated up to --pairs.
Our times include boundary IoU, and theirs do not. Peak memory is compared at that many pairs and at a tenth of them.
"""

import argparse
import json
import sys
import tempfile
import time
import warnings
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
from commands import WSOD, cost, repeated

from wsod_lightning.evaluation.metrics import measure, summarise

Scores = dict[str, float]
Pairs = Iterable[tuple[np.ndarray, np.ndarray]]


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


def read(files: Iterable[tuple[Path, Path]]) -> Pairs:
    for prediction, mask in files:
        yield cv2.imread(str(prediction), cv2.IMREAD_GRAYSCALE), cv2.imread(str(mask), cv2.IMREAD_GRAYSCALE)


def linked(files: list[tuple[Path, Path]], count: int, root: Path) -> list[Path]:
    maps, truths = zip(*files, strict=True)
    return [repeated(maps, count, root / "maps"), repeated(truths, count, root / "truths")]


def print_row(what: str, own: float, other: float, scores: Sequence[Scores] = ()) -> None:
    gap = f"{np.max([abs(scores[0][name] - value) for name, value in scores[1].items()]):.0e}" if scores else ""
    print(f"| {what} | {own:.2f} s | {other:.2f} s | {other / own:.1f}x | {gap} |", flush=True)


def compare_in_process(what: str, pairs: Pairs, weighted_f: bool) -> None:
    scores, seconds = [], []
    for score in (ours, reference):
        score(islice(pairs, 1), weighted_f)  # imports and first calls are not timed
        start = time.process_time()
        scores.append(score(pairs, weighted_f))
        seconds.append(time.process_time() - start)
    print_row(f"{what} in process, one core", *seconds, scores)


def quickest(*command: object) -> float:
    """Of three, so that reading the libraries from a cold disk counts against neither side."""
    return min(cost(*command).seconds for _ in range(3))


def benchmark(files: list[tuple[Path, Path]], count: int, scratch: Path) -> None:
    print("| what | ours | theirs | ratio | largest difference |\n|---|---|---|---|---|")
    cv2.setNumThreads(1)
    pairs = list(read(files[: min(count, 300)]))
    compare_in_process("S, E, F and MAE", pairs, weighted_f=False)
    compare_in_process("with weighted F", pairs, weighted_f=True)

    tenth = max(count // 10, 1)
    many, few, one = (linked(files, length, scratch / str(at)) for at, length in enumerate([count, tenth, 1]))
    own, other = cost(WSOD, "score", *many, "--json"), cost(sys.executable, __file__, *many, "--reference")
    scores = [json.loads(command.output) for command in (own, other)]
    print_row(f"`wsod score` on {count} pairs", own.seconds, other.seconds, scores)
    torch = quickest(sys.executable, "-c", "import torch")
    print_row("`wsod --help`, against `import torch`", quickest(WSOD, "--help"), torch)
    print_row("`wsod score` on one pair, against `import torch`", quickest(WSOD, "score", *one), torch)

    print("\n| pairs | peak MB of `wsod score` |\n|---|---|")
    print(f"| {tenth} | {cost(WSOD, 'score', *few).megabytes:.0f} |\n| {count} | {own.megabytes:.0f} |")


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
