"""Joins a coarse network's ONNX graph to what comes before and after it: a photo of any size in, alpha out."""

from typing import NamedTuple

import numpy as np
import onnx
from onnx import compose, helper, numpy_helper, parser

from wsod_lightning.inference.objects import SOLID
from wsod_lightning.inference.rivalry import CLAIM

OPSET = 20
_DOMAIN = "wsod_lightning"  # of the last stage, where it is a function that each word calls

_SQUARE = """
    square = Constant <value_ints = [{size}, {size}]> ()
    first = Constant <value_ints = [0]> ()
    white = Constant <value_float = 255.0> ()
    batch = Unsqueeze (photo, first)
    small = Resize <mode = "linear", antialias = 1, axes = [1, 2]> (batch, , , square)
    planes = Transpose <perm = [0, 3, 1, 2]> (small)
    levels = Cast <to = 1> (planes)
"""
_BEFORE_RGB = (
    "before (uint8[height, width, 3] photo) => (float[1, 3, S, S] image) {{"
    + _SQUARE
    + """
    image = Div (levels, white)
}}"""
)
_BEFORE_RGBD = (
    """before (uint8[height, width, 3] photo, float[depth_height, depth_width] depth)
    => (float[1, 4, S, S] image) {{"""
    + _SQUARE
    + """
    colours = Div (levels, white)
    leading = Constant <value_ints = [0, 1]> ()
    plane = Unsqueeze (depth, leading)
    small_depth = Resize <mode = "linear", antialias = 1, axes = [2, 3]> (plane, , , square)
    image = Concat <axis = 1> (colours, small_depth)
}}"""
)
_ENLARGE = """enlarge (uint8[height, width, 3] photo, float[1, 1, h, w] logits) => (uint8[height, width] alpha) {
    size = Shape <end = 2> (photo)
    large = Resize <mode = "linear", axes = [2, 3]> (logits, , , size)
    share = Sigmoid (large)
    white = Constant <value_float = 255.0> ()
    scaled = Mul (share, white)
    rounded = Round (scaled)
    levels = Cast <to = 2> (rounded)
    alpha = Reshape (levels, size)
}"""

_COLOURS = """colours (float[1, C, S, S] image) => (float[1, 3, S, S] colours) {
    rgb = Constant <value_ints = [0, 1, 2]> ()
    colours = Gather <axis = 1> (image, rgb)
}"""
# The two steps of `rivalry`. Between them a word whose logits stay below `least` is emptied, and each is enlarged.
_WORDS = """words (uint8[height, width, 3] photo, float[1, K, h, w] word_logits) => (uint8[{axes}] alpha) {{
    first = Constant <value_ints = [0]> ()
    second = Constant <value_ints = [1]> ()
    plane = Constant <value_ints = [2, 3]> ()
    best = ReduceMax (word_logits, second)
    room = Neg (best)
    lowered = Min (word_logits, room)
    is_best = Equal (word_logits, best)
    contested = Where (is_best, word_logits, lowered)
    peaks = ReduceMax (contested, plane)
    least = Constant <value_float = {least}> ()
    nothing = Constant <value_float = -20.0> ()
    absent = Less (peaks, least)
    kept = Where (absent, nothing, contested)
    {each_logits} = Split <axis = 1, num_outputs = {count}> (kept)
    {calls}
    stacked = Concat <axis = 0> ({each_alpha})
    levels = Cast <to = 6> (stacked)
    size = Shape <end = 2> (photo)
    large = Resize <mode = "linear", axes = [2, 3]> (word_logits, , , size)
    fits = Squeeze (large, first)
    claim = Constant <value_float = {claim}> ()
    claims = Add (fits, claim)
    solid = Constant <value = int32 {{{solid}}}> ()
    faint = Less (levels, solid)
    greys = Cast <to = 1> (levels)
    bids = Where (faint, greys, claims)
    winner = ArgMax <axis = 0> (bids)
    highest = GatherElements <axis = 0> (levels, winner)
    numbers = Constant <value = int64[{count}, 1, 1] {{{numbers}}}> ()
    wins = Equal (winner, numbers)
    white = Constant <value = int32 {{255}}> ()
    rest = Sub (white, highest)
    clipped = Min (levels, rest)
    shared = Where (wins, levels, clipped)
    bytes = Cast <to = 2> (shared)
    alpha = {last}
}}"""


class WordStages(NamedTuple):
    patches: onnx.ModelProto  # CLIP's image tower
    csel: onnx.ModelProto
    vectors: np.ndarray  # [K, D]


