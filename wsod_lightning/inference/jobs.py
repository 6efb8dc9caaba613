"""What `wsod predict` is to read and write, settled in full before any of it is done."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from wsod_lightning.data.files import list_files, name_of, pair_depth
from wsod_lightning.data.folders import depth_folder, image_folder
from wsod_lightning.data.formats import IMAGE_SUFFIXES
from wsod_lightning.data.tables import labels_of_files
from wsod_lightning.data.words import one_word, word_folder
from wsod_lightning.errors import WsodError
from wsod_lightning.inference.pictures import FORMATS
from wsod_lightning.outputs import refuse_inside


@dataclass(frozen=True)
class Job:
    image: Path
    depth: Path | None
    output: Path
    word: str | None = None  # whose map it is
    words: tuple[str, ...] = ()  # all that share out this image


def plan(
    sources: Sequence[Path],
    out: Path,
    depth: Path | None,
    uses_depth: bool,
    suffix: str | None = None,
    prompts: Sequence[str] = (),
    labels: Path | None = None,
) -> list[Job]:
    """No output replaces an input, or lies in a folder that the next run would take it from as one.

    With several `prompts`, or a table of `labels`, each word has a folder.
    """
    if depth and not uses_depth:
        raise WsodError(f"This is an RGB model, and it would ignore {depth}. Leave out --depth.")
    images: dict[str, Path] = {}
    depths: dict[str, Path] = {}
    folders: list[Path] = []
    unpaired: dict[Path, list[str]] = defaultdict(list)  # by depth folder, so that each is listed once
    for source in sources:
        if not source.exists():
            raise WsodError(f"There is no image or folder at {source}. Check the path.")
        if source.is_dir():
            folders.append(photos := image_folder(source))
            found = list_files(photos)
        else:
            found = {name_of(Path(source.name)): source}
        if clash := min(found.keys() & images.keys(), default=None):
            raise WsodError(
                f"{images[clash]} and {found[clash]} would both be written to {clash}{suffix or '.png'}. "
                "Predict them separately."
            )
        images |= found
        if not uses_depth:
            continue
        maps = depth or (depth_folder(source) if source.is_dir() else None)
        if maps is None:
            raise WsodError(f"This is an RGB-D model, and {source} comes without depth. Give it with --depth.")
        if not maps.is_file():
            unpaired[maps] += found
        elif len(images) == 1:
            depths = dict.fromkeys(images, maps)
        else:
            raise WsodError(f"{maps} is one depth map, and there are several images. Give --depth a folder.")

    for maps, names in unpaired.items():
        depths |= pair_depth(names, maps)
    given = labels_of_files(labels, images) if labels else dict.fromkeys(images, prompts)
    words = {name: tuple(dict.fromkeys(map(one_word, own))) for name, own in given.items()}
    pairs = [(name, word) for name in images for word in words[name] or [None]]
    by_word = labels or len(prompts) > 1
    outputs = _outputs(
        [f"{word_folder(word)}/{name}" if word and by_word else name for name, word in pairs], out, suffix
    )
    refuse_inside(outputs, [*folders, *unpaired, *images.values(), *depths.values()], "Choose another --out.")
    return [
        Job(images[name], depths.get(name), output, word, words[name])
        for (name, word), output in zip(pairs, outputs, strict=True)
    ]


def _outputs(names: Sequence[str], out: Path, suffix: str | None) -> list[Path]:
    if out.suffix.lower() not in IMAGE_SUFFIXES or out.is_dir():
        return [out / f"{name}{suffix or '.png'}" for name in names]
    if len(names) > 1:
        raise WsodError(f"{out} names one picture, and there are {len(names)} images to write. Give --out a folder.")
    if not (kind := FORMATS.get(out.suffix.lower())):
        raise WsodError(f"Cannot write {out} in that format. End its name with .png, .jpg or .webp.")
    if suffix and FORMATS[suffix] != kind:
        raise WsodError(f"{out} is not a {suffix} file. Leave out --format, or change the name.")
    return [out]
