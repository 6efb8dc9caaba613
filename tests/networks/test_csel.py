import open_clip
import pytest
import torch
import torch.nn.functional as F

from tests.tiny import settings_of
from wsod_lightning.errors import WsodError
from wsod_lightning.networks.clip import load_clip, text_features
from wsod_lightning.networks.context import ContextDecoder
from wsod_lightning.networks.csel import Csel, attention_pool
from wsod_lightning.networks.layers import input_fusion
from wsod_lightning.networks.losses import csel_losses
from wsod_lightning.networks.prompts import LearnedPrompts
from wsod_lightning.networks.stages import Inputs
from wsod_lightning.runs.assembly import build_csel, build_network

NAMES = ["dog", "Staffordshire bullterrier", "crème brûlée", "very " * 100 + "long"]


@pytest.fixture
def clip(tiny):
    torch.manual_seed(0)
    return load_clip(f"local-dir:{tiny / 'clip-resnet'}", "openai")


def test_packed_prompts_equal_clips_own_padded_ones(clip):
    prompts = [f"a photo of a {name} {number}." for number in range(20) for name in NAMES]  # more than one chunk
    expected = clip.encode_text(open_clip.tokenize(prompts), normalize=True)
    torch.testing.assert_close(text_features(clip, prompts), expected, atol=1e-5, rtol=0)
    torch.testing.assert_close(text_features(clip, prompts[:1]), expected[:1], atol=1e-5, rtol=0)


def test_a_context_of_real_words_gives_the_features_of_that_sentence(clip):
    prompts = LearnedPrompts(clip, NAMES, context_tokens=4)
    prompts.context.data = clip.token_embedding(open_clip.tokenize("a photo of a")[0, 1:5])
    expected = clip.encode_text(open_clip.tokenize([f"a photo of a {name}" for name in NAMES]))
    torch.testing.assert_close(prompts(clip), expected, atol=1e-5, rtol=0)


def test_the_global_token_is_clips_own_and_the_dense_ones_fit_any_size(clip):
    pool = clip.visual.attnpool
    stage = torch.randn(2, 128, 2, 2)
    torch.testing.assert_close(attention_pool(pool, stage)[:, 0], pool(stage))
    assert attention_pool(pool, torch.randn(2, 128, 3, 5)).shape == (2, 16, 16)


def test_the_context_decoder_starts_as_a_small_residual_that_depends_on_the_image():
    text = torch.randn(3, 16)
    refined = ContextDecoder(16).eval()(text, torch.randn(2, 5, 16))
    assert 0 < (refined - text).abs().max() < 1e-3
    assert not torch.equal(refined[0], refined[1])


def test_identity_fusion_passes_rgb_and_ignores_depth():
    inputs = torch.randn(2, 4, 8, 8)
    torch.testing.assert_close(input_fusion("identity")(inputs), inputs[:, :3])
    assert not torch.allclose(input_fusion("random")(inputs), inputs[:, :3])


def test_clip_in_bfloat16_gives_nearly_the_same_output_in_float32(clip, monkeypatch):
    monkeypatch.setattr("wsod_lightning.networks.devices.has_bfloat16", lambda _: True)
    csel, images = Csel(clip, NAMES, 64, uses_depth=False, decoder_width=16).eval(), Inputs(torch.rand(2, 3, 64, 64))
    exact = csel(images)
    csel.mixed_clip = True
    torch.testing.assert_close(mixed := csel(images), exact, atol=0.02, rtol=0)
    assert not torch.equal(mixed.class_similarity, exact.class_similarity)


def test_without_bfloat16_clip_follows_the_trainers_precision(clip, monkeypatch):
    monkeypatch.setattr("wsod_lightning.networks.devices.has_bfloat16", lambda _: False)
    csel, images = (
        Csel(clip, NAMES, 64, uses_depth=True, decoder_width=16).eval(),
        Inputs.from_channels(torch.rand(2, 4, 64, 64)),
    )
    with torch.autocast("cpu", torch.float16):
        plain = csel(images)
        csel.mixed_clip = True
        torch.testing.assert_close(csel(images), plain, atol=0, rtol=0)


def test_class_similarity_is_clips_cosine_while_alpha_is_zero(clip):
    csel = Csel(clip, NAMES, 64, uses_depth=False, decoder_width=16).eval()
    csel.context_decoder.alpha.data.zero_()
    inputs = torch.rand(2, 3, 64, 64)
    expected = clip.encode_image(csel.normalise(inputs), normalize=True) @ F.normalize(csel.text_features()).T
    output = csel(Inputs(inputs))
    torch.testing.assert_close(output.class_similarity, expected)
    assert (output.matching_logits.shape, output.category_logits.shape) == ((2, 1, 2, 2), (2, 1, 16, 16))


def test_masking_hides_what_is_outside_the_mask(clip):
    csel = Csel(clip, NAMES, 64, uses_depth=True, decoder_width=16).eval()
    inputs, mask = torch.rand(1, 4, 64, 64).repeat(2, 1, 1, 1), torch.zeros(2, 1, 64, 64)
    inputs[1, :, :, 32:], mask[..., :32] = 1, 1
    inputs = Inputs.from_channels(inputs)
    masked, whole = (csel.classify_masked(inputs, m, csel.text_features()) for m in (mask, torch.ones_like(mask)))
    torch.testing.assert_close(masked[0], masked[1])
    assert not torch.allclose(whole[0], whole[1])


def test_everything_learns_but_the_text_tower_and_clips_statistics(clip):
    csel = Csel(clip, NAMES, 64, uses_depth=True, decoder_width=16).train()
    statistics = clip.visual.bn1.running_mean.clone()
    losses = csel_losses(
        csel(Inputs.from_channels(torch.rand(2, 4, 64, 64))), torch.tensor([0, 1]), torch.rand(2, 1, 64, 64)
    )
    sum(losses.values()).backward()
    for name, parameter in csel.named_parameters():
        is_text_tower = name.startswith("clip.") and not name.startswith("clip.visual.")
        assert (parameter.grad is None) == is_text_tower, name
    assert torch.equal(clip.visual.bn1.running_mean, statistics)


def test_weights_that_cannot_be_had_are_an_error_not_a_random_model():
    with pytest.raises(WsodError, match="CLIP RN50-quickgelu .no-such-tag."):
        load_clip("RN50-quickgelu", "no-such-tag")


def test_the_papers_networks_have_about_190_million_parameters():
    settings = settings_of("+experiment=rgbd", "backbone.name=null", "csel.clip.pretrained=null")
    networks = torch.nn.ModuleList(
        [build_network(settings), build_csel(settings, [f"thing {at}" for at in range(149)])]
    )
    assert sum(parameter.numel() for parameter in networks.parameters()) == pytest.approx(190e6, rel=0.02)
