"""Training examples: where blocks start, and the block drafter's prefix followed by K masks."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from spec_drafter.nn.config import BlockConfig
from spec_drafter.text.vocabulary import PAD


@dataclass(frozen=True)
class MaskedBlocks:
    """All [B, T]."""

    inputs: Tensor
    present: Tensor  # the prefix and the block
    targets: Tensor  # PAD after the sentence's end
    scored: Tensor  # the masks that lie inside the sentence
    slots: Tensor  # 0 at the block's first position


def random_prefixes(lengths: Tensor, count: int) -> Tensor:
    """[count, B] prefix lengths, together uniform in [0, length).

    The i-th lies in the i-th part of its sentence. So blocks cover the sentence, and the prefixes
    that run side by side are of similar length and need little padding.
    """
    draws = torch.rand(count, len(lengths), device=lengths.device)
    shares = (torch.arange(count, device=lengths.device)[:, None] + draws) / count
    return (shares * lengths).long().minimum(lengths - 1)


def fixed_prefixes(lengths: Tensor, sentence_ids: Tensor) -> Tensor:
    """Like `random_prefixes`, but the same for a sentence in any batch and at any time."""
    spread = sentence_ids * 40_503 % 2**16  # Fibonacci hashing: 2**16 over the golden ratio
    return spread * lengths // 2**16


def random_tiling(target: Tensor, block_size: int, slot_decay: float) -> Tensor:
    """Cut each row of `target` [B, T] into blocks, and give every position's slot in its block.

    A block goes on with the probability `slot_decay`. So late slots are as rare as the loss would
    otherwise make them light, and no time is spent on slots that hardly count.
    """
    positions = torch.arange(target.size(1), device=target.device)
    is_cut = torch.rand(target.shape, device=target.device) >= slot_decay
    last_cuts = (positions * is_cut).cummax(1).values
    return (positions - last_cuts) % block_size


def mask_blocks(target: Tensor, prefixes: Tensor, config: BlockConfig) -> MaskedBlocks:
    """`target` [B, length] is padded on the right.

    A block keeps all its masks where it passes the sentence's end. Fewer would tell the model the
    length, which decoding does not know.
    """
    width = min(int(prefixes.max()) + config.block_size, config.decoder.max_positions)
    targets = torch.nn.functional.pad(target, (0, width - target.size(1)), value=PAD)  # or crops
    slots = torch.arange(width, device=target.device) - prefixes[:, None]
    present = slots < config.block_size
    masked = present & (slots >= 0)
    inputs = targets.masked_fill(slots >= 0, config.mask_token)
    return MaskedBlocks(inputs, present, targets, masked & (targets != PAD), slots)


def glance(blocks: MaskedBlocks, wrong: Tensor, share: float) -> MaskedBlocks:
    """Reveal scored positions at random and stop scoring them: `share` of `wrong` [B] in a row."""
    draws = torch.rand(blocks.scored.shape, device=wrong.device).masked_fill(~blocks.scored, 2)
    ranks = draws.argsort(1).argsort(1)
    revealed = ranks < (wrong * share).long()[:, None]
    inputs = torch.where(revealed, blocks.targets, blocks.inputs)
    return replace(blocks, inputs=inputs, scored=blocks.scored & ~revealed)


def right_pad(tokens: Tensor) -> Tensor:
    """Move each row's padding to its right; fairseq pads sources on the left by default."""
    order = (tokens == PAD).to(torch.uint8).argsort(dim=1, stable=True)
    return tokens.gather(1, order)
