"""Where a dataset keeps its photos, depth, masks and labels."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from wsod_lightning.data.files import entries, first_few, list_files, pair_depth, require, walk
from wsod_lightning.data.tables import TABLE_SUFFIXES, UNREAD_TABLE_SUFFIXES, choose_table
from wsod_lightning.errors import WsodError

PHOTO_FOLDERS = {"rgb", "images", "imgs", "jpegimages", "train_images", "test_images", "duts-tr-image", "duts-te-image"}
_DEPTH = {"depth", "depths", "train_depth", "test_depth"}
MASK_FOLDERS = {"gt", "masks", "train_masks", "test_masks", "duts-tr-mask", "duts-te-mask", "ground_truth_mask"}
_INITIAL = {"initial", "fake_mask"}
_TABLES = {f"labels{suffix}" for suffix in TABLE_SUFFIXES | UNREAD_TABLE_SUFFIXES}
_NOT_PHOTOS = _DEPTH | MASK_FOLDERS | _INITIAL
PART_FOLDERS = PHOTO_FOLDERS | _NOT_PHOTOS


@dataclass(frozen=True)
class Sample:
    """One image's files. There is no field for a human mask, so none can leak into training."""

    name: str
    image: Path
    depth: Path | None = None
    initial: Path | None = None

    @property
    def file_name(self) -> str:
        """For tables, where a spreadsheet would take a bare 0001 for a number."""
        return self.name + self.image.suffix


def find_samples(folder: str | Path, *, depth: bool, initial: bool = False) -> list[Sample]:
    """With `depth`, every photo needs a depth map. With `initial`, likewise a label, if the dataset has any."""
    folder = Path(folder)
    images = list_files(image_folder(folder))
    depths: dict[str, Path] = {}
    initials: dict[str, Path] = {}
    if depth:
        if not (maps := depth_folder(folder)):
            raise WsodError(f"{folder} has no depth/ folder. Add one beside RGB/, or use a model that needs no depth.")
        depths = pair_depth(images, maps)
    if initial and (labels := initial_folder(folder)):
        initials = require(images, list_files(labels), "initial label", labels)
    return [Sample(name, path, depths.get(name), initials.get(name)) for name, path in images.items()]


def image_folder(folder: str | Path) -> Path:
    """A dataset's folder of photos, or `folder` itself if it is a plain folder of them."""
    folder = Path(folder)
    photos = find_child(folder, PHOTO_FOLDERS)
    if photos is None:
        _refuse_parts_below(folder, _NOT_PHOTOS)
        return folder
    is_dataset = _children(folder, _NOT_PHOTOS) or _tables(folder)
    if not is_dataset and (stray := next((path for path in walk(folder) if not path.is_relative_to(photos)), None)):
        raise WsodError(
            f"{folder} has pictures both in {photos.name}/ and outside it, such as {stray.relative_to(folder)}. "
            f"Give {photos} to use that folder alone, or rename it to use them all."
        )
    return photos


def depth_folder(folder: str | Path) -> Path | None:
    return find_child(Path(folder), _DEPTH)


def initial_folder(folder: str | Path) -> Path | None:
    return find_child(Path(folder), _INITIAL)


def mask_folder(folder: str | Path) -> Path | None:
    return find_child(Path(folder), MASK_FOLDERS)


def find_masks(folder: str | Path) -> dict[str, Path]:
    """The human masks of a dataset, or of a plain folder of masks."""
    folder = Path(folder)
    if masks := mask_folder(folder):
        return list_files(masks)
    if _children(folder, PART_FOLDERS):
        raise WsodError(f"{folder} is a dataset without masks. Put them in {folder / 'GT'}.")
    _refuse_parts_below(folder, PART_FOLDERS)
    return list_files(folder)


def find_table(folder: str | Path) -> Path | None:
    tables = _tables(Path(folder))
    return choose_table(tables) if tables else None


def _tables(folder: Path) -> list[Path]:
    if tables := _children(folder, _TABLES):
        return tables
    captions = find_child(folder, {"caption"})
    return _children(captions, {"caps.csv"}) if captions else []


def _children(folder: Path, names: Collection[str]) -> list[Path]:
    return [folder / entry.name for entry in entries(folder) if entry.name.lower() in names]


def find_child(folder: Path, names: Collection[str]) -> Path | None:
    found = _children(folder, names)
    if len(found) > 1:
        raise WsodError(
            f"{folder} holds {' and '.join(path.name for path in found)}, and only one of them can be used. "
            "Give each dataset a folder of its own."
        )
    return found[0] if found else None


def _refuse_parts_below(folder: Path, names: Collection[str]) -> None:
    """Stop a folder of datasets, or a dataset in an unknown layout, from passing for a plain folder."""
    subfolders = {parent for path in walk(folder) for parent in path.relative_to(folder).parents}
    if parts := [f"{subfolder.as_posix()}/" for subfolder in subfolders if subfolder.name.lower() in names]:
        raise WsodError(
            f"{folder} is neither one dataset nor a plain folder of pictures: it holds {first_few(sorted(parts))}. "
            "Give a folder with RGB/ directly in it, or one with nothing but pictures of one kind. "
            "If that is the name of a category, rename its folder."
        )
