import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st

from wsod_lightning.caching.image_set import Batch
from wsod_lightning.networks.stages import Inputs
from wsod_lightning.training.lessons import paste

SIDE = 12


def marked_batch(words, categories=6):
    """Photos with a square object, whose tokens are 1 in the channel of its word and 0 elsewhere."""
    words, label = torch.tensor(words), F.pad(torch.ones(len(words), 1, 8, 8), [2] * 4)
    tokens = F.one_hot(words, categories)[..., None, None] * label
    present, sharp = F.one_hot(words, categories).bool(), F.interpolate(label, scale_factor=2)
    inputs = Inputs(torch.zeros(len(words), 3, SIDE, SIDE), words=words)
    return Batch(list(range(len(words))), inputs, word_target=sharp, present=present, patches=tokens), tokens


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 5), min_size=1, max_size=8), st.integers(0, 1000))
def test_each_words_target_lies_where_its_features_were_pasted(words, seed):
    torch.manual_seed(seed)
    batch, tokens = marked_batch(words)
    lessons = paste(batch, tokens, grid=SIDE)
    asked = batch.inputs.words[lessons.rows][..., None, None].expand(-1, -1, SIDE, SIDE)
    shown, targets = lessons.tokens.gather(1, asked), lessons.targets[..., 1::2, 1::2]
    assert (shown[targets > 0.5] >= 0.39).all()  # the rest may be the scene's
    assert (lessons.patches.gather(1, asked)[targets > 0.5] > 0).all()
    assert not targets[shown.amax((2, 3)) == 0].any()
    assert shown[targets > 0.5].mean() > shown[targets < 0.5].mean()
    assert torch.equal(lessons.mixtures.argmax(2), lessons.rows)


def test_scenes_hold_several_objects_and_ask_for_an_absent_word():
    torch.manual_seed(0)
    lessons = paste(*marked_batch([0, 1, 2, 3, 4, 5] * 4, categories=6), grid=SIDE)
    present = lessons.targets.amax((2, 3)) > 0.5
    assert present.sum(1).max() >= 3
    assert (~present & lessons.known).any(1).float().mean() > 0.5


def test_a_photos_other_word_is_never_taught_as_absent():
    torch.manual_seed(0)
    batch, tokens = marked_batch([0, 1] * 4)
    lessons = paste(batch._replace(present=torch.ones_like(batch.present)), tokens, grid=SIDE)
    words = batch.inputs.words[lessons.rows]
    others = words != words[:, :1]
    assert others.any()
    assert not lessons.known[others].any()
