"""Drafting, verifying and judging as one function, which a GPU replays as one graph."""

from typing import Any, Protocol, cast, runtime_checkable

import torch
from torch import Tensor

from spec_drafter.decoding.acceptance import AcceptanceRule, Strict
from spec_drafter.decoding.batch import Batch
from spec_drafter.decoding.drafters.base import Draft, Drafter
from spec_drafter.decoding.hypothesis import Rows
from spec_drafter.decoding.verdicts import judge
from spec_drafter.decoding.verifier import Verifier
from spec_drafter.nn.cache import Cache, Memory


@runtime_checkable
class FusableDrafter(Protocol):
    size: int
    best: Any  # the compiled function from `arguments` to a draft's tokens and confidence


class FusableDrafting(Protocol):
    def arguments(self, outputs: Rows) -> tuple[Any, ...] | None:
        """None if this draft needs the host."""


class FusedIteration:
    @classmethod
    def of(
        cls, verifier: Verifier, drafter: Drafter, rule: AcceptanceRule
    ) -> "FusedIteration | None":
        possible = isinstance(drafter, FusableDrafter) and isinstance(rule, Strict)
        wanted = possible and verifier.backend.fuses
        return cls(verifier, cast(FusableDrafter, drafter), rule) if wanted else None

    def __init__(self, verifier: Verifier, drafter: FusableDrafter, rule: AcceptanceRule) -> None:
        def iterate(
            last: Tensor, positions: Tensor, memory: Memory, cache: Cache, arguments: Any
        ) -> list[Tensor]:
            draft = Draft(*drafter.best(*arguments))
            logits = verifier.step(torch.cat([last, draft.tokens], dim=1), positions, memory, cache)
            verifier.forbid(logits, positions)
            return judge(rule, [], draft, logits)

        self._size = drafter.size
        self._iterate = verifier.backend.compile(iterate, torch.nn.Identity(), "iteration")

    def __call__(self, batch: Batch) -> list[Tensor] | None:
        """What `judge` gives, or None where the host has a part to play."""
        if any(row.controllers for row in batch.rows):
            return None
        outputs, verification = [row.tokens for row in batch.rows], batch.verification
        positions = verification.reserve([len(output) for output in outputs], 1 + self._size)
        arguments = cast(FusableDrafting, batch.drafting).arguments(outputs)
        if arguments is None:
            return None
        last = verification.last_tokens(outputs)
        return self._iterate(last, positions, verification.memory, verification.cache, arguments)
