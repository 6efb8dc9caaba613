"""CSEL, Eq. 5-10, over frozen CLIP and DINOv2 features. No weight belongs to a category, so it takes any word."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from wsod_lightning.networks.context import ContextDecoder
from wsod_lightning.networks.layers import describe, resized
from wsod_lightning.networks.stages import CselOutput, Encoding, Spec

if TYPE_CHECKING:  # a photo without a word never imports CLIP
    from open_clip import CLIP

CONTEXT = "a photo of a"  # where the learned prompt starts
CLIP_BLOCKS = 4  # whose values `patch_features` adds up, at prediction
_SYNONYM = 0.5  # the cosine from which a rival says the same as the word, and so is none
_SMOOTHING = 0.15  # the temperature at which CLIP's reading is averaged over the patches that DINOv2 finds alike
_SCALE, _PREDICTING_SCALE = 40, 52  # from cosines to log odds: of the small patches in training, and of the finer ones
_PRESENT, _DECISIVE = -4.0, 50  # the log odds from which a word counts as present, and the slope there
_TRUST = 0.5  # in what pasted scenes have taught. In real ones, neighbours are harder to tell apart
_TRANSLATED = 0.4  # the share of the translated tokens in the last reading
_SHARED = 0.25  # the least share of the salient map, and of a word's, that the two have in common
_REJECTED = -22  # the logit below which a word leaves a part of the salient object out, as a motorcycle does its rider
_AROUND = 1.5  # patches by which a word's map spills over its object
_READINGS = 3  # as CLIP sees the word, averaged over like patches, and joined with the translated tokens


def _peak(maps: Tensor) -> Tensor:
    return maps.amax((-2, -1), keepdim=True)


def _at_zero(layer: nn.Conv2d) -> nn.Conv2d:
    for weight in layer.parameters():
        nn.init.zeros_(weight)
    return layer


def outlined(logits: Tensor, salient: Tensor) -> Tensor:
    """Where a word means the salient object or a large part of it, its map takes the SOD network's finer outline.

    `logits` [B, K, h, w] are the words', and `salient` [B, 1, H, W] the SOD network's. The result is [B, K, H, W].
    """
    side = 2 * round(_AROUND * salient.shape[-1] / logits.shape[-1]) + 1
    logits, shown = resized(logits, salient.shape[-2:]), salient.sigmoid()
    around = F.max_pool2d(F.max_pool2d(shown, (1, side), 1, (0, side // 2)), (side, 1), 1, (side // 2, 0)) > 0.5
    named = logits.sigmoid()
    both, of_shown, of_named = (maps.sum((2, 3), keepdim=True) + 1e-6 for maps in (named * shown, shown, named))
    surplus = torch.minimum(both / of_shown, both / of_named) - _SHARED
    own = salient * (0.5 + (logits / 10).sigmoid())  # of two words that take it, the better fitting still wins a pixel
    own = torch.minimum(own, logits - _REJECTED)
    return logits + (10 * surplus).clamp(0, 1) * around * (own - logits)


class Growth(nn.Module):
    """Corrects a guess at the word's objects, by what DINOv2 finds like them."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.mix = nn.Sequential(nn.Conv2d(2 * width + 4, width, 1), nn.ReLU(), nn.Conv2d(width, width, 3, padding=1))
        self.head = _at_zero(nn.Conv2d(width, 1, 1))

    def forward(self, state: Tensor, guess: Tensor, likeness: Tensor, blend: Tensor) -> tuple[Tensor, Tensor]:
        """`state` is [B, K, C, h, w] and `guess` [B, K, 1, h, w]. The matrices are [B, h·w, h·w]."""

        def through(matrix: Tensor, maps: Tensor) -> Tensor:
            return (maps.flatten(3).flatten(1, 2) @ matrix).view(maps.shape)

        sides = torch.cat([guess.square(), (1 - guess).square()], 2)
        inside, outside = through(likeness, sides / (sides.sum((3, 4), keepdim=True) + 1e-3)).chunk(2, 2)
        lead = inside - outside
        relative = [maps / (_peak(maps.abs()) + 1e-3) for maps in (inside, lead)]
        cues = [state, through(blend, state), guess, 3 * lead, *relative]
        mixed = state.flatten(0, 1) + self.mix(torch.cat(cues, 2).flatten(0, 1))
        return mixed.view(state.shape), self.head(mixed).view(guess.shape)


