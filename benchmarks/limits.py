"""The least time that this machine needs to read some weights, and to multiply by them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from benchmarks.measuring import seconds_for
from spec_drafter.runtime.cpu import _native

# Each 32 rounded weights have a scale of two bytes.
_BYTES = {"float32": 4, "bfloat16": 2, "float16": 2, "int8": 1 + 2 / 32, "int4": 0.5 + 2 / 32}


class Weights(NamedTuple):
    size: float  # in bytes
    products: float  # for one row, counted in those of float32


def stored_as(kind: _native.Type, count: int) -> Weights:
    return Weights(count * _BYTES[kind.name], count / (4 if kind.name.startswith("int") else 1))


def stored(matrices: Iterable[_native.Matrix]) -> Weights:
    """A sparse product is left out, since what it reads depends on its inputs."""
    dense = [matrix for matrix in matrices if matrix.layout != _native.Layout.by_input]
    each = [stored_as(matrix.type, matrix.outputs * matrix.inputs) for matrix in dense]
    return Weights(*map(sum, zip(*each, strict=True)))


@dataclass(frozen=True)
class Limits:
    bandwidth: float  # bytes a second
    arithmetic: float  # float32 operations a second

    @classmethod
    def measure(cls, threads: int) -> "Limits":
        """The best rates of PyTorch's products of a matrix with a vector, and with a matrix."""
        import torch

        def best_rate(amount: float, action: Callable[[], object]) -> float:
            return amount / min(seconds_for(action) for _ in range(10))

        torch.set_num_threads(threads)
        values = torch.ones(4096, 32768)  # This is far more than the processor's caches hold.
        square = torch.ones(1536, 1536)
        bandwidth = best_rate(values.nbytes, lambda: values @ values[0])
        return cls(bandwidth, best_rate(2 * 1536**3, lambda: square @ square))

    def reading(self, weights: Weights) -> float:
        return weights.size / self.bandwidth

    def multiplying(self, weights: Weights) -> float:
        """The seconds for one row."""
        return 2 * weights.products / self.arithmetic

    def __str__(self) -> str:
        return f"{self.bandwidth / 1e9:.0f} GB/s and {self.arithmetic / 1e9:.0f} GFLOP/s"
