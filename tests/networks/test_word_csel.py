import pytest
import torch
import torch.nn.functional as F

from wsod_lightning.networks.clip import load_clip, text_features
from wsod_lightning.networks.layers import resized
from wsod_lightning.networks.losses import overlap_loss, word_losses
from wsod_lightning.networks.stages import CselOutput, Encoding
from wsod_lightning.networks.word_csel import WordCsel, outlined


@pytest.fixture
def clip(tiny):
    return load_clip(f"local-dir:{tiny / 'clip-vit'}", None)


@pytest.fixture
def csel(clip):
    torch.manual_seed(0)
    return WordCsel.untrained(clip, ["sky", "grass", "dog"], 12, "tiny", None, 32).eval()


def photo(count=2):
    return torch.randn(count, 16, 4, 4), Encoding(torch.zeros(count, 1, 8, 8), torch.randn(count, 12, 5, 5))


def test_the_prompts_start_as_clips_own(csel, clip):
    expected = text_features(clip, ["a photo of a cat.", "a photo of a fire hydrant."])
    torch.testing.assert_close(csel.encode_words(clip, ["cat", "fire hydrant"]), expected, atol=1e-5, rtol=0)


def test_a_words_maps_do_not_depend_on_the_words_beside_it(csel):
    csel.context_decoder.alpha.data.fill_(1)
    (patches, encoding), words = photo(), F.normalize(torch.randn(2, 3, 16), dim=-1)
    together, alone = csel(patches, encoding, words, given=True), csel(patches, encoding, words[:, 1:2], given=True)
    for of_all, of_one in zip(together, alone, strict=True):
        torch.testing.assert_close(of_all[:, 1:2], of_one, atol=1e-4, rtol=0)
    assert not torch.allclose(together.category_logits[:, 0], together.category_logits[:, 1], atol=1e-4)


def test_a_word_that_matches_nowhere_has_an_empty_map_unless_it_is_given_as_present(csel):
    csel.growths[-1].head.bias.data.fill_(20)
    csel.rivals.copy_(torch.eye(3, 16))
    patches = csel.rivals[0].view(1, 16, 1, 1).expand(2, 16, 4, 4)  # all sky
    arguments = patches, photo()[1], torch.eye(16)[5].expand(2, 1, 16)
    assert csel(*arguments).category_logits.max() < -10
    assert csel(*arguments, given=True).category_logits.min() > 0


def test_a_word_takes_the_outline_of_the_salient_object_only_if_it_means_it_and_keeps_its_other_objects():
    words, salient = torch.full((1, 3, 12, 12), -30.0), torch.full((1, 1, 48, 48), -10.0)
    salient[..., 6:18, 6:18] = 10
    words[0, 0, 1:5, 1:5] = words[0, 0, 9:11, 9:11] = 30  # the salient object, too wide, and a second one
    words[0, 1, 2, 2:4] = 30  # a small part of it
    words[0, 2, :10] = 30  # what it stands on
    plain, found = resized(words, (48, 48)) > 0, outlined(words, salient) > 0
    assert torch.equal(found[0, 0, :30, :30], salient[0, 0, :30, :30] > 0)
    assert torch.equal(found[0, 0, 30:], plain[0, 0, 30:]) and torch.equal(found[0, 1:], plain[0, 1:])
    better, worse = outlined(torch.cat([words[:, :1], words[:, :1] - 5], 1), salient)[0, :, 12, 12]
    assert better > worse > 0


def test_a_word_leaves_out_the_part_of_the_salient_object_that_it_rejects():
    words, salient = torch.full((1, 2, 12, 12), -40.0), torch.full((1, 1, 48, 48), -10.0)
    salient[..., 6:42, 14:34] = 10
    words[0, 0, 4:11, 3:9] = words[0, 1, 1:5, 3:9] = 30  # a motorcycle and its rider, both too wide
    motorcycle, rider = outlined(words, salient)[0] > 0
    assert torch.equal(motorcycle[17:], salient[0, 0, 17:] > 0) and not motorcycle[:14].any()
    assert torch.equal(rider[:19], salient[0, 0, :19] > 0) and not rider[22:].any()


def test_the_losses_are_those_of_each_known_word():
    torch.manual_seed(0)
    output = CselOutput(torch.randn(1, 3), torch.randn(1, 3, 4, 4), torch.randn(1, 3, 4, 4))
    targets = torch.zeros(1, 3, 4, 4)
    targets[0, 0, :2] = targets[0, 2, 2:] = 1  # the second word is absent, and the third's label is incomplete
    losses = word_losses(output, targets, torch.tensor([[True, True, False]]))
    cross_entropy = F.binary_cross_entropy_with_logits
    expected = {
        "classification": cross_entropy(output.class_similarity[0, :2], torch.tensor([1.0, 0])),
        "matching_map": cross_entropy(output.matching_logits[:, :2], targets[:, :2]),
        "category_map": overlap_loss(output.category_logits[:, :1], targets[:, :1]),
    }
    torch.testing.assert_close(losses, expected)


def test_the_translation_learns_clips_patches_and_the_word_losses_leave_it_alone(csel):
    tokens = torch.randn(8, 12, 4, 4)
    patches, optimiser = F.conv2d(tokens, torch.eye(16, 12)[..., None, None]), torch.optim.Adam(csel.parameters(), 0.05)
    output = csel.train()(patches, Encoding(tokens, tokens), F.normalize(torch.randn(8, 1, 16), dim=-1))
    sum(each.sum() for each in output).backward()
    assert csel.translation.weight.grad is None
    for _ in range(100):
        optimiser.zero_grad()
        (loss := csel.translation_loss(patches, tokens)).backward()
        optimiser.step()
    assert loss < 0.01
