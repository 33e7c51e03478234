"""The sentences that are being decoded together."""

from collections import deque

from spec_drafter.decoding.acceptance import AcceptanceRule
from spec_drafter.decoding.drafters.base import Draft, Drafter, Drafting
from spec_drafter.decoding.hypothesis import Hypothesis
from spec_drafter.decoding.verifier import Verification, Verifier


class Batch:
    """Finished rows leave it, and waiting sentences take their places."""

    verification: Verification

    def __init__(self, verifier: Verifier, drafter: Drafter, size: int) -> None:
        self.rows: list[Hypothesis] = []
        self.size = size
        self._verifier = verifier
        self._drafter = drafter
        self._drafting: Drafting | None = None  # started when a draft is first wanted

    def refill(self, waiting: deque[Hypothesis]) -> None:
        """Several at a time: joining copies the caches, and the drafter has to start again."""
        free = self.size - len(self.rows)
        if not waiting or free < self.size / (4 if self._drafting is None else 2):
            return
        old = self.rows
        self.rows = old + [waiting.popleft() for _ in range(min(free, len(waiting)))]
        self._drafting = None
        sources = [row.source for row in self.rows[len(old) :]]
        if old:
            self.verification.add(sources, max(len(row.tokens) for row in old))
        else:
            self.verification = self._verifier.start(sources)

    @property
    def drafting(self) -> Drafting:
        if self._drafting is None:
            self._drafting = self._drafter.start(self.verification.sources, self.verification)
        return self._drafting

    def propose(self, rule: AcceptanceRule) -> Draft:
        draw = rule.draw_for(self.rows, self.verification.device)
        return self.drafting.propose([row.tokens for row in self.rows], draw)

    def drop_finished(self) -> None:
        """The last rows fill the gaps, so that the others' caches stay where they are."""
        active = [place for place, row in enumerate(self.rows) if not row.finished]
        if len(active) == len(self.rows):
            return
        count = len(active)
        kept = [active.pop() if self.rows[place].finished else place for place in range(count)]
        self.rows = [self.rows[place] for place in kept]
        if kept:
            self.verification.keep(kept)
            if self._drafting is not None:
                self._drafting.keep(kept)
