"""Label tables: the words of each image, in several rows or in one cell with `;` between them."""

import csv
import io
import logging
import os
import re
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from wsod_lightning.data.files import first_few
from wsod_lightning.data.formats import IMAGE_SUFFIXES, OTHER_PICTURE_SUFFIXES
from wsod_lightning.data.words import fold, is_text
from wsod_lightning.errors import WsodError
from wsod_lightning.outputs import replacing

log = logging.getLogger(__name__)

TABLE_SUFFIXES = frozenset({".csv", ".tsv", ".xlsm", ".xlsx"})
UNREAD_TABLE_SUFFIXES = frozenset({".fods", ".gsheet", ".numbers", ".ods", ".xls", ".xlsb"})

# In order of preference. CapS has both `Semantic` and a coarser `Category`.
_IMAGE_COLUMNS = ("image", "filename", "file")
_CATEGORY_COLUMNS = ("semantic", "category", "label", "class", "word")
_SUFFIXES = IMAGE_SUFFIXES | OTHER_PICTURE_SUFFIXES
# A spreadsheet runs a cell that starts like this, unless an apostrophe goes first.
_FORMULA = re.compile(r"['\s]*[=+\-@]")
# What it shows where a formula failed.
_FAILED = re.compile(r"#(N/A|NAME\?|(DIV/0|NULL|NUM|REF|SPILL|VALUE)!)")


class Label(NamedTuple):
    image: str
    category: str
    confidence: float | None
    source: str


class _Row(NamedTuple):
    line: int
    image: str
    words: set[str]
    overlong: bool = False  # it has more cells than the header


class Matched(NamedTuple):
    """What a table says of some images."""

    categories: dict[str, tuple[str, ...]]  # of the images that have any
    faults: list[tuple[str, list[str], str]]  # what is wrong, each case of it, and the remedy
    unused: list[str]  # rows for other images


def choose_table(tables: Sequence[Path]) -> Path:
    """Of one table in several forms, such as a workbook and the CSV that was saved from it."""
    chosen, *others = sorted(tables, key=lambda table: (table.suffix.lower() in UNREAD_TABLE_SUFFIXES, table.name))
    for other in others:
        if other.suffix.lower() in UNREAD_TABLE_SUFFIXES:
            log.warning(f"{other} is in a form that is not read. The labels come from {chosen.name}.")
        elif differences := _contents(chosen) ^ _contents(other):
            raise WsodError(
                f"{chosen} and {other.name} give different labels, as for {min(differences)[0]}. "
                "Keep the right one, and rename the other."
            )
    return chosen


def _contents(table: Path) -> set[tuple[str, str]]:
    return {(_as_number(row.image), word) for row in _rows(table) if row.image for word in row.words}


def read_labels(table: str | Path, names: Sequence[str]) -> dict[str, tuple[str, ...]]:
    """The words of each of `names`: sorted, in lower case, with single spaces. Rows for other images are ignored."""
    return _settled(table, match_labels(Path(table), names))


def _settled(table: str | Path, matched: Matched) -> dict[str, tuple[str, ...]]:
    categories, faults, _ = matched
    if faults:
        raise WsodError("\n".join(f"{table} has {what}: {first_few(cases)}. {fix}." for what, cases, fix in faults))
    return categories


def labels_of_files(table: Path, photos: Mapping[str, Path]) -> dict[str, tuple[str, ...]]:
    """The same for photos that may lie deeper than the table's image folder. The row with most of a path counts."""
    longer = {name: [tail for tail in _longer_names(name, path) if tail not in photos] for name, path in photos.items()}
    rows = list(_rows(table))
    found = _matched(rows, [*photos, *(tail for tails in longer.values() for tail in tails)]).categories
    deeper = {name: found[tail] for name, tails in longer.items() for tail in tails if tail in found}
    words = deeper | _settled(table, _matched(rows, [name for name in photos if name not in deeper]))
    return {name: words[name] for name in photos}


def _longer_names(name: str, path: Path) -> list[str]:
    """With one more of the folders above it each time."""
    folders = Path(os.path.abspath(path)).parts[1 : -1 - name.count("/")]  # noqa: PTH100 (links keep their names)
    return ["/".join([*folders[start:], name]) for start in reversed(range(len(folders)))]


def match_labels(table: Path, names: Sequence[str]) -> Matched:
    """Raises only if the file is no table at all."""
    return _matched(_rows(table), names)


def _matched(table_rows: Iterable[_Row], names: Sequence[str]) -> Matched:
    images_called = _matcher(names)
    found: dict[str, list[_Row]] = {name: [] for name in names}
    vague, overlong, unused = [], [], []
    for row in table_rows:
        matches = images_called(row.image)
        if row.overlong:
            overlong.append(f"line {row.line}")
        if row.image and not matches:
            unused.append(row.image)
        elif len(matches) > 1:
            vague.append(f"{row.image} on line {row.line} (fits {first_few(matches, 2)})")
        elif matches and row.words:
            found[matches[0]].append(row)
    missing = [name for name, rows in found.items() if not rows]
    # 1.jpg may be short for x/1.jpg, or be another photo, whose words must not pass to this one.
    conflicts = [
        f"{name} ({', '.join(f'{row.image} on line {row.line}' for row in rows)})"
        for name, rows in found.items()
        if any(row.words != rows[0].words for row in rows) and not _spelled_alike(row.image for row in rows)
    ]
    garbled = [f"line {row.line}" for rows in found.values() for row in rows if not all(map(is_text, row.words))]
    faults = [
        ("a character that is not text in a category", garbled, "Type that category again"),
        ("more cells than its header has", overlong, "Put quotes around a cell that holds the separator"),
        ("rows that fit several images", vague, "Write each image's exact path below the image folder"),
        ("different labels for one image under different names", conflicts, "Write its exact path in each row"),
        (f"no label for {len(missing)} of {len(found)} images", missing, "Add a row with a category for each"),
    ]
    settled = {
        name: tuple(sorted({word for row in rows for word in row.words})) for name, rows in found.items() if rows
    }
    return Matched(settled, [fault for fault in faults if fault[1]], list(dict.fromkeys(unused)))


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


