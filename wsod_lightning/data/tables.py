"""Label tables: one category for each image."""

import csv
import io
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from wsod_lightning.data.files import UNREADABLE_SUFFIXES, first_few
from wsod_lightning.data.images import IMAGE_SUFFIXES
from wsod_lightning.errors import WsodError
from wsod_lightning.outputs import replacing

# In order of preference. CapS has both `Semantic` and a coarser `Category`.
_IMAGE_COLUMNS = ("image", "filename", "file")
_CATEGORY_COLUMNS = ("semantic", "category", "label", "class")
_SUFFIXES = IMAGE_SUFFIXES | UNREADABLE_SUFFIXES
# A spreadsheet runs a cell that starts like this, unless an apostrophe goes first.
_FORMULA = re.compile(r"['\s]*[=+\-@]")


class Label(NamedTuple):
    image: str
    category: str
    confidence: float | None
    source: str


class Matched(NamedTuple):
    """What a table says of some images."""

    categories: dict[str, str]  # of the images that have exactly one
    faults: list[tuple[str, list[str], str]]  # what is wrong, each case of it, and the remedy
    unused: list[str]  # rows for other images


def read_labels(table: str | Path, names: Sequence[str]) -> dict[str, str]:
    """The category of each of `names`, in lower case with single spaces. Rows for other images are ignored."""
    categories, faults, _ = match_labels(Path(table), names)
    if faults:
        raise WsodError("\n".join(f"{table} has {what}: {first_few(cases)}. {fix}." for what, cases, fix in faults))
    return categories


def match_labels(table: Path, names: Sequence[str]) -> Matched:
    """Raises only if the file is no table at all."""
    images_called = _matcher(names)
    found: dict[str, dict[str, int]] = {name: {} for name in names}  # name -> category -> line
    vague, overlong, unused = [], [], []
    for line, image, category, surplus in _rows(table):
        matches = images_called(image)
        if surplus:
            overlong.append(f"line {line}")
        if image and not matches:
            unused.append(image)
        elif len(matches) > 1:
            vague.append(f"{image} on line {line} (fits {first_few(matches, 2)})")
        elif matches and category:
            found[matches[0]].setdefault(_fold(category), line)
    missing = [name for name, categories in found.items() if not categories]
    conflicts = [
        f"{name} ({', '.join(f'{category!r} on line {line}' for category, line in categories.items())})"
        for name, categories in found.items()
        if len(categories) > 1
    ]
    faults = [
        ("more cells than its header has", overlong, "Put quotes around a name that holds the separator"),
        ("rows that fit several images", vague, "Write each image's exact path below the image folder"),
        ("different labels for one image", conflicts, "Keep one row for each image"),
        (f"no label for {len(missing)} of {len(found)} images", missing, "Add a row with a category for each"),
    ]
    settled = {name: next(iter(categories)) for name, categories in found.items() if len(categories) == 1}
    return Matched(settled, [fault for fault in faults if fault[1]], unused)


def write_labels(path: str | Path, rows: Iterable[Label]) -> None:
    # Without the BOM, Excel shows accented names garbled.
    with replacing(Path(path)) as draft, draft.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(Label._fields)
        for row in rows:
            confidence = "" if row.confidence is None else f"{row.confidence:.4f}"
            writer.writerow(
                [escape_formula(row.image), escape_formula(row.category), confidence, escape_formula(row.source)]
            )


def _rows(table: Path) -> Iterator[tuple[int, str, str, bool]]:
    """(line, image, category, whether it has more cells than the header) for each row below the header."""
    text = _read_text(table)
    for delimiter in ",;\t":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        try:
            header = next(filter(_columns, reader), [])
            if not (columns := _columns(header)):
                continue
            titles = [_fold(cell) for cell in header]
            if twice := [titles[column] for column in columns if titles.count(titles[column]) > 1]:
                raise WsodError(f"{table} has more than one {twice[0]!r} column. Keep one, or rename the rest.")
            for row in reader:
                image, category = (_unescape(row[column].strip()) if column < len(row) else "" for column in columns)
                if "\n" in category and delimiter in category:
                    raise csv.Error(f"the category {category.splitlines()[0]!r} runs on into the rows below it")
                yield reader.line_num, image, category, any(cell.strip() for cell in row[len(header) :])
            return
        except csv.Error as error:
            raise WsodError(f"{table}, line {reader.line_num}: {error}. Check that cell's quotes.") from error
    if "\0" in text:  # UTF-16 without a BOM passes for UTF-8
        raise WsodError(f"{table} is not UTF-8 text. Save it as CSV in the UTF-8 encoding.")
    raise WsodError(f"{table} has no header row in {_encoding(table)[1]}. Put `image,category` above the labels.")


def _encoding(table: Path) -> tuple[str, str]:
    """The codec, and its name for users."""
    return ("gbk", "GBK") if table.name.lower() == "caps.csv" else ("utf-8-sig", "UTF-8")


def _read_text(table: Path) -> str:
    codec, encoding = _encoding(table)
    try:
        return table.read_text(codec)
    except UnicodeDecodeError as error:
        raise WsodError(f"{table} is not {encoding} text. Save it as CSV in the {encoding} encoding.") from error
    except OSError as error:
        raise WsodError(f"Cannot read {table}: {error.strerror}. Check the path, or run `wsod label`.") from error


def _columns(row: list[str]) -> tuple[int, int] | None:
    """Where the image and the category are, if `row` is the header."""
    header = [_fold(cell) for cell in row]
    image, category = ([header.index(c) for c in known if c in header] for known in (_IMAGE_COLUMNS, _CATEGORY_COLUMNS))
    return (image[0], category[0]) if image and category else None


def _matcher(names: Sequence[str]) -> Callable[[str], list[str]]:
    """A look-up from a cell to the images that it may mean, which tries the strictest reading first."""
    exact = set(names)
    by_path, by_file_name = defaultdict(list), defaultdict(list)
    for name in sorted(exact):
        by_path[_fold(name)].append(name)
        by_file_name[_fold(name.rpartition("/")[2])].append(name)

    def images_called(cell: str) -> list[str]:
        stem, dot, extension = cell.rpartition(".")
        spellings = [cell, stem] if dot + extension.lower() in _SUFFIXES else [cell]
        spellings += [spelling.replace("\\", "/").removeprefix("./") for spelling in spellings]
        if strict := [spelling for spelling in spellings if spelling in exact]:
            return strict[:1]
        loose = (index.get(_fold(spelling)) for index in (by_path, by_file_name) for spelling in spellings)
        return next(filter(None, loose), [])

    return images_called


def _fold(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).lower().replace("\0", " ").split())


def escape_formula(text: str) -> str:
    return "'" + text if _FORMULA.match(text) else text


def _unescape(cell: str) -> str:
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell
