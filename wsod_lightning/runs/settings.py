"""The shape of each method's settings. conf/ holds their values, and says what they mean.

Hydra composes a method on top of its class here, so another method's settings do not exist for it. Pydantic then
checks the ranges, and refuses what was added with a `+` that nothing would read.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any

from hydra.core.config_store import ConfigStore
from omegaconf import DictConfig, OmegaConf
from pydantic import (
    ConfigDict,
    Field,
    GetPydanticSchema,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    TypeAdapter,
    ValidationError,
)

from wsod_lightning.errors import WsodError

Component = dict[str, Any]  # a class under `_target_`, with its arguments. Empty if the part is turned off
# OmegaConf would make 1 into 1.0, and so change the hash in a run's folder. It cannot merge a union of the two.
Number = Annotated[Any, GetPydanticSchema(lambda _, schema_of: schema_of(int | float))]
Amount = Annotated[Number, Field(ge=0)]
Folders = Any  # a path, a list of paths or None: OmegaConf has no such union


@dataclass(kw_only=True)
class Section:
    __pydantic_config__ = ConfigDict(extra="forbid")


@dataclass(kw_only=True)
class Data(Section):
    train: Folders
    val: Folders
    test: Folders
    object_values: list[NonNegativeInt] | None
    limit: PositiveInt | None
    root: str | None
    splits: dict[Annotated[str, Field(pattern="^(train|val|test|source)$")], Any] | None
    depth: bool
    size: Annotated[int, Field(ge=32)]
    batch_size: PositiveInt
    min_epoch_images: NonNegativeInt
    workers: NonNegativeInt | None


@dataclass(kw_only=True)
class Optimizer(Section):
    lr: Amount
    backbone_lr_scale: Amount
    cosine_decay: bool


@dataclass(kw_only=True)
class Wandb(Section):
    mode: Annotated[str, Field(pattern="^(offline|online|disabled)$")]
    project: str
    entity: str | None
    group: str | None


@dataclass(kw_only=True)
class Command(Section):
    name: str
    method: str
    seed: NonNegativeInt
    run_dir: str | None


@dataclass(kw_only=True)
class Settings(Command):
    """What weak supervision and cmSalGAN share."""

    cache_dir: str | None
    data: Data
    optimizer: Optimizer
    trainer: dict[str, Any]  # Lightning checks these
    wandb: Wandb
    sweep: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for key, least in {"max_epochs": 0, "max_steps": -1}.items():
            if not isinstance(value := self.trainer.get(key), int) or value < least:
                raise WsodError(f"trainer.{key} must be a whole number, {least} or more, not {value}.")
        epochs, every = self.trainer["max_epochs"], self.trainer.get("check_val_every_n_epoch")
        if self.data.val and isinstance(every, int) and every > 0 and epochs % every:
            raise WsodError(
                f"trainer.check_val_every_n_epoch={every} does not divide trainer.max_epochs={epochs}, "
                "so the last epochs could never be the saved model. Change one of them."
            )


@dataclass(kw_only=True)
class WeakData(Data):
    audit: str | None
    labels: str | None
    corrected: str | None
    scenes: Annotated[dict[Annotated[str, Field(pattern="^(train|test)$")], PositiveInt], Field(min_length=2)] | None


@dataclass(kw_only=True)
class WeakOptimizer(Optimizer):
    clip_lr_scale: Amount


@dataclass(kw_only=True)
class Network(Section):
    fusion: Annotated[str, Field(pattern="^(random|identity|after_trunk)$")] | None
    freeze_backbone: bool
    tuned_blocks: NonNegativeInt
    keep_csel: bool
    int8_features: bool
    compile: bool | None

    def __post_init__(self) -> None:
        if self.tuned_blocks and not self.freeze_backbone:
            raise WsodError("network.tuned_blocks is for a frozen backbone. Add network.freeze_backbone=true.")


@dataclass(kw_only=True)
class PseudoLabels(Section):
    tau: PositiveInt
    temperature: Annotated[Number, Field(gt=0)]
    fresh_share: Annotated[Number, Field(ge=0, le=1)]
    workers: PositiveInt | None


@dataclass(kw_only=True)
class WeakSupervision(Settings):
    init: str | None
    data: WeakData
    optimizer: WeakOptimizer
    network: Network
    pseudo_labels: PseudoLabels
    backbone: Component
    decoder: Component
    loss: Component
    augmentation: Component
    initial_labels: Component
    csel: Component
    discovery: Component
    collages: Component = field(default_factory=dict)
    words: Component = field(default_factory=dict)
    update: Component = field(default_factory=dict)
    judge: Component = field(default_factory=dict)
    crf: Component = field(default_factory=dict)
    refiner: Component = field(default_factory=dict)
    labeller: Component = field(default_factory=dict)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.network.keep_csel and (self.words or not self.init):
            raise WsodError("network.keep_csel needs init=MODEL and words=none. With words=csel, CSEL learns on.")


@dataclass(kw_only=True)
class SupervisedData(Data):
    masks: str | None
    edges: str | None


@dataclass(kw_only=True)
class Gan(Section):
    streams: Annotated[str, Field(pattern="^(both|rgb|depth)$")]
    attention: bool
    adversarial: bool
    edge: bool
    edge_epochs: PositiveInt | None
    encoder: str
    pretrained: bool
    widths: Annotated[list[PositiveInt], Field(min_length=5, max_length=5)]
    global_width: PositiveInt
    local_width: PositiveInt
    edge_width: PositiveInt
    crop: Annotated[Number, Field(ge=0.25, le=1)]
    discriminator_lr_scale: Amount


@dataclass(kw_only=True)
class CmSalGanSettings(Settings):
    data: SupervisedData
    cmsalgan: Gan

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.cmsalgan.streams != "rgb" and not self.data.depth:
            raise WsodError(
                "cmSalGAN's depth stream needs data.depth=true. For photos alone, set cmsalgan.streams=rgb."
            )
        if self.trainer.get("gradient_clip_val") or self.trainer["accumulate_grad_batches"] != 1:
            raise WsodError("cmSalGAN takes neither trainer.gradient_clip_val nor trainer.accumulate_grad_batches.")
        if self.cmsalgan.edge and (self.cmsalgan.edge_epochs or -1) >= (epochs := self.trainer["max_epochs"]):
            raise WsodError(
                f"cmsalgan.edge_epochs={self.cmsalgan.edge_epochs} leaves none of trainer.max_epochs={epochs}, "
                "which counts both stages, for the streams. Lower it, or add epochs."
            )

    @property
    def edge_epochs(self) -> int:
        """How many of the last epochs are the edge stage's: by default the paper's share, 10 of 190."""
        epochs = self.trainer["max_epochs"]
        if not self.cmsalgan.edge or epochs < 2 or self.trainer["max_steps"] in (0, 1):
            return 0
        return self.cmsalgan.edge_epochs or max(1, round(epochs / 19))


@dataclass(kw_only=True)
class RefinerData(Section):
    train: str | None
    pseudo_labels: str | None


@dataclass(kw_only=True)
class RefinerTraining(Section):
    steps: Annotated[list[PositiveInt], Field(min_length=1)]
    batch_size: PositiveInt
    lr: PositiveFloat
    accelerator: str
    progress_bar: bool


@dataclass(kw_only=True)
class RefinerSettings(Command):
    data: RefinerData
    training: RefinerTraining


METHODS: dict[str, type[Settings | RefinerSettings]] = {
    "weakly_supervised": WeakSupervision,
    "cmsalgan": CmSalGanSettings,
    "refiner": RefinerSettings,
}
for _method, _schema in METHODS.items():
    ConfigStore.instance().store(_method, _schema, group="schema")
# ${adapting:A,B} is A in a run that starts from a model, and B in any other.
OmegaConf.register_new_resolver("adapting", lambda warm, cold, *, _root_: warm if _root_.init else cold, replace=True)


def read_settings(cfg: DictConfig) -> Settings | RefinerSettings:
    keys = [str(key) for key in cfg if key != "hydra"]
    config: Any = OmegaConf.to_container(OmegaConf.masked_copy(cfg, keys), resolve=True, throw_on_missing=True)
    try:
        return TypeAdapter(METHODS[cfg.method]).validate_python(config)
    except ValidationError as error:
        raise WsodError("\n".join(map(_explain, error.errors()))) from error


def _explain(problem: Mapping[str, Any]) -> str:
    key = ".".join(map(str, problem["loc"]))
    if problem["type"] == "unexpected_keyword_argument":
        return f"Nothing in this recipe reads {key}. Leave it out; `--cfg job` lists the settings that there are."
    return f"{key}={problem['input']} is refused. {problem['msg']}."
