"""Which drafted tokens the verifier lets stand."""

import math
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from spec_drafter.decoding.hypothesis import NO_TOKEN


class AcceptanceRule(Protocol):
    def __call__(self, draft: Tensor, logits: Tensor, best: Tensor) -> Tensor:
        """[B, K]: whether each token of `draft` is acceptable, if all before it are.

        `logits` [B, K, vocabulary] are the verifier's for the same slots, and `best` their argmax.
        """


def strict(draft: Tensor, logits: Tensor, best: Tensor) -> Tensor:
    """Only the verifier's best token, so the output is that of greedy decoding."""
    return draft == best


@dataclass(frozen=True)
class Relaxed:
    """A token among the verifier's best `beta` whose logit is within `tau` of the best."""

    beta: float
    tau: float

    def __call__(self, draft: Tensor, logits: Tensor, best: Tensor) -> Tensor:
        drafted = logits.gather(2, draft.clamp(min=0)[..., None])  # [B, K, 1]
        gap = (logits.gather(2, best[..., None]) - drafted)[..., 0]
        rank = (logits > drafted).sum(2)
        # A banned token has an infinite gap, which an infinite tau must not let through.
        return (draft != NO_TOKEN) & (rank < self.beta) & (gap <= self.tau) & torch.isfinite(gap)


def acceptance_rule(beta: int | None, tau: float | None) -> AcceptanceRule:
    """Strict unless a bound is given. A bound that is left out does not bind."""
    if beta == 1 or (beta is None and tau is None):
        return strict
    return Relaxed(math.inf if beta is None else beta, math.inf if tau is None else tau)
