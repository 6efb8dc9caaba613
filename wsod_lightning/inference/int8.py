"""A transformer's ONNX graph, made faster on a CPU at a small cost in accuracy."""

import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

_LEVELS = 63  # 7 bits: without VNNI, x86 adds pairs of products in 16 bits, where 8 would saturate


def has_linear_layers(graph: onnx.ModelProto) -> bool:
    weights = {tensor.name for tensor in graph.graph.initializer}
    return any(node.op_type == "MatMul" and node.input[1] in weights for node in graph.graph.node)


def as_int8(model: onnx.ModelProto, by_token: bool = False) -> onnx.ModelProto:
    """The linear layers to int8. Convolutions run faster in float, and attention gains too little for what it loses.

    `by_token` gives each token a scale of its own, for a network in which a few are far larger than the rest.
    ONNX Runtime's own quantiser cannot, and takes seconds over its loop through the channels.
    """
    graph = (model := _folded(model)).graph
    weights, nodes = {tensor.name: tensor for tensor in graph.initializer}, []
    for node in graph.node:
        if node.op_type == "Gelu":  # within 0.0005 of the exact one, and nearly twice as fast
            node.ClearField("attribute")
            node.attribute.append(helper.make_attribute("approximate", "tanh"))
        if node.op_type == "MatMul" and node.input[1] in weights and len(weights[node.input[1]].dims) == 2:
            weight = numpy_helper.to_array(weights[node.input[1]])
            layer, tensors = (_linear_by_token if by_token else _linear)(node.input[0], weight, node.output[0])
            nodes += layer
            weights |= {tensor.name: tensor for tensor in tensors}
        else:
            nodes.append(node)
    used = {name for node in nodes for name in node.input}
    kept = [tensor for name, tensor in weights.items() if name in used]
    quantised = helper.make_graph(nodes, graph.name, graph.input, graph.output, kept)
    opsets = [opset for opset in model.opset_import if not opset.domain]
    return helper.make_model(quantised, opset_imports=opsets, ir_version=model.ir_version)


def _linear(source: str, weight: np.ndarray, out: str) -> tuple[list[onnx.NodeProto], list[onnx.TensorProto]]:
    """With a scale for each output channel. ONNX Runtime fuses these nodes into one."""
    steps = np.maximum(np.abs(weight).max(0) / _LEVELS, np.finfo(np.float32).tiny)
    levels, step, zero, sums, floats, scale = (
        f"{out}/{name}" for name in ("levels", "step", "zero", "sums", "floats", "scale")
    )
    nodes = [
        helper.make_node("DynamicQuantizeLinear", [source], [levels, step, zero]),
        helper.make_node("MatMulInteger", [levels, f"{out}/weight", zero], [sums]),
        helper.make_node("Cast", [sums], [floats], to=onnx.TensorProto.FLOAT),
        helper.make_node("Mul", [step, f"{out}/steps"], [scale]),
        helper.make_node("Mul", [floats, scale], [out]),
    ]
    tensors = {f"{out}/weight": np.rint(weight / steps).astype(np.int8), f"{out}/steps": steps}
    return nodes, [numpy_helper.from_array(array, name) for name, array in tensors.items()]


def _linear_by_token(source: str, weight: np.ndarray, out: str) -> tuple[list[onnx.NodeProto], list[onnx.TensorProto]]:
    axes, sizes, peaks, even, product = (f"{out}/{name}" for name in ("axes", "sizes", "peaks", "even", "product"))
    # A channel whose values are large has small weights. Meeting halfway spares the other channels' precision.
    gains, balanced = np.square(weight).mean(1).clip(1e-20) ** 0.25, f"{out}/balanced"
    layer, tensors = _linear(even, weight / gains[:, None], product)
    nodes = [
        helper.make_node("Mul", [source, f"{out}/gains"], [balanced]),
        helper.make_node("Abs", [balanced], [sizes]),
        helper.make_node("ReduceMax", [sizes, axes], [peaks]),
        helper.make_node("Div", [balanced, peaks], [even]),
        *layer,
        helper.make_node("Mul", [product, peaks], [out]),
    ]
    constants = {axes: np.array([-1], np.int64), f"{out}/gains": gains}
    return nodes, [*tensors, *(numpy_helper.from_array(array, name) for name, array in constants.items())]


def _folded(model: onnx.ModelProto) -> onnx.ModelProto:
    """With its constants worked out: a weight that is used twice is still behind a Transpose."""
    with tempfile.TemporaryDirectory() as folder:
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC  # standard operators
        options.optimized_model_filepath, options.log_severity_level = str(Path(folder, "folded.onnx")), 3
        options.add_session_config_entry("session.disable_prepacking", "1")
        onnxruntime.InferenceSession(
            model.SerializeToString(), options, ["CPUExecutionProvider"], disabled_optimizers=["MatMulAddFusion"]
        )
        return onnx.load(options.optimized_model_filepath)
