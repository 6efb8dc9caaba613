import sys
import threading
import time

import numpy as np
import pytest
import torch

from wsod_lightning.caching.arrays import CachedArrays
from wsod_lightning.caching.features import clip_patches, trunk_features
from wsod_lightning.caching.packing import unpack
from wsod_lightning.digests import _parse, code_digest
from wsod_lightning.networks import devices
from wsod_lightning.networks.clip import load_clip
from wsod_lightning.networks.dino import DinoBackbone
from wsod_lightning.networks.layers import Normalise
from wsod_lightning.networks.weights import weights_digest

CPU = torch.device("cpu")


@pytest.mark.parametrize("tuned_blocks", [0, 1])
@pytest.mark.parametrize(("bfloat16", "tolerance"), [(False, 0.07), (True, 0.1)])
def test_the_tail_on_cached_features_gives_the_backbones_own_maps(
    tiny, training_set, monkeypatch, tuned_blocks, bfloat16, tolerance
):
    monkeypatch.setattr(devices, "has_bfloat16", lambda _: bfloat16)
    backbone = DinoBackbone(str(tiny / "dino"), [1, 2]).freeze(tuned_blocks)
    before = weights_digest(backbone.state_dict())
    batch = training_set.batch([2, 0], trunk_features(backbone, training_set, CPU)).on(CPU)
    assert weights_digest(backbone.state_dict()) == before
    expected = backbone(Normalise(backbone.mean, backbone.std)(batch.inputs.photo))
    torch.testing.assert_close(backbone.tail(batch.features), expected, atol=tolerance, rtol=0)


@pytest.mark.parametrize("tuned_blocks", [0, 1])
def test_int8_features_are_near_the_exact_ones_and_are_kept_apart(tiny, training_set, tuned_blocks):
    backbone = DinoBackbone(str(tiny / "dino"), [1, 2]).freeze(tuned_blocks)
    clip, found = load_clip(f"local-dir:{tiny / 'clip-vit'}", None), []
    for training_set.int8_features in False, True:
        caches = trunk_features(backbone, training_set, CPU), clip_patches(clip, 32, training_set, CPU)
        (maps, tokens), (patches, _) = (unpack(cache.stack(range(len(cache)))) for cache in caches)
        found.append([*maps, *patches, *[tokens] * tuned_blocks])
    for exact, quick in zip(*found, strict=True):
        assert torch.cosine_similarity(exact.flatten(1), quick.flatten(1)).min() > 0.98
    assert not any(torch.equal(found[0][place], found[1][place]) for place in (0, len(maps)))


def test_the_cache_follows_the_frozen_weights_alone(tiny, training_set):
    backbone = DinoBackbone(str(tiny / "dino"), [1, 2]).freeze(1)
    folders = [trunk_features(backbone, training_set, CPU).folder]
    for block in reversed(backbone.blocks):
        block.norm1.bias.data += 1
        folders.append(trunk_features(backbone, training_set, CPU).folder)
    assert folders[0] == folders[1] != folders[2]


@pytest.mark.parametrize("line", ["from mine.helper import half", "import mine.helper", "from . import helper"])
def test_a_key_changes_with_the_code_that_it_depends_on_and_not_with_a_comment(tmp_path, monkeypatch, line):
    for name in "mine", "mine.helper":
        sys.modules.pop(name, None)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/method.py").write_text(line)

    def key(helper):
        (tmp_path / "mine/helper.py").write_text(helper)
        _parse.cache_clear()
        return code_digest("mine.method")

    plain = key("def half(x):\n    return x / 2")
    assert key('"""Halves."""\n\n\ndef half(x):\n    """Of x."""\n    return (x/2)  # exactly') == plain
    assert key("def half(x):\n    return x // 2") != plain


@pytest.mark.parametrize(("device", "expected"), [("mps", 1), ("cuda", 2)])
def test_only_one_thread_runs_a_network_on_apples_gpu(tmp_path, device, expected):
    threads = set()

    def compute(indices):
        threads.add(threading.current_thread())
        time.sleep(0.05)
        return np.zeros((len(indices), 1))

    CachedArrays.under(tmp_path, "kind", 0, list(map(str, range(128)))).fill_batches(compute, "", torch.device(device))
    assert len(threads - {threading.current_thread()}) == expected
