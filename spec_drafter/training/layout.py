"""Several blocks of one sentence side by side, so that one pass trains on all of them."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from spec_drafter.text.vocabulary import PAD


@dataclass(frozen=True)
class Layout:
    """N slots for each of B sentences, which have T positions. All but `visible` are [B, N]."""

    starts: Tensor  # where in the sentence each slot's block starts
    positions: Tensor  # in the sentence
    slots: Tensor  # 0 at a block's first position
    targets: Tensor  # PAD after the sentence's end
    previous: Tensor  # the token before each target
    visible: Tensor  # [B, N, T + N]: the sentence up to the block's start, then the block so far

    @property
    def scored(self) -> Tensor:
        return self.targets != PAD


def lay_out(target: Tensor, prefixes: Tensor, slots: range, start_token: int) -> Layout:
    """`slots` of a block after each of `prefixes` [G, B]; `target` [B, T] is padded on the right.

    The sentence's entry at position t must hold the tokens before t, and no other.
    """
    length, device = target.size(1), target.device
    slot = torch.tensor(slots, dtype=torch.long, device=device).repeat(len(prefixes))  # [N]
    block = torch.arange(len(prefixes), device=device).repeat_interleave(len(slots))  # [N]
    starts = prefixes.T[:, block]  # [B, N]
    sees_sentence = torch.arange(length, device=device) <= starts[..., None]
    sees_block = (block[:, None] == block) & (slot[:, None] >= slot)
    tokens = F.pad(F.pad(target, (1, 0), value=start_token), (0, slots.stop), value=PAD)
    return Layout(
        starts=starts,
        positions=(starts + slot).clamp(max=length - 1),
        slots=slot.expand_as(starts),
        targets=tokens.gather(1, starts + slot + 1),
        previous=tokens.gather(1, starts + slot),
        visible=torch.cat([sees_sentence, sees_block.expand(len(target), -1, -1)], dim=2),
    )


def tile(target: Tensor, slots: Tensor, start_token: int) -> Layout:
    """Blocks that lie end to end, so that each position of `target` [B, T] is one of `slots`."""
    order = torch.arange(target.size(1), device=target.device)
    starts = order - slots
    sees_sentence = order <= starts[..., None]
    sees_block = (starts[..., None] <= order) & (order <= order[:, None])
    return Layout(
        starts=starts,
        positions=order.expand_as(target),
        slots=slots,
        targets=target,
        previous=F.pad(target[:, :-1], (1, 0), value=start_token),
        visible=torch.cat([sees_sentence, sees_block], dim=2),
    )


def with_first_slots(layout: Layout, target: Tensor, start_token: int) -> Layout:
    """Put the sentence itself before the slots, each position as the first slot of a block."""
    positions = torch.arange(target.size(1), device=target.device).expand_as(target)
    keys = torch.arange(layout.visible.size(2), device=target.device)
    previous = F.pad(target[:, :-1], (1, 0), value=start_token)
    return Layout(
        starts=torch.cat([positions, layout.starts], dim=1),
        positions=torch.cat([positions, layout.positions], dim=1),
        slots=torch.cat([torch.zeros_like(target), layout.slots], dim=1),
        targets=torch.cat([target, layout.targets], dim=1),
        previous=torch.cat([previous, layout.previous], dim=1),
        visible=torch.cat([keys <= positions[..., None], layout.visible], dim=1),
    )
