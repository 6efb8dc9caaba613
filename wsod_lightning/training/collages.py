"""Photos that a collection lacks: a small object in a scene, one on another, a shop's photo, a close-up, and none."""

import math
from collections import deque
from collections.abc import Callable, Mapping, Sequence

import torch
import torch.nn.functional as F
from scipy.ndimage import distance_transform_cdt
from torch import Tensor

from wsod_lightning.caching.image_set import Batch, TrainingSet, unit_range
from wsod_lightning.errors import WsodError
from wsod_lightning.networks.layers import resized
from wsod_lightning.networks.sod import SodNetwork
from wsod_lightning.networks.stages import Features
from wsod_lightning.pseudo_labels.words import PEOPLE
from wsod_lightning.training import drawing
from wsod_lightning.training.drawing import uniform

_TRIES = 40  # photos that are looked at for a part of a collage, before the most fitting is taken
_CELLS = 44  # along each side, at which labels are searched
_LEAST_CLOSE_UP = 0.01  # of its photo. A smaller object would be enlarged to a blur
_KEPT = 128  # collages that may be shown again


def _moved(layers: Tensor, scale: float, centre: Sequence[float]) -> Tensor:
    """[1, C, H, W], scaled around a new centre (x, y) in [-1, 1], and flipped half the time."""
    flip, side = 1 if uniform(0, 1) < 0.5 else -1, max(2, round(scale * layers.shape[-1]))
    affine = torch.tensor([[[flip, 0, -flip * centre[0]], [0, 1, -centre[1]]]]) / scale
    places = F.affine_grid(affine, list(layers.shape), False)
    return F.grid_sample(resized(layers, (side, side), antialias=True), places, align_corners=False)


def _over(scene: Tensor, layers: Tensor) -> Tensor:
    """The object of `layers` before the photo of `scene`, with its label alone."""
    return torch.cat([scene[:, :3].lerp(layers[:, :3], layers[:, 3:4]), layers[:, 3:4]], 1)


