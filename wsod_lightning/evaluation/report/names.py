"""Short names that tell rows and columns apart."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

_TARGET = "._target_"


class Recipe(NamedTuple):
    """All that a row's seeds share."""

    choices: Mapping[str, Any]  # the option of each config group
    settings: Mapping[str, Any]  # by dotted key


def differences(recipes: Sequence[Recipe]) -> list[str]:
    """For each recipe, how it differs from the rest, as one would type it: `update=none, tau=2`."""
    choices = _varying([recipe.choices for recipe in recipes])
    choices = {group: options for group, options in choices.items() if None not in options and group != "sweep"}
    settings = _varying([recipe.settings for recipe in recipes])
    known = {key for recipe in recipes for key in recipe.settings}
    groups = {key.partition(".")[0] for key in known}

    named = list(choices.items())
    # A choice brings the settings below its name. One with none there, such as an experiment, may bring any.
    brought = [f"{group}." if group in groups else "" for group in choices]
    seen: list[list[str | None]] = []
    for key in sorted(settings, key=lambda key: (key.count("."), not key.endswith(_TARGET))):
        values = settings[key]
        implied = key.startswith(tuple(brought)) or any(_echoes(values, other) for other in seen)
        seen.append(values)
        if implied and not _tells_more(values, [column for _, column in named]):
            continue
        if key.endswith(_TARGET):
            brought.append(key.removesuffix("_target_"))
            named.append((key.removesuffix(_TARGET), [(value or "none").rpartition(".")[2] for value in values]))
        else:
            named.append((_short_key(key, known), values))
    return [
        ", ".join(f"{key}={values[row]}" for key, values in named if values[row] is not None)
        for row in range(len(recipes))
    ]


def shortest_tails(paths: Sequence[Path]) -> list[str]:
    """Each path's last name, with as many of its parents as tell it from the others."""

    def tails(path: Path) -> Iterator[str]:
        for length in range(1, len(path.parts)):
            tail = path.parts[-length:]
            if all(other == path or other.parts[-length:] != tail for other in paths):
                yield "/".join(tail)

    return [next(tails(path), str(path)) for path in paths]


def distinct(names: Sequence[str]) -> list[str]:
    """The names on one line each, and numbered where they repeat."""
    names = [one_line(name) for name in names]
    counts, taken, result = Counter(names), set(names), []
    for name in names:
        if counts[name] > 1:
            name = next(new for number in range(1, len(taken) + 1) if (new := f"{name} ({number})") not in taken)
            taken.add(name)
        result.append(name)
    return result


def one_line(text: str) -> str:
    """Without control characters, or the bytes of a file name that is not UTF-8."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", "\ufffd", " ".join(text.split()))


def _varying(rows: Sequence[Mapping[str, Any]]) -> dict[str, list[str | None]]:
    """The keys whose values differ, with each row's value as text, or None if it has no such key."""
    columns = {key: [_text(row[key]) if key in row else None for row in rows] for keys in rows for key in keys}
    return {key: values for key, values in columns.items() if len(set(values)) > 1}


def _text(value: Any) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(_text, value))}]"
    return "null" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def _echoes(values: Sequence[str | None], source: Sequence[str | None]) -> bool:
    """Whether a setting only repeats another, as an interpolation does."""
    return all(value in (None, original) for value, original in zip(values, source, strict=True))


def _tells_more(values: Sequence[str | None], columns: Sequence[Sequence[str | None]]) -> bool:
    """Whether `values` parts two rows that `columns` leave together."""
    rows = [tuple(column[row] for column in columns) for row in range(len(values))]
    return len(set(zip(rows, values, strict=True))) > len(set(rows))


def _short_key(key: str, known: set[str]) -> str:
    last = key.rpartition(".")[2]
    return last if sum(other.rpartition(".")[2] == last for other in known) == 1 else key
