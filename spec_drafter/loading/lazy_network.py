"""A network that is converted tensor by tensor, and so is never in memory twice."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from spec_drafter.io.arrays import Arrays
from spec_drafter.loading.lazy import (
    LazyTensor,
    LazyWeights,
    by_tensor,
    follows_relu,
    in_turn,
    is_matrix,
    lazy_weights,
)
from spec_drafter.loading.memory import release_freed_memory, require_memory
from spec_drafter.loading.model import Network
from spec_drafter.nn.config import TransformerConfig


class LazyNetwork(Network[TransformerConfig]):
    """Its `build` gives lazy weights."""

    @cached_property
    def module(self) -> Any:
        return self.module_as_stored().float()

    def weights(self) -> LazyWeights:
        return self.build()

    def module_as_stored(self) -> Any:
        from spec_drafter.loading.building import build_network

        weights: dict[str, Any] = {}
        for names, tensor in in_turn(self.weights()):
            weights |= dict.fromkeys(names, tensor.read().clone())  # It may be a mapped file.
        return build_network(self.config, weights)

    def arrays_in_turn(self, int8: bool) -> Iterator[Arrays]:
        from spec_drafter.loading.building import empty_network

        release_freed_memory()
        require_memory(self.packed_bytes(int8), in_int8=self.packed_bytes(int8=True))
        tables = lazy_weights(dict(empty_network(self.config).named_buffers()))
        for names, tensor in in_turn(self.weights() | tables):
            release_freed_memory()
            yield dict.fromkeys(names, _array(names[0], tensor))

    def packed_bytes(self, int8: bool) -> int:
        """On the CPU kernels. In int8, embeddings and the output layer are also kept exactly."""
        total = 0
        for tensor, names in by_tensor(self.weights()).items():
            is_rounded = int8 and is_matrix(names[0], tensor.shape)
            if is_rounded and follows_relu(names[0], self.config):
                total += tensor.size * 2
            elif is_rounded and not all("embed_" in name for name in names):
                total += tensor.size * 9 // 8  # 32 weights share a scale.
            if not (is_rounded and ".layers." in names[0]):
                total += tensor.nbytes
        return total


def _array(name: str, lazy: LazyTensor) -> np.ndarray:
    import torch

    tensor = lazy.read()
    if not is_matrix(name, lazy.shape):
        return (tensor.float() if tensor.is_floating_point() else tensor).numpy().copy()
    if tensor.dtype == torch.bfloat16:
        return tensor.view(torch.uint16).numpy()
    return (tensor if tensor.dtype == torch.float16 else tensor.float()).numpy()
