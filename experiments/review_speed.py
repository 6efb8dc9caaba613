"""How long `wsod review` takes to its first screen, and to answer a click, in Chromium.

    python experiments/review_speed.py DATASET WORK [--model FILE] [--photos 5000] [--side PIXELS]

DATASET has photos and masks, which are repeated into an annotated folder with a COCO export. That is made once, in
WORK, with four in five masks already decided. --side enlarges the photos. Needs the dev extra, and chromium on PATH.
"""

import argparse
import json
import re
import shutil
import statistics
import subprocess
import time
from pathlib import Path

from commands import WSOD, repeated
from PIL import Image
from playwright.sync_api import Page, sync_playwright

from wsod_lightning.annotation.dataset import Dataset, Entry, open_dataset, save_dataset
from wsod_lightning.annotation.decisions import DECISIONS
from wsod_lightning.annotation.exports import export
from wsod_lightning.data.folders import Sample, find_masks, find_samples

CLICKS = 12
LOOK = 1  # seconds for which the user looks at a photo before clicking
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
# Notes the time at which each kind of picture was last painted on a canvas.
WATCH = """
window.painted = {};
for (const { prototype } of [CanvasRenderingContext2D, OffscreenCanvasRenderingContext2D]) {
  const draw = prototype.drawImage;
  prototype.drawImage = function (image, ...place) {
    if (image.src && !(image.src in painted)) painted[image.src] = performance.now();
    return draw.call(this, image, ...place);
  };
}
addEventListener("pointerup", () => (window.clicked = performance.now()), true);
"""


def enlarged(path: Path, side: int | None, folder: Path) -> Path:
    if not side:
        return path
    folder.mkdir(parents=True, exist_ok=True)
    with Image.open(path) as picture:
        picture.resize([length * side // max(picture.size) for length in picture.size]).save(folder / path.name)
    return folder / path.name


def annotated(source: Path, work: Path, count: int, side: int | None) -> Path:
    folder = work / "dataset"
    if not folder.exists():
        samples, masks = find_samples(source, depth=False)[:count], find_masks(source)
        photos = repeated([enlarged(each.image, side, work / "large") for each in samples], count, work / "photos")
        repeated([enlarged(masks[each.name], side, work / "large masks") for each in samples], count, folder / "masks")
        named = {path.stem: Sample(path.stem, path) for path in photos.iterdir()}
        entries = [Entry(str(at), f"word {at % 80}", at / count, f"masks/{at}.png") for at in range(count)]
        save_dataset(Dataset(folder, entries, named, formats=["coco"]))
    decided = open_dataset(folder).entries[count // 5 :]
    accepted = {"verdict": "accepted", "mask": None, "drawn": False}
    rows = [accepted | {"image": entry.image, "category": entry.word, "word": entry.word} for entry in decided]
    (folder / DECISIONS).parent.mkdir(exist_ok=True)
    (folder / DECISIONS).write_text(json.dumps({"format_version": 1, "decisions": rows}))
    export(open_dataset(folder))
    return folder


def click_seconds(page: Page) -> float:
    """From the button's release until the new mask, which is saved by then, is painted."""
    page.keyboard.press("ArrowRight")
    time.sleep(LOOK)
    page.locator("canvas").click()
    new_mask = (
        "Object.entries(painted).find(([source, at]) => source.includes('?mask=') && at > clicked)?.[1] - clicked"
    )
    return page.wait_for_function(f"() => {new_mask}", polling=50).json_value() / 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--photos", type=int, default=5000)
    parser.add_argument("--side", type=int)
    args = parser.parse_args()
    folder = annotated(args.dataset, args.work, args.photos, args.side)
    command = [WSOD, "review", folder, "--no-browser", *(["--model", args.model] if args.model else [])]
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS).new_page()
        page.set_default_timeout(300_000)
        page.add_init_script(WATCH)
        start = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                page.goto(re.search(r"http://\S+", server.stdout.readline())[0], wait_until="commit")
                page.wait_for_function("() => Object.keys(window.painted ?? {}).length >= 2", polling=20)
                first = time.perf_counter() - start
                page.wait_for_function("() => [...document.images].every((image) => image.naturalWidth)", polling=20)
                whole = time.perf_counter() - start
                page.get_by_text("Click an object").wait_for()
                loaded = time.perf_counter() - start
                clicks = [click_seconds(page) for _ in range(CLICKS)]
            finally:
                server.terminate()
                server.communicate()
    print("| photos | first overlay | with the small ones | model loaded | a click: median | slowest |")
    print("|---|---|---|---|---|---|")
    times = [f"{seconds:.2f} s |" for seconds in (first, whole, loaded, statistics.median(clicks), max(clicks))]
    print(f"| {args.photos:,} |", *times)


if __name__ == "__main__":
    main()
