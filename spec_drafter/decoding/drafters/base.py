"""What the loop asks of a drafter."""

from typing import Protocol

import torch
from torch import Tensor

from spec_drafter.decoding.hypothesis import Rows
from spec_drafter.decoding.verifier import Verification


class Drafting(Protocol):
    """A drafter at work on one batch."""

    def propose(self, outputs: Rows) -> Tensor:
        """[B, K]: a guess at what follows each output, on the verifier's device.

        K may change from call to call, and `NO_TOKEN` fills the end of shorter rows.
        """

    def keep(self, rows: list[int]) -> None:
        """Forget all other rows: they have finished."""


class Drafter(Protocol):
    def start(self, sources: Rows, verification: Verification) -> Drafting: ...


class NoDrafter:
    """Drafts nothing, which makes the loop plain greedy decoding."""

    def __init__(self, device: torch.device) -> None:
        self._device = device

    def start(self, sources: Rows, verification: Verification) -> Drafting:
        return self

    def propose(self, outputs: Rows) -> Tensor:
        return torch.empty(len(outputs), 0, dtype=torch.long, device=self._device)

    def keep(self, rows: list[int]) -> None:
        pass
