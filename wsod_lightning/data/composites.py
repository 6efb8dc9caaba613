"""Training examples for the refiner: parts of photos, joined along a drawn outline, so that alpha is known."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from wsod_lightning.data.drawn_alpha import Canvas, blur, disc
from wsod_lightning.data.images import check_same_view, read_image
from wsod_lightning.data.masks import read_map
from wsod_lightning.data.preprocess import resize
from wsod_lightning.errors import WsodError

_LONGEST_SIDE = 400  # larger photos are reduced to the scale on which the outline is placed


class LabelledPhoto(NamedTuple):
    photo: np.ndarray  # uint8 [H, W, 3]
    label: np.ndarray  # uint8 [H, W], a model's
    outline: np.ndarray  # [N, 2], the x and y of points on the label's outline


class Scene(NamedTuple):
    photo: np.ndarray  # uint8 [side, side, 3]
    alpha: np.ndarray  # float32 [side, side] in [0, 1]


def source(photo: np.ndarray, label: np.ndarray) -> LabelledPhoto:
    edge = cv2.morphologyEx((label > 127).view(np.uint8), cv2.MORPH_GRADIENT, disc(1))
    return LabelledPhoto(photo, label, np.argwhere(edge)[::4, ::-1].astype(np.int16))


def read_source(photo_path: Path, label_path: Path) -> LabelledPhoto:
    photo, label = read_image(photo_path), read_map(label_path)
    check_same_view(label.shape, label_path, photo.shape, "its photo")
    height, width = (max(1, round(side * min(1, _LONGEST_SIDE / max(photo.shape)))) for side in photo.shape[:2])
    return source(resize(photo, (height, width)), resize(label, (height, width)))


class Composites:
    """`margin` is how many pixels the labels may be off. `real_share` of the scenes are a photo and its label.

    `spots` is the mean number of dark or background-coloured spots on an object, such as eyes, which are no holes.
    """

    def __init__(
        self, sources: Sequence[LabelledPhoto], margin: int = 4, real_share: float = 0, spots: float = 0
    ) -> None:
        self.sources = [each for each in sources if len(each.outline)]
        self.margin, self.real_share, self.spots = margin, real_share, spots
        if not self.sources:
            raise WsodError("Every label is empty or full. The refiner needs photos whose labels show an object.")

    def outline_scene(self, canvas: Canvas) -> Scene:
        """At about the scale of a photo of 400 x 300."""
        zoom = canvas.log_uniform(0.5, 1.25)
        if canvas.chance(self.real_share):
            photo, label = self._crop(canvas, self._pick(canvas), zoom)
            return Scene(photo, label / np.float32(255))
        return self._composite(canvas, zoom, hairy=canvas.chance(0.25), softness=(1, 0.5))

    def detail_scene(self, canvas: Canvas) -> Scene:
        """Enlarged, and as soft as a large photo is."""
        zoom = canvas.log_uniform(0.8, 4)
        photo, alpha = self._composite(canvas, zoom, hairy=canvas.chance(0.5), softness=(zoom, 0.8 * zoom))
        if canvas.chance(0.15):  # doubt that an earlier level left is not for this one to settle
            doubt = np.clip(0.4 + 0.4 * canvas.noise(canvas.log_uniform(30, 120)), 0, 1)
            alpha = alpha * (1 - doubt) if canvas.chance(0.5) else alpha + (1 - alpha) * doubt
        return Scene(photo, alpha)

    def _composite(self, canvas: Canvas, zoom: float, hairy: bool, softness: tuple[float, float]) -> Scene:
        """`softness` scales the lens's blur in the photo, and in alpha."""
        chosen = self._pick(canvas)
        photo, label = self._crop(canvas, chosen, zoom)
        core = cv2.erode((label > 200).view(np.uint8), disc(round(self.margin * zoom * canvas.uniform(0.5, 1.25))))
        front = _mirror(photo, core).astype(np.float32)
        body = canvas.with_parts(canvas.roughen(label) if canvas.chance(0.55) else canvas.shape())
        alpha = canvas.shrink(body)
        if hairy:
            front = _mix(front, blur(front, 4), blur(alpha, 1.5))  # a strand keeps its colour along its length
            alpha = canvas.with_hair(body)
        back = self._background(canvas, chosen, zoom, front)

        for _ in range(canvas.random.poisson(self.spots)):
            colour = back[tuple(canvas.random.integers(canvas.side, size=2))] * min(1, canvas.uniform(0, 2))
            front = _mix(0.85 * colour + 0.15 * front, front, canvas.spot(alpha))
        if canvas.chance(0.3):  # a cast shadow
            shadow = np.roll(blur(alpha, canvas.log_uniform(1, 6)), canvas.random.integers(-8, 9, 2).tolist(), (0, 1))
            back *= (1 - np.clip(canvas.uniform(0.1, 0.6) + 0.3 * canvas.noise(60), 0, 0.9) * shadow)[..., None]
        if canvas.chance(0.6):  # a surface is darker or lighter where it turns away
            rim = (1 - blur(alpha, canvas.log_uniform(0.8, 6))) * canvas.uniform(0.5, 2)
            light = (rim * canvas.noise(canvas.log_uniform(20, 80))).clip(-0.9, 0.7)
            front = _mix(np.full_like(front, 255), front, light.clip(0)) * (1 + light.clip(max=0))[..., None]
        in_light = canvas.chance(0.5)  # a camera mixes before its curve, an editor after it
        photo = np.sqrt(_mix(front * front, back * back, alpha)) if in_light else _mix(front, back, alpha)
        if canvas.chance(0.6):
            sigma = canvas.log_uniform(0.35, 1.0)
            photo, alpha = blur(photo, sigma * softness[0]), blur(alpha, sigma * softness[1])
        return Scene(_develop(canvas, photo), alpha)

    def _background(self, canvas: Canvas, chosen: LabelledPhoto, zoom: float, front: np.ndarray) -> np.ndarray:
        is_own = canvas.chance(0.5)
        photo, label = self._crop(canvas, chosen if is_own else self._pick(canvas), zoom, spread=0.6)
        if is_own or canvas.chance(0.6):
            photo = _mirror(photo, cv2.erode((label < 50).view(np.uint8), disc(round(self.margin * zoom))))
        back = photo.astype(np.float32)
        if canvas.chance(0.15):  # slats and twigs behind the object, which are no straps of it
            colour = front[tuple(canvas.random.integers(canvas.side, size=2))]
            back = _mix(np.full_like(back, colour * canvas.uniform(0.3, 1.1)), back, canvas.slats())
        if canvas.chance(0.2):
            back = blur(back, canvas.log_uniform(0.7, 4))
        if canvas.chance(0.25):  # camouflage
            back += np.float32(np.subtract(cv2.mean(front), cv2.mean(back))[:3] * canvas.uniform(0.4, 1))
        return back.clip(0, 255)

    def _pick(self, canvas: Canvas) -> LabelledPhoto:
        return self.sources[canvas.random.integers(len(self.sources))]

    def _crop(
        self, canvas: Canvas, chosen: LabelledPhoto, zoom: float, spread: float = 0.3
    ) -> tuple[np.ndarray, np.ndarray]:
        """The photo and its label around a point of the outline, which lies up to `spread` sides off the centre."""
        point = chosen.outline[canvas.random.integers(len(chosen.outline))]
        turn = cv2.getRotationMatrix2D((0, 0), canvas.uniform(-20, 20) * canvas.chance(0.5), zoom)
        turn[0] *= 1 if canvas.chance(0.5) else -1
        turn[:, 2] = canvas.side * (0.5 + canvas.random.uniform(-spread, spread, 2)) - turn[:, :2] @ point
        size = canvas.side, canvas.side
        photo, label = (cv2.warpAffine(part, turn, size, borderMode=cv2.BORDER_REFLECT) for part in chosen[:2])
        return photo, label


