"""The SOD network: the only one that prediction needs."""

from collections.abc import Sequence
from typing import Literal

from torch import Tensor, nn

from wsod_lightning.networks.backbones import Backbone
from wsod_lightning.networks.devices import laid_out
from wsod_lightning.networks.dino import DinoBackbone
from wsod_lightning.networks.fusion import DepthFusion, blankness, or_relief
from wsod_lightning.networks.layers import FusionStart, Normalise, describe, input_fusion
from wsod_lightning.networks.stages import Decoder, Encoding, Features, Inputs, SaliencyNetwork, Spec
from wsod_lightning.networks.word_csel import WordCsel


class SodNetwork(SaliencyNetwork):
    """`fusion` says where depth enters, besides a decoder that reads it.

    "random" and "identity" are two starts of the paper's Eq. 1, which comes before the backbone and so leaves no trunk
    to cache. "after_trunk" adds depth to the backbone's maps. With `csel`, the model hears words.
    """

    def __init__(
        self,
        backbone: Backbone,
        decoder: nn.Module,
        size: int,
        uses_depth: bool,
        fusion: FusionStart | Literal["after_trunk"] | None = None,
        either_direction: bool = True,
        csel: WordCsel | None = None,
    ) -> None:
        super().__init__(size, uses_depth, either_direction)
        self.fusion_kind = fusion = fusion if uses_depth else None
        self.normalise = Normalise(backbone.mean, backbone.std)
        self.input_fusion = input_fusion(fusion) if fusion and fusion != "after_trunk" else None
        self.backbone = backbone
        self.fusion = DepthFusion(backbone.channels, backbone.deepest) if fusion == "after_trunk" else None
        self.decoder, self.csel = decoder, csel

    @property
    def has_trunk(self) -> bool:
        """Whether a part of the backbone depends on the photo alone, so that it can be computed once."""
        return self.backbone.frozen and self.input_fusion is None

    def logits(self, inputs: Inputs, features: Features | None = None) -> Tensor:
        return self.encode(inputs, features).logits

    def encode(self, inputs: Inputs, features: Features | None = None) -> Encoding:
        inputs = self.normalise.inputs(self.turned(inputs))
        if self.input_fusion is not None:
            maps = self.backbone(self.input_fusion(inputs.channels()))
        else:
            maps = self.backbone.tail(features or self.backbone.trunk(inputs.photo))  # Eq. 22
        decode = self._decode if self.fusion is None else self._decode_fused
        return Encoding(decode(maps, inputs), maps[self.backbone.deepest])

    def spec(self) -> Spec:
        return describe(
            self,
            backbone=self.backbone.spec(),
            decoder=self.decoder.spec(),  # type: ignore[operator]
            size=self.size,
            uses_depth=self.uses_depth,
            fusion=self.fusion_kind,
            either_direction=self.either_direction,
            **{"csel": self.csel.spec()} if self.csel else {},
        )

    def _decode_fused(self, maps: Sequence[Tensor], inputs: Inputs) -> Tensor:
        assert self.fusion is not None
        fused = self.fusion(maps, inputs.depth)
        logits = self._decode(fused.maps, inputs._replace(depth=fused.depth))
        if self.training:
            return logits
        blank = blankness(maps[self.backbone.deepest]) if isinstance(self.backbone, DinoBackbone) else 0.0
        return or_relief(logits, fused, blank)

    def _decode(self, maps: Sequence[Tensor], inputs: Inputs) -> Tensor:
        # A model file of version 1 may name a user's decoder, which takes one array.
        return self.decoder(
            list(map(laid_out, maps)), inputs if isinstance(self.decoder, Decoder) else inputs.channels()
        )
