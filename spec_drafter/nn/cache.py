"""What a decoder keeps between calls: its own keys and values, and the source's."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from spec_drafter.nn.config import StackConfig

KeysValues = tuple[Tensor, Tensor]  # each [B, H, length, head width]


@dataclass(frozen=True)
class Memory:
    """The source as each layer's cross-attention reads it, computed once per sentence."""

    layers: list[KeysValues]
    bias: Tensor | None  # [B, 1, 1, S]

    def select(self, rows: Tensor) -> "Memory":
        layers = [(keys[rows], values[rows]) for keys, values in self.layers]
        return Memory(layers, None if self.bias is None else self.bias[rows])


class LayerCache(NamedTuple):
    """One layer's share of a `Cache`, for one call."""

    slots: Tensor  # [B * capacity, 2, H, head width]
    written: Tensor  # [B * T], the slots of this call's tokens
    visible: KeysValues  # views of `slots`

    def update(self, keys_values: Tensor) -> KeysValues:
        """Store [B, T, 2, H, head width] and return everything to attend to."""
        self.slots.index_copy_(0, self.written, keys_values.flatten(0, 1))
        return self.visible


class Cache:
    """Self-attention keys and values, allocated once and written by position.

    It holds no lengths. A rejected draft needs no undoing: the causal mask hides its entries
    until a later call overwrites them.
    """

    def __init__(self, config: StackConfig, rows: int, capacity: int, like: Tensor) -> None:
        self.capacity = capacity
        self._span = 0
        shape = (config.layers, rows, capacity, 2, config.heads, config.head_width)
        self._adopt(like.new_empty(shape))

    def _adopt(self, store: Tensor) -> None:
        self._store = store
        self._slots = store.flatten(1, 2).unbind()
        self._row_starts = torch.arange(store.size(1), device=store.device)[:, None] * self.capacity

    def reveal(self, span: int) -> Tensor:
        """The first `span` positions: a view [layers, B, span, 2, H, head width]."""
        if span > self._span:
            # Masked entries still meet a zero weight, so they must not be NaN. Clearing them only
            # as they come into view leaves the unused capacity untouched.
            self._store[:, :, self._span : span].zero_()
            self._span = span
        return self._store[:, :, :span]

    def open(self, positions: Tensor, span: int) -> list[LayerCache]:
        """Prepare a call that writes at `positions` [B, T] and reads `span` positions."""
        written = (self._row_starts + positions).flatten()
        keys, values = self.reveal(span).permute(3, 0, 1, 4, 2, 5).unbind()
        layers = zip(self._slots, keys.unbind(), values.unbind(), strict=True)
        return [LayerCache(slots, written, (k, v)) for slots, k, v in layers]

    def keep(self, rows: Tensor) -> None:
        """Drop all other rows, moving only the positions in use."""
        kept = self._store[:, : len(rows)]
        kept[:, :, : self._span] = self._store[:, :, : self._span].index_select(1, rows)
        self._adopt(kept)
