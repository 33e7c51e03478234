"""An output layer that reads a quarter of its weights and still finds the exact best token.

An int8 product, plus a bound on its error, gives every logit a ceiling. The few tokens whose
ceilings reach the best logit are then scored with the real weights.
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from spec_drafter.backends.linear import INT8_PEAK, Int8Linear

MIN_SCREENED_WEIGHTS = 4_000_000  # a smaller layer stays in the processor's cache
_ROWS_AT_ONCE = 2048
_SLACK = 1.01  # for float32's own rounding


class Ceilings(nn.Module):
    """Stands in for the output layer."""

    margins: Tensor  # [vocabulary, 2]

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.rough = rough = Int8Linear(linear, balanced=True)
        # |w.x - w'.x'| <= |w - w'|_2 |x|_2 + |w'|_1 max|x - x'|, where ' marks what is rounded.
        margins = []
        for start in range(0, linear.out_features, _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            rounded = rough.weight[:, rows].T * rough.scales[rows, None] * INT8_PEAK
            error = linear.weight[rows] / rough.balance - rounded
            terms = error.norm(dim=1), rounded.norm(1, dim=1) / (2 * INT8_PEAK)
            margins.append(torch.stack(terms, dim=1))
        self.register_buffer("margins", torch.cat(margins) * _SLACK)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The ceilings [B, T, vocabulary], and `x` [B, T, width] for `Rescorer`."""
        seen = x * self.rough.balance
        sizes = [(seen * seen).sum(2, keepdim=True).sqrt(), seen.abs().amax(2, keepdim=True)]
        return self.rough(x) + F.linear(torch.cat(sizes, dim=2), self.margins), x


class Rescorer:
    """The output layer's real weights."""

    def __init__(self, linear: nn.Linear) -> None:
        self._weight = linear.weight.detach()
        self._bias = None if linear.bias is None else linear.bias.detach()

    def rescore(
        self, logits: Tensor, unedited: Tensor, x: Tensor, draft: Tensor, reach: float
    ) -> None:
        """Make exact, in place, every logit within `reach` of its slot's best.

        `logits` [B, K + 1, vocabulary] are the ceilings `unedited`, with any masks and biases;
        with masks alone, the two can be one tensor.
        Slots after a token of `draft` [B, K] that is out of reach are left as they are.
        """
        edited, raw, states = (t.numpy().reshape(-1, t.size(2)) for t in (logits, unedited, x))

        def exact(slots: np.ndarray, tokens: np.ndarray) -> np.ndarray:
            values = np.einsum("...i,...i", self._weight.numpy()[tokens], states[slots])
            if self._bias is not None:
                values += self._bias.numpy()[tokens]
            now = edited[slots, tokens]
            return values + np.subtract(now, raw[slots, tokens], out=now, where=np.isfinite(now))

        slots = np.arange(len(edited)).reshape(len(logits), -1)
        floors = exact(slots, edited.argmax(1)[slots])
        if draft.size(1):
            drafted = exact(slots[:, :-1], draft.numpy())
            floors[:, :-1] = np.maximum(floors[:, :-1], drafted)
            rejected = drafted < floors[:, :-1] - reach
            floors[:, 1:][np.logical_or.accumulate(rejected, axis=1)] = np.inf
        contenders = np.flatnonzero(edited > (floors - reach).reshape(-1, 1))
        for start in range(0, len(contenders), _ROWS_AT_ONCE):
            places = np.divmod(contenders[start : start + _ROWS_AT_ONCE], edited.shape[1])
            edited[places] = exact(*places)
