"""Plain PyTorch: the reference that the other backends are tested against."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

import torch
from torch import nn

from spec_drafter.backends.linear import Int8Linear, PackedLinear, replace_linears

ModuleT = TypeVar("ModuleT", bound=nn.Module)
FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])


@dataclass(frozen=True)
class Backend:
    device: torch.device
    dtype: torch.dtype
    int8: bool = False  # for the linear layers; everything else stays in `dtype`
    fuses: ClassVar[bool] = False  # whether compiled functions gain from being compiled as one

    def prepare(self, network: ModuleT) -> ModuleT:
        """Ready `network` for decoding, in place. It can no longer be trained or saved."""
        network.to(self.device, self.dtype).eval().requires_grad_(False)
        if self.int8:
            replace_linears(network, Int8Linear.of)
        elif self._packs_weights():
            replace_linears(network, PackedLinear.if_faster)
        return network

    def prepare_roughly(self, drafter: ModuleT) -> ModuleT:
        """Like `prepare`, where no output depends on the network's last digits."""
        return self.prepare(drafter)

    def screens(self, output_layer: nn.Module) -> bool:
        """Whether `screening` makes this layer faster."""
        return False

    def compile(self, function: FunctionT, owner: nn.Module, name: str) -> FunctionT:
        """`function` from trees of tensors to a tree of tensors, as fast as this backend runs it.

        It reads no weights but `owner`'s, changes its inputs only with `index_put_`, and branches
        on neither their values nor their sizes. `name` holds every setting that it depends on.
        """
        return function

    def iterating(self) -> AbstractContextManager[object]:
        """Around each iteration."""
        return nullcontext()

    def captures(self) -> int:
        """How often a call has had to make a graph for its shapes."""
        return 0

    def release(self) -> None:
        """Free the memory that only serves speed."""

    def padded_length(self, length: int) -> int:
        """How long to make a source that has `length` tokens."""
        return length

    def padded_draft(self, size: int) -> int:
        return size

    def _packs_weights(self) -> bool:
        return self.device.type == "cpu" and self.dtype in (torch.float32, torch.bfloat16)


class AsItIs(Backend):
    """Runs a network that someone else owns, such as one in training, without changing it."""

    @classmethod
    def of(cls, network: nn.Module) -> "AsItIs":
        weight = next(network.parameters())
        return cls(weight.device, weight.dtype)

    def prepare(self, network: ModuleT) -> ModuleT:
        return network
