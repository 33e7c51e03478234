"""The CPU kernels. Arrays of rows are float32. A wrong size or index raises `ValueError`."""

from collections.abc import Sequence
from enum import Enum

import numpy as np

MOST_THREADS: int

class Type(Enum):
    float32 = ...
    bfloat16 = ...
    float16 = ...
    int8 = ...
    int4 = ...

class Layout(Enum):
    """native/linear.h describes these. `by_input` allows neither `look_up` nor `multiply_at`."""

    striped = ...
    table = ...
    by_input = ...

class Activation(Enum):
    linear = ...
    relu = ...
    relu_squared = ...
    gelu = ...
    gelu_accurate = ...
    silu = ...
    tanh = ...

class Matrix:
    """A linear layer over weights that packing.py has laid out."""

    def __init__(
        self,
        type: Type,
        outputs: int,
        inputs: int,
        packed: np.ndarray,
        bias: np.ndarray | None = None,
        fit: np.ndarray | None = None,  # [3, inputs]: the centre, the balance and the mean weights
        scales: np.ndarray | None = None,  # from `rounded_panels`
        layout: Layout = ...,
    ) -> None: ...
    def multiply(self, x: np.ndarray, /) -> np.ndarray: ...
    def multiply_into(self, x: np.ndarray, out: np.ndarray, accumulate: bool, /) -> None: ...
    def multiply_at(self, x: np.ndarray, outputs: Sequence[int], /) -> np.ndarray:
        """Some columns of `multiply`, with the same bits."""

    def look_up(self, outputs: Sequence[int], /) -> np.ndarray:
        """The weights of some outputs, as an embedding table gives them."""

    def watched(self, moments: np.ndarray, /) -> Matrix:
        """The same layer, which adds its inputs' powers 0, 1 and 2 to `moments` [3, inputs]."""

    @property
    def type(self) -> Type: ...
    @property
    def layout(self) -> Layout: ...
    @property
    def panels(self) -> int:
        """How many panels of 16 outputs it has, padding included."""

    @property
    def outputs(self) -> int: ...
    @property
    def inputs(self) -> int: ...

class Screen:
    """An output layer beside a rounded copy of it. screening.py makes the arguments."""

    def __init__(
        self,
        exact: Matrix,
        rounded: Matrix,
        bounds: np.ndarray,
        reach: np.ndarray,
        /,
    ) -> None: ...
    @property
    def type(self) -> Type:
        """That of the rounded copy."""

    def best(
        self, states: np.ndarray, masked: Sequence[Sequence[int]], /
    ) -> tuple[np.ndarray, np.ndarray, int]:
        """Exactly `best(logits, 1)` with each row's tokens masked, and the logits computed."""

    def likely(self, states: np.ndarray, count: int, /) -> tuple[np.ndarray, np.ndarray]:
        """About the best tokens and about their logits, in no order."""

    def estimate(self, states: np.ndarray, /) -> np.ndarray:
        """The rounded copy's logits, but exact ones where the first place is in doubt."""

class Norm:
    def __init__(
        self,
        width: int,
        weight: np.ndarray | None = None,
        bias: np.ndarray | None = None,
        epsilon: float = 1e-5,
        rms: bool = False,
    ) -> None: ...
    def apply(self, x: np.ndarray, /) -> np.ndarray: ...

class Cache:
    """One sequence's keys and values in each layer. It grows, and serves one thread at a time."""

    def start(self, length: int, room: int, /) -> Cache:
        """A copy of the first `length` places, which need not grow until it has `room`."""

class Batch:
    """Whose rows a call has: each sequence's cache, first place, rows, source and paths."""

    def __init__(
        self,
        parts: Sequence[tuple[Cache, int, int, Cache | None, list[list[int]] | None]],
        causal: bool = True,
    ) -> None: ...
    def store(self, depth: int, heads: int, keys_values: np.ndarray, /) -> None:
        """Write each row's key and value, which lie side by side, to its cache."""

_Branch = tuple[Norm, Matrix, Matrix] | tuple[Norm, Matrix, Matrix, Norm]

class Layer:
    """Each branch is a norm, a projection in a projection out and perhaps another norm."""

    def __init__(
        self,
        *,
        width: int,
        depth: int,
        heads: int,
        scale: float,
        self_attention: _Branch,
        cross_attention: _Branch | None,
        feed_forward: _Branch,
        activation: Activation,
        pre_norm: bool,
        relative_bias: np.ndarray | None,  # [heads, 2 * reach + 1], by key minus query
        group: int = 1,  # the heads that share one head of keys and values
        rotary: np.ndarray | None = None,  # a frequency for each pair of a head's values
        head_norms: tuple[Norm, Norm] | None = None,  # for queries and keys
        norms_after_rotation: bool = False,
        window: int = 0,  # the positions that a query sees, up to its own; 0 for all
    ) -> None: ...
    def run(self, x: np.ndarray, batch: Batch, observed: np.ndarray | None = None) -> None:
        """In place. `observed` [rows, heads * longest source] gets cross-attention's weights."""

def rounded_panels(type: Type, weights: np.ndarray, /) -> tuple[np.ndarray, np.ndarray]:
    """Weights [outputs, inputs] in int8 or int4, as lines of 64 bytes.

    The levels are [stripes, panels, chunks, lines], and the scales are [panels, chunks].
    """

def best(logits: np.ndarray, count: int, /) -> tuple[np.ndarray, np.ndarray]:
    """The places and values of each row's largest. The first of equals wins, and a NaN spreads."""

def log_sums(logits: np.ndarray, /) -> np.ndarray: ...
def log_softmax(logits: np.ndarray, /) -> None:
    """In place."""

def instruction_sets() -> list[str]:
    """Those that this processor can run, fastest first."""

def instruction_set() -> str: ...
def use_instruction_set(name: str, /) -> None: ...
def threads() -> int: ...
def set_threads(count: int, /) -> None: ...
