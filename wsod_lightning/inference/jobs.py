"""What `wsod predict` is to read and write, settled in full before any of it is done."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import filterfalse
from pathlib import Path

from wsod_lightning.data.files import DEPTH_SUFFIXES, list_files, name_of, pair_depth, walk
from wsod_lightning.data.folders import PART_FOLDERS, depth_folder, image_folder, parts_beside
from wsod_lightning.data.images import software_of
from wsod_lightning.errors import WsodError

SOFTWARE = "wsod predict"  # in each output's header


@dataclass(frozen=True)
class Job:
    image: Path
    depth: Path | None
    output: Path


def plan(sources: Sequence[Path], out: Path, depth: Path | None, uses_depth: bool) -> list[Job]:
    if depth and not uses_depth:
        raise WsodError(f"This is an RGB model, and it would ignore {depth}. Leave out --depth.")
    images: dict[str, Path] = {}
    depths: dict[str, Path] = {}
    folders: list[Path] = []  # those read in full, and the other parts of their datasets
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
                f"{images[clash]} and {found[clash]} would both be written to {clash}.png. Predict them separately."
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
    folders += [*unpaired, *filterfalse(_holds_only_outputs, parts_beside(sources))]
    jobs = [Job(image, depths.get(name), out / f"{name}.png") for name, image in images.items()]
    _keep_apart(jobs, folders, out)
    return jobs


def _holds_only_outputs(folder: Path) -> bool:
    """A masks/ beside images/ may be a dataset's, or the last command's --out."""
    return not folder.is_dir() or all(software_of(path) == SOFTWARE for path in walk(folder, DEPTH_SUFFIXES))


def _keep_apart(jobs: Sequence[Job], folders: Sequence[Path], out: Path) -> None:
    """Refuse outputs that would replace an input, or lie where the next run would take them for inputs."""
    inputs = [path for job in jobs for path in (job.image, job.depth) if path]
    trees = _identities(*folders)
    beside = _identities(*{path.parent for path in inputs})
    files = _identities(*inputs)
    for folder in {job.output.parent for job in jobs}:
        real = Path(os.path.realpath(folder))
        if _identities(real) & beside or _identities(real, *real.parents) & trees:
            raise WsodError(
                f"Writing to {folder} would put outputs among the inputs, or among their dataset's masks or depth. "
                "Choose another --out."
            )
    named_as_part = Path(os.path.realpath(out)).name.lower() in PART_FOLDERS
    for job in jobs:
        if _identities(job.output) & files:
            raise WsodError(f"{job.output} is one of the inputs, by way of a link. Choose an --out other than {out}.")
        if named_as_part and _identities(job.output) and software_of(job.output) != SOFTWARE:
            raise WsodError(f"{job.output} may be a dataset's own file. Move it away, or choose another --out.")


def _identities(*paths: Path) -> set[tuple[int, int]]:
    """Of those that exist. Unlike paths, these see through links and file systems that ignore case."""
    stats = (path.stat() for path in paths if os.path.exists(path))  # noqa: PTH110 (Path.exists can raise)
    return {(stat.st_dev, stat.st_ino) for stat in stats}
