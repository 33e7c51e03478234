"""From the verifier's logits to what each row emits, with one wait for the device."""

import math
from typing import NamedTuple

import torch.nn.functional as F
from torch import Tensor

from spec_drafter.backends import argmax
from spec_drafter.decoding.acceptance import AcceptanceRule
from spec_drafter.decoding.drafters.base import Draft
from spec_drafter.decoding.hypothesis import Hypothesis
from spec_drafter.errors import SpecDrafterError
from spec_drafter.nn.padding import download


class Verdict(NamedTuple):
    proposed: list[int]
    accepted: int  # how many of them stand
    own: int  # the verifier's token after those
    log_probs: list[float]  # if asked for


def judge(
    rule: AcceptanceRule,
    rows: list[Hypothesis],
    draft: Draft,
    logits: Tensor,
    log_probs: Tensor | None = None,
) -> list[Tensor]:
    """The device's part: what `read_verdicts` needs."""
    best = argmax(logits)  # picks a NaN if there is one
    accepted, own = rule.judge(draft, logits, best, rows)
    parts = [logits.gather(2, best[..., None]), accepted, own, draft.tokens]
    if log_probs is not None:
        tokens = F.pad(draft.tokens.clamp(min=0), (0, 1)).scatter_(1, accepted, own)
        parts.append(log_probs.gather(2, tokens[..., None]))
    return parts


def read_verdicts(judged: list[Tensor]) -> list[Verdict]:
    verdicts = []
    for best_logits, (accepted,), (own,), proposed, *scores in download(judged):
        if best_logits[accepted] == -math.inf:
            raise SpecDrafterError("the constraints and controllers leave no token to emit")
        # A NaN in any slot would spread through the cache.
        if best_logits[accepted] == math.inf or any(map(math.isnan, best_logits)):
            raise SpecDrafterError(
                "the verifier's logits are NaN: its weights are damaged, or overflow --dtype"
            )
        verdicts.append(Verdict(proposed, accepted, own, scores[0] if scores else []))
    return verdicts
