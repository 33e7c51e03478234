"""Rows of different lengths in one tensor."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor


def upload(rows: Sequence[Sequence[int]], device: torch.device) -> Tensor:
    """Equally long rows as a tensor, without waiting for the device."""
    tensor = torch.from_numpy(np.array(rows, dtype=np.int64))
    return tensor if device.type == "cpu" else tensor.to(device, non_blocking=True)


def download(tensors: Sequence[Tensor]) -> Iterator[tuple[list[Any], ...]]:
    """Each row's numbers in each of `tensors` [B, ...], with one wait for the device."""
    flat = [tensor if tensor.dim() == 2 else tensor.flatten(1) for tensor in tensors]
    if not flat[0].is_cpu:
        joined = torch.cat([tensor.double() for tensor in flat], dim=1).cpu()
        parts = joined.split([tensor.size(1) for tensor in flat], dim=1)
        flat = [part.to(tensor.dtype) for part, tensor in zip(parts, flat, strict=True)]
    return zip(*[tensor.tolist() for tensor in flat], strict=True)


def pad_rows(
    rows: Sequence[Sequence[int]], filler: int, device: torch.device, width: int = 0
) -> Tensor:
    """[B, longest row or `width`], filled on the right."""
    width = max(width, *map(len, rows))
    return upload([[*row, *[filler] * (width - len(row))] for row in rows], device)


def pad_and_mask(
    rows: Sequence[Sequence[int]], device: torch.device, width: int = 0
) -> tuple[Tensor, Tensor]:
    """The padded rows, and a mask that is true where a row has a token."""
    tokens = pad_rows(rows, -1, device, width)
    return tokens.clamp(min=0), tokens >= 0


def attention_bias(visible: Tensor, dtype: torch.dtype) -> Tensor:
    """What to add to attention scores: 0 where `visible`, else -inf. Built once for all layers."""
    return torch.where(visible, 0.0, -torch.inf).to(dtype)


def padding_bias(present: Tensor, dtype: torch.dtype) -> Tensor:
    """[B, S] -> [B, 1, 1, S]"""
    return attention_bias(present[:, None, None], dtype)


def causal_bias(positions: Tensor, keys: int, dtype: torch.dtype) -> Tensor:
    """[B, T] -> [B, 1, T, keys]: each position sees itself and those before it."""
    visible = torch.arange(keys, device=positions.device) <= positions[:, None, :, None]
    return attention_bias(visible, dtype)