def _rows(table: Path) -> Iterator[_Row]:
    """Those below the header."""
    if table.suffix.lower() in UNREAD_TABLE_SUFFIXES:
        raise WsodError(f"{table} is in a form that is not read. Save it as {table.stem}.xlsx or {table.stem}.csv.")
    try:
        with table.open("rb") as file:
            is_workbook = file.read(4) == b"PK\3\4"
        yield from _workbook_rows(table) if is_workbook else _text_rows(table)
    except OSError as error:
        raise WsodError(f"Cannot read {table}: {error.strerror}. Check the path, or run `wsod label`.") from error


def _workbook_rows(table: Path) -> Iterator[_Row]:
    """Of every visible sheet that has a header."""
    found = False
    for sheet in _read_sheets(table):
        lines = enumerate(sheet, 1)
        if columns := _header_columns(table, next((row for _, row in lines if _columns(row)), [])):
            found = True
            yield from (_row(line, row, columns) for line, row in lines)
    if not found:
        raise WsodError(f"{table} has no header row. Put `image` and `category` above the labels.")


def _read_sheets(table: Path) -> list[list[list[str]]]:
    import openpyxl  # slow to import, and seldom needed

    try:
        with table.open("rb") as file, warnings.catch_warnings(action="ignore"):  # of styles that it does not know
            sheets = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
            for sheet in sheets:
                sheet.reset_dimensions()  # some programs state too few rows
            shown = (sheet.values for sheet in sheets if sheet.sheet_state == "visible")
            return [[["" if cell is None else str(cell) for cell in row] for row in sheet] for sheet in shown]
    except Exception as error:  # anything from BadZipFile to KeyError
        raise WsodError(f"Cannot read {table}: it is damaged, or no Excel workbook. Save it again.") from error


def _text_rows(table: Path) -> Iterator[_Row]:
    text = _read_text(table)
    for delimiter in ",;\t":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        try:
            header = next(filter(_columns, reader), [])
            if not (columns := _header_columns(table, header)):
                continue
            for row in reader:
                category = _cell(row, columns[1])
                if "\n" in category and delimiter in category:
                    raise csv.Error(f"the category {category.splitlines()[0]!r} runs on into the rows below it")
                yield _row(reader.line_num, row, columns, any(cell.strip() for cell in row[len(header) :]))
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


def _columns(row: list[str]) -> tuple[int, int] | None:
    """Where the image and the category are, if `row` is the header."""
    header = [fold(cell) for cell in row]
    image, category = ([header.index(c) for c in known if c in header] for known in (_IMAGE_COLUMNS, _CATEGORY_COLUMNS))
    return (image[0], category[0]) if image and category else None


def _header_columns(table: Path, header: list[str]) -> tuple[int, int] | None:
    columns, titles = _columns(header), [fold(cell) for cell in header]
    if twice := [titles[column] for column in columns or () if titles.count(titles[column]) > 1]:
        raise WsodError(f"{table} has more than one {twice[0]!r} column. Keep one, or rename the rest.")
    return columns


def _row(line: int, cells: list[str], columns: tuple[int, int], overlong: bool = False) -> _Row:
    image, category = (_cell(cells, column) for column in columns)
    words = {fold(part) for part in category.split(";") if not _FAILED.fullmatch(part.strip())}
    return _Row(line, image, words - {""}, overlong)


def _cell(cells: list[str], column: int) -> str:
    return _unescape(cells[column].strip()) if column < len(cells) else ""


def _matcher(names: Sequence[str]) -> Callable[[str], list[str]]:
    """A look-up from a cell to the images that it may mean, which tries the strictest reading first."""
    exact = set(names)
    by_path, by_file_name, by_number = defaultdict(list), defaultdict(list), defaultdict(list)
    for name in sorted(exact):
        by_path[fold(name)].append(name)
        by_file_name[fold(name.rpartition("/")[2])].append(name)
        by_number[_as_number(name.rpartition("/")[2])].append(name)

    def images_called(cell: str) -> list[str]:
        spellings = _spellings(cell)
        if strict := [spelling for spelling in spellings if spelling in exact]:
            return strict[:1]
        loose = (index.get(fold(spelling)) for index in (by_path, by_file_name) for spelling in spellings)
        return next(filter(None, loose), by_number.get(cell.removesuffix(".0"), []) if cell[:1].isdigit() else [])

    return images_called


def _spellings(cell: str) -> list[str]:
    """From the cell itself to its plainest form."""
    stem, dot, extension = cell.rpartition(".")
    spellings = [cell, stem] if dot + extension.lower() in _SUFFIXES else [cell]
    return spellings + [spelling.replace("\\", "/").removeprefix("./") for spelling in spellings]


def _spelled_alike(cells: Iterable[str]) -> bool:
    return len({fold(_spellings(cell)[-1]) for cell in cells}) == 1


def _as_number(name: str) -> str:
    """As a spreadsheet has it, which makes 12 of 0012."""
    return re.sub(r"^0+(?=\d+$)", "", name)


def escape_formula(text: str) -> str:
    return "'" + text if _FORMULA.match(text) else text


def _unescape(cell: str) -> str:
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell
