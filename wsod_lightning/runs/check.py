"""`wsod check`: everything that would stop or mislead a run on some datasets, found in one pass."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import combinations
from pathlib import Path

import numpy as np

from wsod_lightning.data.decoding import decode_all
from wsod_lightning.data.files import first_few, group_depth, group_files, one_each, walk
from wsod_lightning.data.folders import (
    PART_FOLDERS,
    Sample,
    depth_folder,
    find_table,
    image_folder,
    initial_folder,
    mask_folder,
)
from wsod_lightning.data.formats import IMAGE_SUFFIXES, VIDEO_SUFFIXES
from wsod_lightning.data.overlap import find_copies
from wsod_lightning.data.tables import match_labels
from wsod_lightning.errors import WsodError
from wsod_lightning.labelling.naming import label_from_path

Groups = dict[str, list[Path]]


@dataclass
class Findings:
    folder: Path
    counts: dict[str, int] = field(default_factory=dict)
    categories: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)  # allowed, but perhaps not meant
    problems: list[str] = field(default_factory=list)
    thumbnails: dict[Path, np.ndarray] = field(default_factory=dict)

    def __str__(self) -> str:
        lines = [f"{what}: {count}" for what, count in self.counts.items()]
        if self.categories:
            tally = ", ".join(f"{category} ({count})" for category, count in self.categories.most_common())
            lines.append(f"categories: {len(self.categories)}: {tally}")
        lines += [f"note: {note}" for note in self.notes]
        lines += [f"problem: {problem}" for problem in self.problems] or ["no problems"]
        return "\n  ".join(map(_printable, [str(self.folder), *lines]))

    @contextmanager
    def collecting(self) -> Iterator[None]:
        try:
            yield
        except WsodError as error:
            self.problems.append(str(error))

    def note(self, what: str, cases: Sequence[object]) -> None:
        if cases:
            self.notes.append(f"{what} ({len(cases)}): {first_few(cases)}")


def _printable(text: str) -> str:
    """Names are the user's text, and must not drive the terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def check_datasets(
    folders: Sequence[Path], labels: Path | None = None, object_values: Sequence[int] = ()
) -> list[Findings]:
    """`labels` stands in for the first dataset's table. A photo that two datasets share is a problem of the later."""
    datasets = [_check(folder, None if number else labels, object_values) for number, folder in enumerate(folders)]
    for earlier, later in combinations(datasets, 2):
        later.problems += [
            f"{copy} is the same photo as {original}. Remove one, if one set is to test what the other trains."
            for copy, original in find_copies(later.thumbnails, earlier.thumbnails).items()
        ]
    return datasets


def _check(folder: Path, table: Path | None, object_values: Sequence[int]) -> Findings:
    findings = Findings(folder)
    with findings.collecting():  # without its photos, nothing more can be said of a dataset
        photos = _files(findings, "photo", image_folder(folder), group_files)
        depths = _part(findings, photos, "depth map", depth_folder, partial(group_depth, photos))
        initials = _part(findings, photos, "initial label", initial_folder, group_files)
        masks = _part(findings, photos, "mask", mask_folder, group_files)
        with findings.collecting():
            _check_table(findings, table or find_table(folder), list(photos))
        samples = [Sample(name, photo, depths.get(name), initials.get(name)) for name, photo in photos.items()]
        _check_contents(findings, samples, [masks.get(name) for name in photos], object_values)
        _note_passed_over(findings, image_folder(folder))
        if image_folder(folder) != folder:
            inside = (path.relative_to(folder) for path in walk(folder))
            findings.note(
                "pictures in none of the dataset's parts",
                [path for path in inside if path.parts[0].lower() not in PART_FOLDERS],
            )
    return findings


def _files(findings: Findings, what: str, folder: Path, group: Callable[[Path], Groups]) -> dict[str, Path]:
    """The file of each name; of several, the first, so that the image's other files are still checked."""
    groups = group(folder)
    findings.counts[f"{what}s"] = sum(map(len, groups.values()))
    for name, paths in groups.items():
        with findings.collecting():
            one_each({name: paths}, folder)
    return {name: paths[0] for name, paths in groups.items()}


def _part(
    findings: Findings,
    photos: dict[str, Path],
    what: str,
    locate: Callable[[Path], Path | None],
    group: Callable[[Path], Groups],
) -> dict[str, Path]:
    """The depth maps, initial labels or masks. A dataset may lack a part, but one that it has must be whole."""
    files: dict[str, Path] = {}
    with findings.collecting():
        if folder := locate(findings.folder):
            files = _files(findings, what, folder, group)
            spare = [path for name, path in files.items() if name not in photos]
            if what == "mask":  # a test would silently cover fewer images than its benchmark has
                findings.problems += [f"{path} has no photo. Add it, or remove the mask." for path in spare]
            else:
                findings.note(f"{what}s without a photo", spare)
            findings.problems += [
                f"{photo} has no {what} in {folder}. Add one, named as the photo."
                for name, photo in photos.items()
                if name not in files
            ]
    return files


def _note_passed_over(findings: Findings, folder: Path) -> None:
    used = {path for paths in group_files(folder).values() for path in paths}
    unused = [path.relative_to(folder) for path in walk(folder, IMAGE_SUFFIXES | VIDEO_SUFFIXES) if path not in used]
    videos = {path for path in unused if path.suffix.lower() in VIDEO_SUFFIXES}
    findings.note("videos, which are not read", sorted(videos))
    findings.note("passed over for another form of the same photo", [path for path in unused if path not in videos])


def _check_table(findings: Findings, table: Path | None, names: list[str]) -> None:
    if table is None:
        findings.categories.update(label.category for label in map(label_from_path, names) if label)
        findings.notes.append(
            f"no label table. The fast recipes would name {findings.categories.total()} photos by their folders or "
            "file names, and the rest with CLIP"
        )
        return
    categories, faults, unused = match_labels(table, names)
    findings.counts["labels"] = sum(map(len, categories.values()))
    if several := sum(len(words) > 1 for words in categories.values()):
        findings.counts["photos with several words"] = several
    findings.categories.update(word for words in categories.values() for word in words)
    findings.problems += [f"{table} has {what}: {case}. {fix}." for what, cases, fix in faults for case in cases]
    findings.note("rows for images that are not here", unused)


def _check_contents(
    findings: Findings, samples: list[Sample], masks: list[Path | None], object_values: Sequence[int]
) -> None:
    results = dict(zip(samples, decode_all(samples, masks, object_values), strict=True))
    for sample, decoded in results.items():
        findings.problems += decoded.problems
        if decoded.thumbnail is not None:
            findings.thumbnails[sample.image] = decoded.thumbnail
    findings.note("masks with nothing above 128", [sample.name for sample in samples if results[sample].empty_mask])
    findings.note(
        "masks with grey areas, which count as background unless --object-values lists them",
        [sample.name for sample in samples if results[sample].graded_mask],
    )
    findings.note("constant depth maps", [sample.name for sample in samples if results[sample].flat_depth])
