"""How much of a draft to verify, and whether to draft at all."""

import math
import threading
from collections import defaultdict
from time import perf_counter

import numpy as np

from spec_drafter.decoding.drafters.base import Draft
from spec_drafter.decoding.hypothesis import NO_TOKEN, Rows, shared_length

PROBING_SHARE = 0.015  # of the time, spent on finding out whether drafting has begun to pay
GPU_BLOCK_LIMIT = 64
_MEMORY = 0.97  # what is left of an observation's weight after the next
_FIRST_SENTENCES = 24  # drafts to see before giving up on a drafter
_PROBE = 3  # drafts in a row, because the first also pays for starting the drafter
_PRIOR_FREE_TOKENS = 16  # until measured, a call costs as much as this many of its tokens
_LEVELS = 16  # of confidence; each leaves 0.7 times the doubt of the one before
_LONGEST_RUN = 64  # of drafts that say nothing about the cost of a plain iteration
_TIMED_PLAIN = 8  # one plain iteration in so many is timed, which a tiny model would feel
_CLEAR_GAIN = 1.3  # below it, plain iterations are measured now and then


class Trial:
    """One iteration, as a sizer sees it."""

    def __init__(self, wants_draft: bool) -> None:
        self.wants_draft = wants_draft

    def trim(self, draft: Draft) -> Draft:
        return draft

    def end(self, emitted: Rows, verified: int) -> None:
        """`verified` is the length of the draft that the verifier was given."""


_UNTIMED_PLAIN = Trial(wants_draft=False)


class Sizer:
    """Verifies every draft whole."""

    def __init__(self, drafts: bool = True) -> None:
        self._trial = Trial(drafts)

    def begin(self, rows: int) -> Trial:
        return self._trial


class CallCost:
    """A verifier call's seconds as a straight line in its tokens, fitted to the recent calls."""

    def __init__(self) -> None:
        self._weight = self._tokens = self._seconds = self._variance = self._covariance = 0.0
        self._base, self._slope = float(_PRIOR_FREE_TOKENS), 1.0

    @property
    def known(self) -> bool:
        return self._weight > 0

    def __call__(self, tokens: "np.ndarray | int") -> "np.ndarray":
        return np.multiply(tokens, self._slope) + self._base

    def observe(self, tokens: int, seconds: float) -> None:
        if self.known:  # a call that the system interrupted says nothing about the next
            seconds = min(seconds, 3 * (self._base + self._slope * tokens))
        self._weight = self._weight * _MEMORY + 1
        share, more, longer = 1 / self._weight, tokens - self._tokens, seconds - self._seconds
        self._tokens += share * more
        self._seconds += share * longer
        self._variance = (1 - share) * (self._variance + share * more * more)
        self._covariance = (1 - share) * (self._covariance + share * more * longer)
        # While all calls have the same size, the slope stays where the prior puts it.
        prior = self._seconds / (self._tokens + _PRIOR_FREE_TOKENS)
        doubt = (0.15 * self._tokens) ** 2
        slope = (self._covariance + doubt * prior) / (self._variance + doubt)
        self._slope = min(max(slope, 0), self._seconds / self._tokens)
        self._base = self._seconds - self._slope * self._tokens


class Calibration:
    """How often a token of each confidence has lately been accepted, when it was reached."""

    def __init__(self) -> None:
        self._reached = [4.0] * _LEVELS
        self.rates = np.append(1 - 0.5 ** ((np.arange(_LEVELS) + 0.5) / 2), 0)  # last: worthless

    @staticmethod
    def levels(confidence: np.ndarray) -> np.ndarray:
        return np.searchsorted(_LEVEL_BOUNDS, confidence)

    def observe(self, levels: list[int], right: int) -> None:
        for slot, level in enumerate(levels[: right + 1]):
            if level < _LEVELS:
                self._reached[level] = self._reached[level] * 0.995 + 1
                self.rates[level] += ((slot < right) - self.rates[level]) / self._reached[level]


_LEVEL_BOUNDS = 1 - 0.5 ** (np.arange(1, _LEVELS) / 2)


