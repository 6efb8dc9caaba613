"""Short names that tell rows and columns apart."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, count
from pathlib import Path

from wsod_lightning.evaluation.report.runs import DATA, Run

Values = Sequence[str | None]  # of one setting, as text: one for each run, or None if it has no such setting


def name_recipes(runs: Iterable[Run]) -> dict[str, str]:
    """By the user's name or the experiment's, where there are several, and by what differs within it."""
    families, names = defaultdict(list), {}
    for run in {run.recipe: run for run in runs}.values():
        families[run.label or str(run.settings["name"])].append(run)
    for family, members in families.items():
        differences = _differences(members)
        for row, run in enumerate(members):
            own = ", ".join(f"{key}={values[row]}" for key, values in differences.items() if values[row] is not None)
            needs_family = run.label or len(families) > 1
            names[run.recipe] = f"{family}: {own}" if own and needs_family else own or family
    return names


def differing_settings(runs: Sequence[Run]) -> dict[str, Values]:
    """All of them: the options of config groups, the data, and each setting."""
    found = _varying([run.choices for run in runs])
    paths = _varying([run.data_paths for run in runs])
    for key, digests in _varying([run.data_digests for run in runs]).items():
        found[key] = paths.get(key) or [
            f"{run.data_paths[key] or DATA[key]} ({each!s:.6})" for run, each in zip(runs, digests, strict=True)
        ]
    settings = _varying([run.settings for run in runs])
    for key, values in sorted(settings.items()):
        if any(key.endswith(f".{source}") and _echoes(values, settings[source]) for source in settings):
            continue  # `judge.discovery.clip_size` is `discovery.clip_size`
        if not key.endswith("._target_"):
            found.setdefault(key, values)
        else:  # a class says little more than the option that brought it
            found.setdefault(key.removesuffix("._target_"), [value and value.rpartition(".")[2] for value in values])
    return found


def shortest_tails(paths: Sequence[Path]) -> list[str]:
    """Each path's last name, with as many of its parents as tell it from the others."""

    def tail(path: Path) -> str:
        for length in range(1, len(path.parts)):
            if all(other == path or other.parts[-length:] != path.parts[-length:] for other in paths):
                return "/".join(path.parts[-length:])
        return str(path)

    return [tail(path) for path in paths]


def distinct(names: Iterable[str]) -> list[str]:
    """The names on one line each, and numbered where they repeat."""
    result: list[str] = []
    for name in map(one_line, names):
        candidates = chain([name], (f"{name} ({number})" for number in count(2)))
        result.append(next(candidate for candidate in candidates if candidate not in result))
    return result


def one_line(text: object) -> str:
    """Without control characters, or the bytes of a file name that is not UTF-8."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", "\ufffd", " ".join(str(text).split()))


def _differences(runs: Sequence[Run]) -> dict[str, Values]:
    """The choices and settings that differ. One that only follows from another is named if nothing else tells."""
    choices = _varying([run.choices for run in runs])
    named = {group: options for group, options in choices.items() if None not in options and group != "sweep"}
    digests, paths = _varying([run.data_digests for run in runs]), _varying([run.data_paths for run in runs])
    settings = _varying([run.settings for run in runs])
    settings |= {key: shortest_tails([Path(str(path)) for path in paths[key]]) for key in digests if key in paths}
    keys = {*settings, *(key for run in runs for key in run.settings)}
    # A choice brings the settings below its name. One with none there, such as an experiment, may bring any.
    brought = [f"{group}." if any(key.partition(".")[0] == group for key in keys) else "" for group in named]

    seen: list[Values] = []
    for key, values in sorted(settings.items(), key=lambda item: item[0].count(".")):
        follows = key.startswith(tuple(brought)) or any(_echoes(values, other) for other in seen)
        seen.append(values)
        if not follows or _tells_more(values, named):
            last = key.rpartition(".")[2]
            is_clear = sum(other.rpartition(".")[2] == last for other in keys) == 1 and last not in named
            named[last if is_clear else key] = values
    for key, values in digests.items():
        if _tells_more(values, named):
            named[DATA[key]] = [str(value)[:6] for value in values]
    return named


def _varying(rows: Sequence[Mapping[str, object]]) -> dict[str, Values]:
    columns = {key: [_text(row[key]) if key in row else None for row in rows] for keys in rows for key in keys}
    return {key: values for key, values in columns.items() if len({value or "null" for value in values}) > 1}


def _text(value: object) -> str:
    """As one would type it."""
    if isinstance(value, list):
        return f"[{','.join(map(_text, value))}]"
    return "null" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def _echoes(values: Values, source: Values) -> bool:
    """Whether a setting only repeats another, as an interpolation does."""
    return all(value in (None, original) for value, original in zip(values, source, strict=True))


def _tells_more(values: Values, named: Mapping[str, Values]) -> bool:
    """Whether `values` parts two runs that `named` leaves together."""
    rows = list(zip(values, *named.values(), strict=True))
    return len(set(rows)) > len({row[1:] for row in rows})
