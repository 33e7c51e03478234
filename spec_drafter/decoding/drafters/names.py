"""From a `--drafter` value to a drafter."""

from pathlib import Path

from spec_drafter.backends import ModuleT, prepare
from spec_drafter.decoding.drafters.autoregressive import EarlyExitDrafter, SmallModelDrafter
from spec_drafter.decoding.drafters.base import Drafter, NoDrafter
from spec_drafter.decoding.drafters.block import BlockDrafter
from spec_drafter.decoding.drafters.copy import CopyDrafter, SourceAsOutput
from spec_drafter.decoding.drafters.fallback import FallbackDrafter
from spec_drafter.decoding.verifier import Verifier
from spec_drafter.errors import SpecDrafterError
from spec_drafter.loading.checkpoint import read_checkpoint
from spec_drafter.loading.dictionaries import shares_vocabulary
from spec_drafter.loading.fairseq_config import BLOCK_ARCHITECTURES
from spec_drafter.loading.fairseq_models import (
    FAIRSEQ_CONVENTIONS,
    load_block_network,
    load_transformer,
)
from spec_drafter.loading.model import Conventions
from spec_drafter.loading.names import is_checkpoint, load_model
from spec_drafter.nn.transformer import Transformer
from spec_drafter.options import Options, StrPath
from spec_drafter.text.tokenizer import FairseqTokenizer, Tokenizer

LONG_MATCH = 2  # in `copy,D`, the matching tokens from which copying is preferred to D


def load_drafter(
    name: StrPath, verifier: Verifier, tokenizer: Tokenizer, options: Options
) -> Drafter:
    """Only a string can be a keyword, so `Path("copy")` and `./copy` name a file."""
    if not isinstance(name, str):
        return _trained_drafter(name, verifier, tokenizer, options)
    if name == "none":
        return NoDrafter(verifier.network.device)
    if name == "copy" or name.startswith("copy,"):
        as_output = SourceAsOutput(tokenizer, verifier.conventions, options.source_prefix)
        if name == "copy":
            return CopyDrafter(as_output, options.block_size)
        second = load_drafter(name.removeprefix("copy,"), verifier, tokenizer, options)
        return FallbackDrafter(CopyDrafter(as_output, options.block_size, LONG_MATCH), second)
    if not name or ("," in name and not Path(name).exists()):
        raise SpecDrafterError(
            f"--drafter {name!r}: a list is copy and one other, as in copy,self:2"
        )
    if name.startswith("self:"):
        layers, depth = name.removeprefix("self:"), verifier.network.config.decoder.layers
        if not (layers.isdecimal() and 1 <= int(layers) < depth):
            raise SpecDrafterError(
                f"--drafter {name}: N must be at least 1 and below the verifier's {depth} layers"
            )
        return EarlyExitDrafter(int(layers), options.block_size)
    return _trained_drafter(name, verifier, tokenizer, options)


def _trained_drafter(
    name: StrPath, verifier: Verifier, tokenizer: Tokenizer, options: Options
) -> Drafter:
    load = _fairseq_drafter if is_checkpoint(name) else _hf_drafter
    if (drafter := load(name, verifier, tokenizer, options)) is None:
        raise SpecDrafterError(f"{name}: the drafter's vocabulary is not the verifier's")
    return drafter


def _fairseq_drafter(
    name: StrPath, verifier: Verifier, tokenizer: Tokenizer, options: Options
) -> Drafter | None:
    checkpoint = read_checkpoint(name)
    if not (
        isinstance(tokenizer, FairseqTokenizer)
        and shares_vocabulary(checkpoint, tokenizer, options)
    ):
        return None
    if checkpoint.settings.get("arch") not in BLOCK_ARCHITECTURES:
        return _small_model(load_transformer(checkpoint), FAIRSEQ_CONVENTIONS, verifier, options)
    network = _beside(verifier, load_block_network(checkpoint), options)
    return BlockDrafter(network, options.block_size)


def _hf_drafter(
    name: StrPath, verifier: Verifier, tokenizer: Tokenizer, options: Options
) -> Drafter | None:
    if isinstance(tokenizer, FairseqTokenizer):
        return None
    model = load_model(name, options)
    sizes = zip(model.network.config.vocab_sizes, verifier.network.config.vocab_sizes, strict=True)
    if (
        any(own < needed for own, needed in sizes)
        or model.tokenizer.source_symbols != tokenizer.source_symbols
        or model.tokenizer.target_symbols != tokenizer.target_symbols
    ):
        return None
    return _small_model(model.network, model.conventions, verifier, options)


def _small_model(
    network: Transformer, conventions: Conventions, verifier: Verifier, options: Options
) -> Drafter:
    model = Verifier(_beside(verifier, network, options), conventions, verifier.max_len)
    return SmallModelDrafter(
        model, options.block_size, verifier.network.config.decoder.vocab_size - 1
    )


def _beside(verifier: Verifier, network: ModuleT, options: Options) -> ModuleT:
    return prepare(network, verifier.network.device, verifier.network.dtype, options.batch_size)
