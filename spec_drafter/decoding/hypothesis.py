"""One sentence's output as it grows."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

NO_TOKEN = -1  # fills a draft that is shorter than the others in its batch

Rows = Sequence[list[int]]  # the tokens of each sentence in a batch


def shared_length(a: Sequence[int], b: Sequence[int]) -> int:
    """The length of the longest common prefix."""
    pairs = enumerate(zip(a, b, strict=False))
    return next((i for i, (x, y) in pairs if x != y), min(len(a), len(b)))


class Iteration(NamedTuple):
    drafted: int  # tokens proposed
    accepted: int  # proposed tokens that were kept, an end of sentence included
    emitted: int  # tokens added to the output: the accepted ones and the verifier's own


@dataclass
class Hypothesis:
    tokens: list[int] = field(default_factory=list)  # without the end of sentence
    iterations: list[Iteration] = field(default_factory=list)
    finished: bool = False
    capped: bool = False  # finished by the length limit

    def advance(
        self, tokens: list[int], drafted: int, accepted: int, eos: int, max_len: int
    ) -> None:
        """Add an iteration's `tokens`, of which the first `accepted` come from the draft."""
        tokens = tokens[: max_len - len(self.tokens)]
        ended = eos in tokens
        if ended:
            tokens = tokens[: tokens.index(eos)]
        self.tokens += tokens
        self.iterations.append(Iteration(drafted, min(accepted, len(tokens) + ended), len(tokens)))
        self.capped = len(self.tokens) == max_len
        self.finished = ended or self.capped
