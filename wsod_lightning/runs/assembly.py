"""From a method's settings to its LightningModule, its data and its callbacks."""

import logging
import math
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from lightning import Callback, Trainer
from lightning.pytorch.callbacks import LambdaCallback

from wsod_lightning.caching import cache_folder
from wsod_lightning.caching.features import clip_patches
from wsod_lightning.caching.image_set import ImageSet, MaskedSet, TrainingSet
from wsod_lightning.data.masks import read_map, read_mask
from wsod_lightning.data.preprocess import resize
from wsod_lightning.errors import WsodError
from wsod_lightning.inference.model_file import classes_in, load_model
from wsod_lightning.networks.clip import load_clip
from wsod_lightning.networks.cmsalgan.discriminator import Discriminator
from wsod_lightning.networks.cmsalgan.generator import Generator
from wsod_lightning.networks.cmsalgan.stream import DilatedEncoder
from wsod_lightning.networks.csel import Csel
from wsod_lightning.networks.listener import Listener
from wsod_lightning.networks.sod import SodNetwork
from wsod_lightning.networks.warm_start import warm_start
from wsod_lightning.pseudo_labels.callback import LabelRecipe, PseudoLabelRefresh, RoundReport
from wsod_lightning.pseudo_labels.history import LabelHistory
from wsod_lightning.pseudo_labels.initial import Blended, FromModel
from wsod_lightning.pseudo_labels.refiner_pool import refine_all
from wsod_lightning.pseudo_labels.words import SURROUNDINGS, WordReader, living_things, rival_words
from wsod_lightning.runs.components import build
from wsod_lightning.runs.datasets import Datasets
from wsod_lightning.runs.settings import CmSalGanSettings, Settings, WeakSupervision
from wsod_lightning.stopwatch import Stopwatch
from wsod_lightning.threads import cores
from wsod_lightning.training.augmentation import RandomCrop
from wsod_lightning.training.cmsalgan_module import CmSalGan
from wsod_lightning.training.collages import Collages
from wsod_lightning.training.datamodule import ImageData, Loading, SaliencyData, random_batches
from wsod_lightning.training.hardware import loader_workers
from wsod_lightning.training.module import Optimisation, ReadMask, SaliencyModule, WeaklySupervised

log = logging.getLogger(__name__)


class Assembly(NamedTuple):
    module: SaliencyModule
    data: ImageData
    callbacks: Sequence[Callback] = ()
    refresh: PseudoLabelRefresh | None = None