class WordCsel(nn.Module):
    """A word is scored against fixed `rivals`, which stand where the paper has the other categories.

    CLIP is no part of it: the caller brings it, by `clip_name` and `clip_pretrained`, and shows it photos at `size`.
    `vocabulary` only records the words that it trained on.
    """

    rivals: Tensor

    def __init__(
        self,
        clip_name: str,
        clip_pretrained: str | None,
        size: int,
        channels: int,
        context_shape: Sequence[int],
        rivals_shape: Sequence[int],
        vocabulary: Sequence[str] = (),
        width: int = 24,
        steps: int = 3,
    ) -> None:
        super().__init__()
        self.clip_name, self.clip_pretrained, self.size = clip_name, clip_pretrained, size
        self.vocabulary, self.width = list(vocabulary), width
        self.register_buffer("rivals", torch.zeros(*rivals_shape))
        self.context = nn.Parameter(torch.zeros(*context_shape))
        self.context_decoder = ContextDecoder(rivals_shape[1], width=64, layers=1)
        self.translation = _at_zero(nn.Conv2d(channels, rivals_shape[1], 1))  # the backbone's tokens, in CLIP's terms
        self.matching_head = nn.Sequential(nn.Conv2d(2 * _READINGS, width, 1), nn.ReLU(), nn.Conv2d(width, 1, 1))
        self.entry = nn.Sequential(nn.Conv2d(4 * _READINGS, width, 3, padding=1), nn.ReLU())
        self.growths = nn.ModuleList(Growth(width) for _ in range(steps))

    @classmethod
    def untrained(
        cls, clip: CLIP, rivals: Sequence[str], channels: int, clip_name: str, clip_pretrained: str | None, size: int
    ) -> Self:
        from wsod_lightning.networks.clip import text_features, tokenise

        context = clip.token_embedding.weight[tokenise([CONTEXT], clip.context_length)[0][1:-1]]
        texts = text_features(clip, [f"{CONTEXT} {name}." for name in rivals])
        csel = cls(clip_name, clip_pretrained, size, channels, context.shape, texts.shape)
        csel.context.data.copy_(context)
        csel.rivals.copy_(texts)
        return csel

    def encode_words(self, clip: CLIP, words: Sequence[str]) -> Tensor:
        """Eq. 5: unit vectors [K, D]."""
        from wsod_lightning.networks.clip import encode_endings, tokenise

        rows = tokenise([f"{word}." for word in words], clip.context_length - len(self.context))
        prefix = torch.cat([clip.token_embedding.weight[rows[0][:1]], self.context])
        return F.normalize(encode_endings(clip, prefix, [row[1:] for row in rows]).float(), dim=-1)

    def forward(self, patches: Tensor, encoding: Encoding, words: Tensor, given: bool = False) -> CselOutput:
        """Each of `words` [B, K, D] by itself, in CLIP's `patches` [B, D, g, g]. The maps are [B, K, h, w].

        The category map shows what is most like the word. Unless the word is `given` as present, it may be empty,
        and is `outlined`.
        """
        tokens = F.normalize(encoding.tokens.float(), dim=1)
        likeness = tokens.flatten(2).mT @ tokens.flatten(2)
        blend = (likeness / _SMOOTHING).softmax(1)
        predicting = not (given or self.training)
        odds = self._odds(patches.float(), tokens, words, blend, _PREDICTING_SCALE if predicting else _SCALE)
        matching = self.matching_head(torch.cat([odds / 4, odds.sigmoid()], 2).flatten(0, 1)).view(odds[:, :, 0].shape)

        below = odds - _peak(odds)
        share = odds.sigmoid() / (_peak(odds).sigmoid() + 1e-6)
        cues = torch.cat([(odds / 4).clamp(min=-3), (below / 4).clamp(min=-3), below.exp(), share], 2)
        state = self.entry(cues.flatten(0, 1)).unflatten(0, odds.shape[:2])
        logits = first = 3 * (share[:, :, -1:].logit(0.02) + 1)  # the object: from a quarter of the best patch's match
        for growth in self.growths:
            state, correction = growth(state, logits.sigmoid(), likeness, blend)
            logits = first + (1 if self.training else _TRUST) * correction
        if predicting:
            logits = outlined(logits[:, :, 0], encoding.logits.float())[:, :, None]
            logits = torch.minimum(logits, _DECISIVE * (_peak(odds[:, :, -1:]) - _PRESENT))
        return CselOutput(_peak(matching).flatten(1), matching, logits[:, :, 0])

    def translation_loss(self, patches: Tensor, tokens: Tensor) -> Tensor:
        """How far the translated `tokens` of whole photos are from CLIP's `patches` of them."""
        translated = self.translation(F.normalize(resized(tokens, patches.shape[-2:], antialias=True), dim=1))
        return (translated - F.normalize(patches, dim=1)).square().sum(1).mean()

    def _odds(self, patches: Tensor, tokens: Tensor, words: Tensor, blend: Tensor, scale: float) -> Tensor:
        """Eq. 6 and 8: [B, K, readings, h, w], the log odds of each word against its rivals."""
        flat, centre, grid = F.normalize(patches.flatten(2), dim=1), self.rivals.mean(0), tokens.shape[-2:]
        with torch.no_grad():  # or it would fit the training words, and forget CLIP's others
            translated = self.translation(tokens).flatten(2)

        def centred(texts: Tensor) -> Tensor:  # without what all prompts have in common
            return F.normalize(texts - centre, dim=-1)

        def readings(texts: Tensor) -> Tensor:
            texts = scale * centred(texts)
            seen = resized((texts @ flat).unflatten(2, patches.shape[-2:]), grid).flatten(2)
            averaged = seen @ blend
            return torch.cat([seen, averaged, averaged + _TRANSLATED * (texts @ translated - averaged)], 2)

        own, rivals = readings(self.context_decoder(words, flat.mT, apart=True)), readings(self.rivals)
        counts, best = centred(words) @ centred(self.rivals).T < _SYNONYM, rivals.amax(1, keepdim=True)
        odds = own - best - (counts.to(own.dtype) @ (rivals - best).exp() + 1e-4).log()
        return odds.unflatten(2, (_READINGS, *grid))

    def spec(self) -> Spec:
        return describe(
            self,
            clip_name=self.clip_name,
            clip_pretrained=self.clip_pretrained,
            size=self.size,
            channels=self.translation.in_channels,
            context_shape=list(self.context.shape),
            rivals_shape=list(self.rivals.shape),
            vocabulary=self.vocabulary,
            width=self.width,
            steps=len(self.growths),
        )
