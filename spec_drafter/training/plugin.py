"""Importing this registers spec-drafter's task, models and criterion with fairseq."""

from spec_drafter.training import block_model, criterion, task  # noqa: F401
from spec_drafter.training.resuming import allow_fairseq_checkpoints

allow_fairseq_checkpoints()
