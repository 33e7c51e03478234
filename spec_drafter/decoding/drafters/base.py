"""What the loop asks of a drafter."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple, Protocol

import torch
import torch.nn.functional as F
from torch import Tensor

from spec_drafter.decoding.hypothesis import NO_TOKEN, Rows, shared_length
from spec_drafter.decoding.verifier import Verification
from spec_drafter.nn.trees import map_leaves


class Dice(NamedTuple):
    """All that a drafter needs to sample K tokens, each from its M likeliest."""

    uniform: Tensor  # [B, K]
    temperature: Tensor  # [B, M], the same throughout
    top_p: Tensor  # [B, 1]

    def roll(self, slot: int, logits: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The likeliest of `logits` [B, C] and their chances, both [B, M], and the pick [B, 1]."""
        best, places = logits.float().topk(self.temperature.size(1))
        probs = (best / self.temperature).softmax(1)
        probs = probs * (probs.cumsum(1) - probs < self.top_p)
        sums = probs.cumsum(1)
        total = sums[:, -1:]
        pick = (sums < self.uniform[:, slot : slot + 1] * total).sum(1, keepdim=True)
        return places, probs / total, places.gather(1, pick)


Draw = Callable[[int, int], Dice]  # for K slots, which each have at least this many tokens


class Odds(NamedTuple):
    """What each slot of a draft was drawn from. Both [B, K, M]."""

    tokens: Tensor
    probs: Tensor

    def where(self, chosen: Tensor, other: "Odds") -> "Odds":
        """These where `chosen` [B, K] or [B, 1]. `other` may have a larger M."""
        extra = other.tokens.size(2) - self.tokens.size(2)
        return map_leaves(
            lambda own, others: F.pad(own, (0, extra)).where(chosen[..., None], others), self, other
        )


class Draft(NamedTuple):
    tokens: Tensor  # [B, K]; `NO_TOKEN` fills the end of shorter rows
    confidence: Tensor  # [B, K] in float32: each token's chance, if those before it are right
    odds: Odds | None = None  # if the tokens were sampled

    @staticmethod
    @cache
    def empty(rows: int, device: torch.device) -> "Draft":
        nothing = torch.empty(rows, 0, device=device)
        return Draft(nothing.long(), nothing)

    @property
    def size(self) -> int:
        return self.tokens.size(1)

    def first(self, size: int) -> "Draft":
        if size >= self.size:
            return self
        odds = self.odds and map_leaves(lambda part: part[:, :size], self.odds)
        return Draft(self.tokens[:, :size], self.confidence[:, :size], odds)

    def widened(self, size: int) -> "Draft":
        if (extra := size - self.size) <= 0:
            return self
        odds = self.odds and map_leaves(lambda part: F.pad(part, (0, 0, 0, extra)), self.odds)
        tokens = F.pad(self.tokens, (0, extra), value=NO_TOKEN)
        return Draft(tokens, F.pad(self.confidence, (0, extra)), odds)

    def certainty(self) -> Odds:
        """The odds of tokens that were not sampled."""
        tokens = self.tokens.clamp(min=0)[..., None]
        return Odds(tokens, torch.ones_like(tokens, dtype=torch.float32))

    def without_none(self) -> tuple[Any, ...]:
        """As a compiled function must return it."""
        return self[:2] if self.odds is None else tuple(self)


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
    dice: Dice | None = None,
    candidates: Tensor | None = None,
) -> Draft:
    """Choose `size` tokens from left to right, after the `last` [B, 1] of each output.

    `logits_at(slot, previous token)` is [B, 1, C]: over the vocabulary or `candidates` [B, C].
    """

    def named(places: Tensor) -> Tensor:
        return places if candidates is None else candidates.gather(1, places)

    tokens, confidence, odds = [last], [], []
    for slot in range(size):
        logits = logits_at(slot, tokens[-1]).flatten(1)
        if dice is None:
            chance, choice = logits.float().softmax(1).max(1, keepdim=True)
        else:
            places, probs, choice = dice.roll(slot, logits)
            chance = probs[:, :1]
            odds.append(Odds(named(places), probs))
        tokens.append(named(choice))
        confidence.append(chance)
    stacked = map_leaves(lambda *slots: torch.stack(slots, dim=1), *odds) if odds else None
    return Draft(torch.cat(tokens[1:], dim=1), torch.cat(confidence, dim=1), stacked)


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
