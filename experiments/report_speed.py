"""The time of a whole `wsod report`, against the time that PySODMetrics takes only to score the same maps.

    python experiments/report_speed.py PREDICTIONS MASKS [--methods 4]

The folders are as for score_speed.py. The maps stand in for each of the methods.
"""

import argparse
import tempfile
import time
from pathlib import Path

from commands import WSOD, cost
from score_speed import pair_files, read, reference


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("predictions", type=Path)
    parser.add_argument("masks", type=Path)
    parser.add_argument("--methods", type=int, default=4)
    args = parser.parse_args()
    files = pair_files(args.predictions, args.masks)
    methods = [f"method {number}={args.predictions}" for number in range(args.methods)]
    with tempfile.TemporaryDirectory() as out:
        own = cost(WSOD, "report", *methods, "--masks", args.masks, "--out", out)

    reference(read(files[:1]), weighted_f=True)  # its imports are not timed
    start = time.perf_counter()
    for _ in methods:
        reference(read(files), weighted_f=True)
    other = time.perf_counter() - start
    print("| maps | `wsod report` | peak MB | PySODMetrics, scoring alone | ratio |\n|---|---|---|---|---|")
    times = f"{own.seconds:.1f} s | {own.megabytes:.0f} | {other:.1f} s | {other / own.seconds:.1f}x"
    print(f"| {len(methods)} x {len(files)} | {times} |")


if __name__ == "__main__":
    main()