def _mirror(photo: np.ndarray, keep: np.ndarray) -> np.ndarray:
    """Fill what lies outside `keep` with the reflection of what lies inside."""
    if not keep.any():
        return photo
    _, owner = cv2.distanceTransformWithLabels(1 - keep, cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL)
    nearest = cv2.findNonZero(keep).astype(np.float32).take(np.asarray(owner, np.int32) - 1, axis=0)
    reflected = 2 * nearest - np.indices(keep.shape, np.float32)[::-1].transpose(1, 2, 0)
    lands_inside = _sample(keep, reflected)
    return _sample(photo, cv2.copyTo(reflected, lands_inside, nearest))


def _sample(image: np.ndarray, points: np.ndarray) -> np.ndarray:
    return cv2.remap(image, points[..., 0], points[..., 1], cv2.INTER_NEAREST)


def _mix(front: np.ndarray, back: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    return cv2.blendLinear(front, back, alpha, 1 - alpha)


def _develop(canvas: Canvas, photo: np.ndarray) -> np.ndarray:
    """What a camera does: sharpening, grain and JPEG."""
    if canvas.chance(0.3):
        photo = photo + canvas.uniform(0.3, 1.5) * (photo - blur(photo, canvas.uniform(0.6, 1.5)))
    if canvas.chance(0.4):
        photo = photo + canvas.log_uniform(1, 6) * canvas.noise(canvas.uniform(1, 2))[..., None]
    photo = photo.clip(0, 255).astype(np.uint8)
    if canvas.chance(0.75):
        _, packed = cv2.imencode(".jpg", photo[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, int(canvas.uniform(60, 98))])
        photo = np.asarray(cv2.imdecode(packed, cv2.IMREAD_COLOR))[..., ::-1]
    return photo


def vary(canvas: Canvas, scene: Scene) -> Scene:
    """Mirrored and recoloured, so that a scene can serve more than once."""
    saturation = 0 if canvas.chance(0.03) else canvas.log_uniform(0.7, 1.4)
    mixing = (saturation * np.eye(3) + (1 - saturation) / 3) * canvas.uniform(0.6, 1.2)
    photo = cv2.transform(scene.photo, canvas.random.permutation(mixing) if canvas.chance(0.2) else mixing)
    return Scene(cv2.flip(photo, 1), cv2.flip(scene.alpha, 1)) if canvas.chance(0.5) else Scene(photo, scene.alpha)
