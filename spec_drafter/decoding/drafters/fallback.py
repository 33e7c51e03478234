"""Two drafters as one: the second drafts for the rows where the first has nothing."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from spec_drafter.decoding.drafters.base import Drafter, Drafting
from spec_drafter.decoding.hypothesis import NO_TOKEN, Rows
from spec_drafter.decoding.verifier import Verification


@dataclass(frozen=True)
class FallbackDrafter:
    first: Drafter
    second: Drafter

    def start(self, sources: Rows, verification: Verification) -> "FallbackDrafting":
        return FallbackDrafting(
            self.first.start(sources, verification), self.second.start(sources, verification)
        )


@dataclass(frozen=True)
class FallbackDrafting:
    first: Drafting
    second: Drafting

    def propose(self, outputs: Rows) -> Tensor:
        preferred = self.first.propose(outputs)
        has_draft = (preferred != NO_TOKEN).any(1, keepdim=True)
        if has_draft.all():
            return preferred
        drafts = preferred, self.second.propose(outputs)
        width = max(draft.size(1) for draft in drafts)
        first, second = (F.pad(d, (0, width - d.size(1)), value=NO_TOKEN) for d in drafts)
        return torch.where(has_draft, first, second)

    def keep(self, rows: list[int]) -> None:
        self.first.keep(rows)
        self.second.keep(rows)
