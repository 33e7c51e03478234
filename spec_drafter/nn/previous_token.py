"""A small head that tells each slot of a block which token precedes it."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class PreviousTokenHead(nn.Module):
    """Slots that are predicted independently mix the wordings of different good outputs.

    This makes each depend on the one before it, at far less than the cost of the layers: it is
    teacher-forced in training, and applied from left to right when drafting.
    """

    def __init__(self, width: int, hidden_width: int) -> None:
        super().__init__()
        self.width = width
        self.fc1 = nn.Linear(2 * width, hidden_width)
        self.fc2 = nn.Linear(hidden_width, width)

    def forward(self, states: Tensor, previous_embeddings: Tensor) -> Tensor:
        """Both [..., width]."""
        previous = F.layer_norm(previous_embeddings, [self.width])
        return states + self.fc2(F.relu(self.fc1(torch.cat([states, previous], dim=-1))))
