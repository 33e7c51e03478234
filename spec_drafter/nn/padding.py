"""Rows of different lengths in one tensor."""

from collections.abc import Sequence

import torch
from torch import Tensor


def pad_rows(rows: Sequence[Sequence[int]], filler: int, device: torch.device) -> Tensor:
    """[B, longest row], filled on the right."""
    width = max(map(len, rows))
    padded = [[*row, *[filler] * (width - len(row))] for row in rows]
    return torch.tensor(padded, dtype=torch.long, device=device)


def present_mask(lengths: Sequence[int], device: torch.device) -> Tensor | None:
    """[B, longest row], true where a row has a token. None if nothing is padded."""
    width = max(lengths)
    if min(lengths) == width:
        return None
    return torch.arange(width, device=device) < torch.tensor(lengths, device=device)[:, None]


def attention_bias(visible: Tensor, dtype: torch.dtype) -> Tensor:
    """What to add to attention scores: 0 where `visible`, else -inf. Built once for all layers."""
    return torch.where(visible, 0.0, -torch.inf).to(dtype)


def padding_bias(present: Tensor | None, dtype: torch.dtype) -> Tensor | None:
    """[B, S] -> [B, 1, 1, S]"""
    return None if present is None else attention_bias(present[:, None, None, :], dtype)
