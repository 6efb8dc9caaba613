"""cmSalGAN's generator (Jiang et al., 2020): all that prediction needs."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from wsod_lightning.networks.cmsalgan.edges import EdgeModule
from wsod_lightning.networks.cmsalgan.stream import Decoder, DilatedEncoder, doubling, logit_layer
from wsod_lightning.networks.layers import describe, resized
from wsod_lightning.networks.stages import Features, Inputs, SaliencyNetwork, Spec


class Maps(NamedTuple):
    """Logits, each [B, 1, h, w]."""

    fused: Tensor
    sides: dict[str, list[Tensor]]  # by view, coarse to fine. The last is the stream's own map, S_r or S_d
    edges: list[Tensor]


class FusionHead(nn.Module):
    def __init__(self, streams: int, width: int) -> None:
        super().__init__()
        self.fuse = nn.Sequential(
            doubling(streams * width),
            nn.Conv2d(streams * width, width, 3, padding=1, bias=False),
            nn.BatchNorm2d(width),  # without it, the ReLUs that vote for the object can all die in the first steps
        )
        self.predict = logit_layer(width)

    def forward(self, decoded: Sequence[Tensor], edges: Tensor | None = None) -> Tensor:
        features = self.fuse(torch.cat(list(decoded), 1))
        if edges is not None:
            features = features + resized(edges, features.shape[2:])
        return self.predict(features.relu())


class Generator(SaliencyNetwork):
    """A stream for each of `encoders`, whose keys are "rgb", "depth" or both. The edge module reads the first."""

    def __init__(
        self,
        encoders: Mapping[str, DilatedEncoder],
        size: int,
        widths: Sequence[int] = (1024, 512, 256, 64, 64),
        attention: bool = True,
        global_width: int = 256,
        local_width: int = 128,
        edge_width: int | None = 64,
        either_direction: bool = True,
    ) -> None:
        super().__init__(size, "depth" in encoders, either_direction)
        decoding: dict[str, Any] = {"size": size, "widths": list(widths), "attention": attention}
        decoding |= {"global_width": global_width, "local_width": local_width}
        self.arguments = decoding | {"edge_width": edge_width, "either_direction": either_direction}
        self.encoders: Any = nn.ModuleDict(encoders)
        self.decoders = nn.ModuleDict({view: Decoder(part.channels, **decoding) for view, part in encoders.items()})
        self.head = FusionHead(len(encoders), widths[-1])
        self.edge_view = next(iter(encoders))
        inlets = dict.fromkeys(encoders, widths[-2]) | {"head": widths[-1]}
        self.edges = EdgeModule(encoders[self.edge_view].channels, edge_width, inlets) if edge_width else None

    def logits(self, inputs: Inputs, features: Features | None = None) -> Tensor:
        return self.maps(self.turned(inputs)).fused

    def maps(self, inputs: Inputs) -> Maps:
        stages = {view: self._encode(view, inputs) for view in self.encoders}
        inlets: dict[str, Tensor] = {}
        edges: list[Tensor] = []
        if self.edges is not None:
            inlets, edges = self.edges(stages[self.edge_view])
        decoded, sides = {}, {}
        for view, decoder in self.decoders.items():
            decoded[view], sides[view] = decoder(stages[view], inlets.get(view))
        return Maps(self.head(list(decoded.values()), inlets.get("head")), sides, edges)

    def edge_maps(self, inputs: Inputs) -> list[Tensor]:
        """For an edge dataset, which needs no depth unless that is the only view."""
        assert self.edges is not None
        return self.edges(self._encode(self.edge_view, inputs))[1]

    def spec(self) -> Spec:
        return describe(self, encoders={view: part.spec() for view, part in self.encoders.items()}, **self.arguments)

    def _encode(self, view: str, inputs: Inputs) -> list[Tensor]:
        pixels = inputs.photo if view == "rgb" else inputs.depth
        assert pixels is not None
        return self.encoders[view](pixels.expand(-1, 3, -1, -1))
