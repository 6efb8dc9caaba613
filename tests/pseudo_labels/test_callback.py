from functools import partial
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from lightning import Callback, Trainer

from wsod_lightning.caching.image_set import TrainingSet
from wsod_lightning.networks.backbones import TimmBackbone
from wsod_lightning.networks.losses import overlap_loss
from wsod_lightning.networks.pyramid import PyramidDecoder
from wsod_lightning.networks.sod import SodNetwork
from wsod_lightning.pseudo_labels.callback import LabelRecipe, PseudoLabelRefresh
from wsod_lightning.pseudo_labels.history import LabelHistory
from wsod_lightning.pseudo_labels.refiner_pool import refine_all
from wsod_lightning.pseudo_labels.rules import OwnPrediction, Proposal
from wsod_lightning.stopwatch import Stopwatch
from wsod_lightning.training.augmentation import Augmentation
from wsod_lightning.training.datamodule import Loading, SaliencyData
from wsod_lightning.training.module import Optimisation, WeaklySupervised


class Numbered:
    use_provided = False

    def __call__(self, snapshot, indices):
        return (np.full((56, 56), index + 1, np.uint8) for index in indices)


class AddTen:
    def __init__(self):
        self.inputs, self.modes = [], set()

    def __call__(self, evidence):
        self.inputs.append(evidence.inputs)
        self.modes.add((evidence.snapshot.sod.training, torch.is_grad_enabled()))
        return Proposal(evidence.label + 10 / 255)


class Spy(Callback):
    """Notes, for each epoch, how far each label that the network trains on is from its round 0."""

    def __init__(self):
        self.gains = {}

    def on_train_batch_start(self, trainer, module, batch, batch_idx):
        assert module.sod.training
        gains = (255 * batch.target[:, 0, 28, 28]).round().int() - torch.tensor(batch.indices) - 1
        self.gains.setdefault(trainer.current_epoch, set()).update(gains.tolist())


def add_hundred(photo, saliency):
    return saliency + 100


def train(images, rule, refiner=None, workers=0, epochs=5, initial=None):
    data = SaliencyData(images, Augmentation(), Loading(2, workers), None)
    backbone = TimmBackbone("test_resnet", pretrained=False)
    sod = SodNetwork(backbone, PyramidDecoder(backbone.channels, 4), images.size, True, "identity")
    recipe = LabelRecipe(
        initial or Numbered(),
        rule,
        2,
        2,
        None,
        [partial(refine_all, refiner, workers=1)] if refiner else [],
    )
    refresh = PseudoLabelRefresh(recipe, data, LabelHistory(images, {}), lambda *_: None, Stopwatch())
    spy = Spy()
    trainer = Trainer(
        max_epochs=epochs, callbacks=[refresh, spy], accelerator="cpu", logger=False, enable_checkpointing=False
    )
    trainer.fit(WeaklySupervised(sod, None, overlap_loss, Optimisation(1e-3)), data)
    return list(spy.gains.values())


@pytest.mark.parametrize("workers", [0, 2])
def test_the_very_next_epoch_trains_on_the_new_labels(training_set, workers):
    assert train(training_set, AddTen(), workers=workers) == [{0}, {0}, {10}, {10}, {20}]


def test_without_a_rule_round_0_stays(training_set):
    assert train(training_set, None, epochs=3) == [{0}] * 3


def test_a_refresh_sees_unaugmented_images_in_eval_mode(training_set):
    train(training_set, rule := AddTen(), epochs=2)
    assert torch.equal(torch.cat(rule.inputs), torch.tensor(training_set.resized.stack(range(6))) / 255)
    assert rule.modes == {(False, False)}


def test_round_0_and_each_refresh_pass_once_through_the_refiner(training_set):
    assert train(training_set, AddTen(), add_hundred, epochs=3) == [{100}, {100}, {210}]


def test_the_panel_shows_different_categories(training_set):
    training_set.categories = [0, 0, 0, 1, 1, 2]
    assert [training_set.categories[index] for index in LabelHistory(training_set, {}, shown=3).shown] == [0, 1, 2]


class Stripes:
    """Each word has its own third of every photo."""

    use_provided = False

    def __call__(self, snapshot, indices):
        for index in indices:
            label, word = np.zeros((56, 56), np.uint8), snapshot.images.categories[index]
            label[:, 18 * word : 18 * word + 18] = 255
            yield label


@pytest.fixture
def several_words(training_set):
    first, second, third = training_set.samples[:3]
    return TrainingSet([first, second, second, second, third, third], list("aabcbc"), 56, training_set.cache_dir)


def test_the_labels_of_a_photos_words_do_not_grow_into_each_other(several_words):
    train(several_words, OwnPrediction(), epochs=4, initial=Stripes())
    covered = [{int(column) // 18 for column in label.any(0).nonzero()} for label in several_words.pseudo_labels]
    assert covered == [{0, 1, 2, 3}, {0}, {1}, {2}, {1}, {2}]


def test_a_batch_has_each_rows_own_label_and_its_photos_union(several_words):
    several_words.pseudo_labels[:] = torch.tensor(
        np.stack(list(Stripes()(SimpleNamespace(images=several_words), range(6))))
    )
    batch = Augmentation(1, 0, 0)(several_words.batch([0, 4]).on(torch.device("cpu")))
    assert batch.present.tolist() == [[True, False, False], [False, True, True]]
    assert batch.word_target[:, 0, 0, [10, 28, 46]].tolist() == [[0, 0, 1], [0, 1, 0]]  # flipped
    assert batch.target[:, 0, 0, [10, 28, 46]].tolist() == [[0, 0, 1], [1, 1, 0]]
    alone = Augmentation()(several_words.batch([0]).on(torch.device("cpu")))
    assert alone.word_target is alone.target


def test_a_photo_is_read_once_for_all_of_its_words(training_set, tmp_path, monkeypatch):
    read = Mock(return_value=np.zeros((4, 56, 56), np.uint8))
    monkeypatch.setattr(TrainingSet, "_read", read)
    monkeypatch.setattr("wsod_lightning.caching.arrays.CachedArrays._is_sound", lambda *_: False)  # as in a race
    TrainingSet([training_set.samples[0]] * 3, list("abc"), 56, tmp_path / "other")
    assert read.call_count == 1


def test_a_correction_passes_no_refresh_and_no_refiner_and_is_trained_on_more_often(training_set):
    training_set.correct(2, np.full((56, 56), 3 + 7, np.uint8))
    assert train(training_set, AddTen(), add_hundred, epochs=3) == [{7, 100}, {7, 100}, {7, 210}]
    assert sorted(training_set.one_pass()) == [0, 1, 2, 2, 2, 2, 3, 4, 5]
