"""The SOD network: the only one that prediction needs."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor, nn

from wsod_lightning.networks.backbones import Backbone
from wsod_lightning.networks.layers import FusionStart, Normalise, describe, input_fusion


class SodNetwork(nn.Module):
    """Inputs [B, 3 or 4, size, size] in [0, 1] to saliency logits [B, 1, h, w].

    With `fusion`, depth enters before the backbone (Eq. 1). Without it only the decoder sees depth.
    """

    def __init__(
        self, backbone: Backbone, decoder: Any, size: int, uses_depth: bool, fusion: FusionStart | None = None
    ) -> None:
        super().__init__()
        self.size, self.uses_depth = size, uses_depth
        self.fusion_start = fusion if uses_depth else None
        self.normalise = Normalise(backbone.mean, backbone.std)
        self.fusion = input_fusion(self.fusion_start) if self.fusion_start else None
        self.backbone = backbone
        self.decoder = decoder

    @property
    def has_fixed_features(self) -> bool:
        """Whether the backbone's maps depend on the photo alone, so that they can be computed once."""
        return self.backbone.frozen and self.fusion is None

    def forward(self, inputs: Tensor, features: Sequence[Tensor] | None = None) -> Tensor:
        inputs = self.normalise(inputs)
        if features is None:
            features = self.backbone(inputs[:, :3] if self.fusion is None else self.fusion(inputs))  # Eq. 1, 22
        return self.decoder(features, inputs)

    def spec(self) -> dict[str, Any]:
        return describe(
            self,
            backbone=self.backbone.spec(),
            decoder=self.decoder.spec(),
            size=self.size,
            uses_depth=self.uses_depth,
            fusion=self.fusion_start,
        )
