"""The words that name objects: their one spelling, and the folder that each gets."""

import re
import unicodedata

from wsod_lightning.digests import digest
from wsod_lightning.errors import WsodError

_SPECIAL = set('<>:"/\\|?*%~@$+')  # forbidden on Windows, our own marks, and those of system folders
_RESERVED = re.compile(r"(con|prn|aux|nul|(com|lpt)[\d¹²³]) *(\..*)?|__macosx|system volume information|\..*")
_LONGEST = 100  # bytes


def fold(text: str) -> str:
    """In lower case, with single spaces and composed accents."""
    return " ".join(unicodedata.normalize("NFC", text).lower().replace("\0", " ").split())


def is_text(word: str) -> bool:
    return not any(unicodedata.category(letter) in ("Cc", "Cs") for letter in word)


def one_word(text: str) -> str:
    """Folded. It may be a phrase, such as "teddy bear"."""
    if not isinstance(text, str) or not (word := fold(text)):
        raise WsodError(f"{text!r} is no word. Name a kind of object, such as 'dog'.")
    if ";" in word:
        raise WsodError(f"{text!r} holds a ';', which in a label table parts several words. Give each by itself.")
    if not is_text(word):
        raise WsodError(f"{text!r} holds a character that is not text. Type it again.")
    return word


def word_folder(word: str) -> str:
    """A name that any file system takes, and takes for no other word's. "a/b" gets `a%2Fb`, as in a URL."""
    word = fold(word)
    letters = [_escaped(letter) if _is_unsafe(letter) else letter for letter in word]
    if _RESERVED.fullmatch(word):
        letters[0] = _escaped(word[0])
    if word.endswith("."):  # which Windows drops
        letters[-1] = _escaped(".")
    name = "".join(letters).encode()
    return name.decode() if len(name) <= _LONGEST else f"{name[: _LONGEST - 33].decode(errors='ignore')}~{digest(word)}"


def _is_unsafe(letter: str) -> bool:
    """Where case is ignored, "ß" may pass for "ss", and "ı" for "i"."""
    has_twin = letter.casefold() != letter or letter.upper().lower() != letter
    return letter in _SPECIAL or has_twin or not letter.isprintable()


def _escaped(letter: str) -> str:
    return "".join(f"%{byte:02X}" for byte in letter.encode(errors="surrogatepass"))
