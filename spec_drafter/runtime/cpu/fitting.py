"""Rounding a matrix to int8 or int4, fitted to the inputs that it will meet.

A product's rounding error is about the length of its inputs times that of its weights. Both have
large parts that are always the same, and in both a few columns can be far larger than the others.
So the kernels round only what is left after those are taken out, as native/linear.h shows.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from spec_drafter.io.arrays import Arrays, aligned_zeros
from spec_drafter.runtime.cpu import _native

_BLOCK = 2048  # A whole vocabulary in float32 could take gigabytes, so outputs go in blocks.


@dataclass(frozen=True)
class Columns:
    """The mean and the standard deviation of each column of some rows."""

    mean: np.ndarray
    spread: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray) -> "Columns":
        return cls.from_moments(moments(rows))

    @classmethod
    @np.errstate(all="ignore")
    def from_moments(cls, sums: np.ndarray) -> "Columns":
        """`sums` [3, columns] are those of the rows' powers 0, 1 and 2."""
        mean, mean_square = sums[1:] / sums[0]
        spread = np.sqrt(np.maximum(mean_square - mean**2, 0))
        both = np.array([mean, spread], np.float32)
        return cls(*np.where(np.isfinite(both), both, 0))

    def about_zero(self) -> "Columns":
        """For inputs whose mean on made-up text says little about their mean on real text."""
        return Columns(np.zeros_like(self.mean), np.hypot(self.mean, self.spread))

    def relative_spread(self, least: float) -> np.ndarray:
        return np.maximum(self.spread / (self.spread.mean() or 1), least)


def moments(rows: np.ndarray) -> np.ndarray:
    counts = np.full(rows.shape[1], len(rows))
    return np.array([counts, rows.sum(axis=0), np.einsum("rc,rc->c", rows, rows)], np.float64)


def weight_blocks(matrix: _native.Matrix) -> Iterator[np.ndarray]:
    """The weights of consecutive outputs, [outputs, inputs]."""
    for first in range(0, matrix.outputs, _BLOCK):
        yield matrix.look_up(range(first, min(first + _BLOCK, matrix.outputs)))


@np.errstate(all="ignore")  # A weight that is not finite stays so, and the search reports it.
def pack_rounded(
    exact: _native.Matrix, kind: _native.Type, inputs: Columns | None = None
) -> Arrays:
    """The weights of `exact` in int8 or int4. Without `inputs`, all of those count as alike."""
    inputs = inputs or Columns(*np.zeros((2, exact.inputs), np.float32))
    weights = Columns.from_moments(
        np.sum([moments(block) for block in weight_blocks(exact)], axis=0)
    )
    # This root makes the product of the two lengths least. An input that was small on made-up text
    # may be large on real text, so none counts as smaller than the average.
    balance = np.sqrt(weights.relative_spread(0.1) / inputs.relative_spread(1))

    parts: Arrays = {}
    filled, offsets = 0, []
    for block in weight_blocks(exact):
        block -= weights.mean
        offsets.append(np.einsum("oi,i->o", block, inputs.mean))
        levels, scales = _native.rounded_panels(kind, np.divide(block, balance, out=block))
        if not parts:
            shape = len(levels), exact.panels, *levels.shape[2:]
            parts["panels"] = aligned_zeros(shape, levels.dtype)
            parts["scales"] = aligned_zeros((exact.panels, *scales.shape[1:]), scales.dtype)
        own = slice(filled, filled + len(scales))
        parts["panels"][:, own] = levels
        parts["scales"][own] = scales
        filled = own.stop
    return parts | {
        "type": np.array([kind.value]),
        "layout": np.array([_native.Layout.striped.value]),
        "shape": np.array([exact.outputs, exact.inputs]),
        "offsets": np.concatenate(offsets),
        "fit": np.stack([inputs.mean, balance, weights.mean]),
    }
