"""From the models that a user names to a pipeline that decodes with them."""

import logging
from dataclasses import replace
from functools import partial

import torch

from spec_drafter.backends import ModuleT, prepare, select_device
from spec_drafter.decoding.acceptance import acceptance_rule
from spec_drafter.decoding.drafters.block import BlockDrafter
from spec_drafter.decoding.drafters.names import load_drafter
from spec_drafter.decoding.hypothesis import Hypothesis, Rows
from spec_drafter.decoding.loop import decode
from spec_drafter.decoding.pipeline import Pipeline
from spec_drafter.decoding.verifier import Verifier
from spec_drafter.loading.checkpoint import read_checkpoint
from spec_drafter.loading.dictionaries import load_tokenizer
from spec_drafter.loading.fairseq_models import FAIRSEQ_CONVENTIONS, load_block_network
from spec_drafter.loading.names import load_model
from spec_drafter.options import Options, StrPath

logger = logging.getLogger(__name__)


def verified_pipeline(verifier_name: StrPath, drafter_name: StrPath, options: Options) -> Pipeline:
    device = select_device(options.device)
    model = load_model(verifier_name, options)
    if model.conventions.search is not None:
        logger.warning(
            f"{verifier_name} asks for {model.conventions.search} by default. "
            "spec-drafter gives its greedy output, which can differ."
        )
    given = {name: getattr(options, name) for name in ("min_len", "no_repeat_ngram_size")}
    conventions = replace(model.conventions, **{k: v for k, v in given.items() if v is not None})
    verifier = Verifier(_ready(model.network, device, options), conventions, options.max_len)
    drafter = load_drafter(drafter_name, verifier, model.tokenizer, options)
    decode_batch = partial(decode, verifier, drafter, acceptance_rule(options.beta, options.tau))
    max_source_tokens = model.network.config.encoder.max_positions
    return Pipeline(model.tokenizer, decode_batch, max_source_tokens, options)


def unverified_pipeline(drafter_name: StrPath, options: Options) -> Pipeline:
    device = select_device(options.device)
    checkpoint = read_checkpoint(drafter_name)
    network = _ready(load_block_network(checkpoint), device, options)
    drafter = BlockDrafter(network, options.block_size)
    max_len = options.max_len or FAIRSEQ_CONVENTIONS.max_len

    def decode_batch(sources: Rows) -> list[Hypothesis]:
        return drafter.decode_alone(sources, FAIRSEQ_CONVENTIONS.eos, max_len)[0]

    tokenizer = load_tokenizer(checkpoint, options)
    return Pipeline(tokenizer, decode_batch, network.config.encoder.max_positions, options)


def _ready(network: ModuleT, device: torch.device, options: Options) -> ModuleT:
    if options.threads is not None:
        torch.set_num_threads(options.threads)
    return prepare(network, device, getattr(torch, options.dtype), options.batch_size)