class Collages:
    """Each is [1, 4, size, size]: a photo and its label. `shares` gives the weight of each kind, by its method's name.

    A step makes one, whose pass through the trunk costs as much as the rest of the step, and repeats `repeats` others.
    `living` says of each category whether it is a person or an animal, and `shows_life` whether a row's photo has one.
    """

    def __init__(
        self,
        images: TrainingSet,
        living: Sequence[bool],
        shows_life: Callable[[int], bool],
        shares: Mapping[str, float],
        repeats: int,
    ) -> None:
        pasted = self.distant, self.shrunk, self.perched, self.bystander, self.product
        kinds = {each.__name__: each for each in (*pasted, self.close_up, self.empty, self.landscape)}
        if unknown := set(shares) - set(kinds):
            raise WsodError(f"There is no collage called {min(unknown)}. Choose among {', '.join(kinds)}.")
        self.kinds, self.weights = [kinds[name] for name in shares], torch.tensor([*map(float, shares.values())])
        self.images, self.repeats, self.rows = images, repeats, range(len(images))
        self.living = [row for row in self.rows if living[images.categories[row]]]
        self.people = [row for row in self.rows if images.category_name(row) in PEOPLE]
        self.lifeless = [row for row in self.rows if not (living[images.categories[row]] or shows_life(row))]
        self.recent: deque[tuple[Tensor, Features]] = deque(maxlen=_KEPT)

    @torch.no_grad()
    def added_to(self, batch: Batch, sod: SodNetwork, fresh_start: bool) -> Batch:
        """An epoch makes a `fresh_start`, so that a resumed run repeats an unbroken one."""
        assert batch.target is not None and batch.features is not None
        if fresh_start:
            self.recent.clear()
        collage = self.kinds[int(self.weights.multinomial(1))]().clamp(0, 1).to(batch.target.device)
        self.recent.append((collage, sod.backbone.trunk(sod.normalise(collage[:, :3]))))
        chosen = [self.recent[at] for at in [-1, *torch.randint(len(self.recent), (self.repeats,)).tolist()]]
        collages, features = torch.cat([each for each, _ in chosen]), [batch.features, *(each for _, each in chosen)]
        photo, depth, _ = batch.inputs
        if depth is not None:  # flat
            depth = torch.cat([depth, torch.zeros_like(collages[:, :1])])
        tokens = [each.tokens for each in features if each.tokens is not None]
        return batch._replace(
            inputs=batch.inputs._replace(photo=torch.cat([photo, collages[:, :3]]), depth=depth),
            target=torch.cat([batch.target, collages[:, 3:]]),
            features=Features(
                [torch.cat(level) for level in zip(*(each.maps for each in features), strict=True)],
                torch.cat(tokens) if tokens else None,
            ),
        )

    def distant(self) -> Tensor:
        """An object, cut out and small, in another photo's background."""
        small = self._small(self.rows, (uniform(-0.5, 0.5), uniform(-0.4, 0.5)))
        return _over(self.empty(), small)

    def shrunk(self) -> Tensor:
        """The same with its own surroundings, which fade out, so that no cut gives it away."""
        small = self._small(self.rows, (uniform(-0.35, 0.35), uniform(-0.35, 0.35)), least=0.3)
        reach = self.images.size // 20
        faded = F.avg_pool2d(
            F.avg_pool2d(small[:, 4:], (1, 2 * reach + 1), 1, (0, reach)), (2 * reach + 1, 1), 1, (reach, 0)
        )
        return self.empty().lerp(small[:, :4], torch.maximum(2 * faded - 1, small[:, 3:4]))

    def perched(self) -> Tensor:
        """A small person or animal on a large thing, which is then no longer what one looks at."""
        if not (self.living and self.lifeless):
            return self.distant()
        support = self._largest(self.lifeless, 3)
        y, x = divmod(int((self._cells(support).flatten() + 1e-6).multinomial(1)), _CELLS)
        small = self._small(self.living, [0.7 * (2 * at / _CELLS - 1) for at in (x, y)])
        return _over(self._layers(support), small)

    def bystander(self) -> Tensor:
        """A person at the lower edge, before things that would otherwise be looked at."""
        if not (self.people and self.lifeless):
            return self.perched()
        scale, (person,), (scene,) = uniform(0.55, 1), self._draw(self.people, 1), self._draw(self.lifeless, 1)
        return _over(self._layers(scene), _moved(self._layers(person), scale, (uniform(-0.65, 0.65), 1.05 - scale)))

    def product(self) -> Tensor:
        """A large object in a studio. Most are plain or printed, or the other collages would make that background."""
        size, layers = self.images.size, self._sized(self.rows, uniform(0.1, 0.45), (0, 0), 0, 1.3)
        if uniform(0, 1) < 0.8:
            outline = drawing.outline(size) if uniform(0, 1) < 0.65 else layers[:, 3:4]
            colour = torch.rand(3) if uniform(0, 1) < 0.65 else torch.rand(1).square().repeat(3)
            surface = drawing.surface(size, colour, shading=0.12)
            if uniform(0, 1) < 0.5:
                surface = drawing.lettered(surface)
            if uniform(0, 1) < 0.25:
                surface = _over(surface, self._small(self.rows, (uniform(-0.1, 0.1), uniform(-0.3, 0.3))))[:, :3]
            layers = torch.cat([surface, outline], 1)
        scene = self.empty()[:, :3] if uniform(0, 1) < 0.15 else drawing.studio(size)
        return _over(scene * (1 - drawing.shadow(layers[:, 3:4])), layers)

    def close_up(self) -> Tensor:
        """A photo cropped to its object, which the frame may cut. The others would make so large a one a scene."""
        row = self._largest(self.rows, 2)
        layers, shown = self._layers(row)[:, :4], self.images.union(row) > 127
        if shown.sum() < _LEAST_CLOSE_UP * shown.numel():
            return layers
        for axis, line in enumerate([shown.any(1), shown.any(0)], 2):
            first, last = line.nonzero()[[0, -1], 0].tolist()
            cut = 0.35 if axis == 2 else 0.1  # a portrait ends at the chest
            start = max(0, round(first - (last - first) * uniform(-0.1, 0.2)))
            stop = min(len(line), round(last + (last - first) * uniform(-cut, 0.2)) + 1)
            layers = layers.narrow(axis, start, stop - start)
        return resized(layers.flip(3) if uniform(0, 1) < 0.5 else layers, shown.shape)

    def empty(self) -> Tensor:
        """The largest square of some photo's background."""

        def room(row: int) -> Tensor:
            free = F.pad((self._cells(row) < 0.1).float(), (1, 1, 1, 1))
            return torch.from_numpy(distance_transform_cdt(free.numpy())[1:-1, 1:-1]).flatten()

        row = max(self._draw(self.rows, _TRIES // 4), key=lambda row: room(row).max())
        (reach, at), size = map(int, room(row).max(0)), self.images.size
        top, left = (max(0, cell - reach + 1) * size // _CELLS for cell in divmod(at, _CELLS))
        side = max(1, (2 * reach - 1) * size // _CELLS)
        return resized(self._layers(row)[:, :4, top : top + side, left : left + side], (size, size))

    def landscape(self) -> Tensor:
        return F.pad(drawing.landscape(self.images.size), (0, 0, 0, 0, 0, 1))

    def _largest(self, rows: Sequence[int], count: int) -> int:
        """Of `count` rows drawn, the one with the largest object."""
        return max(self._draw(rows, count), key=lambda row: self._cells(row).sum())

    def _small(self, rows: Sequence[int], centre: Sequence[float], least: float = 0) -> Tensor:
        return self._sized(rows, math.exp(uniform(math.log(0.006), math.log(0.08))), centre, least, 0.9)

    def _sized(self, rows: Sequence[int], share: float, centre: Sequence[float], least: float, most: float) -> Tensor:
        """A photo whose object the frame does not cut, scaled within limits so that this covers `share` of it."""

        def is_whole(row: int) -> bool:
            cells = self._cells(row)
            return bool(cells.mean() > 0.02 and cells.sum() - cells[1:-1, 1:-1].sum() < 0.1 * _CELLS)

        drawn = self._draw(rows, _TRIES)
        layers = self._layers(next(filter(is_whole, drawn), drawn[0]))
        scale = math.sqrt(share / (float(layers[0, 3].mean()) + 1e-3))
        return _moved(layers, min(most, max(least, scale)), centre)

    def _layers(self, row: int) -> Tensor:
        """[1, 5, size, size]: the photo, its label, and ones."""
        photo, label = torch.from_numpy(self.images.pixels(row)[0]).permute(2, 0, 1), self.images.union(row)[None]
        return unit_range(torch.cat([photo, label, torch.full_like(label, 255)]))[None]

    def _cells(self, row: int) -> Tensor:
        return F.adaptive_avg_pool2d(unit_range(self.images.union(row))[None], _CELLS)[0]

    @staticmethod
    def _draw(rows: Sequence[int], count: int) -> list[int]:
        return [rows[at] for at in torch.randint(len(rows), (count,)).tolist()]
