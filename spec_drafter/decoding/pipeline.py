"""Lines of text in, hypotheses out."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from spec_drafter.decoding.batching import BatchDecoder, Progress, decode_in_batches
from spec_drafter.decoding.hypothesis import Hypothesis, Rows
from spec_drafter.errors import SpecDrafterError
from spec_drafter.options import Options
from spec_drafter.text.tokenizer import Tokenizer

logger = logging.getLogger(__name__)

_SUSPICIOUS_UNKNOWN_SHARE = 0.1


@dataclass(frozen=True)
class Pipeline:
    tokenizer: Tokenizer
    decode_batch: BatchDecoder
    max_source_tokens: int
    options: Options

    def encode(self, lines: Sequence[str], name: str) -> list[list[int]]:
        """Tokenise and check every line before any is decoded. A blank line has no tokens."""
        sources, too_long = [], []
        for number, line in enumerate(lines, 1):
            line = line.strip()
            source = self.tokenizer.encode(self.options.source_prefix + line) if line else []
            if len(source) > self.max_source_tokens:
                too_long.append(str(number))
                source = self._shortened(source, f"{name}, line {number}")
            sources.append(source)
        if too_long:
            logger.warning(
                f"{name}: --too-long {self.options.too_long} applied to the lines over "
                f"{self.max_source_tokens} tokens: {', '.join(too_long)}"
            )
        unknown = sum(source.count(self.tokenizer.unknown) for source in sources)
        if unknown > _SUSPICIOUS_UNKNOWN_SHARE * (total := sum(map(len, sources))):
            logger.warning(
                f"{name}: {unknown} of {total} tokens are unknown to the model; "
                "raw text for a fairseq model needs --bpe"
            )
        return sources

    def _shortened(self, source: list[int], where: str) -> list[int]:
        if self.options.too_long == "refuse":
            raise SpecDrafterError(
                f"{where}: {len(source)} tokens, but the model reads at most "
                f"{self.max_source_tokens}; split the line, or give --too-long truncate or skip"
            )
        if self.options.too_long == "skip":
            return []
        ending = source[len(source) - self.tokenizer.trailing :]
        return source[: self.max_source_tokens - len(ending)] + ending

    def decode(self, sources: Rows, advance: Progress | None = None) -> list[Hypothesis]:
        return decode_in_batches(self.decode_batch, sources, self.options.batch_size, advance)

    def text(self, hypothesis: Hypothesis) -> str:
        # A byte-level model can emit a line break, which would shift every later line.
        return self.tokenizer.decode(hypothesis.tokens).replace("\n", " ").replace("\r", " ")
