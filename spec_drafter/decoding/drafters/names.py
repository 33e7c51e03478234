"""From a `--drafter` value to a drafter."""

from pathlib import Path

from spec_drafter.backends import prepare
from spec_drafter.decoding.drafters.autoregressive import EarlyExitDrafter, SmallModelDrafter
from spec_drafter.decoding.drafters.base import Drafter, NoDrafter
from spec_drafter.decoding.drafters.block import BlockDrafter
from spec_drafter.decoding.drafters.copy import CopyDrafter, SourceAsOutput
from spec_drafter.decoding.drafters.fallback import FallbackDrafter
from spec_drafter.decoding.verifier import Verifier
from spec_drafter.errors import SpecDrafterError
from spec_drafter.loading.checkpoint import Checkpoint, read_checkpoint
from spec_drafter.loading.dictionaries import find_data, load_tokenizer
from spec_drafter.loading.fairseq_config import BLOCK_ARCHITECTURES
from spec_drafter.loading.fairseq_models import (
    FAIRSEQ_CONVENTIONS,
    load_block_network,
    load_transformer,
    vocabulary_sizes,
)
from spec_drafter.loading.names import is_checkpoint, load_model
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
    device, dtype = verifier.network.device, verifier.network.dtype
    sizes = verifier.network.config.vocab_sizes
    mismatch = SpecDrafterError(f"{name}: the drafter's vocabulary is not the verifier's")
    if is_checkpoint(name):
        checkpoint = read_checkpoint(name)
        if not _dictionaries_match(checkpoint, sizes, tokenizer, options):
            raise mismatch
        if checkpoint.settings.get("arch") in BLOCK_ARCHITECTURES:
            network = prepare(load_block_network(checkpoint), device, dtype)
            return BlockDrafter(network, options.block_size)
        small, conventions = load_transformer(checkpoint), FAIRSEQ_CONVENTIONS
    else:
        if isinstance(tokenizer, FairseqTokenizer):
            raise mismatch
        model = load_model(name, options)
        small, conventions = model.network, model.conventions
        has_rows = all(a >= b for a, b in zip(small.config.vocab_sizes, sizes, strict=True))
        if not (has_rows and _same_symbols(model.tokenizer, tokenizer)):
            raise mismatch
    model_at_work = Verifier(prepare(small, device, dtype), conventions, verifier.max_len)
    return SmallModelDrafter(model_at_work, options.block_size, last_token=sizes[1] - 1)


def _dictionaries_match(
    checkpoint: Checkpoint, sizes: tuple[int, int], tokenizer: Tokenizer, options: Options
) -> bool:
    """A checkpoint holds no symbols: without its dictionaries, only sizes can be compared."""
    if not isinstance(tokenizer, FairseqTokenizer) or vocabulary_sizes(checkpoint) != sizes:
        return False
    if find_data(checkpoint, options) is None:
        return True
    return _same_symbols(load_tokenizer(checkpoint, options), tokenizer)


def _same_symbols(a: Tokenizer, b: Tokenizer) -> bool:
    return a.source_symbols == b.source_symbols and a.target_symbols == b.target_symbols
