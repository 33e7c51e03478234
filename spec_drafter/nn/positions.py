"""Position embeddings."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from spec_drafter.nn.config import StackConfig


def sinusoids(rows: int, width: int) -> Tensor:
    """[rows, width]: all sines, then all cosines, with periods from 2 pi to 20,000 pi."""
    half = width // 2
    # On the CPU even while the network is built on the meta device: no checkpoint holds this.
    steps = torch.arange(half, dtype=torch.float32, device="cpu")
    frequencies = torch.exp(steps * -(math.log(10_000) / (half - 1)))
    angles = torch.outer(torch.arange(rows, dtype=torch.float32, device="cpu"), frequencies)
    return F.pad(torch.cat([angles.sin(), angles.cos()], dim=1), (0, width % 2))


class PositionEmbedding(nn.Module):
    weight: Tensor

    def __init__(self, config: StackConfig) -> None:
        super().__init__()
        self.first = config.first_position
        rows = config.first_position + config.max_positions
        if config.positions == "learned":
            self.weight = nn.Parameter(torch.randn(rows, config.width) * config.width**-0.5)
        elif config.positions == "sinusoidal":
            self.register_buffer("weight", sinusoids(rows, config.width), persistent=False)
        else:
            zeros = torch.zeros(rows, config.width, device="cpu")
            self.register_buffer("weight", zeros, persistent=False)

    def forward(self, positions: Tensor) -> Tensor:
        """Positions count from 0."""
        return F.embedding(positions, self.weight[self.first :])

    def leading(self, length: int) -> Tensor:
        """[length, width], the first positions, without a copy."""
        return self.weight[self.first : self.first + length]