def weak_supervision(
    settings: WeakSupervision, files: Datasets, trainer: Trainer, report: RoundReport, stopwatch: Stopwatch
) -> Assembly:
    rule, refiner = build(settings.update), build(settings.refiner)
    images = _training_set(settings, files)
    loading, validation, validation_mask = _loading(settings, files, trainer)
    data = SaliencyData(images, build(settings.augmentation), loading, validation)

    sod = build_network(settings)
    callbacks = [start_from(files.model, sod, settings)] if files.model else []
    hears_words = bool(sod.csel and settings.words)  # before it has trained here
    sod.refiner = refiner and refiner.graph
    sod.corrections += sum(files.corrections.counts()[kind] for kind in ("drawn", "accepted"))
    listener = build_listener(settings, sod, images.category_names) if settings.words else None
    csel = build_csel(settings, images.category_names) if rule and rule.needs_csel and not listener else None
    collages = build_collages(settings, images, sod, trainer.strategy.root_device) if settings.collages else None
    loss, compiled = build(settings.loss), settings.network.compile
    module = WeaklySupervised(sod, csel, loss, _optimisation(settings), validation_mask, compiled, listener, collages)

    workers = settings.pseudo_labels.workers or max(1, min(32, cores() // trainer.num_devices))
    refiners = [partial(refine_all, build(settings.crf), workers=workers)] if settings.crf else []
    refiners += [partial(refine_all, refiner.refine_label, workers=workers)] if refiner else []
    initial, discovery = build(settings.initial_labels), build(settings.discovery)
    fresh_share = settings.pseudo_labels.fresh_share
    if hears_words or files.model and len(images) == len(images.rows):  # only a word can part a photo's objects
        own = FromModel(initial.use_provided, settings.data.batch_size, hears_words)
        initial = Blended(initial.use_provided, own, initial, fresh_share) if fresh_share else own
    discover = None if hears_words and not fresh_share else discovery
    recipe = LabelRecipe(initial, rule, settings.pseudo_labels.tau, settings.data.batch_size, discover, refiners)
    history = LabelHistory(images, {name: partial(_mask_reader(settings), path) for name, path in files.audit.items()})

    def cache_trunk(*_: object) -> None:
        if sod.has_trunk:
            with stopwatch("features"):
                data.cache_trunk(sod.backbone, module.device)
        if listener:
            with stopwatch("features"):
                images.patches = clip_patches(listener.clip, discovery.clip_size, images, module.device)

    refresh = PseudoLabelRefresh(recipe, data, history, report, stopwatch)
    return Assembly(module, data, [*callbacks, LambdaCallback(on_fit_start=cache_trunk), refresh], refresh)


def _training_set(settings: WeakSupervision, files: Datasets) -> TrainingSet:
    data, rows = settings.data, [(each, word) for each in files.training for word in files.categories[each.name]]
    samples, words = zip(*rows, strict=True)
    images = TrainingSet(samples, words, data.size, cache_folder(settings.cache_dir))
    images.int8_features = settings.network.int8_features
    for index, (sample, word) in enumerate(rows):
        if (key := (sample.name, word)) in files.corrections.masks:
            images.correct(index, files.corrections.read(key, (data.size, data.size), data.object_values or ()))
    return images


def build_network(settings: WeakSupervision) -> SodNetwork:
    torch.manual_seed(settings.seed)
    backbone, network = build(settings.backbone), settings.network
    if network.freeze_backbone:
        backbone.freeze(network.tuned_blocks)
    decoder = build(settings.decoder, channels=backbone.channels)
    fusion = network.fusion or (None if getattr(decoder, "uses_depth", False) else "after_trunk")
    return SodNetwork(backbone, decoder, settings.data.size, settings.data.depth, fusion)  # type: ignore[arg-type]


def start_from(path: Path, sod: SodNetwork, settings: WeakSupervision) -> Callback:
    """Gives `sod` the model's weights, and its CSEL if the recipe has words. The callback keeps its statistics."""
    with torch.random.fork_rng([]):
        model = load_model(path, classes_in(sod))
    if not isinstance(model, SodNetwork):
        raise WsodError(f"{path} is no weakly supervised model, so it cannot start one. Give another as init.")
    try:
        norms = warm_start(sod, model)
    except WsodError as error:
        raise WsodError(
            f"{path} does not fit this recipe:\n{error}\nGive the experiment and the settings that it was trained with."
        ) from error
    sod.corrections = model.corrections
    if model.csel and settings.words:
        clip = model.csel.clip_name, model.csel.clip_pretrained
        if clip != (settings.words["clip_name"], settings.words["clip_pretrained"]):
            raise WsodError(f"{path} hears words through another CLIP. Set discovery.clip to it: {clip}.")
        sod.csel = model.csel
        sod.csel.size = settings.words["size"]
    elif model.csel and settings.network.keep_csel:
        sod.csel = model.csel.requires_grad_(False)
    elif model.csel:
        log.warning(f"{path} hears words, and the new model will not. To keep that, add words=csel.")
    elif settings.words:
        log.warning(f"{path} cannot hear words, so CSEL starts fresh and learns from these photos alone.")
    return LambdaCallback(on_train_epoch_start=lambda *_: norms.eval())


def build_listener(settings: WeakSupervision, sod: SodNetwork, categories: Sequence[str]) -> Listener:
    """Gives `sod` a CSEL of its own, unless it has brought one."""
    channels = sod.backbone.channels[sod.backbone.deepest]
    with torch.random.fork_rng([]):  # so that the SOD network starts alike with words and without
        clip = load_clip(settings.words["clip_name"], settings.words["clip_pretrained"])
        sod.csel = sod.csel or build(settings.words, _partial_=True)(clip, [*rival_words(), *SURROUNDINGS], channels)
    sod.csel.vocabulary = sorted({*sod.csel.vocabulary, *categories})
    return Listener(sod.csel, clip, categories)


def build_collages(settings: WeakSupervision, images: TrainingSet, sod: SodNetwork, device: torch.device) -> Collages:
    if not sod.has_trunk:
        raise WsodError("Collages need a frozen backbone with no Eq. 1 before it. Set collages=none.")
    with torch.random.fork_rng([]):
        clip = build(settings.discovery["clip"])()
    reader = WordReader(clip, settings.discovery["clip_size"], images, device)
    living = living_things(clip, reader.words).tolist()
    return build(settings.collages, _partial_=True)(images, living, reader.shows_life)


def build_csel(settings: WeakSupervision, categories: Sequence[str]) -> Csel:
    # As a partial, because Hydra would read a "${" in a category's name as an interpolation.
    return build(settings.csel, _partial_=True)(categories=categories, mixed_clip=not settings.trainer["precision"])


def cmsalgan(settings: CmSalGanSettings, files: Datasets, trainer: Trainer) -> Assembly:
    gan, size, cache_dir = settings.cmsalgan, settings.data.size, cache_folder(settings.cache_dir)
    uncropped, crop = round(size / gan.crop), RandomCrop(size)
    read = read_map if settings.data.masks else _mask_reader(settings)
    images = MaskedSet(
        files.training, files.masks, lambda path: resize(read(path), (uncropped,) * 2), uncropped, cache_dir
    )
    loading, validation, validation_mask = _loading(settings, files, trainer)
    edge_batch = None
    if files.edges:
        edges = MaskedSet(
            files.edges.samples, files.edges.masks, partial(square_edges, uncropped), uncropped, cache_dir
        )
        edge_batch = random_batches(edges, crop, loading.batch_size)

    torch.manual_seed(settings.seed)
    views = ["rgb", "depth"] if gan.streams == "both" else [gan.streams]
    encoders = {view: DilatedEncoder(gan.encoder, gan.pretrained) for view in views}
    edge_width = gan.edge_width if gan.edge else None
    generator = Generator(encoders, size, gan.widths, gan.attention, gan.global_width, gan.local_width, edge_width)
    discriminator = Discriminator(size) if gan.adversarial and len(views) == 2 else None
    optimisation = _optimisation(settings, discriminator_lr_scale=gan.discriminator_lr_scale)
    module = CmSalGan(generator, discriminator, optimisation, settings.edge_epochs, edge_batch, validation_mask)
    return Assembly(module, ImageData(images, crop, loading, validation))


def square_edges(size: int, path: Path) -> np.ndarray:
    """Every pixel that an edge touches, since averaging would fade a thin line away."""
    lines = (read_mask(path) > 127).astype(np.float32)
    return 255 * (resize(lines, (size, size)) > 0).astype(np.uint8)


def _loading(settings: Settings, files: Datasets, trainer: Trainer) -> tuple[Loading, ImageSet | None, ReadMask | None]:
    """How batches are loaded, and the validation images with their masks."""
    data = settings.data
    workers = loader_workers(trainer.strategy.root_device) if data.workers is None else data.workers
    loading = Loading(data.batch_size, workers, settings.seed, data.min_epoch_images)
    if not (scored := files.validation):
        return loading, None, None
    if len(scored.samples) < trainer.world_size:
        raise WsodError(f"data.val needs an image for each of the {trainer.world_size} processes. Use fewer devices.")
    images = ImageSet(scored.samples, data.size, cache_folder(settings.cache_dir))
    return loading, images, lambda index: _mask_reader(settings)(scored.masks[index])


def _mask_reader(settings: Settings) -> Callable[[Path], np.ndarray]:
    return partial(read_mask, object_values=settings.data.object_values or ())


def _optimisation(settings: Settings, discriminator_lr_scale: float = 1) -> Optimisation:
    steps = settings.trainer["max_steps"]
    return Optimisation(
        **vars(settings.optimizer),
        max_steps=math.inf if steps < 0 else steps,
        seed=settings.seed,
        discriminator_lr_scale=discriminator_lr_scale,
    )
