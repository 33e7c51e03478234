"""A batch's state is a tree: nested tuples and lists of tensors, each with the rows first."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor

Tree = TypeVar("Tree")


def leaves(tree: Any) -> list[Tensor]:
    found = []
    for node in tree:
        if isinstance(node, Tensor):
            found.append(node)
        else:
            found += leaves(node)
    return found


def map_leaves(function: Callable[..., Any], tree: Tree, *others: Tree) -> Tree:
    if not isinstance(tree, tuple | list):
        return function(tree, *others)
    nodes = [map_leaves(function, *group) for group in zip(tree, *others, strict=True)]
    return getattr(type(tree), "_make", type(tree))(nodes)


def keep_rows(tree: Tree, rows: Sequence[int]) -> Tree:
    """`tensor[rows]` for each tensor, in place. Only the rows that change their place are read."""
    moves = [(place, row) for place, row in enumerate(rows) if place != row]
    if not moves:
        return map_leaves(lambda tensor: tensor[: len(rows)], tree)
    device = leaves([tree])[0].device
    places, moved = torch.tensor(moves).to(device, non_blocking=True).unbind(1)
    return map_leaves(
        lambda tensor: tensor.index_copy_(0, places, tensor.index_select(0, moved))[: len(rows)],
        tree,
    )


def join_rows(first: Tree, second: Tree) -> Tree:
    """The rows of both. Where sizes differ, zeros (or false) fill the end."""

    def join(a: Tensor, b: Tensor) -> Tensor:
        joined = a.new_zeros(len(a) + len(b), *map(max, a.shape[1:], b.shape[1:]))
        joined[tuple(map(slice, a.shape))] = a
        joined[(slice(len(a), None), *map(slice, b.shape[1:]))] = b
        return joined

    return map_leaves(join, first, second)
