"""Drafting one token at a time, with a smaller model or with the verifier's own first layers."""

import torch
from torch import Tensor

from spec_drafter.backends import argmax
from spec_drafter.decoding.hypothesis import Rows, shared_length
from spec_drafter.decoding.verifier import Verification, Verifier
from spec_drafter.nn.padding import pad_rows

DEFAULT_BLOCK_SIZE = 4


def _roll_out(
    model: Verification, first: Tensor, outputs: Rows, block_size: int, layers: int | None = None
) -> Tensor:
    """[B, block_size]: `first` [B, 1], the token after each output, and its greedy continuation."""
    draft = [first]
    for slot in range(1, block_size):
        starts = [len(output) + slot for output in outputs]
        draft.append(argmax(model.feed(draft[-1], starts, layers)))
    return torch.cat(draft, dim=1)


class EarlyExitDrafter:
    """`self:N`. It reads and writes the verifier's cache, which the next verifier call corrects."""

    def __init__(self, layers: int, block_size: int | None) -> None:
        self.layers = layers
        self.block_size = block_size or DEFAULT_BLOCK_SIZE

    def start(self, sources: Rows, verification: Verification) -> "EarlyExitDrafting":
        return EarlyExitDrafting(self, verification)


class EarlyExitDrafting:
    def __init__(self, drafter: EarlyExitDrafter, verification: Verification) -> None:
        self._drafter = drafter
        self._model = verification

    def propose(self, outputs: Rows) -> Tensor:
        model, layers = self._model, self._drafter.layers
        logits = model.feed(model.last_tokens(outputs), [len(row) for row in outputs], layers)
        return _roll_out(model, argmax(logits), outputs, self._drafter.block_size, layers)

    def keep(self, rows: list[int]) -> None:
        """The loop has already told the verification."""


class SmallModelDrafter:
    def __init__(self, model: Verifier, block_size: int | None, last_token: int) -> None:
        self.model = model
        self.block_size = block_size or DEFAULT_BLOCK_SIZE
        self.last_token = last_token  # the verifier's; this model's table may have spare rows

    def start(self, sources: Rows, verification: Verification) -> "SmallModelDrafting":
        limit = self.model.network.config.encoder.max_positions
        model = self.model.start([source[:limit] for source in sources])
        return SmallModelDrafting(self, model, len(sources))


class SmallModelDrafting:
    def __init__(self, drafter: SmallModelDrafter, model: Verification, rows: int) -> None:
        self._drafter = drafter
        self._model = model
        self._cached: list[list[int]] = [[] for _ in range(rows)]  # each row's inputs so far

    def propose(self, outputs: Rows) -> Tensor:
        model = self._model
        inputs = [[model.conventions.start, *output] for output in outputs]
        # Catch up on whatever was emitted but not drafted here: at least the last token.
        starts = [
            shared_length(cached, row[:-1])
            for cached, row in zip(self._cached, inputs, strict=True)
        ]
        unseen = [row[start:] for row, start in zip(inputs, starts, strict=True)]
        best = argmax(model.feed(pad_rows(unseen, 0, model.device), starts))
        first = best.gather(
            1, torch.tensor([[len(row) - 1] for row in unseen], device=model.device)
        )
        draft = _roll_out(model, first, outputs, self._drafter.block_size)
        self._cached = [row + fed for row, fed in zip(inputs, draft[:, :-1].tolist(), strict=True)]
        return draft.clamp(max=self._drafter.last_token)

    def keep(self, rows: list[int]) -> None:
        self._cached = [self._cached[row] for row in rows]
        self._model.keep(rows)
