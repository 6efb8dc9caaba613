import unicodedata
from pathlib import PureWindowsPath

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wsod_lightning.data.words import fold, one_word, word_folder
from wsod_lightning.errors import WsodError

AWKWARD = st.text("asi./\\%2fF ~ßıİσς:\u200dé\u0301", min_size=1, max_size=4) | st.text(min_size=1, max_size=200)


@pytest.mark.parametrize(
    ("word", "folder"),
    [
        (" Teddy  Bear", "teddy bear"),
        ("cafe\u0301", "café"),
        ("狗", "狗"),
        ("st. bernard", "st. bernard"),
        ("a/b", "a%2Fb"),
        ("..", "%2E%2E"),
        ("CON", "%63on"),
        ("nul.txt", "%6Eul.txt"),
    ],
)
def test_a_folder_is_named_as_its_word_where_it_can_be(word, folder):
    assert word_folder(word) == folder


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(AWKWARD.filter(fold), min_size=2, max_size=20))
def test_folders_are_safe_and_distinct_on_any_file_system(words):
    folders = [word_folder(word) for word in {fold(word) for word in words}]
    assert len({unicodedata.normalize("NFD", folder.upper().casefold()) for folder in folders}) == len(folders)
    for folder in folders:
        assert PureWindowsPath(folder).parts == (folder,) and not set(folder) & set('<>:"|?*')
        assert len(folder.encode()) <= 100 and folder[0] != "." and folder[-1] not in ". "


def test_long_words_that_begin_alike_stay_apart():
    assert word_folder("é" * 300 + "a") != word_folder("é" * 300 + "b")


@pytest.mark.parametrize("text", ["", " \t", "dog;cat", "do\x1bg", "\udce9", None, 3])
def test_what_is_no_word_is_refused(text):
    with pytest.raises(WsodError):
        one_word(text)
