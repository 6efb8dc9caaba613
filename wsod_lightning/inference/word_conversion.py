"""CSEL and the two towers of its CLIP as ONNX graphs."""

import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import onnx
import open_clip
import torch
import torch.nn.functional as F
from open_clip import CLIP
from tokenizers import Regex, Tokenizer, models, pre_tokenizers
from torch import Tensor

from wsod_lightning.errors import NotConvertible
from wsod_lightning.inference.conversion import probes
from wsod_lightning.inference.graph_words import WORDS_AT_ONCE
from wsod_lightning.inference.int8 import as_int8
from wsod_lightning.inference.metadata import KEY
from wsod_lightning.inference.sessions import Graph
from wsod_lightning.inference.torch_runtime import TorchRuntime
from wsod_lightning.inference.tracing import Stage, trace
from wsod_lightning.networks.clip import load_clip, patch_features
from wsod_lightning.networks.stages import Encoding, Inputs
from wsod_lightning.networks.weights import fetching
from wsod_lightning.networks.word_csel import CLIP_BLOCKS

log = logging.getLogger(__name__)

_LEAST_COSINE = 0.95  # between a converted CLIP's patches and PyTorch's, on average


def convert_csel(path: Path) -> bytes:
    return csel_graph(TorchRuntime(path, "cpu")).SerializeToString()


@torch.no_grad()
def csel_graph(model: TorchRuntime, count: int = WORDS_AT_ONCE) -> onnx.ModelProto:
    """From `patches`, a photo's encoding and `count` `words` to `word_logits`. It needs none of CLIP's weights."""
    network, csel = model.word_network()
    with fetching(f"CLIP {csel.clip_name}"):
        shape = open_clip.get_model_config(csel.clip_name)
        width, side = shape["embed_dim"], csel.size // shape["vision_cfg"]["patch_size"]

    def hear(patches: Tensor, logits: Tensor, tokens: Tensor, words: Tensor) -> Tensor:
        return csel(patches, Encoding(logits, tokens), words).category_logits

    image = torch.zeros(1, 3 + model.uses_depth, model.size, model.size)
    encoding = network.encode(Inputs.from_channels(image))._asdict()
    inputs = {"patches": torch.ones(1, width, side, side), **encoding, "words": torch.ones(1, count, width)}
    with torch.enable_grad():  # or attention takes a fused path, which has no ONNX form
        graph = trace(Stage(hear, csel), inputs, ["word_logits"], model.path, quick=True)
    fields = {"clip": describe_clip(model), "context": csel.context.tolist()}
    onnx.helper.set_model_props(graph, {KEY: json.dumps(fields)})
    return graph


def describe_clip(model: TorchRuntime) -> dict[str, Any]:
    """Its weights, and the sides of the model's image before and after it is resized for them."""
    _, csel = model.word_network()
    weights = {"name": csel.clip_name, "pretrained": csel.clip_pretrained, "checksum": model.clip_checksum}
    return weights | {"sizes": [model.size, csel.size]}


def convert_clip(description: dict[str, Any], context_shape: Sequence[int], int8: bool) -> dict[str, bytes]:
    clip = load_clip(description["name"], description["pretrained"], description["checksum"])
    log.warning(f"Converting CLIP {description['name']} for this processor. This is done once.")
    return {
        "patches": patches_graph(clip, description, int8).SerializeToString(),
        "text": _text_graph(clip, context_shape).SerializeToString(),
        "tokeniser": _tokeniser().to_str().encode(),
    }


def patches_graph(clip: CLIP, description: dict[str, Any], int8: bool) -> onnx.ModelProto:
    """From `colours`, the photo in a model's `image`, to `patches`."""
    image_size, size = description["sizes"]
    stage = Stage(lambda colours: patch_features(clip, colours, size, CLIP_BLOCKS), clip.visual)
    colours = torch.from_numpy(probes(image_size, False)[:1]) / 255
    graph = trace(stage, {"colours": colours}, ["patches"], "CLIP", quick=True)
    graph = as_int8(graph, by_token=True) if int8 else graph
    patches = torch.from_numpy(Graph(graph.SerializeToString(), "CLIP")(True, colours=colours.numpy()))
    if not (cosine := torch.cosine_similarity(patches, stage(colours)).mean()) >= _LEAST_COSINE:
        raise NotConvertible(f"In ONNX, CLIP's patches have a cosine of only {cosine:.2f} with PyTorch's.")
    return graph


def _text_graph(clip: CLIP, context_shape: Sequence[int]) -> onnx.ModelProto:
    """`WordCsel.encode_words` for one word, from the `context` and the word's own `tokens`."""
    start, end = clip.token_embedding.weight[-2:].clone().split(1)

    def encode(context: Tensor, tokens: Tensor) -> Tensor:
        word = clip.token_embedding(tokens[: clip.context_length - context_shape[0] - 2])
        sequence = torch.cat([start, context, word, end])
        places = torch.arange(sequence.shape[0])
        encoded = clip.transformer(
            sequence[None] + clip.positional_embedding[places], attn_mask=places[:, None] >= places
        )
        return F.normalize(clip.ln_final(encoded[0, -1]) @ clip.text_projection, dim=0)

    inputs = {"context": torch.zeros(*context_shape), "tokens": torch.arange(3)}
    return trace(Stage(encode, clip), inputs, ["vector"], "CLIP", free={"tokens": "length"}, quick=True)


def _tokeniser() -> Tokenizer:
    """open_clip's own, in a library that does not import PyTorch."""
    original = open_clip.SimpleTokenizer()
    tokeniser = Tokenizer(models.BPE(original.encoder, list(original.bpe_ranks), end_of_word_suffix="</w>"))
    tokeniser.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(original.pat.pattern), "removed", invert=True),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    return tokeniser
