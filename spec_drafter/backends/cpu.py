"""Float32 on a CPU.

`F.linear` repacks its weights on every call with more than one row, so that verifying two tokens
costs twice as much as one. oneDNN takes weights that were packed once.
"""

import torch
from torch import Tensor, nn

# Below this many weights, oneDNN's fixed cost per call outweighs the packing that it saves.
MIN_PACKED_WEIGHTS = 250_000
_TYPICAL_ROWS = 8  # a hint for the layout; any number of rows works


class PackedLinear(nn.Module):
    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        weight = linear.weight.detach().contiguous()
        self._weight = torch.ops.mkldnn._reorder_linear_weight(weight, _TYPICAL_ROWS)
        self._bias = None if linear.bias is None else linear.bias.detach()
        self._product = torch.ops.mkldnn._linear_pointwise.default

    def forward(self, x: Tensor) -> Tensor:
        return self._product(x, self._weight, self._bias, "none", [], "")


def pack_weights(network: nn.Module) -> None:
    if not torch.backends.mkldnn.is_available():
        return
    for name, child in network.named_children():
        if isinstance(child, nn.Linear) and child.weight.numel() >= MIN_PACKED_WEIGHTS:
            setattr(network, name, PackedLinear(child))
        else:
            pack_weights(child)


def argmax(logits: Tensor) -> Tensor:
    # NumPy's is vectorised and PyTorch's is not.
    return torch.from_numpy(logits.numpy().argmax(-1))
