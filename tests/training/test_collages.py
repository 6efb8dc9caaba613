import pytest
import torch

from wsod_lightning.caching.features import trunk_features
from wsod_lightning.errors import WsodError
from wsod_lightning.networks.dino import DinoBackbone
from wsod_lightning.networks.losses import overlap_loss
from wsod_lightning.networks.sharp import SharpDecoder
from wsod_lightning.networks.sod import SodNetwork
from wsod_lightning.training import drawing
from wsod_lightning.training.collages import Collages

CPU = torch.device("cpu")


@pytest.fixture
def collages(training_set, monkeypatch):
    """Of photos that are white on their label, and black elsewhere."""
    torch.manual_seed(0)
    training_set.pseudo_labels[:, 30:50, 30:50] = 255
    photo = training_set.pseudo_labels[0, ..., None].repeat(1, 1, 3).numpy()
    monkeypatch.setattr(training_set, "pixels", lambda _: (photo, None))
    living = [number % 2 == 0 for number in range(len(training_set.category_names))]
    return Collages(training_set, living, lambda _: False, {"distant": 1, "empty": 1}, repeats=2)


@pytest.mark.parametrize("kind", ["distant", "shrunk"])
def test_a_small_objects_label_moves_with_it(collages, kind):
    for collage in (getattr(collages, kind)()[0] for _ in range(10)):
        assert 0 < collage[3].mean() < 0.1
        assert (collage[0] - collage[3]).abs().max() < 0.3


def test_what_a_creature_sits_on_is_background(collages):
    made = torch.cat([collages.perched() for _ in range(10)])
    assert made[:, 3].mean((1, 2)).max() < 0.1
    assert (made[:, 0] - made[:, 3]).mean() > 0.05


def test_a_bystander_hides_the_thing_and_alone_is_marked(collages):
    collages.people = collages.living
    made = torch.cat([collages.bystander() for _ in range(10)])
    assert made[:, 3].mean() > 0.02 and (made[:, 0] - made[:, 3]).min() > -0.3
    assert (made[:, 0] - made[:, 3]).mean() > 0.03


def test_a_products_label_covers_it_with_its_lettering(collages, monkeypatch):
    monkeypatch.setattr(drawing, "studio", lambda size: torch.full((1, 3, size, size), 100.0))
    monkeypatch.setattr(collages, "empty", lambda: drawing.studio(56))
    for collage in (collages.product()[0] for _ in range(30)):
        assert collage[3].mean() > 0.05
        assert collage[0, collage[3] == 1].max() < 2 and collage[0, collage[3] == 0].min() > 50


def test_a_close_ups_object_fills_most_of_it_and_keeps_its_label(collages):
    labels, (photo, _) = collages.images.pseudo_labels, collages.images.pixels(0)
    labels[:], photo[:] = 0, 0
    labels[:, 4:18, 24:52], photo[4:18, 24:52] = 255, 255
    made = torch.cat([collages.close_up() for _ in range(20)])
    assert made[:, 3].mean((1, 2)).min() > 0.45
    torch.testing.assert_close(made[:, 0], made[:, 3])


@pytest.mark.parametrize("side", [0, 2])
def test_a_speck_is_not_enlarged_to_a_close_up(collages, side):
    collages.images.pseudo_labels.zero_()[:, 9 : 9 + side, 9 : 9 + side] = 255
    assert collages.close_up()[:, 3].sum() == side**2


def test_empty_photos_show_no_object_and_teach_an_empty_map(collages):
    assert collages.empty().max() == 0
    label = collages.landscape()[:, 3:]
    logits = torch.full((1, 1, 8, 8), 1.0, requires_grad=True)
    overlap_loss(logits, label).backward()
    assert logits.grad.sum() > 0.1


def test_a_batch_gains_collages_with_their_own_features(collages, training_set, tiny):
    backbone = DinoBackbone(str(tiny / "dino"), [1, 2]).freeze(1)
    sod = SodNetwork(backbone, SharpDecoder(backbone.channels, True), 56, True).eval()
    batch = training_set.batch([0], trunk_features(backbone, training_set, CPU)).on(CPU)
    for fresh_start in True, False:
        shown = collages.added_to(batch, sod, fresh_start)
        assert len(shown.target) == 4
        torch.testing.assert_close(
            sod.logits(shown.inputs, shown.features)[1:], sod.logits(shown.inputs)[1:], atol=1e-3, rtol=0
        )


def test_an_unknown_kind_is_refused(training_set):
    with pytest.raises(WsodError, match="no collage called huge"):
        Collages(training_set, [True] * 9, bool, {"huge": 1}, repeats=0)
