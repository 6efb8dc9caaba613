"""`wsod predict` in each style and format, against only decoding the photo and saving it with Pillow, at like settings.

Times are of the CPU, with the model already loaded, and include the network. The photo is enlarged to each size, and
given a camera's grain. Peak memory is that of the whole command at 60 megapixels.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from commands import WSOD, cost
from PIL import Image
from runs import print_table

from wsod_lightning import Predictor
from wsod_lightning.inference.jobs import Job
from wsod_lightning.inference.predict_files import run_jobs
from wsod_lightning.inference.styles import Style

SIZES = {"0.1 MP": (400, 300), "12 MP": (4000, 3000)}
HUGE = 9000, 6750
SAVING = {
    ".png": {"compress_level": 1},
    ".jpg": {"quality": 95, "subsampling": 0},
    ".webp": {"quality": 90, "method": 0},
}
STYLES = {
    "--style soft": Style.of("soft"),
    "--style binary": Style.of("binary"),
    "--style overlay": Style.of("overlay"),
    "--style cutout": Style.of("cutout"),
    "--background white": Style.of(None, background="white"),
    "--background blur": Style.of(None, background="blur"),
    "--largest --crop": Style.of(None, largest=True, crop=True),
}


def enlarged(photo: Path, size: tuple[int, int], path: Path) -> Path:
    pixels = np.array(Image.open(photo).convert("RGB").resize(size, Image.Resampling.BICUBIC))
    grain = np.random.default_rng(0).integers(0, 8, pixels.shape, np.uint8)
    Image.fromarray(np.minimum(pixels, 248) + grain).save(path, quality=92)
    return path


def milliseconds(work: Callable[[], object], repeats: int = 3) -> float:
    def once() -> float:
        start = time.process_time()
        work()
        return time.process_time() - start

    return 1000 * min(once() for _ in range(repeats))


def convert(photo: Path, out: Path) -> None:
    Image.open(photo).save(out, **SAVING[out.suffix])


def compare_speed(predictor: Predictor, photos: dict[str, Path], work: Path) -> None:
    columns = {
        f"{size}, {suffix[1:]}": Job(photo, None, work / f"out{suffix}")
        for size, photo in photos.items()
        for suffix in SAVING
    }
    plain = [milliseconds(partial(convert, job.image, job.output)) for job in columns.values()]
    rows = [["decoding and saving", *(f"{spent:.0f}" for spent in plain)]]
    for options, style in STYLES.items():
        times = (milliseconds(partial(run_jobs, predictor, [job], style)) for job in columns.values())
        rows.append(
            [options, *(f"{spent:.0f} ({spent / base:.1f}x)" for spent, base in zip(times, plain, strict=True))]
        )
    network = milliseconds(partial(predictor.logits, [predictor.read(next(iter(photos.values()))).network_input]))
    print_table([f"ms, {network:.0f} of them in the network", *columns], rows)


def compare_memory(model: Path, photo: Path, work: Path) -> None:
    def peak(options: str, suffix: str) -> int:
        command = (
            WSOD,
            "predict",
            model,
            photo,
            "--out",
            work / f"out{suffix}",
            "--device=cpu",
            "--exact",
            *options.split(),
        )
        return round(cost(*command).megabytes)

    rows = [[options, *(peak(options, suffix) for suffix in SAVING)] for options in STYLES]
    print_table(["peak MB at 60 MP", *(suffix[1:] for suffix in SAVING)], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path, help="an RGB model, .safetensors or .onnx")
    parser.add_argument("photo", type=Path)
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        photos = {name: enlarged(args.photo, size, work / f"{name}.jpg") for name, size in SIZES.items()}
        compare_speed(Predictor.load(args.model, "cpu", exact=True), photos, work)
        print()
        compare_memory(args.model, enlarged(args.photo, HUGE, work / "huge.jpg"), work)


if __name__ == "__main__":
    main()
