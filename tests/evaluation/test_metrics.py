import json
import subprocess
import sys

import cv2
import numpy as np
import py_sod_metrics
import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import ndimage

from wsod_lightning.evaluation.metrics import METRICS, boundary_iou, measure, s_measure_and_mae, summarise
from wsod_lightning.evaluation.torch_metric import SaliencyMetrics

pytestmark = pytest.mark.filterwarnings("ignore:::py_sod_metrics", "ignore:::numpy")


def reference(pairs):
    results = {}
    for name in ("Smeasure", "MAE", "Fmeasure", "WeightedFmeasure", "Emeasure"):
        meter = getattr(py_sod_metrics, name)()
        for prediction, mask in pairs:
            meter.step(prediction, mask)
        results |= meter.get_results()
    f, e = ((results[key]["curve"].max(), results[key]["curve"].mean(), results[key]["adp"]) for key in ("fm", "em"))
    boundary = np.mean([plain_boundary_iou(*pair) for pair in pairs])
    return dict(zip(METRICS, (results["sm"], results["mae"], *f, results["wfm"], *e, boundary), strict=True))


def plain_boundary_iou(prediction, mask):
    steps = max(1, round(0.005 * np.hypot(*mask.shape)))
    shapes = prediction > 128, mask > 128
    first, second = (each & ~ndimage.binary_erosion(each, np.ones((3, 3)), steps, border_value=1) for each in shapes)
    return (first & second).sum() / (first | second).sum() if (first | second).any() else np.array_equal(*shapes)


def ours(pairs):
    return summarise(np.mean([measure(*pair) for pair in pairs], axis=0))


def scene(seed, size=(90, 120)):
    """Ragged blobs, and a grainy prediction that half agrees with them and does not span 0 to 255."""
    random = np.random.default_rng(seed)
    shape, error = (cv2.resize(random.normal(size=(6, 8)), size[::-1], interpolation=cv2.INTER_CUBIC) for _ in range(2))
    prediction = (100 + 50 * shape + 30 * error + random.normal(0, 20, size)).clip(7, 231)
    return prediction.astype(np.uint8), (400 * shape + random.normal(0, 30, size)).clip(0, 255).astype(np.uint8)


def box(rows, columns):
    mask = np.zeros((90, 120), np.uint8)
    mask[rows, columns] = 255
    return mask


MASKS = {
    "empty": box(slice(0), slice(0)),
    "full": box(slice(None), slice(None)),
    "one pixel": box(40, 50),
    "corner": box(slice(20), slice(30)),
    "diagonal": np.eye(90, 120, dtype=np.uint8) * 255,
    "just too dark": np.full((90, 120), 128, np.uint8),
    "blobs": scene(0)[1],
}


def test_a_dataset_agrees_with_the_reference():
    pairs = [scene(seed, (60 + 25 * seed, 200 - 11 * seed)) for seed in range(8)]
    assert list(ours(pairs)) == list(METRICS)
    assert ours(pairs) == pytest.approx(reference(pairs), abs=1e-6)


@pytest.mark.parametrize("mask", MASKS.values(), ids=MASKS)
def test_degenerate_pairs_agree_with_the_reference(mask):
    flat = [np.full_like(mask, level) for level in (0, 1, 51, 77, 128, 255)]
    for prediction in [*flat, mask, 255 - mask, scene(1)[0]]:
        assert ours([(prediction, mask)]) == pytest.approx(reference([(prediction, mask)]), abs=1e-6)


@settings(derandomize=True, deadline=None, database=None, max_examples=150)
@given(st.data(), st.tuples(st.integers(2, 14), st.integers(2, 14)))
def test_any_small_pair_agrees_with_the_reference(data, size):
    pairs = [(data.draw(arrays(np.uint8, size)), data.draw(arrays(np.uint8, size)))]
    expected = reference(pairs)
    assume(not np.isnan(expected["s_measure"]))
    assert ours(pairs) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("size", [(300, 400), (420, 560), (900, 700), (2, 1500)])
def test_the_band_of_boundary_iou_widens_with_the_diagonal(size):
    mask = scene(4, size)[1]
    prediction = np.roll(mask, (1, 2), (0, 1))
    assert 0 < boundary_iou(prediction, mask) == pytest.approx(plain_boundary_iou(prediction, mask))


@pytest.mark.parametrize("mask", MASKS.values(), ids=MASKS)
def test_a_perfect_prediction_has_a_boundary_iou_of_one(mask):
    assert boundary_iou(mask, mask) == 1


def test_boundary_iou_sees_neither_the_frame_nor_a_faint_map():
    assert boundary_iou(MASKS["empty"], MASKS["full"]) == boundary_iou(MASKS["full"], MASKS["empty"]) == 0
    assert boundary_iou(box(slice(40), slice(None)), box(slice(50), slice(None))) == 0
    assert ours([(MASKS["corner"] // 2, MASKS["corner"])])["boundary_iou"] == 0


def test_a_centroid_on_the_last_row_leaves_s_measure_defined():
    mask = box(-1, slice(30, 60))
    assert s_measure_and_mae(mask, mask) == pytest.approx((1, 0))


def test_the_fast_paths_give_the_same_values():
    pair = scene(2)
    full = ours([pair])
    assert s_measure_and_mae(*pair) == (full["s_measure"], full["mae"])
    del full["weighted_f"]
    assert summarise(measure(*pair, weighted_f=False)) == full


def test_a_prediction_is_resized_to_its_mask():
    mask = box(slice(20, 60), slice(30, 90))
    assert ours([(mask.repeat(2, 0).repeat(2, 1), mask)]) == ours([(mask, mask)])


def test_strided_arrays_score_as_their_copies():
    prediction, mask = (array.T[::-1] for array in scene(3))
    assert ours([(prediction, mask)]) == pytest.approx(ours([(prediction.copy(), mask.copy())]), abs=1e-9)


def test_a_float_map_is_refused():
    prediction, mask = scene(0)
    with pytest.raises(ValueError, match="prediction must be uint8"):
        measure(prediction / 255, mask)


def test_the_torch_metric_gives_the_same_scores_and_resets():
    pairs = [scene(seed) for seed in range(3)]
    metric = SaliencyMetrics()
    metric.update(*scene(9))
    metric.reset()
    metric.update(*pairs[0])
    metric.update(*map(torch.from_numpy, pairs[1]))
    other_rank = SaliencyMetrics()
    other_rank.update(*pairs[2])
    metric.merge_state(other_rank)
    assert {name: float(score) for name, score in metric.compute().items()} == pytest.approx(ours(pairs), abs=1e-7)


def test_scoring_imports_no_heavy_library(tmp_path):
    cv2.imwrite(path := str(tmp_path / "mask.png"), MASKS["corner"])
    script = "import sys; from wsod_lightning.cli import main; main(sys.argv[1:]); print(*sys.modules)"
    printed = subprocess.check_output([sys.executable, "-c", script, "score", path, path, "--json"], text=True)
    scores, modules = printed.splitlines()
    assert json.loads(scores)["boundary_iou"] == 1
    assert not {"torch", "pandas", "matplotlib"} & set(modules.split())
