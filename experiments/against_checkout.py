"""One training command in this checkout and in another, such as the last release's: its time and its scores.

The two run at once, on a thread each and from empty caches, so that both see the same machine.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from runs import print_table


def train(checkout: Path, core: int, overrides: list[str]) -> list[object]:
    with tempfile.TemporaryDirectory() as folder:
        places = [f"run_dir={folder}/run", f"cache_dir={folder}/cache"]
        command = [
            "taskset",
            "--cpu-list",
            str(core),
            sys.executable,
            "-P",
            "-m",
            "wsod_lightning",
            *overrides,
            *places,
        ]
        environment, start = os.environ | {"PYTHONPATH": str(checkout), "OMP_NUM_THREADS": "1"}, time.perf_counter()
        subprocess.run(command, env=environment, check=True, capture_output=True)
        seconds, results = time.perf_counter() - start, json.loads(Path(folder, "run", "results.json").read_text())
    scores = [f"{name}: {each['s_measure']:.3f} / {each['mae']:.3f}" for name, each in results["test"].items()]
    stages = [f"{stage} {spent:.0f}" for stage, spent in results["seconds"].items()]
    return [checkout, round(seconds), ", ".join(scores), ", ".join(stages)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("other", type=Path, help="the other checkout")
    parser.add_argument("overrides", nargs="+", help="such as +experiment=demo")
    args = parser.parse_args()
    checkouts = [args.other.resolve(), Path(__file__).resolve().parents[1]]
    with ThreadPoolExecutor(2) as pool:
        rows = pool.map(train, checkouts, sorted(os.sched_getaffinity(0)), [args.overrides] * 2)
        print_table(["checkout", "seconds", "S / MAE", "seconds by stage"], rows)


if __name__ == "__main__":
    main()
