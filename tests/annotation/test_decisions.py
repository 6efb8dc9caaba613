import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from wsod_lightning.annotation.decisions import (
    DECISIONS,
    Decision,
    Overtaken,
    apply_decisions,
    decide,
    forget_old_masks,
    keep_mask,
    read_decisions,
)
from wsod_lightning.data.masks import read_map
from wsod_lightning.errors import WsodError

MASK = np.arange(48, dtype=np.uint8).reshape(6, 8)
DOG, CAT = ("a", "dog"), ("a", "cat")


def test_decisions_move_with_their_folder_and_can_be_withdrawn(tmp_path):
    (first := tmp_path / "first").mkdir()
    assert read_decisions(first) == {}
    decide(first, DOG, Decision("accepted", "wolf", keep_mask(first, MASK), drawn=True))
    decide(first, CAT, Decision("rejected", "cat"))
    decide(first, CAT, None, replaces=Decision("rejected", "cat"))

    ((key, decision),) = read_decisions(first.rename(tmp_path / "second")).items()
    assert (key, decision.verdict, decision.word, decision.drawn) == (DOG, "accepted", "wolf", True)
    assert (read_map(decision.mask) == MASK).all()


def test_writers_at_once_lose_nothing(tmp_path):
    keys = [(str(number), "dog") for number in range(24)]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda key: decide(tmp_path, key, Decision("rejected", "dog")), keys))
    assert set(read_decisions(tmp_path)) == set(keys)
    with pytest.raises(Overtaken):
        decide(tmp_path, keys[0], Decision("accepted", "dog"))


@pytest.mark.parametrize("fault", [('"mask": null', '"mask": "../../x.png"'), (": 1,", ": 2,"), ("]", "")])
def test_a_damaged_file_is_named_and_never_overwritten(tmp_path, fault):
    decide(tmp_path, DOG, Decision("rejected", "dog"))
    path = tmp_path / DECISIONS
    path.write_text(damaged := path.read_text().replace(*fault))
    with pytest.raises(WsodError, match="decisions.json is damaged"):
        decide(tmp_path, CAT, Decision("rejected", "cat"))
    assert path.read_text() == damaged


def test_only_old_masks_that_no_decision_names_are_forgotten(tmp_path):
    named, old, recent = (keep_mask(tmp_path, MASK + step) for step in range(3))
    decide(tmp_path, DOG, Decision("accepted", "dog", named))
    for path in named, old:
        os.utime(path, (0, 0))
    forget_old_masks(tmp_path)
    assert set(named.parent.iterdir()) == {named, recent}


def test_decisions_apply_to_the_models_masks():
    dog, cat, seen = Path("dog"), Path("cat"), Path("seen")
    listed, renamed = {DOG: dog, CAT: cat}, {CAT: Decision("accepted", "dog", seen)}
    assert apply_decisions(listed, {CAT: Decision("rejected", "cat", seen)}) == {DOG: [dog]}
    assert apply_decisions(listed, renamed) == {DOG: [dog, seen]}
    # Annotated again, with the table put right, and then without that photo.
    assert apply_decisions({DOG: dog}, renamed) == {DOG: [seen]}
    assert apply_decisions({("b", "dog"): dog}, renamed) == {("b", "dog"): [dog]}
