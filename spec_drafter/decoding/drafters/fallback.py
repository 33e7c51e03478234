"""Two drafters as one: the second drafts for the rows where the first has nothing."""

from dataclasses import dataclass

from spec_drafter.decoding.drafters.base import Draft, Drafter, Drafting, Draw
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

    def propose(self, outputs: Rows, draw: Draw | None) -> Draft:
        first = self.first.propose(outputs, draw)
        has_draft = (first.tokens != NO_TOKEN).any(1, keepdim=True)
        if has_draft.all():
            return first
        second = self.second.propose(outputs, draw)
        first, second = first.widened(second.size), second.widened(first.size)
        return Draft(
            first.tokens.where(has_draft, second.tokens),
            first.confidence.where(has_draft, second.confidence),
            second.odds and first.certainty().where(has_draft, second.odds),
        )

    def keep(self, rows: list[int]) -> None:
        self.first.keep(rows)
        self.second.keep(rows)
