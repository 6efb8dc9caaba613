"""SIGKILL at random moments, then the same command: does each run end with the bits of an unbroken one?

The recipes take turns, with tiny networks, and each run begins with an empty cache.
"""

import argparse
import json
import random
import signal
import tempfile
import time
from contextlib import chdir
from itertools import count
from pathlib import Path

from runs import print_table

from tests import tiny
from tests.processes import Running, assert_same_outcome

RECIPES = "rgbd", "rgbd_fast", "cmsalgan"


def rounds(run: Path) -> list[dict[str, float]]:
    return json.loads((run / "results.json").read_text())["pseudo_labels"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    args = parser.parse_args()
    rng, seconds, rows = random.Random(0), {}, []

    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        models, scenes = tiny.save_models(Path(scratch)), tiny.draw_sets(Path(scratch))

        def start(recipe: str, run: Path) -> Running:
            data = [f"data.val={scenes / 'val'}", f"data.test={scenes / 'test'}", "trainer.max_epochs=3"]
            places = [f"run_dir={run}", f"cache_dir={run}-cache", "wandb.mode=offline"]
            running = Running(tiny.arguments(models, scenes, recipe, *data, *places))
            running.wait_for(run)
            return running

        for recipe in RECIPES:
            running, began = start(recipe, Path(recipe)), time.monotonic()
            assert running.end() == 0, running.log.read_text()
            seconds[recipe] = time.monotonic() - began

        for number in count():
            if len(rows) == args.kills:
                break
            recipe, run = RECIPES[len(rows) % len(RECIPES)], Path(f"run-{number}")
            running = start(recipe, run)
            time.sleep(delay := rng.uniform(0, seconds[recipe]))
            running.send(signal.SIGKILL)
            if running.end() == 0 or (run / "results.json").exists():
                continue  # too late to count
            reached = [line for line in running.log.read_text().splitlines() if line.strip()] or ["starting"]
            assert start(recipe, run).end() == 0, running.log.read_text()
            assert_same_outcome(run, Path(recipe))
            assert rounds(run) == rounds(Path(recipe))
            assert len({part.name.rpartition("-")[2] for part in run.glob("wandb/offline-run-*")}) == 1
            rows.append([recipe, f"{delay:.2f} of {seconds[recipe]:.1f}", reached[-1].partition(":")[0][:30]])
    print_table(["recipe", "killed at second", "last progress shown"], rows)
    print(f"All {len(rows)} ended with the same weights, pseudo labels and rounds, in one W&B run each.")


if __name__ == "__main__":
    main()
