"""Faster stand-ins for `nn.Linear` on a CPU."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.overrides import wrap_torch_function

# Below this many weights, oneDNN's fixed cost per call outweighs the packing that it saves.
MIN_PACKED_WEIGHTS = 250_000
_TYPICAL_ROWS = 8  # a hint for the layout; any number of rows works
INT8_PEAK = 127
SMALLEST_SCALE = 1e-20  # for a row of zeros


def replace_linears(network: nn.Module, make: Callable[[nn.Linear], nn.Module]) -> None:
    for name, child in network.named_children():
        if isinstance(child, nn.Linear):
            setattr(network, name, make(child))
        else:
            replace_linears(child, make)


class PackedLinear(nn.Module):
    """`F.linear` repacks its weights on every call with more than one row, so that verifying two
    tokens costs twice as much as one. oneDNN takes weights that were packed once."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        weight = linear.weight.detach().contiguous()
        self._weight = torch.ops.mkldnn._reorder_linear_weight(weight, _TYPICAL_ROWS)
        self._bias = None if linear.bias is None else linear.bias.detach()
        self._product = torch.ops.mkldnn._linear_pointwise.default

    @classmethod
    def if_faster(cls, linear: nn.Linear) -> nn.Module:
        supported = torch.backends.mkldnn.is_available() and (
            linear.weight.dtype == torch.float32 or torch.ops.mkldnn._is_mkldnn_bf16_supported()
        )
        return cls(linear) if supported and linear.weight.numel() >= MIN_PACKED_WEIGHTS else linear

    def forward(self, x: Tensor) -> Tensor:
        return self._product(x, self._weight, self._bias, "none", [], "")


def _quantize(rows: Tensor) -> tuple[Tensor, Tensor]:
    peaks = rows.abs().amax(-1, keepdim=True).clamp(min=SMALLEST_SCALE)
    return (rows / peaks).mul_(INT8_PEAK).round_().to(torch.int8), peaks


@wrap_torch_function(lambda *tensors: tensors)  # so that tracing sees one operation
def int8_product(x: Tensor, weight: Tensor, scales: Tensor) -> Tensor:
    """Each row of `x` has its own scale. With one for all, a token would depend on the draft."""
    rows, peaks = _quantize(x)
    product = torch._int_mm(rows.flatten(0, -2), weight).unflatten(0, x.shape[:-1])
    return product * scales * peaks


class Int8Linear(nn.Module):
    weight: Tensor  # [inputs, outputs]
    scales: Tensor

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        weight, peaks = _quantize(linear.weight.detach())
        self.register_buffer("weight", weight.T.contiguous())
        self.register_buffer("scales", peaks[:, 0] / INT8_PEAK**2)
        self.bias = linear.bias

    def forward(self, x: Tensor) -> Tensor:
        product = int8_product(x, self.weight, self.scales)
        return product if self.bias is None else product + self.bias
