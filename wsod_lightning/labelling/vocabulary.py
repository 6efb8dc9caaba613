"""The names that CLIP chooses among, and the prompt around each."""

from pathlib import Path

from wsod_lightning.errors import WsodError

BUILT_IN_VOCABULARY = Path(__file__).with_name("vocabulary.txt")
PROMPT = "a photo of a {}."


def read_vocabulary(path: Path | None) -> list[str]:
    """The file's distinct names in order, in lower case with single spaces."""
    path = path or BUILT_IN_VOCABULARY
    try:
        lines = path.read_text("utf-8-sig").splitlines()
    except UnicodeDecodeError as error:
        raise WsodError(f"{path} is not UTF-8 text. Save it in the UTF-8 encoding, with one name a line.") from error
    except OSError as error:
        raise WsodError(f"Cannot read the vocabulary {path}: {error.strerror}. Check the path.") from error
    names = list(dict.fromkeys(" ".join(line.lower().split()) for line in lines if line.strip()))
    if not names:
        raise WsodError(f"{path} holds no names. Write one category a line, such as `dog`.")
    return names
