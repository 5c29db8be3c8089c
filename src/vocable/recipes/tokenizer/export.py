"""From the PyTorch tokenizer to a model folder that runs without PyTorch."""

import logging
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import safetensors.numpy
import torch
from onnxruntime import quantization
from onnxscript import opset20
from torch import Tensor, nn

from vocable.models.folders import save_model
from vocable.models.tokenizer import SearchTokenizer
from vocable.runtime.opening import EXPORTED
from vocable.values.model_folders import ENCODER, MODEL, QUANTIZER, TABLES
from vocable.values.protocols import Calibration
from vocable.values.signals import Floats


class _Halves(nn.Module):
    def __init__(self, model: SearchTokenizer) -> None:
        super().__init__()
        self.model = model

    def forward(self, halves: Tensor) -> Tensor:
        return self.model.overlapping(halves)


class _Codes(_Halves):
    def forward(self, vectors: Tensor) -> Tensor:
        return self.model.quantize(vectors)


class _Examples(quantization.CalibrationDataReader):
    def __init__(self, halves: Floats) -> None:
        self._batches = iter(np.array_split(halves, max(len(halves) // 16, 1)))

    def get_next(self) -> dict[str, Floats] | None:
        batch = next(self._batches, None)
        return None if batch is None else {"halves": batch}


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter and the quantiser warn of things that a user cannot act on."""
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(logging.NOTSET)


def _rms_norm(x: Any, shape: Any, weight: Any, eps: float) -> Any:
    """In the one form that ONNX Runtime fuses. ONNX's own operator needs a release that Intel Macs lack."""
    op: Any = opset20  # Its annotations do not admit its own constants.
    power = op.ReduceMean(op.Pow(x, op.Constant(value_float=2.0)), op.Constant(value_ints=[-1]))
    return op.Mul(op.Div(x, op.Sqrt(op.Add(power, op.Constant(value_float=eps)))), weight)


def _softplus(x: Any) -> Any:
    """ONNX Runtime's own takes one number at a time."""
    op: Any = opset20
    return op.Add(op.Relu(x), op.Log(op.Add(op.Exp(op.Neg(op.Abs(x))), op.Constant(value_float=1.0))))


def _graph(module: nn.Module, name: str, example: Tensor) -> onnx.ModelProto:
    free = dict.fromkeys(range(example.dim() - 1), torch.export.Dim.DYNAMIC)
    program = torch.onnx.export(
        module.eval(),
        (example,),
        input_names=[name],
        dynamic_shapes=[free],
        opset_version=opset20.version,
        custom_translation_table={
            torch.ops.aten.rms_norm.default: _rms_norm,
            torch.ops.aten.softplus.default: _softplus,
        },
        verbose=False,
    )
    assert program is not None
    model: onnx.ModelProto = program.model_proto
    # The exporter notes source paths and stack traces, which are private and make equal models differ.
    graph = model.graph
    parts: list[Any] = [model, graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer]
    for part in parts:
        del part.metadata_props[:]
    return model


def _to_int8(model: onnx.ModelProto, examples: Floats, target: Path) -> None:
    """Quantise the layers' weight products. Static scales keep a window's result independent of its batch."""
    constants, nodes = {tensor.name for tensor in model.graph.initializer}, list(model.graph.node)
    after_mels = nodes[[node.op_type for node in nodes].index("Log") :]
    products = [node.name for node in after_mels if node.op_type == "MatMul" and node.input[1] in constants]
    with tempfile.TemporaryDirectory() as scratch:
        onnx.save(model, Path(scratch) / ENCODER)
        quantization.quantize_static(
            Path(scratch) / ENCODER,
            target,
            _Examples(examples),
            op_types_to_quantize=["MatMul"],
            nodes_to_quantize=products[1:-1],  # Not the outer projections.
            per_channel=True,
            reduce_range=True,  # Without VNNI, products of full-range bytes overflow.
            activation_type=quantization.QuantType.QUInt8,
            extra_options={"OpTypesToExcludeOutputQuantization": ["MatMul"], "CalibMovingAverage": True},
        )


def export(model: SearchTokenizer, folder: Path, examples: Sequence[Floats] | None = None) -> None:
    """Write a model folder. With `examples`, windows of speech that set the scales, the encoder is int8."""
    folder.mkdir(parents=True, exist_ok=True)
    config = model.config
    shape = config.clock.stride // config.grain, config.grain
    with _quiet():
        encoder = _graph(_Halves(model), "halves", torch.randn(4, *shape))
        if examples is None:
            onnx.save(encoder, folder / ENCODER)
        else:
            _to_int8(encoder, np.stack(examples).reshape(-1, *shape), folder / ENCODER)
        onnx.save(_graph(_Codes(model), "vectors", torch.randn(7, config.dimension)), folder / QUANTIZER)
    save_model(folder, EXPORTED, config, model, clock=asdict(config.clock))
    (folder / TABLES).write_bytes(safetensors.numpy.save(model.books()))


def write_calibration(folder: Path, calibration: Calibration | None) -> None:
    MODEL.write(folder, MODEL.read(folder) | {"scores": calibration and asdict(calibration)})
