"""The refiner's trained networks, put into its graph."""

from pathlib import Path

import onnx
import onnx.inliner
import torch
from torch.export import Dim

from wsod_lightning.inference.refiner_graph import HALO, STRIDE, TILE, refine
from wsod_lightning.networks.refiner import Matte, RefinerNetworks
from wsod_lightning.outputs import replacing


def export_refiner(networks: RefinerNetworks, out: Path) -> None:
    """`photo`, uint8 [H, W, 3], and `logits`, float32 [1, 1, h, w], to `alpha`, uint8 [H, W]."""
    traced = {
        "outline": _trace(Matte(networks.outline, reach=HALO), 10 * STRIDE, {2: Dim.DYNAMIC, 3: Dim.DYNAMIC}),
        "detail": _trace(Matte(networks.detail, reach=HALO), TILE + 2 * HALO, {}),
    }
    model = refine.to_model_proto(ir_version=10)
    for function in model.functions:
        if function.name in traced:
            _replace_body(function, traced[function.name])
    model = onnx.inliner.inline_local_functions(model)
    del model.opset_import[1:]  # that of the functions
    _strip(model.graph)
    onnx.checker.check_model(model)
    with replacing(out) as draft:
        onnx.save(model, draft)


def _trace(matte: Matte, side: int, free_axes: dict[int, Dim]) -> onnx.GraphProto:
    program = torch.onnx.export(
        matte.eval(),
        (torch.zeros(1, 3, side, side), torch.zeros(1, 1, side, side)),
        dynamic_shapes=(free_axes, free_axes),
        opset_version=20,
        dynamo=True,
        verbose=False,
    )
    assert program is not None
    return program.model_proto.graph


def _replace_body(function: onnx.FunctionProto, body: onnx.GraphProto) -> None:
    function.input[:] = [value.name for value in body.input]
    function.output[:] = [value.name for value in body.output]
    del function.node[:], function.value_info[:]
    function.node.extend(onnx.helper.make_node("Constant", [], [each.name], value=each) for each in body.initializer)
    function.node.extend(body.node)


def _strip(graph: onnx.GraphProto) -> None:
    """Of stack traces, with this computer's paths in them."""
    for node in graph.node:
        del node.metadata_props[:]
        for attribute in node.attribute:
            _strip(attribute.g)
