"""What a model's own toolkit means by greedy decoding."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Conventions:
    start: int  # the decoder's first input
    eos: int
    banned: tuple[int, ...]  # never emitted
    allow_empty: bool  # whether `eos` may be the first token
    max_len: int  # the default limit on output tokens
