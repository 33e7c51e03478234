"""What a decoder keeps between calls: its own keys and values, and the source's.

A cache is written by position and holds no lengths. A rejected draft needs no undoing: the causal
mask hides its entries until a later call overwrites them.
"""

from typing import NamedTuple, Protocol

import torch
import torch.nn.functional as F
from torch import Tensor

from spec_drafter.nn.config import StackConfig
from spec_drafter.nn.trees import Tree, map_leaves

KeysValues = tuple[Tensor, Tensor]  # each [B, H, length, head width]
_SMALLEST_BUCKET = 16


class Memory(NamedTuple):
    """The source as a decoder reads it, computed once per sentence."""

    layers: list[KeysValues]
    present: Tensor  # [B, S], false on padding


class Past(Protocol):
    """What a self-attention layer sees besides its own input."""

    def update(self, keys: Tensor, values: Tensor) -> KeysValues:
        """Take in the input's [B, T, H, head width], and return everything to attend to."""


class LayerCache(NamedTuple):
    """One layer's keys and values, and where one call writes."""

    stored: KeysValues
    places: tuple[Tensor, ...]

    def update(self, keys: Tensor, values: Tensor) -> KeysValues:
        return (
            self.stored[0].index_put_(self.places, keys),
            self.stored[1].index_put_(self.places, values),
        )


def row_index(positions: Tensor) -> tuple[Tensor, Tensor]:
    """Indexes a tensor [B, capacity, ...] at each row's `positions` [B, T]."""
    rows = torch.arange(positions.size(0), device=positions.device)
    return rows[:, None].expand_as(positions), positions


def open_layers(layers: list[KeysValues], positions: Tensor, heads: int) -> list[LayerCache]:
    rows, places = (part[..., None] for part in row_index(positions))
    index = torch.broadcast_tensors(rows, torch.arange(heads, device=positions.device), places)
    return [LayerCache(stored, index) for stored in layers]


def empty_layers(config: StackConfig, rows: int, like: Tensor) -> list[KeysValues]:
    """Zeros, because a masked entry still meets a zero weight, and must not be NaN."""
    shape = (rows, config.heads, _SMALLEST_BUCKET, config.head_width)
    return [(like.new_zeros(shape), like.new_zeros(shape)) for _ in range(config.layers)]


class Cache(NamedTuple):
    """A causal decoder's keys and values, and the states that an attached drafter reads."""

    layers: list[KeysValues]
    states: Tensor  # [B, capacity, 2 * width]

    @classmethod
    def empty(cls, config: StackConfig, rows: int, like: Tensor) -> "Cache":
        states = like.new_zeros(rows, _SMALLEST_BUCKET, 2 * config.width)
        return cls(empty_layers(config, rows, like), states)


def length_bucket(length: int) -> int:
    """The first of 16, 32, 48, 64, 96, 128, 192, 256, ... that holds `length`."""
    step = max(_SMALLEST_BUCKET, 1 << max((length - 1).bit_length() - 2, 0))
    return -(-length // step) * step


def resized(cache: Tree, length: int) -> Tree:
    """With room for `length` positions. Attention reads all of them, so the room stays small."""
    capacity = length_bucket(length)
    return map_leaves(lambda part: F.pad(part, (0, 0, 0, capacity - part.size(-2))), cache)
