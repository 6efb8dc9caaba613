"""What the values of a grey mask mean: shades from black to white, or numbers of classes and objects."""

from collections.abc import Collection
from pathlib import Path

import numpy as np

from wsod_lightning.data.files import first_few
from wsod_lightning.errors import WsodError

_MOST_CLASSES = 20  # values up to this number classes or objects. PASCAL-S's faintest grade of saliency lies above it
_MOST_GRADES = 13  # PASCAL-S counts the votes of 12 people. More values than this come of soft edges or compression
_WIDEST_OUTLINE = 8  # pixels


def is_binary(values: np.ndarray) -> bool:
    """Whether it is 8-bit black and white, and nothing else."""
    return values.dtype == np.uint8 and np.count_nonzero(values) == np.count_nonzero(values == 255)


def chosen_objects(numbers: np.ndarray, object_values: Collection[int]) -> np.ndarray | None:
    """None for a plain mask of white on black, of which the values say nothing: a run may have sets of both kinds."""
    chosen = np.isin(numbers, list(object_values))
    white, between = numbers == _white(numbers), (numbers > 0) & (numbers != _white(numbers))
    if white.any() and not chosen[~between].any() and not _has_areas(numbers, between):
        return None
    return chosen * np.uint8(255)


def outlined_objects(numbers: np.ndarray) -> np.ndarray | None:
    """The classes of a mask in which white is a void that parts them from the background, as in Pascal VOC."""
    if (classes := _classes_beside_white(numbers)) is None:
        return None
    return classes * np.uint8(255) if _is_outline(numbers == _white(numbers), classes) else None


def holds_numbers(values: np.ndarray) -> bool:
    """Of values wider than 8 bits: whether they are something else than shades."""
    if values.dtype.kind == "f":
        return _has_two_values(values)
    return _has_two_values(values) or _classes_beside_white(values) is not None and _has_class_areas(values)


def find_objects(values: np.ndarray, path: str | Path) -> np.ndarray:
    """uint8 with the object at 255, of 8-bit shades or of values that `holds_numbers`."""
    low, high = values.min(), values.max()
    if _has_two_values(values) and not 1 <= low < high <= 3:  # those may be two of a trimap's three
        return (values == high) * np.uint8(255)
    if high <= _MOST_CLASSES:
        if 0 < low < high:
            raise _ambiguous(values, path)
        return (values > 0) * np.uint8(255)
    if _classes_beside_white(values) is not None and _has_class_areas(values) or _has_bright_outline(values):
        raise _ambiguous(values, path)
    level = int(np.median(values[values > high // 2])) if high < 192 else 255
    if level > 132 or low == high:  # compression may leave 128 a little higher
        return values
    shades = np.unique(values)
    soft = len(shades) > _MOST_GRADES or not _has_areas(values, (values > 0) & (values != level))
    if soft and np.mean(np.abs(values[values > level / 4] / level - 1) < 0.25) > 0.6:
        return np.rint(np.minimum(values * (255 / level), 255)).astype(np.uint8)  # an object of one grey
    if high <= 128 and not _are_votes(shades):  # it would be read as empty
        raise _ambiguous(values, path)
    return values


def _are_votes(shades: np.ndarray) -> bool:
    """Whether each grey is a share of a few people, as PASCAL-S's grades of saliency are."""
    steps = 255 / np.arange(1, _MOST_GRADES)[:, None]
    return bool((np.abs(shades - np.rint(shades / steps) * steps) < 1).all(axis=1).any())


def _white(values: np.ndarray) -> int:
    return 65535 if values.itemsize > 1 and values.max() > 255 else 255


def _has_two_values(values: np.ndarray) -> bool:
    low, high = values.min(), values.max()
    return bool(low < high and np.count_nonzero(values == low) + np.count_nonzero(values == high) == values.size)


def _classes_beside_white(values: np.ndarray) -> np.ndarray | None:
    """Where the classes are, if there is nothing but black, classes and white."""
    white, numbered = values == _white(values), values <= _MOST_CLASSES
    if not (white.any() and (white | numbered).all()):
        return None
    classes = numbered & (values > 0)
    return classes if classes.any() else None


def _has_class_areas(values: np.ndarray) -> bool:
    return _has_areas(values, (values > 0) & (values <= _MOST_CLASSES))


def _has_areas(values: np.ndarray, where: np.ndarray) -> bool:
    """Whether those pixels lie mostly in areas of one value, and not in soft edges or specks."""
    inside, half = where[1:-1, 1:-1].copy(), np.count_nonzero(where) / 2
    for neighbours in values[:-2, 1:-1], values[2:, 1:-1], values[1:-1, :-2], values[1:-1, 2:]:
        inside &= neighbours == values[1:-1, 1:-1]
        if np.count_nonzero(inside) <= half:
            return False
    return True


def _has_bright_outline(values: np.ndarray) -> bool:
    """Whether all that would count as the object is a thin line around darker areas. It may be a void."""
    bright, dark = values > 128, (values > 0) & (values <= 128)
    if not (_has_areas(values, dark) and _is_outline(bright, dark)):
        return False
    return bool(np.count_nonzero(bright) < _WIDEST_OUTLINE * _contacts(bright, ~bright) / 2)


def _is_outline(line: np.ndarray, inside: np.ndarray) -> bool:
    """Whether `line` parts `inside` from the rest, and runs along both."""
    outside = ~(line | inside)
    inner, outer = _contacts(line, inside), _contacts(line, outside)
    return inner > 2 * _contacts(inside, outside) and outer / 4 < inner < outer * 10


def _contacts(one: np.ndarray, other: np.ndarray) -> int:
    """The length of the border between two regions."""
    pairs = ((one, other), (other, one), (one.T, other.T), (other.T, one.T))
    return sum(int(np.count_nonzero(first[1:] & second[:-1])) for first, second in pairs)


def _ambiguous(values: np.ndarray, path: str | Path) -> WsodError:
    return WsodError(
        f"{path} is ambiguous: it holds the values {first_few(np.unique(values))}, as a trimap or a map of classes "
        "does. Say which mean the object, as in --object-values 1,3 (data.object_values=[1,3] in training)."
    )
