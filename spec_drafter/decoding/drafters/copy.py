"""Drafting from the source, for tasks whose output is mostly their input."""

from collections.abc import Callable

import torch
from torch import Tensor

from spec_drafter.decoding.drafters.alignment import Alignment
from spec_drafter.decoding.hypothesis import NO_TOKEN, Rows, shared_length
from spec_drafter.decoding.verifier import Verification
from spec_drafter.loading.model import Conventions
from spec_drafter.nn.padding import pad_rows
from spec_drafter.text.tokenizer import Tokenizer


class SourceAsOutput:
    """Turns a source into what the verifier would emit if it changed nothing."""

    def __init__(self, tokenizer: Tokenizer, conventions: Conventions, source_prefix: str) -> None:
        self._tokenizer = tokenizer
        self._conventions = conventions
        self._prefix = self._text_tokens(tokenizer.encode(source_prefix.rstrip()))
        source, target = tokenizer.source_symbols, tokenizer.target_symbols
        target_tokens = {symbol: token for token, symbol in target.items()}
        self._translated = (
            None
            if source == target
            else {token: target_tokens.get(s, tokenizer.unknown) for token, s in source.items()}
        )

    def __call__(self, source: list[int]) -> list[int]:
        text = self._text_tokens(source)
        text = text[shared_length(text, self._prefix) :]
        if self._translated is not None:
            text = [self._translated[token] for token in text]
        first = self._conventions.forced_first
        return [*([] if first is None else [first]), *text, self._conventions.eos]

    def _text_tokens(self, source: list[int]) -> list[int]:
        return source[self._tokenizer.leading : len(source) - self._tokenizer.trailing]


class CopyDrafter:
    def __init__(
        self,
        as_output: Callable[[list[int]], list[int]],
        block_size: int | None,
        min_match: int = 0,
    ) -> None:
        """With `min_match`, it drafts nothing after a miss until that many tokens match again."""
        self.as_output = as_output
        self.block_size = block_size
        self.min_match = min_match

    def start(self, sources: Rows, verification: Verification) -> "CopyDrafting":
        return CopyDrafting(self, sources, verification.conventions.max_len, verification.device)


class CopyDrafting:
    def __init__(
        self, drafter: CopyDrafter, sources: Rows, max_len: int, device: torch.device
    ) -> None:
        self._drafter = drafter
        self._device = device
        self._max_len = max_len
        self._rows = [(copy, Alignment(copy)) for copy in map(drafter.as_output, sources)]

    def propose(self, outputs: Rows) -> Tensor:
        drafts = []
        for (copy, alignment), output in zip(self._rows, outputs, strict=True):
            alignment.extend(output[alignment.length :])
            trusted = alignment.match_length >= min(self._drafter.min_match, len(output))
            size = self._drafter.block_size or self._max_len - len(output)
            drafts.append(copy[alignment.cursor : alignment.cursor + size] if trusted else [])
        return pad_rows(drafts, NO_TOKEN, self._device)

    def keep(self, rows: list[int]) -> None:
        self._rows = [self._rows[row] for row in rows]
