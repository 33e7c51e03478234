"""`--criterion glat_loss`: label-smoothed cross-entropy on masked blocks, with glancing."""

import math
from dataclasses import dataclass, field
from typing import Any

import torch
import torch.nn.functional as F
from fairseq import metrics
from fairseq.criterions import FairseqCriterion, register_criterion
from fairseq.dataclass import FairseqDataclass
from torch import Tensor

from spec_drafter.errors import SpecDrafterError
from spec_drafter.text.vocabulary import PAD
from spec_drafter.training.block_model import BlockModel
from spec_drafter.training.masking import fixed_prefixes, random_prefixes, right_pad

Log = dict[str, Any]


@dataclass
class GlatLossConfig(FairseqDataclass):
    label_smoothing: float = field(default=0.0, metadata={"help": "epsilon for label smoothing"})
    slot_decay: float = field(
        default=1.0, metadata={"help": "weigh the loss of slot j by this to the power of j"}
    )


@register_criterion("glat_loss", dataclass=GlatLossConfig)
class GlatLoss(FairseqCriterion):
    def __init__(self, task: Any, label_smoothing: float, slot_decay: float) -> None:
        super().__init__(task)
        if not 0 < slot_decay <= 1:
            raise SpecDrafterError(f"--slot-decay must be in (0, 1], not {slot_decay}")
        self.slot_decay = slot_decay
        self.label_smoothing = label_smoothing

    def forward(
        self, model: BlockModel, sample: dict[str, Any], reduce: bool = True
    ) -> tuple[Tensor, int, Log]:
        source, target = right_pad(sample["net_input"]["src_tokens"]), right_pad(sample["target"])
        lengths = (target != PAD).sum(1)
        log: Log = {"ntokens": sample["ntokens"], "nsentences": len(target)}

        if model.training:
            prefixes = random_prefixes(lengths, self.task.cfg.blocks_per_sentence)
        else:
            prefixes = fixed_prefixes(lengths, sample["id"])[None]
            log["output_tokens"] = (lengths - 1).sum()
            log["iterations"] = model.count_iterations(source, target).sum()
        logits, targets, slots = model(source, target, prefixes, sample.get("glance_share", 0.0))

        log_probs = F.log_softmax(logits, dim=-1, dtype=torch.float32)
        nll = F.nll_loss(log_probs, targets, reduction="none")
        smoothed = (1 - self.label_smoothing) * nll - self.label_smoothing * log_probs.mean(1)
        # A slot only counts in decoding if all before it are right.
        loss = (smoothed * self.slot_decay**slots).sum()
        log |= {"loss": loss.detach(), "nll_loss": nll.detach().sum(), "sample_size": len(targets)}
        return loss, len(targets), log

    @classmethod
    def reduce_metrics(cls, logging_outputs: list[Log]) -> None:
        def total(key: str) -> float:
            return float(sum(log.get(key, 0) for log in logging_outputs))

        scored = total("sample_size")
        for key in ("loss", "nll_loss"):
            metrics.log_scalar(key, total(key) / max(scored, 1) / math.log(2), scored, round=3)
        if iterations := total("iterations"):
            # Weighted by iterations, the mean over batches is total tokens / total iterations.
            accepted = total("output_tokens") / iterations
            metrics.log_scalar("accepted_tokens", accepted, iterations, round=3)

    @staticmethod
    def logging_outputs_can_be_summed() -> bool:
        return True
