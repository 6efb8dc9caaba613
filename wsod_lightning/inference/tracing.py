"""From PyTorch to an ONNX graph."""

import io
import logging
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import onnx
import torch
from torch import Tensor, nn

from wsod_lightning.errors import NotConvertible
from wsod_lightning.inference.whole_graph import OPSET


class Stage(nn.Module):
    """A function of tensors, with the modules whose weights it uses."""

    def __init__(self, function: Callable[..., Any], *parts: nn.Module) -> None:
        super().__init__()
        self.function, self.parts = function, nn.ModuleList(parts)
        self.eval()

    def forward(self, *tensors: Tensor) -> Any:
        return self.function(*tensors)


def trace(
    stage: Stage,
    inputs: Mapping[str, Tensor],
    outputs: Sequence[str],
    name: object,
    *,
    free: Mapping[str, str] | None = None,
    quick: bool = False,
) -> onnx.ModelProto:
    """`free` names the first axis of the inputs in which it may have any length.

    `quick` tries PyTorch's older exporter first. It knows fewer operators, and takes a tenth of the time.
    """
    axes = {input: {0: axis} for input, axis in (free or {}).items()}
    names: dict[str, Any] = {"input_names": list(inputs), "output_names": list(outputs), "opset_version": OPSET}
    with quiet():
        if quick:
            with suppress(Exception):  # in whatever way a later PyTorch retires it
                torch.onnx.register_custom_op_symbolic("aten::mT", _swap_last_axes, OPSET)
                torch.onnx.register_custom_op_symbolic("aten::_upsample_bilinear2d_aa", _shrink, OPSET)
                file: Any = io.BytesIO()
                torch.onnx.export(stage, tuple(inputs.values()), file, **names, dynamic_axes=axes, dynamo=False)
                return onnx.load_from_string(file.getvalue())
        try:
            shapes = (tuple(axes.get(input) for input in inputs),) if axes else None
            program = torch.onnx.export(stage, tuple(inputs.values()), **names, dynamic_shapes=shapes, verbose=False)
        except torch.onnx.OnnxExporterError as error:
            reason = str(error.__cause__ or error).strip().partition("\n")[0]
            raise NotConvertible(f"PyTorch cannot export {name} ({reason}).") from error
    assert program is not None
    graph = program.model_proto
    for node in graph.graph.node:
        del node.metadata_props[:]  # stack traces, with this computer's paths in them
    return graph


def _swap_last_axes(graph: Any, values: Any) -> Any:
    *others, rows, columns = range(values.type().dim())
    return graph.op("Transpose", values, perm_i=[*others, columns, rows])


def _shrink(graph: Any, maps: Any, size: Any, *_: Any) -> Any:
    none = graph.op("Constant", value_t=torch.zeros(0))
    return graph.op(
        "Resize", maps, none, none, size, mode_s="linear", antialias_i=1, exclude_outside_i=1, axes_i=[2, 3]
    )


@contextmanager
def quiet() -> Iterator[None]:
    """The exporters give advice that is meant for programmers."""
    level = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(level)