class Payoff:
    """At one batch size: what a call costs, and whether drafting has lately paid for itself."""

    def __init__(self) -> None:
        self.cost = CallCost()
        self.draft_seconds = 0.0
        self._gained = self._spent = 0.0  # both in plain iterations
        self._drafts = self._drafts_in_a_row = self._plain_in_a_row = 0
        self._mean_spent = math.inf
        self._probing_debt = 0.0
        self.is_one_call = False  # drafting and verifying, whose times are then not told apart

    def wants_draft(self, rows: int) -> bool:
        if self.is_one_call and not (self.cost.known and self._drafts_in_a_row < _LONGEST_RUN):
            return False
        is_new = self._drafts < max(2, _FIRST_SENTENCES / rows)
        if is_new or self._gained > _CLEAR_GAIN * self._spent:
            return True
        if self._gained > self._spent:
            return self._drafts_in_a_row < 16
        return self._probing_debt <= 0 or 0 < self._drafts_in_a_row < _PROBE

    def count_plain(self) -> int:
        """Notes an iteration without a draft. Returns how many there have been in a row."""
        self._plain_in_a_row = 1 if self._drafts_in_a_row else self._plain_in_a_row + 1
        self._drafts_in_a_row = 0
        self._probing_debt -= PROBING_SHARE
        return self._plain_in_a_row

    def observe_draft(self, rows: int, tokens: int, drafting: float, verifying: float) -> None:
        gained, spent = tokens / rows, (drafting + verifying) / float(self.cost(rows))
        if spent > (plausible := 3 * max(self._mean_spent, gained)):  # the process was stalled
            spent, drafting = plausible, drafting * plausible / spent
        self._mean_spent = spent if not self._drafts else (3 * self._mean_spent + spent) / 4
        self._gained = self._gained * _MEMORY + gained
        self._spent = self._spent * _MEMORY + spent
        self.draft_seconds += (drafting - self.draft_seconds) / 4
        is_probing = 0 < self._drafts_in_a_row < _PROBE
        self._probing_debt = self._probing_debt * is_probing + spent - gained
        self._drafts += 1
        self._drafts_in_a_row += 1


class AutoSizer(Sizer):
    """`--block-size auto`: verifies the prefix that promises the most tokens a second."""

    def __init__(self, eos: int) -> None:
        self.eos = eos
        self.calibration = Calibration()
        self.lock = threading.Lock()
        self._payoffs: dict[int, Payoff] = defaultdict(Payoff)

    def begin(self, rows: int) -> Trial:
        payoff = self._payoffs[(rows - 1).bit_length()]
        if not (drafts := payoff.wants_draft(rows)) and payoff.count_plain() % _TIMED_PLAIN != 1:
            return _UNTIMED_PLAIN
        return _AutoTrial(self, payoff, rows, drafts)


class _AutoTrial(Trial):
    def __init__(self, sizer: AutoSizer, payoff: Payoff, rows: int, drafts: bool) -> None:
        super().__init__(drafts)
        self._sizer, self._payoff, self._rows = sizer, payoff, rows
        self._started = self._drafted = perf_counter()
        self._drafts: list[tuple[list[int], list[int]]] = []  # each row's tokens and levels

    def trim(self, draft: Draft) -> Draft:
        if draft.tokens.is_cpu:
            size = self._best_size(draft.tokens.numpy(), draft.confidence.numpy())
        else:  # reading the draft would be a second wait, and a longer call costs little more
            size = min(draft.size, GPU_BLOCK_LIMIT)
        self._drafted = perf_counter()
        return draft.first(size)

    def _best_size(self, tokens: np.ndarray, confidence: np.ndarray) -> int:
        calibration, payoff = self._sizer.calibration, self._payoff
        levels = calibration.levels(confidence)
        # The verifier's own token can be the end of sentence, so drafting it gains nothing.
        levels[(tokens == NO_TOKEN) | (tokens == self._sizer.eos)] = _LEVELS
        self._drafts = list(zip(tokens.tolist(), levels.tolist(), strict=True))
        expected = np.append(self._rows, calibration.rates[levels].cumprod(1).sum(0)).cumsum()
        seconds = payoff.cost(self._rows * np.arange(1, len(expected) + 1)) + payoff.draft_seconds
        return int((expected / seconds).argmax())

    def end(self, emitted: Rows, verified: int) -> None:
        drafting, verifying = self._drafted - self._started, perf_counter() - self._drafted
        with self._sizer.lock:
            if self.wants_draft and not self._drafts:  # on a GPU, or fused
                self._payoff.is_one_call = True
            else:
                self._payoff.cost.observe(self._rows * (1 + verified), verifying)
            if not (self.wants_draft and self._payoff.cost.known):
                return
            self._payoff.observe_draft(self._rows, sum(map(len, emitted)), drafting, verifying)
            # The verifier's own token also judges the first slot that was trimmed away.
            for (tokens, levels), row in zip(self._drafts, emitted, strict=False):
                self._sizer.calibration.observe(levels[: len(row)], shared_length(row, tokens))
