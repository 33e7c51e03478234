"""spec-drafter's decoding behind the interface that `fairseq-generate` calls."""

import logging
from collections.abc import Sequence
from typing import Any

import torch

from spec_drafter.backends import prepare
from spec_drafter.decoding.acceptance import acceptance_rule
from spec_drafter.decoding.drafters.block import BlockDrafter
from spec_drafter.decoding.loop import decode
from spec_drafter.decoding.verifier import Verifier
from spec_drafter.errors import SpecDrafterError
from spec_drafter.loading.checkpoint import read_checkpoint
from spec_drafter.loading.fairseq_models import FAIRSEQ_CONVENTIONS, load_transformer
from spec_drafter.options import flag
from spec_drafter.text.vocabulary import EOS, PAD
from spec_drafter.training.block_model import BlockModel

logger = logging.getLogger(__name__)

# fairseq's search options that would change the output, each with the value that leaves it alone.
_NEUTRAL_OPTIONS = {
    "constraints": None,
    "diverse_beam_groups": -1,
    "diversity_rate": -1,
    "iter_decode_eos_penalty": 0,
    "lenpen": 1,
    "lm_path": None,
    "match_source_len": False,
    "max_len_a": 0,
    "min_len": 1,
    "nbest": 1,
    "no_repeat_ngram_size": 0,
    "prefix_size": 0,
    "print_alignment": None,
    "sampling": False,
    "score_reference": False,
    "temperature": 1,
    "unkpen": 0,
}


class BlockGenerator:
    eos = EOS  # fairseq-generate strips it from the output

    def __init__(self, models: Sequence[BlockModel], generation: Any, task_cfg: Any) -> None:
        if len(models) != 1:
            raise SpecDrafterError(f"--path must name one drafter, not {len(models)}")
        for name, neutral in _NEUTRAL_OPTIONS.items():
            if getattr(generation, name, None) not in (None, neutral):
                raise SpecDrafterError(f"this task does not implement {flag(name)}")
        if getattr(generation, "beam", 1) != 1:  # 5 unless given, so it cannot be refused
            logger.warning("this task decodes greedily: --beam has no effect")
        self._drafter = BlockDrafter(models[0].network, task_cfg.block_size)
        self._rule = acceptance_rule(task_cfg.beta, task_cfg.tau)
        self._max_len = getattr(generation, "max_len_b", FAIRSEQ_CONVENTIONS.max_len)
        self._verifier = None
        if task_cfg.verifier_path is not None:
            network = load_transformer(read_checkpoint(task_cfg.verifier_path))
            if network.config.vocab_sizes != self._drafter.network.config.vocab_sizes:
                raise SpecDrafterError(
                    f"{task_cfg.verifier_path}: the verifier's vocabulary is not the drafter's"
                )
            self._verifier = Verifier(network, FAIRSEQ_CONVENTIONS, self._max_len)
        self._verifier_is_prepared = False

    def generate(self, models: Any, sample: dict[str, Any], **unused: Any) -> list[list[Any]]:
        rows = sample["net_input"]["src_tokens"].tolist()
        sources = [[token for token in row if token != PAD] for row in rows]
        if self._verifier is None:
            hypotheses, log_probs = self._drafter.decode_alone(sources, EOS, self._max_len)
        else:
            if not self._verifier_is_prepared:  # in training, the drafter moves after __init__
                drafter = self._drafter.network
                prepare(self._verifier.network, drafter.device, drafter.dtype)
                self._verifier_is_prepared = True
            hypotheses = decode(self._verifier, self._drafter, self._rule, sources)
            outputs = [[*hypothesis.tokens, EOS] for hypothesis in hypotheses]
            log_probs = self._verifier.log_probs(sources, outputs)

        results = []
        for hypothesis, row in zip(hypotheses, log_probs, strict=True):
            scores = torch.tensor(row[: len(hypothesis.tokens) + 1])
            result = {
                "tokens": torch.tensor([*hypothesis.tokens, EOS]),
                "score": scores.mean(),
                "positional_scores": scores,
                "steps": len(hypothesis.iterations),  # shown by --print-step
                "attention": None,
                "alignment": None,
            }
            results.append([result])
        return results
