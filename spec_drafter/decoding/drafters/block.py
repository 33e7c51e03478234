"""Drafting with a block network: all K tokens in one call."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from spec_drafter.backends.base import AsItIs, Backend
from spec_drafter.decoding.drafters.base import Dice, Draft, Draw, roll_out
from spec_drafter.decoding.hypothesis import NO_TOKEN, Hypothesis, Iteration, Rows
from spec_drafter.decoding.verifier import Verification
from spec_drafter.nn.block import BlockNetwork, BlockSource
from spec_drafter.nn.cache import row_index
from spec_drafter.nn.padding import pad_and_mask, upload
from spec_drafter.nn.trees import keep_rows

# Each output with its masks, which of those tokens are present, the slots' positions, the source.
Inputs = tuple[Tensor, Tensor, Tensor, BlockSource]


class BlockDrafter:
    def __init__(
        self, network: BlockNetwork, block_size: int | None = None, backend: Backend | None = None
    ) -> None:
        self.backend = backend or AsItIs.of(network)
        self.network = self.backend.prepare(network)
        self.config = config = network.config
        self.size = min(block_size or config.block_size, config.decoder.max_positions)
        name = f"{config} {self.size}"
        self.encode = self.backend.compile(network.encode, network, f"encoder {config}")
        self.best, self.sampled = (
            self.backend.compile(self._draft, network.decoder, f"{kind} {name}")
            for kind in ("best", "sampled")
        )

    def start(self, sources: Rows, verification: Verification | None = None) -> "BlockDrafting":
        return BlockDrafting(self, sources)

    def states(self, inputs: Inputs) -> Tensor:
        tokens, present, positions, source = inputs
        return self.network.decoder(tokens, present, source)[row_index(positions)]

    def _draft(self, inputs: Inputs, last: Tensor, dice: Dice | None = None) -> tuple[Any, ...]:
        decoder, states = self.network.decoder, self.states(inputs)
        independent = decoder.previous_token_head is None
        if independent:
            states = decoder.output_projection(states)
        slots = states.split([1] * self.size, dim=1)

        def logits_at(slot: int, previous: Tensor) -> Tensor:
            return slots[slot] if independent else decoder.predict(slots[slot], previous)

        return roll_out(logits_at, last, self.size, dice).without_none()

    @torch.inference_mode()
    def decode_alone(
        self, rows: list[Hypothesis], eos: int, max_len: int
    ) -> Iterator[list[Hypothesis]]:
        """Finish one batch, taking every draft unverified. The scores are the drafter's."""
        max_len = min(max_len, self.config.decoder.max_positions - 1)
        drafting = self.start([row.source for row in rows])
        while rows:
            draft = drafting.propose([row.tokens for row in rows], None)
            drafts = zip(draft.tokens.tolist(), draft.confidence.log().tolist(), strict=True)
            for row, (tokens, log_probs) in zip(rows, drafts, strict=True):
                row.log_probs += log_probs
                row.advance(tokens, Iteration(len(tokens), len(tokens), 0), eos, max_len)
            yield rows
            kept = [place for place, row in enumerate(rows) if not row.finished]
            if 0 < len(kept) < len(rows):
                drafting.keep(kept)
            rows = [rows[place] for place in kept]


class BlockDrafting:
    def __init__(self, drafter: BlockDrafter, sources: Rows) -> None:
        self._drafter = drafter
        self._device = drafter.backend.device
        self._limit = drafter.config.decoder.max_positions
        # A verifier may read longer sources than its drafter. That costs speed, never output.
        self._source = drafter.encode(*self._padded(sources, drafter.config.encoder.max_positions))

    def _padded(self, rows: Rows, limit: int) -> tuple[Tensor, Tensor]:
        width = min(self._drafter.backend.padded_length(max(map(len, rows))), limit)
        return pad_and_mask([row[:limit] for row in rows], self._device, width)

    def inputs(self, outputs: Rows) -> Inputs:
        """Slots past the position limit repeat the last one within it."""
        masks = [self._drafter.config.mask_token] * self._drafter.size
        tokens, present = self._padded([output + masks for output in outputs], self._limit)
        return tokens, present, self._positions(outputs).clamp_(max=self._limit - 1), self._source

    def arguments(self, outputs: Rows) -> tuple[Inputs, Tensor] | None:
        return None if self._overruns(outputs) else (self.inputs(outputs), self._last(outputs))

    def propose(self, outputs: Rows, draw: Draw | None) -> Draft:
        drafter = self._drafter
        if min(map(len, outputs)) >= self._limit:
            return Draft.empty(len(outputs), self._device)
        last = self._last(outputs)
        if draw is None:
            draft = Draft(*drafter.best(self.inputs(outputs), last))
        else:
            dice = draw(drafter.size, drafter.config.decoder.vocab_size)
            draft = Draft(*drafter.sampled(self.inputs(outputs), last, dice))
        if self._overruns(outputs):
            draft.tokens.masked_fill_(self._positions(outputs) >= self._limit, NO_TOKEN)
        return draft

    def keep(self, rows: list[int]) -> None:
        self._source = keep_rows(self._source, rows)

    def _overruns(self, outputs: Rows) -> bool:
        return max(map(len, outputs)) + self._drafter.size > self._limit

    def _last(self, outputs: Rows) -> Tensor:
        start = self._drafter.config.start_token
        return upload([output[-1:] or [start] for output in outputs], self._device)

    def _positions(self, outputs: Rows) -> Tensor:
        size = self._drafter.size
        return upload([range(len(row), len(row) + size) for row in outputs], self._device)
