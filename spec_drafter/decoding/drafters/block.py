"""Drafting with a block network: all K tokens in one call."""

import torch
from torch import Tensor

from spec_drafter.backends import argmax
from spec_drafter.decoding.hypothesis import NO_TOKEN, Hypothesis, Rows
from spec_drafter.decoding.verifier import Verification
from spec_drafter.nn.block import BlockNetwork
from spec_drafter.nn.padding import pad_rows, present_mask


class BlockDrafter:
    def __init__(self, network: BlockNetwork, block_size: int | None = None) -> None:
        self.network = network
        self.block_size = block_size or network.config.block_size

    def start(self, sources: Rows, verification: Verification | None = None) -> "BlockDrafting":
        return BlockDrafting(self.network, self.block_size, sources)

    @torch.inference_mode()
    def decode_alone(
        self, sources: Rows, eos: int, max_len: int
    ) -> tuple[list[Hypothesis], list[list[float]]]:
        """Take every draft unverified. Also returns each drafted token's log-probability."""
        max_len = min(max_len, self.network.config.decoder.max_positions - 1)
        drafting = self.start(sources)
        hypotheses = [Hypothesis() for _ in sources]
        log_probs: list[list[float]] = [[] for _ in sources]
        active = list(range(len(sources)))
        while active:
            logits = drafting.logits([hypotheses[row].tokens for row in active])
            scores, draft = logits.float().log_softmax(-1).max(-1)
            for row, tokens, token_scores in zip(
                active, draft.tolist(), scores.tolist(), strict=True
            ):
                hypotheses[row].advance(tokens, len(tokens), len(tokens), eos, max_len)
                log_probs[row] += token_scores
            kept = [index for index, row in enumerate(active) if not hypotheses[row].finished]
            if 0 < len(kept) < len(active):
                drafting.keep(kept)
            active = [active[index] for index in kept]
        return hypotheses, log_probs


class BlockDrafting:
    def __init__(self, network: BlockNetwork, block_size: int, sources: Rows) -> None:
        self._decoder = network.decoder
        self._device = network.device
        self._limit = network.config.decoder.max_positions
        self._masks = [network.config.mask_token] * min(block_size, self._limit)
        self._slots = torch.arange(len(self._masks), device=self._device)
        # A verifier may read longer sources than its drafter. That costs speed, never output.
        sources = [source[: network.config.encoder.max_positions] for source in sources]
        present = present_mask([len(source) for source in sources], self._device)
        self._source = network.encode(pad_rows(sources, 0, self._device), present)

    def logits(self, outputs: Rows) -> Tensor:
        """[B, K, vocabulary]. Slots past the position limit repeat the last one within it."""
        inputs = [(output + self._masks)[: self._limit] for output in outputs]
        present = present_mask([len(row) for row in inputs], self._device)
        states = self._decoder(pad_rows(inputs, 0, self._device), present, self._source)
        slots = self._positions(outputs).clamp_(max=self._limit - 1)
        block = states.gather(1, slots[..., None].expand(-1, -1, states.size(2)))
        if self._decoder.previous_token_head is None:
            return self._decoder.output_projection(block)
        last = [output[-1] if output else self._decoder.start_token for output in outputs]
        previous, logits = torch.tensor(last, device=self._device), []
        for state in block.unbind(1):
            logits.append(self._decoder.predict(state, previous))
            previous = argmax(logits[-1])
        return torch.stack(logits, dim=1)

    def propose(self, outputs: Rows) -> Tensor:
        if min(map(len, outputs)) >= self._limit:
            return self._slots.new_empty(len(outputs), 0)
        draft = argmax(self.logits(outputs))
        if max(map(len, outputs)) + len(self._masks) > self._limit:
            draft.masked_fill_(self._positions(outputs) >= self._limit, NO_TOKEN)
        return draft

    def keep(self, rows: list[int]) -> None:
        self._source = self._source.select(torch.tensor(rows, device=self._device))

    def _positions(self, outputs: Rows) -> Tensor:
        lengths = torch.tensor([[len(output)] for output in outputs], device=self._device)
        return lengths + self._slots
