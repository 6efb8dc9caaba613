"""Joins a coarse network's ONNX graph to what comes before and after it: a photo of any size in, alpha out."""

import onnx
from onnx import compose, helper, parser

OPSET = 20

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


def whole_graph(coarse: onnx.ModelProto, refiner: bytes | None, size: int, uses_depth: bool) -> onnx.ModelProto:
    """`coarse` takes `image` to `logits`. Both keep their names inside."""
    before = _named(parser.parse_graph((_BEFORE_RGBD if uses_depth else _BEFORE_RGB).format(size=size)), "before/")
    after = _named(onnx.load_from_string(refiner).graph if refiner else parser.parse_graph(_ENLARGE), "after/")
    stages = before, _named(coarse.graph, "coarse/"), after
    graph = helper.make_graph(
        [node for stage in stages for node in stage.node],
        "saliency",
        before.input,
        after.output,
        [weight for stage in stages for weight in stage.initializer],
        value_info=[*coarse.graph.input, *coarse.graph.output],
    )
    return helper.make_model(graph, opset_imports=coarse.opset_import, ir_version=coarse.ir_version)


def coarse_stage(whole: onnx.ModelProto) -> onnx.ModelProto:
    return _stage(whole, "coarse/", ["image"], "logits")


def last_stage(whole: onnx.ModelProto) -> onnx.ModelProto:
    return _stage(whole, "after/", ["photo", "logits"], "alpha")


def _named(graph: onnx.GraphProto, prefix: str) -> onnx.GraphProto:
    """With inner names that tell it from the other stages."""
    graph = compose.add_prefix_graph(graph, prefix, rename_inputs=False, rename_outputs=False)
    for number, node in enumerate(graph.node):
        node.name = f"{prefix}{number}"
    return graph


def _stage(whole: onnx.ModelProto, prefix: str, inputs: list[str], output: str) -> onnx.ModelProto:
    # By name, since onnx's own extractor loses what a loop's body reads from outside it.
    values = {value.name: value for value in (*whole.graph.input, *whole.graph.value_info, *whole.graph.output)}
    graph = helper.make_graph(
        [node for node in whole.graph.node if node.name.startswith(prefix)],
        prefix,
        [values[name] for name in inputs],
        [values[output]],
        [weight for weight in whole.graph.initializer if weight.name.startswith(prefix)],
    )
    return helper.make_model(graph, opset_imports=whole.opset_import, ir_version=whole.ir_version)
