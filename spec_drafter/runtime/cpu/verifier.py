"""An autoregressive encoder-decoder on the CPU kernels."""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from itertools import accumulate
from typing import cast

import numpy as np

from spec_drafter.io.arrays import Arrays
from spec_drafter.nn.config import TransformerConfig
from spec_drafter.runtime.cpu import _native
from spec_drafter.runtime.cpu.logits import CpuLogits
from spec_drafter.runtime.cpu.probe import probe
from spec_drafter.runtime.cpu.rounded_copy import RoundedCopy
from spec_drafter.runtime.cpu.screened_logits import ScreenedLogits
from spec_drafter.runtime.cpu.screening import open_screen, pack_screen, pack_screen_in
from spec_drafter.runtime.cpu.stacks import Stack, in_groups, split_rows
from spec_drafter.runtime.cpu.weights import PackedWeights
from spec_drafter.runtime.input import Readout
from spec_drafter.runtime.interface import CACHE_BYTES, Feed, Logits, Slot, States
from spec_drafter.runtime.pauses import pause
from spec_drafter.runtime.prompts import after_prompt

_FEWEST_SCREENED = 1 << 22  # An output layer with fewer weights stays in the processor's caches.


class CpuSlot(Slot):
    tree_size = 0  # Under beams, the places that the verifier has filled.
    # These two are there only if the verifier keeps states.
    source_states: np.ndarray  # [source tokens, encoder width]
    states = np.empty((0, 0), np.float32)  # [places, 2 * width]

    def __init__(self, source: list[int], source_cache: _native.Cache | None) -> None:
        super().__init__(source)
        self.source_cache = source_cache
        self.cache = _native.Cache()

    def read_states(self, places: Sequence[int]) -> States:
        return States(self.source_states.copy(), *np.hsplit(self.states[list(places)], 2))


