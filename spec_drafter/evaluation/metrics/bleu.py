"""sacreBLEU's BLEU, with its defaults."""

from collections.abc import Sequence

from sacrebleu.metrics.bleu import BLEU

from spec_drafter.evaluation.metrics.base import Metric, Score
from spec_drafter.evaluation.references import References


class Bleu(Metric):
    def __init__(self, references: References) -> None:
        self._bleu = BLEU(references=references.require_texts("bleu"))

    def score(self, hypotheses: Sequence[str]) -> Score:
        result = self._bleu.corpus_score(hypotheses, None)
        details = {"hypothesis_length": result.sys_len, "reference_length": result.ref_len}
        return Score(result.score, str(self._bleu.get_signature()), details)
