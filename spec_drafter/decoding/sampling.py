"""Sampling from exactly the verifier's distribution, whatever is drafted.

p is the verifier's distribution and q the drafter's. A drafter that does not sample is certain of
its token, and its q is one there and zero elsewhere. One that does has a q for a few tokens only.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from spec_drafter.decoding.drafters.base import Dice, Draft, Draw
from spec_drafter.decoding.hypothesis import NO_TOKEN, Hypothesis

_LIKELY_NUCLEUS = 256  # sorting a whole vocabulary takes longer than the verifier's call
_DRAFTED_CHOICES = 16  # a drafter's less likely tokens would hardly ever be accepted
_DRAFTING, _VERIFYING = range(2)

# (p / q [B, K], the mass of max(0, w p - q) at each slot for weights w [B, K], uniform [B, K],
# lengths [B, 1]) -> the accepted length and the w to draw the next token with, both [B, 1]
Excess = Callable[[Tensor], Tensor]
Verify = Callable[[Tensor, Excess, Tensor, Tensor], tuple[Tensor, Tensor]]


def token_by_token(
    ratios: Tensor, excess: Excess, uniform: Tensor, lengths: Tensor
) -> tuple[Tensor, Tensor]:
    """Leviathan et al. 2023: each token stands with probability p / q, until one falls."""
    accepted = (uniform < ratios).cumprod(1).sum(1, keepdim=True)
    return accepted, torch.ones_like(accepted, dtype=ratios.dtype)


def whole_block(
    ratios: Tensor, excess: Excess, uniform: Tensor, lengths: Tensor
) -> tuple[Tensor, Tensor]:
    """Sun et al. 2024: a likely token can make up for an unlikely one before it."""
    weights = [torch.ones_like(ratios[:, 0])]
    for ratio in ratios.unbind(1):
        weights.append((weights[-1] * ratio).clamp(max=1))
    w = torch.stack(weights, dim=1)  # [B, K + 1]
    mass = F.pad(excess(w[:, :-1]), (0, 1))
    prefixes = torch.arange(w.size(1), device=w.device)
    chance = torch.where(prefixes == lengths, w, mass / (mass + (1 - w)))  # 0 / 0 never survives
    survives = (uniform < chance[:, 1:]) & (prefixes[1:] <= lengths)
    accepted = (survives * prefixes[1:]).amax(1, keepdim=True)
    return accepted, w.gather(1, accepted)


VERIFICATIONS: dict[str, Verify] = {"block": whole_block, "token": token_by_token}


def _largest(values: Tensor, count: int) -> Tensor:
    """Along the last dimension, from the largest down."""
    if not values.is_cpu:
        return values.topk(count).values
    best = np.partition(values.numpy(), -count)[..., -count:]  # vectorised, unlike PyTorch's
    return torch.from_numpy(np.sort(best)).flip(-1)


def _draw(weights: Tensor, uniform: Tensor) -> Tensor:
    """[B, vocabulary], which need not sum to one, and [B, 1] -> [B, 1]."""
    cumulative = weights.double().cumsum(1)
    tokens = torch.searchsorted(cumulative, uniform * cumulative[:, -1:], right=True)
    return tokens.clamp_(max=weights.size(1) - 1)  # with NaN weights, which the loop refuses


@dataclass(frozen=True, kw_only=True)
class Sampling:
    seed: int
    temperature: float = 1.0
    top_k: int | None = None
    top_p: float | None = None
    verify: Verify = whole_block

    @property
    def reach(self) -> float:
        return math.inf

    def distribution(self, logits: Tensor) -> Tensor:
        """Temperature, then the best k, then the fewest of those whose mass reaches p."""
        logits = logits.float() if self.temperature == 1 else logits.float() / self.temperature
        if self.top_k is not None and self.top_k < logits.size(-1):
            logits = logits.masked_fill(logits < _largest(logits, self.top_k)[..., -1:], -torch.inf)
        probs = logits.softmax(-1)
        if self.top_p is None or self.top_p == 1:
            return probs
        size = probs.size(-1)
        ranked = _largest(probs, min(_LIKELY_NUCLEUS, size) if probs.is_cpu else size)
        if probs.is_cpu and (ranked.sum(-1) < self.top_p).any():
            ranked = _largest(probs, size)
        last = (ranked.cumsum(-1)[..., :-1] < self.top_p).sum(-1, keepdim=True)
        probs.masked_fill_(probs < ranked.gather(-1, last), 0)
        return probs / probs.sum(-1, keepdim=True)

    def _streams(self, rows: list[Hypothesis], purpose: int) -> list[np.random.Generator]:
        """New for each iteration, so that what other rows draft cannot shift a row's numbers."""
        return [
            np.random.default_rng([self.seed, row.index, row.sample, len(row.iterations), purpose])
            for row in rows
        ]

    def draw_for(self, rows: list[Hypothesis], device: torch.device) -> Draw:
        def draw(size: int, tokens: int) -> Dice:
            choices = min(tokens, self.top_k or tokens, _DRAFTED_CHOICES)
            uniform = _uniform(self._streams(rows, _DRAFTING), size, device).float()
            temperature = uniform.new_full((len(rows), choices), self.temperature)
            return Dice(uniform, temperature, uniform.new_full((len(rows), 1), self.top_p or 1))

        return draw

    def judge(
        self, draft: Draft, logits: Tensor, best: Tensor, rows: list[Hypothesis]
    ) -> tuple[Tensor, Tensor]:
        uniform = _uniform(self._streams(rows, _VERIFYING), 1 + draft.size, logits.device)
        p = self.distribution(logits).nan_to_num_(0)  # a slot with no token left is never reached
        if not draft.size:
            return torch.zeros_like(best), _draw(p[:, 0], uniform)

        drafted, tokens = draft.tokens != NO_TOKEN, draft.tokens.clamp(min=0)[..., None]
        choices, q = draft.odds or draft.certainty()  # [B, K, M]
        q = q * drafted[..., None]
        ratios = p.gather(2, tokens)[..., 0] / (q * (choices == tokens)).sum(2)
        p_of_choices = p.gather(2, choices)

        def excess(w: Tensor) -> Tensor:
            return (w - q.minimum(w[..., None] * p_of_choices).sum(2)).clamp_(min=0)

        lengths = drafted.sum(1, keepdim=True)
        accepted, w = self.verify(ratios.where(drafted, 0), excess, uniform[:, 1:], lengths)
        at = torch.arange(len(p), device=p.device), accepted[:, 0]
        after = at[0], at[1].clamp(max=draft.size - 1)
        q_next = q[after] * (accepted < draft.size)
        residual = (w * p[at]).scatter_add_(1, choices[after], -q_next).clamp_(min=0)
        # Where p equals q, only rounding can reject, and leaves nothing over.
        residual = residual.where(residual.sum(1, keepdim=True) > 0, p[at])
        return accepted, _draw(residual, uniform[:, :1])


def _uniform(streams: list[np.random.Generator], count: int, device: torch.device) -> Tensor:
    numbers = np.stack([stream.random(count) for stream in streams])
    return torch.from_numpy(numbers).to(device, non_blocking=True)
