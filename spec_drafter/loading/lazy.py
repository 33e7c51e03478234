"""Tensors that are read only when they are needed, so that a model is converted one at a time."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import torch


@dataclass(frozen=True, eq=False)
class LazyTensor:
    """Tied weights are one such object under several names."""

    shape: tuple[int, ...]
    dtype: "torch.dtype"
    read: Callable[[], "torch.Tensor"]

    @classmethod
    def of(cls, tensor: "torch.Tensor") -> "LazyTensor":
        return cls(tuple(tensor.shape), tensor.dtype, tensor.detach)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize


LazyWeights = dict[str, LazyTensor]


def lazy_weights(state: Mapping[str, "torch.Tensor"]) -> LazyWeights:
    """Tensors that share their memory are tied."""
    distinct = {(t.data_ptr(), t.shape): LazyTensor.of(t) for t in state.values()}
    return {name: distinct[tensor.data_ptr(), tensor.shape] for name, tensor in state.items()}


def by_tensor(weights: LazyWeights) -> dict[LazyTensor, list[str]]:
    """The names of each distinct tensor."""
    names = defaultdict(list)
    for name, tensor in weights.items():
        names[tensor].append(name)
    return names


def in_turn(weights: LazyWeights) -> Iterator[tuple[list[str], LazyTensor]]:
    """Each distinct tensor with its names. A terminal shows how far the caller has got.

    The largest come first, while there is most room for the copies that their conversion makes.
    """
    from tqdm import tqdm

    names = by_tensor(weights)
    total = sum(tensor.nbytes for tensor in names)
    with tqdm(
        desc="converting", total=total, unit="B", unit_scale=True, leave=False, disable=None
    ) as bar:
        for tensor in sorted(names, key=lambda tensor: -tensor.nbytes):
            yield names[tensor], tensor
            bar.update(tensor.nbytes)


def follows_relu(name: str, config: Any) -> bool:
    """Whether the matrix `name` ends a feed-forward network whose activations are mostly zero."""
    if not (found := re.fullmatch(r"(?:(encoder|decoder)\.)?layers\.\d+\.fc2\.weight", name)):
        return False
    # An attached drafter has a single stack, and no side in its names.
    return getattr(config, found[1] or "stack").activation in ("relu", "relu_squared")


def is_matrix(name: str, shape: Sequence[int]) -> bool:
    """Whether these are the weights of a linear layer, or the embeddings of tokens."""
    return len(shape) == 2 and name.endswith(".weight") and "_positions." not in name
