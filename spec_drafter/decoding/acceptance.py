"""Which drafted tokens the verifier lets stand."""

import math
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from spec_drafter.backends import count_true
from spec_drafter.decoding.drafters.base import Draft, Draw
from spec_drafter.decoding.hypothesis import NO_TOKEN, Hypothesis


class AcceptanceRule(Protocol):
    @property
    def reach(self) -> float:
        """How far below the best a logit can be, and still matter."""

    def draw_for(self, rows: list[Hypothesis], device: torch.device) -> Draw | None:
        """How the drafter should choose its tokens, if not greedily."""

    def judge(
        self, draft: Draft, logits: Tensor, best: Tensor, rows: list[Hypothesis]
    ) -> tuple[Tensor, Tensor]:
        """Both [B, 1]: how much of the draft stands, and the verifier's own token after that.

        `logits` [B, K + 1, vocabulary] are the verifier's, and `best` is their argmax.
        """


class Strict:
    """Only the verifier's best token, so the output is that of greedy decoding."""

    @property
    def reach(self) -> float:
        return 0.0

    def acceptable(self, draft: Tensor, logits: Tensor, best: Tensor) -> Tensor:
        """[B, K]: whether each token of `draft` may stand, if all before it do."""
        return draft == best[:, :-1]

    def draw_for(self, rows: list[Hypothesis], device: torch.device) -> None:
        return None

    def judge(
        self, draft: Draft, logits: Tensor, best: Tensor, rows: list[Hypothesis]
    ) -> tuple[Tensor, Tensor]:
        if not draft.size:
            return torch.zeros_like(best), best
        accepted = self.acceptable(draft.tokens, logits, best).cumprod(1).sum(1, keepdim=True)
        return accepted, best.gather(1, accepted)


STRICT = Strict()


@dataclass(frozen=True)
class Relaxed(Strict):
    """A token among the verifier's best `beta` whose logit is within `tau` of the best."""

    beta: float
    tau: float

    @property
    def reach(self) -> float:
        return self.tau

    def acceptable(self, draft: Tensor, logits: Tensor, best: Tensor) -> Tensor:
        logits = logits[:, :-1]
        drafted = logits.gather(2, draft.clamp(min=0)[..., None])  # [B, K, 1]
        gap = (logits.gather(2, best[:, :-1, None]) - drafted)[..., 0]
        rank = count_true(logits > drafted)
        # A banned token has an infinite gap, which an infinite tau must not let through.
        return (draft != NO_TOKEN) & (rank < self.beta) & (gap <= self.tau) & torch.isfinite(gap)


def greedy_rule(beta: int | None, tau: float | None) -> Strict:
    """Strict unless a bound is given. A bound that is left out does not bind."""
    if beta == 1 or (beta is None and tau is None):
        return STRICT
    return Relaxed(math.inf if beta is None else beta, math.inf if tau is None else tau)
