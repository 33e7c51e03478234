"""Several metrics over one set of references."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from spec_drafter.evaluation.metrics import metric_named
from spec_drafter.evaluation.metrics.base import Score
from spec_drafter.evaluation.references import References
from spec_drafter.evaluation.tokenization import looks_less_tokenized, tokenize_like

logger = logging.getLogger(__name__)


class Scorer:
    """Make it before decoding: a metric that lacks a file or a package fails here."""

    def __init__(
        self, metrics: Sequence[str], references: References, tokenize: bool = False
    ) -> None:
        self._metrics = {name: metric_named(name)(references) for name in dict.fromkeys(metrics)}
        self._references = references
        self._tokenize = tokenize

    def score(self, hypotheses: Sequence[str], name: str = "the output") -> dict[str, Score]:
        self._references.require_count(name, len(hypotheses))
        tokenized = self._tokenized(hypotheses, name)
        scores = {}
        for key, metric in self._metrics.items():
            if metric.compares_tokens:
                score = metric.score(tokenized)
                how = "treebank" if self._tokenize else "none"
                scores[key] = replace(score, signature=f"{score.signature}|tok:{how}")
            else:
                scores[key] = metric.score(hypotheses)
        return scores

    def _tokenized(self, hypotheses: Sequence[str], name: str) -> Sequence[str]:
        """The hypotheses for the metrics that only split at spaces."""
        affected = ", ".join(key for key, metric in self._metrics.items() if metric.compares_tokens)
        if not affected:
            if self._tokenize:
                logger.warning("warning: --tokenize has no effect on these metrics")
            return hypotheses
        sources = self._references.require_sources(affected)
        if self._tokenize:
            return tokenize_like(sources, hypotheses)
        references = sources if self._references.annotated else self._references.texts[0]
        if looks_less_tokenized(hypotheses, than=references):
            logger.warning(
                f"warning: {name} looks untokenised and {self._references.name} tokenised, "
                f"which lowers {affected}; add --tokenize"
            )
        return hypotheses
