import pytest

from tests.tiny import draw_sets, save_models
from wsod_lightning.caching.image_set import TrainingSet
from wsod_lightning.data.folders import find_samples
from wsod_lightning.data.tables import read_labels


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("WSOD_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """A folder of small random models, saved as their libraries save real ones."""
    return save_models(tmp_path_factory.mktemp("models"))


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    """`train` with its masks apart in `audit`, and `val` and `test` with theirs."""
    return draw_sets(tmp_path_factory.mktemp("scenes"))


@pytest.fixture
def training_set(scenes, tmp_path):
    samples = find_samples(scenes / "train", depth=True)
    categories = read_labels(scenes / "train" / "labels.csv", [sample.name for sample in samples])
    return TrainingSet(samples, [word for (word,) in categories.values()], 56, tmp_path / "cache")
