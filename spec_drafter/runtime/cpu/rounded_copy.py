"""A verifier's decoder in 4 or 8 bits, which drafts in the verifier's own slots.

It attends to the keys and values that the verifier has cached, so its rounding errors do not add up
over an output. Its own go to places that the verifier's next call overwrites, or leaves hidden.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, cast

import numpy as np

from spec_drafter.io.arrays import Arrays
from spec_drafter.runtime.cpu import _native
from spec_drafter.runtime.cpu.fitting import pack_rounded
from spec_drafter.runtime.cpu.logits import CpuLogits
from spec_drafter.runtime.cpu.packing import open_matrix
from spec_drafter.runtime.cpu.probe import probe, typical_inputs
from spec_drafter.runtime.cpu.weights import join_parts, split_parts
from spec_drafter.runtime.interface import Context, Feed, Slot

if TYPE_CHECKING:
    from spec_drafter.runtime.cpu.verifier import CpuDecoder, CpuSlot

# Below this, twice the bytes for each drafted token cost less than the drafts that 4 bits spoil.
# Made-up text is harder than real text, where that point lies at about 0.9.
_LEAST_AGREEMENT = 0.8
_CANDIDATES = 8  # A drafted token's confidence is its share of this many of the best.


class RoundedCopy:
    def __init__(self, verifier: "CpuDecoder") -> None:
        self.screen = verifier.screen
        self.decoder = _opened(verifier, verifier.weights.derived("copy", lambda: _pack(verifier)))

    def start(self, contexts: Sequence[Context], choices: int) -> "_Steps":
        width = min(max(choices, _CANDIDATES), self.decoder.config.decoder.vocab_size)
        return _Steps(self, contexts, width)


@dataclass
class _Steps:
    """A `Block` that runs the copy once for each token."""

    copy: RoundedCopy
    contexts: Sequence[Context]
    width: int
    _candidates: dict[int, list[int]] = field(default_factory=dict)  # by row, at the latest step
    _paths: dict[int, list[int]] = field(default_factory=dict)  # by row, under beams
    _free: dict[Slot, int] = field(default_factory=dict)  # a tree's first place that is not taken

    def logits(self, step: int, rows: list[int], previous: list[int]) -> CpuLogits:
        feeds: dict[Slot, Feed] = {}
        for row, token in zip(rows, previous, strict=True):
            context = self.contexts[row]
            if not (step or context.tokens or self.copy.decoder.config.encoder):
                token = context.slot.source[-1]
            if context.places is None:
                feeds[context.slot] = Feed(context.slot, [token], len(context.tokens) + step)
            else:
                self._add_branch(feeds, row, token, context.places)
        states = self.copy.decoder.states(list(feeds.values()))
        tokens, logits = self.copy.screen.likely(states, self.width)
        self._candidates = dict(zip(rows, tokens.tolist(), strict=True))
        return CpuLogits(logits)

    def _add_branch(self, feeds: dict[Slot, Feed], row: int, token: int, trunk: list[int]) -> None:
        """A sentence's beams follow each other. They share one feed, behind the verifier's tree."""
        slot = cast("CpuSlot", self.contexts[row].slot)
        place = self._free.get(slot, slot.tree_size)
        self._free[slot] = place + 1
        self._paths[row] = [*self._paths.get(row, trunk), place]
        feed = feeds.setdefault(slot, Feed(slot, [], place, []))
        feed.tokens.append(token)
        cast(list[list[int]], feed.paths).append(self._paths[row])

    def candidates(self, row: int) -> list[int]:
        return self._candidates[row]


def _opened(verifier: "CpuDecoder", arrays: Arrays) -> "CpuDecoder":
    matrices = split_parts(arrays)
    return verifier.with_matrices(
        {name: open_matrix(parts, verifier.weights.bias(name)) for name, parts in matrices.items()}
    )


def _pack(verifier: "CpuDecoder") -> Arrays:
    """In 4 bits, unless that is measured to draft too badly."""
    feeds, states = probe(verifier)
    inputs = typical_inputs(verifier, feeds)
    # A sparse product reads so few weights that the copy is best off with the verifier's own.
    steps = verifier.weights.step_matrices().items()
    exact = {name: matrix for name, matrix in steps if matrix.layout != _native.Layout.by_input}

    def pack_in(kind: _native.Type) -> Arrays:
        rounded = {}
        for name in exact:
            rounded[name] = pack_rounded(exact[name], kind, inputs[name])
            verifier.weights.release()
        return join_parts(rounded)

    coarse = pack_in(_native.Type.int4)
    drafted = _opened(verifier, coarse).states(feeds)
    if verifier.weights.is_int8 or _agreement(verifier, states, drafted) >= _LEAST_AGREEMENT:
        return coarse
    return pack_in(_native.Type.int8)


def _agreement(verifier: "CpuDecoder", states: np.ndarray, drafted: np.ndarray) -> float:
    """The share of probability on which the verifier and its copy agree, on average."""
    shared = 0.0
    for first in range(0, len(states), 32):
        both = [
            verifier.output_projection.multiply(x[first : first + 32]) for x in (states, drafted)
        ]
        for logits in both:
            _native.log_softmax(logits)
        shared += float(np.exp(np.minimum(*both)).sum())
    return shared / len(states)