def whole_graph(
    coarse: onnx.ModelProto, refiner: bytes | None, size: int, uses_depth: bool, words: WordStages | None = None
) -> onnx.ModelProto:
    """`coarse` takes `image` to `logits`. Both keep their names inside."""
    before = _named(parser.parse_graph((_BEFORE_RGBD if uses_depth else _BEFORE_RGB).format(size=size)), "before/")
    after = _named(onnx.load_from_string(refiner).graph if refiner else parser.parse_graph(_ENLARGE), "after/")
    ending = _word_stages(words, refiner is not None) if words else [after]
    stages = before, _named(coarse.graph, "coarse/"), *ending
    graph = helper.make_graph(
        [node for stage in stages for node in stage.node],
        "saliency",
        before.input,
        stages[-1].output,
        [weight for stage in stages for weight in stage.initializer],
        value_info=[*coarse.graph.input, *coarse.graph.output, *(words.csel.graph.output if words else ())],
    )
    model = helper.make_model(graph, opset_imports=coarse.opset_import, ir_version=coarse.ir_version)
    if words:
        function = helper.make_function(
            _DOMAIN, "after", ["photo", "logits"], ["alpha"], after.node, model.opset_import
        )
        model.functions.append(function)
        model.opset_import.append(helper.make_opsetid(_DOMAIN, 1))
    return model


def _word_stages(words: WordStages, refined: bool) -> list[onnx.GraphProto]:
    """`alpha` is [K, height, width], or [height, width] for one word."""
    numbers = range(count := len(words.vectors))
    ending = _WORDS.format(
        axes="height, width" if count == 1 else f"{count}, height, width",
        least=0.0 if refined else -20.0,
        claim=float(CLAIM),
        solid=SOLID,
        count=count,
        numbers=", ".join(map(str, numbers)),
        each_logits=", ".join(f"logits{n}" for n in numbers),
        calls="\n".join(
            f"map{n} = {_DOMAIN}.after (photo, logits{n})  alpha{n} = Unsqueeze (map{n}, first)" for n in numbers
        ),
        each_alpha=", ".join(f"alpha{n}" for n in numbers),
        last="Squeeze (bytes, first)" if count == 1 else "Identity (bytes)",
    )
    vectors = helper.make_node(
        "Constant", [], ["words"], "words/vectors", value=numpy_helper.from_array(words.vectors[None])
    )
    return [
        helper.make_graph([vectors], "vectors", [], []),
        _named(parser.parse_graph(_COLOURS), "words/colours/"),
        _named(words.patches.graph, "words/clip/"),
        _named(words.csel.graph, "words/csel/"),
        _named(parser.parse_graph(ending), "rivalry/"),
    ]


def coarse_stage(whole: onnx.ModelProto) -> onnx.ModelProto:
    return _stage(whole, "coarse/", ["image"], ["logits", "tokens"])


def words_stage(whole: onnx.ModelProto) -> onnx.ModelProto:
    return _stage(whole, "words/", ["image", "logits", "tokens"], ["word_logits"])


def last_stage(whole: onnx.ModelProto) -> onnx.ModelProto:
    stage = _stage(whole, "after/", ["photo", "logits"], ["alpha"])
    stage.graph.node.extend(node for function in whole.functions for node in function.node)
    for value in stage.graph.input[1], stage.graph.output[0]:  # those of words have other shapes
        value.type.tensor_type.ClearField("shape")
    return stage


def _named(graph: onnx.GraphProto, prefix: str) -> onnx.GraphProto:
    """With inner names that tell it from the other stages."""
    graph = compose.add_prefix_graph(graph, prefix, rename_inputs=False, rename_outputs=False)
    for number, node in enumerate(graph.node):
        node.name = f"{prefix}{number}"
    return graph


def _stage(whole: onnx.ModelProto, prefix: str, inputs: list[str], outputs: list[str]) -> onnx.ModelProto:
    """With those of the `outputs` that it has."""
    # By name, since onnx's own extractor loses what a loop's body reads from outside it.
    values = {value.name: value for value in (*whole.graph.input, *whole.graph.value_info, *whole.graph.output)}
    graph = helper.make_graph(
        [node for node in whole.graph.node if node.name.startswith(prefix)],
        prefix,
        [values[name] for name in inputs],
        [values[name] for name in outputs if name in values],
        [weight for weight in whole.graph.initializer if weight.name.startswith(prefix)],
    )
    return helper.make_model(graph, opset_imports=whole.opset_import, ir_version=whole.ir_version)
