"""rouge-score's stemmed F-measures, averaged over lines. The headline is ROUGE-L."""

from collections.abc import Sequence
from importlib.metadata import version
from statistics import fmean

from rouge_score.rouge_scorer import RougeScorer
from rouge_score.tokenizers import DefaultTokenizer

from spec_drafter.evaluation.metrics.base import Metric, Score
from spec_drafter.evaluation.references import References

_KINDS = ("rouge1", "rouge2", "rougeL")


class Rouge(Metric):
    def __init__(self, references: References) -> None:
        self._texts = references.require_texts("rouge")
        # Left to choose its tokeniser, the library logs that, and so configures the root logger.
        self._scorer = RougeScorer(_KINDS, tokenizer=DefaultTokenizer(use_stemmer=True))

    def score(self, hypotheses: Sequence[str]) -> Score:
        lines = [
            self._scorer.score_multi(references, hypothesis)
            for hypothesis, *references in zip(hypotheses, *self._texts, strict=True)
        ]
        means = {kind: 100 * fmean(line[kind].fmeasure for line in lines) for kind in _KINDS}
        signature = f"nrefs:{len(self._texts)}|stem:yes|rouge-score:{version('rouge-score')}"
        return Score(means["rougeL"], signature, means)
