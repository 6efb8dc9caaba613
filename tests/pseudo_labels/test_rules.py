from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter

from wsod_lightning.pseudo_labels.evidence import Evidence, Snapshot
from wsod_lightning.pseudo_labels.judges import MaskedImageJudge, smooth
from wsod_lightning.pseudo_labels.rules import CategoryMap, ConfidenceWeighted, OwnPrediction, Residual


@pytest.fixture
def evidence():
    torch.manual_seed(0)
    label, category_map, prediction = torch.rand(3, 2, 1, 40, 40)
    return SimpleNamespace(label=label, category_map=category_map, prediction=prediction)


def test_the_simple_rules_of_table_3(evidence):
    assert OwnPrediction()(evidence).label is evidence.prediction
    assert CategoryMap()(evidence).label is evidence.category_map
    expected = np.minimum(evidence.label.numpy() + evidence.category_map.numpy(), 1)
    np.testing.assert_array_equal(Residual()(evidence).label, expected)


@pytest.mark.parametrize("temperature", [1, 0.05])
def test_the_confidence_rule_is_equations_20_and_21(evidence, temperature):
    old, new = torch.tensor([0.2, 0.3]), torch.tensor([0.3, 0.1])
    proposal = ConfidenceWeighted(lambda _, mask: old if mask is evidence.label else new, temperature)(evidence)
    for image in range(2):
        odds = np.exp(np.array([old[image], new[image]]) / temperature)
        keep, take = odds / odds.sum()
        torch.testing.assert_close(
            proposal.label[image], keep * evidence.label[image] + take * evidence.category_map[image]
        )
        assert proposal.confidence[image] == pytest.approx(take)


def test_smoothing_is_a_scaled_gaussian_under_the_mask():
    mask = np.zeros((48, 64), np.float32)
    mask[10:30, 20:33] = 0.8
    blurred = gaussian_filter(mask, 5.2, mode="mirror", radius=15)
    expected = np.maximum((blurred - blurred.min()) / np.ptp(blurred), mask)
    np.testing.assert_allclose(smooth(torch.tensor(mask)[None, None])[0, 0], expected, atol=1e-5)
    assert not smooth(torch.zeros(1, 1, 40, 40)).any()


def test_the_judge_reads_each_images_own_category_whichever_way_depth_runs(training_set):
    def classify_masked(inputs, mask, text):
        assert torch.equal(mask, smooth(shown))
        return torch.arange(6.0) + inputs.depth.mean((1, 2, 3))[:, None]

    csel = SimpleNamespace(classify_masked=classify_masked, text_features=lambda: None)
    snapshot, shown = Snapshot(training_set, None, None, csel, None, torch.device("cpu")), torch.rand(2, 1, 56, 56)
    evidence, negative = Evidence(snapshot, [2, 0]), Evidence(snapshot, [2, 0])
    negative.batch.inputs.depth.copy_(1 - evidence.batch.inputs.depth)
    scores = MaskedImageJudge()(evidence, shown)
    assert scores.floor().tolist() == [training_set.categories[at] for at in (2, 0)]
    torch.testing.assert_close(MaskedImageJudge()(negative, shown), scores)
