"""A model's last stage: from coarse logits to alpha at the photo's own size. An ONNX graph, which needs no torch."""

from pathlib import Path

import numpy as np

from wsod_lightning.data.preprocess import resize
from wsod_lightning.errors import WsodError
from wsod_lightning.inference.sessions import Graph

SHIPPED = Path(__file__).with_name("refiner.onnx")
_LARGE = 1_000_000  # pixels from which one photo gets all the cores
_STEEPER = 4
_LOGITS = np.log((np.arange(256) + 0.5) / (255.5 - np.arange(256))).astype(np.float32)  # of each grey level


class LearnedRefiner:
    def __init__(self, graph: bytes, name: object = "the refiner") -> None:
        self.graph, self._run = graph, Graph(graph, name, frugal=True)
        if {each.name for each in self._run.session().get_inputs()} != {"photo", "logits"}:
            raise WsodError(f"{name} is no refiner. Give the refiner.onnx that +experiment=refiner writes.")

    def __call__(self, photo: np.ndarray, logits: np.ndarray) -> np.ndarray:
        """uint8 [H, W], from an sRGB photo, uint8 [H, W, 3], and logits [h, w] that cover it."""
        large = photo.shape[0] * photo.shape[1] > _LARGE
        return self._run(large, photo=photo, logits=np.asarray(logits, np.float32)[None, None])

    def refine_map(self, photo: np.ndarray, saliency: np.ndarray) -> np.ndarray:
        """The same for an 8-bit map."""
        return self(photo, _LOGITS[saliency])

    def refine_label(self, photo: np.ndarray, label: np.ndarray) -> np.ndarray:
        """A pseudo label is hazier and further off than a prediction. It is steepened, and gets a pass at half size."""
        half = resize(photo, (photo.shape[0] // 2, photo.shape[1] // 2))
        return self.refine_map(photo, self(half, _STEEPER * _LOGITS[label]))


def load_refiner(path: str | None = None) -> LearnedRefiner:
    """The package's own, or one that `+experiment=refiner` wrote."""
    file = Path(path).expanduser() if path else SHIPPED
    try:
        return LearnedRefiner(file.read_bytes(), file)
    except OSError as error:
        raise WsodError(f"Cannot read the refiner {file}: {error.strerror}. Check the path.") from error


def choose_refiner(own: bytes | None, refine: bool | None) -> LearnedRefiner | None:
    """`refine` is None to leave a model as it is. True gives the package's refiner to one that has none."""
    if own and refine is not False:
        return LearnedRefiner(own)
    return load_refiner() if refine else None
