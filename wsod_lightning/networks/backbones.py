"""Encoders for the SOD network (Eq. 22). Each imports its library when built, since those take seconds to load."""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from operator import mul
from typing import Any, Self

from torch import Tensor, nn

from wsod_lightning.errors import WsodError
from wsod_lightning.networks.layers import describe
from wsod_lightning.networks.stages import Features, Spec
from wsod_lightning.networks.weights import fetching


class Backbone(nn.Module):
    """Turns standardised images [B, 3, H, W] into a list of maps, finest first, with these channels and strides.

    That is `forward`, and it equals `tail` after `trunk`. The trunk is the frozen part, whose features are cached.
    """

    channels: list[int]
    strides: list[int]
    mean: Sequence[float] = (0.485, 0.456, 0.406)
    std: Sequence[float] = (0.229, 0.224, 0.225)
    deepest = -1  # the place of the map that says best what each place shows
    frozen = False

    def freeze(self, tuned_blocks: int = 0) -> Self:
        """All but the last `tuned_blocks`."""
        if tuned_blocks:
            raise WsodError(f"{type(self).__name__} is frozen whole or not at all. Leave out network.tuned_blocks.")
        self.frozen = True
        return self.requires_grad_(False).eval()

    def trunk(self, images: Tensor) -> Features:
        return Features(self(images) if self.frozen else [images])

    def tail(self, features: Features) -> list[Tensor]:
        return features.maps if self.frozen else self(*features.maps)

    def train(self, mode: bool = True) -> Self:
        return super().train(mode and not self.frozen)

    def spec(self) -> Spec:
        raise NotImplementedError


class TimmBackbone(Backbone):
    """The last four feature maps of any timm model that has them."""

    def __init__(self, name: str, pretrained: bool = True, options: Mapping[str, Any] | None = None) -> None:
        import timm

        super().__init__()
        self.options = dict(options or {})
        with fetching(name):
            self.model = timm.create_model(name, pretrained=pretrained, features_only=True, **self.options)
        model: Any = self.model
        self.architecture = model.pretrained_cfg["architecture"]
        if tag := model.pretrained_cfg.get("tag"):
            self.architecture += f".{tag}"
        self.mean, self.std = model.pretrained_cfg["mean"], model.pretrained_cfg["std"]
        self.channels = model.feature_info.channels()[-4:]
        self.strides = model.feature_info.reduction()[-4:]
        self.channels_last = getattr(model, "output_fmt", None) == "NHWC"

    def forward(self, images: Tensor) -> list[Tensor]:
        return [stage.permute(0, 3, 1, 2) if self.channels_last else stage for stage in self.model(images)[-4:]]

    def spec(self) -> Spec:
        return describe(self, name=self.architecture, pretrained=False, options=self.options)


class SegformerBackbone(Backbone):
    """`name` is a hub name or a folder. With None, the weights are random and of the given `architecture`."""

    def __init__(self, name: str | None, architecture: Mapping[str, Any] | None = None) -> None:
        from transformers import SegformerConfig, SegformerModel

        super().__init__()
        if name is None:
            # Only a config's own fields. Other keywords can have transformers fetch and run an attention kernel.
            fields = {key for key in SegformerConfig().to_dict() if not key.startswith("_")}
            settings = {key: value for key, value in (architecture or {}).items() if key in fields}
            self.model = SegformerModel(SegformerConfig(**settings))
        else:
            with fetching(name):
                loaded: Any = SegformerModel.from_pretrained(name, dtype="float32", output_loading_info=True)
                self.model, report = loaded
                if report["missing_keys"]:
                    raise ValueError(f"it is no Segformer, as it lacks {min(report['missing_keys'])}")
        self.channels = list(self.model.config.hidden_sizes)
        self.strides = list(accumulate(self.model.config.strides, mul))
        self.train()

    def forward(self, images: Tensor) -> list[Tensor]:
        return list(self.model(images, output_hidden_states=True).hidden_states)

    def spec(self) -> Spec:
        config = self.model.config.to_diff_dict()
        return describe(self, name=None, architecture={key: config[key] for key in config if "label" not in key})
