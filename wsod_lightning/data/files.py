"""Files by name: listing a folder, and pairing one folder's files with another's."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path

from wsod_lightning.data.formats import DEPTH_SUFFIXES, HEIF_SUFFIXES, IMAGE_SUFFIXES, OTHER_PICTURE_SUFFIXES
from wsod_lightning.errors import WsodError

_SYSTEM_FOLDERS = {"__macosx", "@eadir", "$recycle.bin", "system volume information", "lost+found"}
_DEPTH_MARK = "_depth"


def list_files(folder: str | Path, suffixes: Collection[str] = IMAGE_SUFFIXES) -> dict[str, Path]:
    """The pictures at any level below `folder`, sorted by name: the path below it, without the extension."""
    return one_each(group_files(Path(folder), suffixes), Path(folder))


def name_of(relative: Path) -> str:
    """In composed Unicode, since macOS may store an accent apart from its letter in one folder and not in the next."""
    return unicodedata.normalize("NFC", relative.with_suffix("").as_posix())


def group_files(folder: Path, suffixes: Collection[str] = IMAGE_SUFFIXES) -> dict[str, list[Path]]:
    """The files of each name, but for those that are passed over."""
    found = defaultdict(list)
    for path in walk(folder, suffixes):
        found[name_of(path.relative_to(folder))].append(path)
    if not found:
        raise WsodError(f"{folder} holds no images. Give a folder of {', '.join(sorted(suffixes))} files.")
    return {name: _preferred(paths) for name, paths in sorted(found.items())}


def _preferred(paths: list[Path]) -> list[Path]:
    """Cameras, phones and editors keep one picture in two forms: a JPEG beside its raw file or its HEIC, say."""
    for passed_over in (OTHER_PICTURE_SUFFIXES | HEIF_SUFFIXES, OTHER_PICTURE_SUFFIXES):
        if kept := [path for path in paths if path.suffix.lower() not in passed_over]:
            return kept
    return paths[:1]


def pair_depth(names: Iterable[str], depth_folder: str | Path) -> dict[str, Path]:
    """Each image's depth map: the file of the same name, with or without `_Depth` at its end."""
    folder, names = Path(depth_folder), list(names)
    found = group_depth(set(names), folder)
    return require(names, one_each({name: found.get(name, []) for name in names}, folder), "depth map", folder)


def group_depth(names: Collection[str], folder: Path) -> dict[str, list[Path]]:
    """Every depth file, under the name of the image that it is for."""
    found: dict[str, list[Path]] = defaultdict(list)
    for name, paths in group_files(folder, DEPTH_SUFFIXES).items():
        marked = name not in names and name.lower().endswith(_DEPTH_MARK)
        found[name[: -len(_DEPTH_MARK)] if marked else name] += paths
    return dict(found)


def require(names: Iterable[str], files: Mapping[str, Path], what: str, folder: Path) -> dict[str, Path]:
    """The file of each name, or one error for all that have none. `what` is a singular noun, such as "mask"."""
    names = list(names)
    if missing := [name for name in names if name not in files]:
        raise WsodError(
            f"{folder} has no {what} for {len(missing)} of {len(names)} images: {first_few(missing)}. "
            "Add the missing files, each named as its image."
        )
    return {name: files[name] for name in names}


def first_few(items: Iterable[object], limit: int = 5) -> str:
    texts = [str(item) for item in items]
    return ", ".join(texts[:limit]) + (f" and {len(texts) - limit} more" if len(texts) > limit else "")


def entries(folder: Path) -> list[os.DirEntry[str]]:
    """What lies directly in `folder`, but for hidden and system files."""
    try:
        with os.scandir(folder) as scan:
            shown = [entry for entry in scan if entry.name[0] != "." and entry.name.lower() not in _SYSTEM_FOLDERS]
    except OSError as error:
        raise WsodError(f"Cannot open the folder {folder}: {error.strerror}. Check the path.") from error
    return sorted(shown, key=lambda entry: entry.name)


def walk(folder: Path, suffixes: Collection[str] = IMAGE_SUFFIXES, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Follows links to folders, except those that lead back to one `above`."""
    real = Path(os.path.realpath(folder))
    if real in above:
        return
    for entry in entries(folder):
        path = folder / entry.name
        if path.is_dir():
            yield from walk(path, suffixes, (*above, real))
        elif any(path.suffix.lower() in listed for listed in (suffixes, OTHER_PICTURE_SUFFIXES)):
            yield path


def one_each(found: Mapping[str, list[Path]], folder: Path) -> dict[str, Path]:
    if clashes := [paths for paths in found.values() if len(paths) > 1]:
        listed = first_few(" and ".join(path.relative_to(folder).as_posix() for path in paths) for paths in clashes)
        raise WsodError(f"{folder} has more than one file for the same image: {listed}. Keep one, or rename the rest.")
    return {name: paths[0] for name, paths in found.items() if paths}