class CpuDecoder:
    """What encoder-decoders and decoder-only models share: all of a `Verifier` but `encode`."""

    def __init__(
        self, weights: PackedWeights, config: TransformerConfig, keep_states: bool
    ) -> None:
        self.config, self.weights = config, weights
        self.cache_tokens = CACHE_BYTES // (config.decoder.cached_values * np.float32().itemsize)
        self._decoder = Stack(weights, "decoder", config.decoder, cross=config.encoder is not None)
        self.output_projection = weights.matrix("decoder.output_projection")
        self._keep_states = keep_states
        self._norm = _native.Norm(config.decoder.width)
        self._screens = False
        self._in_int8: _native.Screen | None = None

    def encode(self, sources: Sequence[list[int]]) -> list[CpuSlot]:
        raise NotImplementedError

    def prepare_output_layer(self) -> None:
        """Round it in int8. In float32, skip the logits that cannot be the best, if that pays."""
        exact = self.output_projection
        if self.weights.is_int8:
            parts = self.weights.derived(
                "output", lambda: pack_screen_in(_native.Type.int8, exact, probe(self).states)
            )
            self._in_int8 = open_screen(exact, parts)
        elif exact.outputs * exact.inputs >= _FEWEST_SCREENED:
            self._screens = self._screen_parts["pays"].item()

    @cached_property
    def _screen_parts(self) -> Arrays:
        # In int8 it only drafts, and has to be cheaper than the output layer itself.
        pack = partial(pack_screen_in, _native.Type.int4) if self.weights.is_int8 else pack_screen
        exact = self.output_projection
        return self.weights.derived("screen", lambda: pack(exact, probe(self).states))

    @cached_property
    def screen(self) -> _native.Screen:
        return open_screen(self.output_projection, self._screen_parts)

    def stored_bytes(self) -> int:
        return self.weights.nbytes

    def rounded_copy(self) -> RoundedCopy:
        return self._rounded_copy

    @cached_property
    def _rounded_copy(self) -> RoundedCopy:
        return RoundedCopy(self)

    def with_matrices(self, matrices: Mapping[str, _native.Matrix]) -> "CpuDecoder":
        """A decoder for the same slots, with some of the weights replaced."""
        return type(self)(self.weights.with_matrices(matrices), self.config, keep_states=False)

    def run(
        self, feeds: Sequence[Feed], *, layers: int | None = None, last_only: bool = False
    ) -> Logits:
        for feed in feeds:
            if feed.paths:
                cast(CpuSlot, feed.slot).tree_size = feed.start + len(feed.tokens)
        x = self.states(feeds, layers, last_only)
        if self._in_int8 is not None:
            return CpuLogits(self._in_int8.estimate(x))
        # Only drafters ask for the last rows alone, and they read whole distributions.
        if self._screens and not last_only and layers is None:
            return ScreenedLogits.of(self.output_projection, self.screen, x)
        return CpuLogits(self.output_projection.multiply(x))

    def states(
        self, feeds: Sequence[Feed], layers: int | None = None, last_only: bool = False
    ) -> np.ndarray:
        """As `run`, but only as far as the output layer's inputs, [rows, width]."""
        x, states = self._run_layers([after_prompt(feed) for feed in feeds], layers)
        if states is not None:
            _store_states(feeds, states)
        if last_only:
            x = x[[end - 1 for end in accumulate(len(feed.tokens) for feed in feeds)]]
        if (scale := self.config.decoder.output_scale) != 1:
            x *= scale
        return x

    def _run_layers(
        self, feeds: Sequence[Feed], layers: int | None
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """The decoder's output [rows, width], and the states [rows, 2 * width] if they are kept."""
        tokens: list[int] = []
        positions: list[int] = []
        parts = []
        for slot, fed, start, paths, _ in feeds:
            tokens += fed
            positions += [len(p) - 1 for p in paths] if paths else range(start, start + len(fed))
            slot = cast(CpuSlot, slot)
            parts.append((slot.cache, start, len(fed), slot.source_cache, paths))
        batch, x = _native.Batch(parts), self._decoder.embed(tokens, positions)

        keeps_states, middle = self._keep_states and layers is None, x
        for depth, layer in enumerate(self._decoder.layers[:layers]):
            layer.run(x, batch)
            pause()  # A decoder-only model reads its prompts here.
            if keeps_states and depth == self.config.decoder.middle_layer:
                middle = self._norm.apply(x)
        x = self._decoder.leave(x)
        return x, np.concatenate([middle, x], axis=1) if keeps_states else None


class CpuVerifier(CpuDecoder):
    def __init__(
        self, weights: PackedWeights, config: TransformerConfig, keep_states: bool
    ) -> None:
        super().__init__(weights, config, keep_states)
        self._encoder = Stack(weights, "encoder", config.source_stack)

    def encode(self, sources: Sequence[list[int]]) -> list[CpuSlot]:
        slots = []
        for group in in_groups(sources):
            states, lengths = self._encoder.encode(group), [len(source) for source in group]
            caches = self._decoder.project_sources(states, lengths)
            for source, cache, own in zip(group, caches, split_rows(states, lengths), strict=True):
                slots.append(slot := CpuSlot(source, cache))
                if self._keep_states:
                    slot.source_states = _native.Norm(own.shape[1]).apply(own)
        return slots

    def attention(self, feeds: Sequence[Feed], readout: Readout) -> list[np.ndarray]:
        return [self._attention(feed, readout) for feed in feeds]

    def _attention(self, feed: Feed, readout: Readout) -> np.ndarray:
        slot, count = cast(CpuSlot, feed.slot), len(feed.tokens)
        batch = _native.Batch([(_native.Cache(), 0, count, slot.source_cache, None)])
        x = self._decoder.embed(feed.tokens, range(count))
        weights = np.empty((count, self.config.decoder.heads, len(slot.source)), np.float32)
        means = []
        for layer in self._decoder.layers[: readout.layers.stop]:
            layer.run(x, batch, weights.reshape(count, -1))
            means.append(weights[:, : readout.heads].mean(axis=1))
        return np.stack(means[readout.layers.start :])


def _store_states(feeds: Sequence[Feed], states: np.ndarray) -> None:
    """Put each feed's rows of `states` into its slot, whose room doubles as needed."""
    for feed, own in zip(feeds, split_rows(states, [len(f.tokens) for f in feeds]), strict=True):
        slot, end = cast(CpuSlot, feed.slot), feed.start + len(own)
        if end > len(kept := slot.states):
            slot.states = np.empty((len(kept) + max(end, 24), own.shape[1]), np.float32)
            if len(kept):  # A new slot's empty array has no width yet.
                slot.states[: len(kept)] = kept
        slot.states[feed.start : end] = own
