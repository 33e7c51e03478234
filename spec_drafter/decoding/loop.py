"""Draft, verify, accept, repeat."""

import logging
import math
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from time import perf_counter

import torch
import torch.nn.functional as F
from torch import Tensor

from spec_drafter.backends import argmax
from spec_drafter.decoding.acceptance import STRICT, AcceptanceRule
from spec_drafter.decoding.batch import Batch
from spec_drafter.decoding.drafters.base import Draft, Drafter
from spec_drafter.decoding.hypothesis import NO_TOKEN, Hypothesis, Iteration, Rows
from spec_drafter.decoding.sizing import Sizer
from spec_drafter.decoding.steering import BatchPlan, settle
from spec_drafter.decoding.verifier import Verifier
from spec_drafter.errors import SpecDrafterError
from spec_drafter.nn.padding import download

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Decoder:
    verifier: Verifier
    drafter: Drafter
    rule: AcceptanceRule = STRICT
    sizer: Sizer = field(default_factory=Sizer)
    batch_size: int = 32

    @torch.inference_mode()
    def run(self, hypotheses: Iterable[Hypothesis], scores: bool) -> Iterator[list[Hypothesis]]:
        """Finish each hypothesis, in place. After each iteration, yields those that took part."""
        waiting = deque(row for row in hypotheses if not settle(row, self.verifier.conventions))
        batch = Batch(self.verifier, self.drafter, self.batch_size)
        while waiting or batch.rows:
            started = perf_counter()
            try:
                batch.refill(waiting)
                self._iterate(batch, scores)
            except torch.OutOfMemoryError:
                batch = self._halved(batch, waiting)
                continue
            rows, seconds = batch.rows, perf_counter() - started
            for row in rows:
                row.seconds += seconds
            batch.drop_finished()
            yield rows

    def _iterate(self, batch: Batch, scores: bool) -> None:
        rows, verification, conventions = batch.rows, batch.verification, self.verifier.conventions
        outputs = [row.tokens for row in rows]

        trial = self.sizer.begin(len(rows))
        draft = Draft.empty(len(rows), verification.device)
        if trial.wants_draft:
            draft = trial.trim(batch.propose(self.rule))
        if plan := BatchPlan.of(rows, draft, self.verifier):
            draft = plan.draft
        draft = draft.widened(self.verifier.backend.padded_draft(draft.size))

        logits, log_probs = verification.score(outputs, draft.tokens, plan and plan.apply, scores)
        verdicts = self._judge(rows, draft, logits, log_probs)

        emitted = []
        for place, (row, (accepted, own, proposed, chances)) in enumerate(
            zip(rows, verdicts, strict=True)
        ):
            tokens = [*proposed[:accepted], own]
            step = Iteration(len(proposed) - proposed.count(NO_TOKEN), accepted, 0)
            if plan:
                tokens, step = plan.commit(place, tokens, step)
            row.log_probs += chances[: len(tokens)]
            row.advance(tokens, step, conventions.eos, conventions.max_len)
            if plan:
                settle(row, conventions)
            emitted.append(tokens)
        trial.end(emitted)

    def _judge(
        self, rows: list[Hypothesis], draft: Draft, logits: Tensor, log_probs: Tensor | None
    ) -> list[tuple[int, int, list[int], list[float]]]:
        """Each row's accepted length, the verifier's token after it, the draft, and any scores."""
        best = argmax(logits)  # picks a NaN if there is one
        accepted, own = self.rule.judge(draft, logits, best, rows)
        parts = [logits.gather(2, best[..., None]), accepted, own, draft.tokens]
        if log_probs is not None:
            tokens = F.pad(draft.tokens.clamp(min=0), (0, 1)).scatter_(1, accepted, own)
            parts.append(log_probs.gather(2, tokens[..., None]))
        verdicts = []
        for peaks, (kept,), (token,), proposed, *chances in download(parts):  # the only wait
            _require_finite(peaks, kept)
            verdicts.append((kept, token, proposed, chances[0] if chances else []))
        return verdicts

    def _halved(self, batch: Batch, waiting: deque[Hypothesis]) -> Batch:
        if len(batch.rows) <= 1:
            raise SpecDrafterError("out of memory for one sentence; lower --block-size or --dtype")
        self.verifier.backend.release()
        size = len(batch.rows) // 2
        logger.warning(f"warning: out of memory; going on with --batch-size {size}")
        for row in reversed(batch.rows):
            row.restart()
            settle(row, self.verifier.conventions)
            waiting.appendleft(row)
        return Batch(self.verifier, self.drafter, size)

    @torch.inference_mode()
    def warm_up(self) -> None:
        """Call each network once. Backends compile then, which is part of loading."""
        conventions = self.verifier.conventions
        row = Hypothesis([conventions.eos] * 2, tokens=[conventions.start] * 2)
        batch = Batch(self.verifier, self.drafter, 1)
        batch.refill(deque([row]))
        batch.verification.score([row.tokens], batch.propose(self.rule).tokens[:, :1])

    def decode(self, sources: Rows, scores: bool = False) -> list[Hypothesis]:
        hypotheses = [Hypothesis(source, index) for index, source in enumerate(sources)]
        deque(self.run(hypotheses, scores), maxlen=0)
        return hypotheses


def _require_finite(best_logits: list[float], slot: int) -> None:
    if best_logits[slot] == -math.inf:
        raise SpecDrafterError("the constraints and controllers leave no token to emit")
    # A NaN in any slot would spread through the cache.
    if best_logits[slot] == math.inf or any(map(math.isnan, best_logits)):
        raise SpecDrafterError(
            "the verifier's logits are NaN: its weights are damaged, or overflow --dtype"
        )
