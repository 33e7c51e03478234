"""Importing this registers spec-drafter's task, models and criterion with fairseq."""

from spec_drafter.training import attached_model, block_model, criterion, muon, schedule, task  # noqa: F401
from spec_drafter.training.resuming import allow_fairseq_checkpoints
from spec_drafter.training.workers import allow_cpu_workers

allow_fairseq_checkpoints()
allow_cpu_workers()
