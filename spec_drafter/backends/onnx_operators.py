"""The ONNX Runtime operators for the PyTorch functions that the exporter would translate badly.

Its own translations transpose weights, rescale the whole cache, and compute shapes at run time.
"""

import platform
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from onnx import TensorProto
from torch import Tensor
from torch.overrides import TorchFunctionMode

from spec_drafter.backends.linear import INT8_PEAK, SMALLEST_SCALE, blocked_product, int8_product

Node = Any  # a value in the exporter's graph


class _Operator(torch.autograd.Function):
    """Runs as `compute`, and is exported as whatever `emit` adds to the graph."""

    @staticmethod
    def forward(ctx: Any, compute: Callable[..., Tensor], emit: Any, *inputs: Tensor) -> Tensor:
        return compute(*inputs)

    @staticmethod
    def symbolic(graph: Any, compute: Any, emit: Callable[..., Node], *inputs: Node) -> Node:
        return emit(graph, *inputs)


def _constant(graph: Any, value: Any, dtype: torch.dtype | None = None) -> Node:
    return graph.op("Constant", value_t=torch.tensor(value, dtype=dtype))


def _runtime_op(graph: Any, name: str, like: Node, *inputs: Node, **attributes: Any) -> Node:
    """The exporter can't infer the types of ONNX Runtime's own operators."""
    node = graph.op(f"com.microsoft::{name}", *inputs, **attributes)
    return node.setType(like.type().with_sizes([None] * like.type().dim()))


def _linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    def emit(graph: Any, x: Node, weight: Node) -> Node:
        return _runtime_op(graph, "FusedMatMul", x, x, weight, transB_i=1)

    product = _Operator.apply(F.linear, emit, x, weight)
    return product if bias is None else product + bias


def signed_weights_overflow() -> bool:
    """Without VNNI, x86 adds pairs of unsigned-by-signed products in 16 bits."""
    return platform.machine().lower() in ("x86_64", "amd64") and not torch.cpu._is_vnni_supported()


def _int8_product(x: Tensor, weight: Tensor, scales: Tensor) -> Tensor:
    def emit(graph: Any, x: Node, weight: Node, scales: Node) -> Node:
        peaks = graph.op("ReduceMax", graph.op("Abs", x), _constant(graph, [-1]))
        peaks = graph.op("Max", peaks, _constant(graph, SMALLEST_SCALE))
        step, zero = _constant(graph, 1 / INT8_PEAK), _constant(graph, 128, torch.uint8)
        rows = graph.op("QuantizeLinear", graph.op("Div", x, peaks), step, zero)
        inputs = [rows, weight, _constant(graph, 1.0), scales, zero]
        if signed_weights_overflow():
            wide = graph.op("Cast", weight, to_i=TensorProto.INT32)
            shifted = graph.op("Add", wide, _constant(graph, 128, torch.int32))
            inputs[1] = graph.op("Cast", shifted, to_i=TensorProto.UINT8)
            inputs.append(zero)
        return graph.op("Mul", _runtime_op(graph, "MatMulIntegerToFloat", x, *inputs), peaks)

    return _Operator.apply(int8_product, emit, x, weight, scales)


def _blocked_product(x: Tensor, blocks: Tensor, scales: Tensor, bias: Tensor) -> Tensor:
    def emit(graph: Any, x: Node, blocks: Node, scales: Node, bias: Node) -> Node:
        outputs, count, size = blocks.type().sizes()
        sizes = {"N_i": outputs, "K_i": count * size, "block_size_i": size, "bits_i": 8}
        absent = graph.op("prim::Constant").setType(torch._C.OptionalType.ofTensor())
        inputs = x, blocks, scales, absent, absent, bias
        return _runtime_op(graph, "MatMulNBits", x, *inputs, **sizes, accuracy_level_i=4)

    return _Operator.apply(blocked_product, emit, x, blocks, scales, bias)


def _attention(
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    attn_mask: Tensor,
    dropout_p: float,
    scale: float,
) -> Tensor:
    # The runtime sums a single query's unscaled product in another order. With a scale in both
    # products, a token's result is the same to the last bit however many are verified with it.
    queries, scale = (queries * 2, 0.5) if scale == 1 else (queries, scale)
    scores = _scaled_product(queries, keys, scale, transposed=True)
    return _scaled_product((scores + attn_mask).softmax(3), values, 2.0, transposed=False) * 0.5


def _scaled_product(a: Tensor, b: Tensor, scale: float, transposed: bool) -> Tensor:
    def emit(graph: Any, a: Node, b: Node) -> Node:
        return _runtime_op(graph, "FusedMatMul", a, a, b, transB_i=int(transposed), alpha_f=scale)

    return _Operator.apply(lambda a, b: a @ (b.mT if transposed else b) * scale, emit, a, b)


def _rms_norm(x: Tensor, shape: list[int], weight: Tensor, eps: float) -> Tensor:
    return weight * (x / (x.pow(2).mean(-1, keepdim=True) + eps).sqrt())  # a pattern that ORT fuses


def _reshaped(compute: Callable[[Tensor], Tensor], x: Tensor, shape: list[int]) -> Tensor:
    """A zero in `shape` keeps that size."""
    return _Operator.apply(
        lambda x: compute(x).clone(),
        lambda graph, x: graph.op("Reshape", x, _constant(graph, shape)),
        x,
    )


def _unflatten(x: Tensor, dim: int, sizes: tuple[int, ...]) -> Tensor:
    return _reshaped(lambda x: x.unflatten(dim, sizes), x, [*[0] * dim, *sizes])


def _flatten(x: Tensor, dim: int) -> Tensor:
    return _reshaped(lambda x: x.flatten(dim), x, [*[0] * dim, -1])


def _index_put(store: Tensor, index: tuple[Tensor, ...], values: Tensor) -> Tensor:
    return _Operator.apply(
        lambda store, index, values: store.index_put(index.unbind(-1), values),
        lambda graph, *inputs: graph.op("ScatterND", *inputs),
        store,
        torch.stack(index, dim=index[0].dim()),
        values,
    )


_TRANSLATIONS: dict[Any, Callable[..., Tensor]] = {
    F.linear: _linear,
    int8_product: _int8_product,
    blocked_product: _blocked_product,
    F.scaled_dot_product_attention: _attention,
    F.rms_norm: _rms_norm,
    Tensor.unflatten: _unflatten,
    Tensor.flatten: _flatten,
}


class Translating(TorchFunctionMode):
    """Active while a function is traced. Nothing changes in place: `written` has the results."""

    def __init__(self) -> None:
        super().__init__()
        self.written: dict[Tensor, Tensor] = {}  # each written input, and its last version

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function is not Tensor.index_put_:
            return _TRANSLATIONS.get(function, function)(*args, **kwargs or {})
        origin = next((first for first, last in self.written.items() if last is args[0]), args[0])
        self.written[origin] = _index_put(self.written.get(origin, origin), *args[1:])
        return self.written[origin]
