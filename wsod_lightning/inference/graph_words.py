"""A model's words in ONNX Runtime. CLIP is fetched and converted at the first word, once for all models."""

import html
import json
import threading
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from wsod_lightning.errors import NotConvertible, WsodError
from wsod_lightning.inference.graph_cache import Converted
from wsod_lightning.inference.graph_runtime import Finder
from wsod_lightning.inference.metadata import KEY
from wsod_lightning.inference.sessions import Graph

WORDS_AT_ONCE = 8  # in one call of CSEL's graph


class ClipGraphs:
    """`clip` is from `word_conversion.describe_clip`, and `context` is a learned prompt."""

    def __init__(self, clip: dict[str, Any], context: np.ndarray, int8: bool, device: str) -> None:
        def convert() -> dict[str, bytes]:
            from wsod_lightning.inference.word_conversion import convert_clip

            return convert_clip(clip, context.shape, int8)

        self.context, self._name = context, f"CLIP {clip['name']}"
        self._key = [clip, context.shape, int8, _local_files(clip["name"], clip["pretrained"])]
        self._parts = Converted(self._key, convert)
        self.patches = Graph(self._parts["patches"], self._name, device)

    def vector(self, word: str) -> np.ndarray:
        """Kept, so that a word that was used before does not wait for the text tower."""
        kept = Converted([self._key, self.context.tolist(), word], lambda: {"vector": self._encode(word).tobytes()})
        return np.frombuffer(kept["vector"], np.float32)

    def _encode(self, word: str) -> np.ndarray:
        import ftfy

        cleaned = html.unescape(html.unescape(ftfy.fix_text(f"{word}."))).lower()  # as open_clip does
        return self._text(True, context=self.context, tokens=np.array(self._tokeniser.encode(cleaned).ids, np.int64))

    @cached_property
    def _tokeniser(self) -> Any:
        from tokenizers import Tokenizer

        return Tokenizer.from_buffer(self._parts["tokeniser"])

    @cached_property
    def _text(self) -> Graph:
        return Graph(self._parts["text"], self._name)


class GraphWords:
    """A `Hearing`. `csel` gives the graph of a model's CSEL, whose metadata name its CLIP."""

    def __init__(self, csel: Callable[[], bytes], name: object, int8: bool, device: str) -> None:
        self._open = partial(_open, csel, name, int8, device)
        self._graphs: tuple[Graph, ClipGraphs] | None = None
        self._vectors: dict[str, np.ndarray] = {}
        self._lock = threading.Lock()

    def __call__(self, words: Sequence[str]) -> Finder:
        with self._lock:
            try:
                csel, clip = self._graphs = self._graphs or self._open()
            except NotConvertible as error:
                raise WsodError(f"{error} Use the .safetensors file with --exact.") from error
            self._vectors |= {word: clip.vector(word) for word in words if word not in self._vectors}
            return partial(_find, csel, clip.patches, np.stack([self._vectors[word] for word in words]))


def _find(
    csel: Graph, clip: Graph, vectors: np.ndarray, all_cores: bool, encoding: dict[str, np.ndarray]
) -> np.ndarray:
    patches = clip(all_cores, colours=encoding["image"][:, :3])
    padded = np.pad(vectors, [(0, -len(vectors) % WORDS_AT_ONCE), (0, 0)], "edge")
    groups = padded.reshape(-1, 1, WORDS_AT_ONCE, vectors.shape[1])
    logits = [csel(all_cores, patches=patches, words=group, **encoding)[0] for group in groups]
    return np.concatenate(logits)[: len(vectors)]


def _open(content: Callable[[], bytes], name: object, int8: bool, device: str) -> tuple[Graph, ClipGraphs]:
    csel = Graph(content(), name, device)
    fields = json.loads(csel.session().get_modelmeta().custom_metadata_map[KEY])
    return csel, ClipGraphs(fields["clip"], np.array(fields["context"], np.float32), int8, device)


def _local_files(*names: str | None) -> list[tuple[str, int, int]]:
    """Weights of the user's own can change under their name."""
    places = [Path(name.removeprefix("local-dir:")) for name in names if name]
    files = [file for place in places for file in (place, *sorted(place.glob("*"))) if file.is_file()]
    return [(str(file.resolve()), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
