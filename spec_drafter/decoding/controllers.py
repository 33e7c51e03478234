"""Controllers steer what the verifier may emit next.

A controller answers from the tokens so far, and is asked about drafted tokens that may then be
rejected. So the same tokens must always get the same answer, which is what keeps drafting lossless.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from spec_drafter.decoding.hypothesis import NO_TOKEN, Rows


@dataclass(frozen=True, kw_only=True)
class Steering:
    """A controller's answer about the next token."""

    mask: Collection[int] = ()
    force: int | None = None  # overrules every mask


class Controller(Protocol):
    """One instance serves one sentence."""

    def steer(self, tokens: Sequence[int]) -> Steering | None:
        """`tokens` is the output before the slot in question, and is valid only during the call."""


def apply_controllers(
    controllers: Sequence[Sequence[Controller]], outputs: Rows, draft: Tensor, logits: Tensor
) -> None:
    """Edit `logits` [B, K + 1, vocabulary], each slot as if the draft before it were accepted."""
    masked: list[tuple[int, int, int]] = []  # row, slot, token
    forced: dict[tuple[int, int], int] = {}
    for row, (output, drafted) in enumerate(zip(outputs, draft.tolist(), strict=True)):
        tokens = list(output)
        for slot, token in enumerate([*drafted, NO_TOKEN]):
            for controller in controllers[row]:
                if (steering := controller.steer(tokens)) is not None:
                    masked += [(row, slot, banned) for banned in steering.mask]
                    if steering.force is not None:
                        forced[row, slot] = steering.force
            if token == NO_TOKEN:
                break
            tokens.append(token)

    if masked:
        logits[torch.tensor(masked, device=logits.device).unbind(1)] = -torch.inf
    for (row, slot), token in forced.items():
        logits[row, slot] = -torch.inf
        logits[row, slot, token] = 0
