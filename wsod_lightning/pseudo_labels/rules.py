"""Update rules: the next pseudo label, before it is refined. All but the last are rows of the paper's Table 3."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from wsod_lightning.pseudo_labels.evidence import Evidence
from wsod_lightning.pseudo_labels.judges import Judge


class Proposal(NamedTuple):
    label: Tensor  # [B, 1, size, size] in [0, 1]
    confidence: Tensor | None = None  # [B]: the weight that a judge gave the new map against the old label


class UpdateRule(Protocol):
    @property
    def needs_csel(self) -> bool: ...

    def __call__(self, evidence: Evidence) -> Proposal: ...


class OwnPrediction:
    needs_csel = False

    def __call__(self, evidence: Evidence) -> Proposal:
        return Proposal(evidence.prediction)


class CategoryMap:
    needs_csel = True

    def __call__(self, evidence: Evidence) -> Proposal:
        return Proposal(evidence.category_map)


class Residual:
    needs_csel = True

    def __call__(self, evidence: Evidence) -> Proposal:
        return Proposal((evidence.label + evidence.category_map).clamp(max=1))


def weigh(judge: Judge, evidence: Evidence, candidate: Tensor, temperature: float) -> Proposal:
    """Eq. 20, and Eq. 21 inside the CRF."""
    scores = torch.stack([judge(evidence, evidence.label), judge(evidence, candidate)]).float()
    confidence = torch.softmax(scores / temperature, 0)[1]
    return Proposal(torch.lerp(evidence.label, candidate, confidence.view(-1, 1, 1, 1)), confidence)


@dataclass(frozen=True)
class ConfidenceWeighted:
    """The paper's rule."""

    judge: Judge
    temperature: float = 1.0
    needs_csel = True

    def __call__(self, evidence: Evidence) -> Proposal:
        return weigh(self.judge, evidence, evidence.category_map, self.temperature)


@dataclass(frozen=True)
class JudgedPrediction:
    """The paper's rule with the SOD network's own prediction as the new map, so that no second network is trained."""

    judge: Judge
    temperature: float

    @property
    def needs_csel(self) -> bool:
        return self.judge.needs_csel

    def __call__(self, evidence: Evidence) -> Proposal:
        return weigh(self.judge, evidence, evidence.prediction, self.temperature)
