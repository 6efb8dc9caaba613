"""What the speed benchmarks share: timing a whole command, and folders of any length made from a few files."""

import json
import resource
import subprocess
import sys
import time
from collections.abc import Iterable
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

WSOD = Path(sys.executable).with_name("wsod")


class Cost(NamedTuple):
    seconds: float
    megabytes: float  # the peak of resident memory
    output: str


def cost(*command: object) -> Cost:
    # By way of a small process, since a child's peak memory starts from that of its parent.
    report = subprocess.run([sys.executable, __file__, *map(str, command)], check=True, stdout=subprocess.PIPE)
    return Cost(*json.loads(report.stdout))


def repeated(files: Iterable[Path], count: int, folder: Path) -> Path:
    """A folder of `count` links, named by number, that go round `files`."""
    folder.mkdir(parents=True)
    for number, path in enumerate(islice(cycle(files), count)):
        (folder / f"{number}{path.suffix}").symlink_to(path.resolve())
    return folder


if __name__ == "__main__":
    start = time.perf_counter()
    output = subprocess.run(sys.argv[1:], check=True, stdout=subprocess.PIPE, text=True).stdout
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(json.dumps(Cost(seconds, peak / 1e6, output)))
