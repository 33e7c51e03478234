"""What the loop asks of a drafter."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import torch
import torch.nn.functional as F
from torch import Tensor

from spec_drafter.decoding.hypothesis import NO_TOKEN, Rows, shared_length
from spec_drafter.decoding.verifier import Verification

# Samples from logits [B, vocabulary]: the tokens [B, 1], and the distribution they came from.
Draw = Callable[[Tensor], tuple[Tensor, Tensor]]


class Draft(NamedTuple):
    tokens: Tensor  # [B, K]; `NO_TOKEN` fills the end of shorter rows
    confidence: Tensor  # [B, K] in float32: each token's chance, if those before it are right
    probs: Tensor | None = None  # [B, K, vocabulary], if the tokens were sampled

    @classmethod
    def empty(cls, rows: int, device: torch.device) -> "Draft":
        nothing = torch.empty(rows, 0, device=device)
        return cls(nothing.long(), nothing)

    @property
    def size(self) -> int:
        return self.tokens.size(1)

    def first(self, size: int) -> "Draft":
        if size >= self.size:
            return self
        probs = None if self.probs is None else self.probs[:, :size]
        return Draft(self.tokens[:, :size], self.confidence[:, :size], probs)

    def widened(self, size: int) -> "Draft":
        if (extra := size - self.size) <= 0:
            return self
        probs = None if self.probs is None else F.pad(self.probs, (0, 0, 0, extra))
        tokens = F.pad(self.tokens, (0, extra), value=NO_TOKEN)
        return Draft(tokens, F.pad(self.confidence, (0, extra)), probs)

    def distributions(self, vocab_size: int) -> Tensor:
        """[B, K, vocabulary]: what each token was drawn from, and zeros where there is none."""
        drafted = (self.tokens != NO_TOKEN)[..., None]
        if self.probs is not None:
            return self.probs * drafted
        certain = self.confidence.new_zeros(*self.tokens.shape, vocab_size)
        return certain.scatter_(2, self.tokens.clamp(min=0)[..., None], drafted.float())


class Drafting(Protocol):
    """A drafter at work on one batch."""

    def propose(self, outputs: Rows, draw: Draw | None) -> Draft:
        """A guess at what follows each output, on the verifier's device. K may vary.

        Between calls, an output can grow by any tokens, or lose some. With `draw`, a drafter that
        has a distribution should sample from it.
        """

    def keep(self, rows: list[int]) -> None:
        """Go on with these rows, in this order."""


class Drafter(Protocol):
    def start(self, sources: Rows, verification: Verification) -> Drafting: ...


class NoDrafter:
    """Drafts nothing, which makes the loop plain greedy decoding."""

    def __init__(self, device: torch.device) -> None:
        self._device = device

    def start(self, sources: Rows, verification: Verification) -> Drafting:
        return self

    def propose(self, outputs: Rows, draw: Draw | None) -> Draft:
        return Draft.empty(len(outputs), self._device)

    def keep(self, rows: list[int]) -> None:
        pass


def roll_out(
    logits_at: Callable[[int, Tensor], Tensor],
    last: Tensor,
    size: int,
    draw: Draw | None = None,
    candidates: Tensor | None = None,
) -> Draft:
    """Choose `size` tokens from left to right, after the `last` [B, 1] of each output.

    `logits_at(slot, previous token)` is [B, 1, C]: over the vocabulary or `candidates` [B, C].
    """
    tokens, confidence, probs = [last], [], []
    for slot in range(size):
        logits = logits_at(slot, tokens[-1]).squeeze(1)
        if draw is None:
            chance, choice = logits.float().softmax(1).max(1, keepdim=True)
        else:
            choice, distribution = draw(logits)
            chance = distribution.gather(1, choice)
            probs.append(distribution)
        tokens.append(choice if candidates is None else candidates.gather(1, choice))
        confidence.append(chance)
    sampled = torch.stack(probs, dim=1) if probs else None
    return Draft(torch.cat(tokens[1:], dim=1), torch.cat(confidence, dim=1), sampled)


class Reading:
    """How far a drafter's cache follows each output."""

    def __init__(self, rows: int) -> None:
        self._read: list[list[int] | None] = [None] * rows

    def catch_up(self, outputs: Rows) -> int:
        """How many of the newest positions to run, so that every row's cache is right."""
        behind = [
            len(output) - (-1 if read is None else shared_length(read, output))
            for read, output in zip(self._read, outputs, strict=True)
        ]
        self._read = [list(output) for output in outputs]
        return max(1, *behind)

    def keep(self, rows: list[int]) -> None:
        self._read = [self._read[row] for row in rows]
