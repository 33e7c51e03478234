"""Where in the source an output has got to."""

from collections.abc import Mapping, Sequence

import numpy as np

# What it costs to explain an output token other than by the next source token. Tuned on JFLEG dev.
SUBSTITUTION = 1.0
INSERTION = 1.05
JUMP = 0.2  # to an equal token elsewhere in the source, plus the next for how far that is
JUMP_PER_LOG_DISTANCE = 0.2
# Tuned on summaries of news text that is in no test set.
BACKWARD_JUMP = 0.1
LONG_SOURCE = 30  # tokens; beyond it, a distance counts relative to the source's length


class Alignment:
    """Follows an output through the source, token by token, by the cheapest series of edits.

    Each source position has the cost of the best explanation of the output that ends there, and the
    cursor is the cheapest. A match near the cursor is preferred. A distant one costs almost as much
    as a substitution, so it is dropped unless the next token matches there too.
    """

    def __init__(self, source: Sequence[int], alike: Mapping[int, int] | None = None) -> None:
        """Tokens that `alike` maps to the same one match each other."""
        self._alike = alike or {}
        self._length = len(source)
        shrink = np.log(LONG_SOURCE) / np.log(max(len(source), LONG_SOURCE))
        # What a jump costs, by its offset from the cursor. An offset of 0 is in the middle.
        offsets = np.arange(-len(source), len(source))
        self._jumps = JUMP + JUMP_PER_LOG_DISTANCE * shrink * np.log(np.abs(offsets).clip(min=1))
        self._jumps += BACKWARD_JUMP * (offsets < 0)
        self._places: dict[int, list[int]] = {}
        for place, token in enumerate(source[:-1]):  # The cursor never passes the end of sentence.
            self._places.setdefault(self._alike.get(token, token), []).append(place)
        self._rewind()

    def _rewind(self) -> None:
        self._costs = np.full(self._length, np.inf)
        self._costs[0] = 0
        self._runs: dict[int, int] = {}  # The length of the match that ends before each place.
        self._output: list[int] = []
        self.cursor = 0  # the source token that should come next

    @property
    def match_length(self) -> int:
        """How many of the output's last tokens equal the source's just before the cursor."""
        return self._runs.get(self.cursor, 0)

    def follow(self, output: list[int]) -> None:
        if output[: len(self._output)] != self._output:  # a controller took tokens back
            self._rewind()
        for token in output[len(self._output) :]:
            self._advance(self._alike.get(token, token))
        self._output = list(output)

    def _advance(self, token: int) -> None:
        before, places = self._costs, self._places.get(token, ())
        costs = before + INSERTION
        np.minimum(costs[1:], before[:-1] + SUBSTITUTION, out=costs[1:])
        for place in places:
            jump = self._jumps[self._length + place - self.cursor]
            costs[place + 1] = min(costs[place + 1], before[place], jump)
        self.cursor = int(costs.argmin())
        self._costs = costs - costs[self.cursor]
        self._runs = {place + 1: self._runs.get(place, 0) + 1 for place in places}
