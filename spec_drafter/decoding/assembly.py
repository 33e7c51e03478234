"""From the models that a user names to a pipeline that decodes with them."""

from functools import partial

import torch

from spec_drafter.backends import ModuleT, prepare, select_device
from spec_drafter.decoding.acceptance import acceptance_rule
from spec_drafter.decoding.drafters.base import Drafter, NoDrafter
from spec_drafter.decoding.drafters.block import BlockDrafter
from spec_drafter.decoding.hypothesis import Hypothesis
from spec_drafter.decoding.loop import decode
from spec_drafter.decoding.pipeline import Pipeline
from spec_drafter.decoding.verifier import Rows, Verifier
from spec_drafter.errors import SpecDrafterError
from spec_drafter.loading.checkpoint import read_checkpoint
from spec_drafter.loading.dictionaries import find_data, load_tokenizer
from spec_drafter.loading.fairseq_models import (
    FAIRSEQ_CONVENTIONS,
    load_block_network,
    load_transformer,
)
from spec_drafter.options import Options, StrPath
from spec_drafter.text.tokenizer import FairseqTokenizer


def verified_pipeline(verifier_name: StrPath, drafter_name: StrPath, options: Options) -> Pipeline:
    checkpoint = read_checkpoint(verifier_name)
    network = ready(load_transformer(checkpoint), options)
    tokenizer = load_tokenizer(checkpoint, options)
    verifier = Verifier(network, FAIRSEQ_CONVENTIONS, options.max_len)
    drafter = _load_drafter(drafter_name, verifier, tokenizer, options)
    decode_batch = partial(decode, verifier, drafter, acceptance_rule(options.beta, options.tau))
    return Pipeline(tokenizer, decode_batch, network.config.encoder.max_positions, options)


def unverified_pipeline(drafter_name: StrPath, options: Options) -> Pipeline:
    checkpoint = read_checkpoint(drafter_name)
    network = ready(load_block_network(checkpoint), options)
    drafter = BlockDrafter(network, options.block_size)
    max_len = options.max_len or FAIRSEQ_CONVENTIONS.max_len

    def decode_batch(sources: Rows) -> list[Hypothesis]:
        return drafter.decode_alone(sources, FAIRSEQ_CONVENTIONS.eos, max_len)[0]

    tokenizer = load_tokenizer(checkpoint, options)
    return Pipeline(tokenizer, decode_batch, network.config.encoder.max_positions, options)


def ready(network: ModuleT, options: Options) -> ModuleT:
    if options.threads is not None:
        torch.set_num_threads(options.threads)
    return prepare(network, select_device(options.device), getattr(torch, options.dtype))


def _load_drafter(
    name: StrPath, verifier: Verifier, tokenizer: FairseqTokenizer, options: Options
) -> Drafter:
    if name == "none":
        return NoDrafter(verifier.network.device)
    checkpoint = read_checkpoint(name)
    network = load_block_network(checkpoint)
    matches = network.config.vocab_sizes == verifier.network.config.vocab_sizes
    if matches and find_data(checkpoint, options) is not None:
        own = load_tokenizer(checkpoint, options)
        matches = (own.source.symbols, own.target.symbols) == (
            tokenizer.source.symbols,
            tokenizer.target.symbols,
        )
    if not matches:
        raise SpecDrafterError(f"{name}: the drafter's vocabulary is not the verifier's")
    return BlockDrafter(ready(network, options), options.block_size)
