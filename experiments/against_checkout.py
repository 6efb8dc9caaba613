"""One training command in this checkout and in another, such as the last release's: its time and its scores.

The two start at once, on a core each and from empty caches, so that both see the same machine.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from runs import print_table


def train(checkout: Path, python: Path, core: int, overrides: list[str]) -> list[object]:
    with tempfile.TemporaryDirectory() as folder, Path(folder, "log").open("w+") as log:
        places = [f"run_dir={folder}/run", f"cache_dir={folder}/cache"]
        command = ["taskset", "--cpu-list", str(core), python, "-P", "-m", "wsod_lightning", *overrides, *places]
        environment, start = os.environ | {"PYTHONPATH": str(checkout), "OMP_NUM_THREADS": "1"}, time.perf_counter()
        _, failed, usage = os.wait4(subprocess.Popen(command, env=environment, stdout=log, stderr=log).pid, 0)
        seconds = time.perf_counter() - start
        if failed:
            sys.exit(f"The run in {checkout} failed:\n{Path(log.name).read_text()[-2000:]}")
        results = json.loads(Path(folder, "run", "results.json").read_text())
        cache = sum(file.stat().st_size for file in Path(folder, "cache").rglob("*")) / results["training_images"]
    scores = [f"{name}: {each['s_measure']:.3f} / {each['mae']:.3f}" for name, each in results["test"].items()]
    stages = [f"{stage} {spent:.0f}" for stage, spent in results["seconds"].items()]
    cpu = usage.ru_utime + usage.ru_stime
    return [checkout, round(seconds), round(cpu), f"{cache / 1e6:.2f}", ", ".join(scores), ", ".join(stages)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("other", type=Path, help="the other checkout")
    parser.add_argument("overrides", nargs="+", help="such as +experiment=demo")
    parser.add_argument("--python", type=Path, default=sys.executable, help="the other's, if it needs its own")
    args = parser.parse_args()
    checkouts, pythons = [args.other.resolve(), Path(__file__).resolve().parents[1]], [args.python, sys.executable]
    with ThreadPoolExecutor(2) as pool:
        rows = pool.map(partial(train, overrides=args.overrides), checkouts, pythons, sorted(os.sched_getaffinity(0)))
        print_table(["checkout", "seconds", "CPU seconds", "cache, MB an image", "S / MAE", "seconds by stage"], rows)


if __name__ == "__main__":
    main()
