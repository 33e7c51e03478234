"""Draft, verify, accept, repeat."""

import torch
from torch import Tensor

from spec_drafter.backends import argmax
from spec_drafter.decoding.acceptance import AcceptanceRule
from spec_drafter.decoding.drafters.base import Drafter
from spec_drafter.decoding.hypothesis import NO_TOKEN, Hypothesis, Rows
from spec_drafter.decoding.verifier import Verifier
from spec_drafter.errors import SpecDrafterError


@torch.inference_mode()
def decode(
    verifier: Verifier, drafter: Drafter, rule: AcceptanceRule, sources: Rows
) -> list[Hypothesis]:
    """Decode one batch. Each row advances at its own pace and leaves when it has finished."""
    verification = verifier.start(sources)
    drafting = drafter.start(sources, verification)
    hypotheses = active = [Hypothesis() for _ in sources]

    while active:
        outputs = [hypothesis.tokens for hypothesis in active]
        draft = drafting.propose(outputs)  # [B, K]
        logits = verification.score(outputs, draft)  # [B, K + 1, vocabulary]
        verdicts = _judge(rule, draft, logits).tolist()  # the only wait for the device

        for hypothesis, (broken, accepted, next_token, *proposed) in zip(
            active, verdicts, strict=True
        ):
            if broken:
                raise SpecDrafterError(
                    "the verifier's logits are NaN: its weights are damaged, or overflow --dtype"
                )
            hypothesis.advance(
                [*proposed[:accepted], next_token],
                drafted=len(proposed) - proposed.count(NO_TOKEN),
                accepted=accepted,
                eos=verifier.conventions.eos,
                max_len=verifier.max_len,
            )

        kept = [row for row, hypothesis in enumerate(active) if not hypothesis.finished]
        if 0 < len(kept) < len(active):
            verification.keep(kept)
            drafting.keep(kept)
        active = [active[row] for row in kept]

    return hypotheses


def _judge(rule: AcceptanceRule, draft: Tensor, logits: Tensor) -> Tensor:
    """[B, 3 + K]: a NaN flag, the accepted length, the verifier's token after it, and the draft."""
    best = argmax(logits)  # picks a NaN if there is one
    accepted = rule(draft, logits[:, :-1], best[:, :-1]).cumprod(1).sum(1, keepdim=True)
    broken = logits.gather(2, best[..., None]).isnan().any(1)
    return torch.cat([broken, accepted, best.gather(1, accepted), draft], dim=1)
