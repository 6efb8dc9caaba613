"""A transformer's ONNX graph, made faster on a CPU at a small cost in accuracy."""

import tempfile
from pathlib import Path

import onnx
from onnxruntime.quantization import QuantType, quantize_dynamic
from onnxscript import ir, optimizer


def has_linear_layers(graph: onnx.ModelProto) -> bool:
    weights = {tensor.name for tensor in graph.graph.initializer}
    return any(node.op_type == "MatMul" and node.input[1] in weights for node in graph.graph.node)


def as_int8(graph: onnx.ModelProto) -> onnx.ModelProto:
    """The linear layers to int8. Convolutions run faster in float, and attention gains too little for what it loses."""
    model = ir.from_proto(graph)
    for node in model.graph:
        if node.op_type == "Gelu":  # within 0.0005 of the exact one, and nearly twice as fast
            node.attributes["approximate"] = ir.AttrString("approximate", "tanh")
    # A weight that is used twice is still behind a Transpose, where the quantiser would not take it for a weight.
    optimizer.fold_constants(model, should_fold=lambda node: node.op_type == "Transpose", output_size_limit=2**31)
    optimizer.remove_unused_nodes(model)
    graph = ir.to_proto(model)
    del graph.graph.value_info[:]  # the quantiser transposes some weights, then trips over their recorded shapes
    with tempfile.TemporaryDirectory() as folder:
        quantize_dynamic(
            graph,
            out := Path(folder, "int8.onnx"),
            op_types_to_quantize=["MatMul"],
            weight_type=QuantType.QInt8,
            per_channel=True,
            reduce_range=True,  # 7 bits: without VNNI, x86 adds pairs of products in 16 bits, where 8 would saturate
        )
        return onnx.load(out)
