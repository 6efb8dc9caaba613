"""The README's picture: the ready model on the demo's drawn scenes, without a word and with one."""

import argparse
import tempfile
from pathlib import Path

from PIL import Image, ImageDraw

from wsod_lightning import Predictor
from wsod_lightning.data.demo import CATEGORIES, draw_scenes

SIDE = 240


def tile(picture: Image.Image, caption: str) -> Image.Image:
    framed = Image.new("RGB", (SIDE, SIDE + 28), "white")
    framed.paste("gainsboro", (4, 4, SIDE - 4, SIDE - 4))
    picture = picture.convert("RGBA")
    picture.thumbnail((SIDE - 8, SIDE - 8))
    framed.paste(picture, ((SIDE - picture.width) // 2, (SIDE - picture.height) // 2), picture)
    ImageDraw.Draw(framed).text((SIDE / 2, SIDE + 10), caption, "black", anchor="mm", font_size=16)
    return framed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path(__file__).parents[1] / "docs" / "ready.jpg")
    parser.add_argument("--words", nargs=2, default=["apple", "umbrella"], choices=CATEGORIES)
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        draw_scenes(Path(folder), len(CATEGORIES), seed=0, size=448)
        scenes = dict(zip(CATEGORIES, sorted(Path(folder, "RGB").iterdir()), strict=True))
        single, *halves = (Image.open(scenes[word]).convert("RGB") for word in ("car", *args.words))
    pair = Image.new("RGB", (640, 320))
    for place, half in enumerate(halves):
        pair.paste(half.resize((320, 320)), (320 * place, 0))

    predictor = Predictor.load()
    tiles = [tile(single, "a scene"), tile(predictor.cutout(single), "--style cutout"), tile(pair, "two objects")]
    tiles += [tile(predictor.cutout(pair, prompt=word), f"--prompt {word}") for word in args.words]
    sheet = Image.new("RGB", (SIDE * len(tiles), tiles[0].height))
    for place, each in enumerate(tiles):
        sheet.paste(each, (SIDE * place, 0))
    sheet.save(args.out, quality=90)


if __name__ == "__main__":
    main()
